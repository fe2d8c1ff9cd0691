#!/bin/sh
# Holds `hipbuild verify` against a real NVIDIA GPU. Builds one kernel in many
# ways, runs each program, and fails where the verdict differs from what happened.
# Needs nvcc and hipbuild on PATH. Written for compute capability 9.0, where
# about half of the cases should fail to run; on another GPU the comparison still holds.
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cat >k.cu <<'EOF'
#if !defined(GAP) || __CUDA_ARCH__ != GAP
__global__ void answer(int *p) { *p = 42; }
#endif
__global__ void unused(int *p) { *p = 0; }
int main() {
  int *p, got = 0;
  cudaMalloc(&p, sizeof got);
#ifndef __CUDA_ARCH__
  answer<<<1, 1>>>(p);
#endif
  cudaMemcpy(&got, p, sizeof got, cudaMemcpyDeviceToHost);
  return got != 42;
}
EOF
echo '__device__ int helper(int x) { return x + 1; }' >helper.cu

status=0
# code ARCH CODES is nvcc's flag for one virtual arch.
code() { echo "-gencode arch=compute_$1,code=[$2]"; }
judge() {
	ran=no said=no
	./app >/dev/null 2>&1 && ran=yes
	hipbuild verify app --gpus native >verdict 2>&1 && said=yes
	printf 'ran %-3s  verified %-3s  %s\n' $ran $said "$1"
	[ $ran = $said ] || { cat verdict; status=1; }
}
# shellcheck disable=SC2086 # the arguments are lists of flags
whole() { if nvcc k.cu $1 -o app; then judge "$1"; else status=1; fi; }
# shellcheck disable=SC2086
rdc() {
	name="rdc: $1, link: $2${3:+, helper: $3}"
	nvcc -dc k.cu $1
	nvcc -dc helper.cu ${3:-$1}
	if nvcc k.o helper.o $2 -o app 2>/dev/null; then judge "$name"; else echo "nvcc refuses to link   $name"; fi
}

set -f
for codes in 90:sm_90 90a:sm_90a 90a:compute_90a 80:sm_80 89:sm_89 80:compute_80 80:sm_80,compute_80 \
	100:sm_100,compute_100 100f:sm_100f,compute_100f; do
	whole "$(code "${codes%:*}" "${codes#*:}")"
done
whole "$(code 90 sm_90) -Xfatbin -compress-all -Xlinker -s"
whole "$(code 90 sm_90) $(code 100 sm_100) -DGAP=900"
whole "$(code 80 sm_80) $(code 90 sm_90) -DGAP=800"
rdc "$(code 90 sm_90)" "$(code 90 sm_90)"
rdc "$(code 90 lto_90)" "-dlto $(code 90 sm_90)"
rdc "$(code 80 sm_80)" "$(code 80 sm_80)"
rdc "$(code 80 sm_80,compute_80)" "$(code 80 sm_80)"
rdc "$(code 80 lto_80)" "-dlto $(code 80 sm_80)"
rdc "$(code 80 lto_80,compute_80)" "-dlto $(code 80 sm_80)"
rdc "$(code 80 compute_80)" "$(code 80 compute_80)"
rdc "$(code 80 sm_80,compute_80)" "$(code 80 sm_80)" "$(code 80 sm_80)"
rdc "$(code 80 sm_80) $(code 90 sm_90)" "$(code 80 sm_80)"
rdc "$(code 80 sm_80)" "$(code 80 sm_80) $(code 90 sm_90)"
rdc "$(code 100 sm_100)" "$(code 90 sm_90)"
exit $status
