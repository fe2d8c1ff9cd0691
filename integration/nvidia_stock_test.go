package integration

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// nvidiaModes has a program without RDC, one with it, and one with LTO besides. The last two share an archive.
const nvidiaModes = `
-- hipbuild.toml --
[project]
name = "modes"

[target.plain]
kind = "executable"
sources = ["plain.hip"]
defines = ['GREETING="a, \"b\" $c\n"', "PICK(a,b)=b"]
flags = ["-Wall", "-Werror"]
gpu-flags = ["--use_fast_math", "-Xptxas", "-O2"]
host-flags = ["-Wformat=2", "-DHOST_FLAG=1,2"]
[target.plain.when.sm_80]
device-defines = ["SCALE=3.5f"]

[target.norm]
kind = "static"
sources = ["norm.hip"]
rdc = true

[target.rdc]
kind = "executable"
sources = ["user.hip"]
deps = ["norm"]

[target.lto]
kind = "executable"
sources = ["user.hip", "step.hip"]
defines = ["WITH_STEP"]
deps = ["norm"]
lto = "device"
-- plain.hip --
#include <hip/hip_runtime.h>
#include <stdio.h>
#ifndef SCALE
#define SCALE 1.5f
#endif
static __constant__ float bias = 2;
template <int N> __global__ void wave(float *x) { for (int i = 0; i < N; i++) x[i] = sinf(x[i]) * SCALE / x[N] + bias; }
int main(int argc, char **) {
  if (argc > 1) wave<4><<<1, 1>>>(nullptr);
  printf("%s%d", GREETING, PICK(1, 7));
}
-- norm.hip --
__device__ double weight = 0.5;
__device__ double norm(double a, double b) { return sqrt(a * a + b * b) * weight; }
__global__ void never_launched(double *x) { *x = weight; }
-- step.hip --
__device__ double step(double x) { return x * 0.25 + 1; }
-- user.hip --
__device__ double norm(double, double), step(double);
__global__ void apply(double *x) {
  x[threadIdx.x] = norm(x[0], x[1]);
#ifdef WITH_STEP
  x[0] = step(x[2]);
#endif
}
int main(int argc, char **) { if (argc > 1) apply<<<1, 1>>>(nullptr); }
`

func TestNVIDIAMachineCodeEqualsStockNVCC(t *testing.T) {
	t.Parallel()
	for major, archs := range map[int][]string{12: {"sm_80", "sm_90a"}, 13: {"sm_80"}} {
		t.Run(fmt.Sprint("CUDA ", major), func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, nvidiaModes, testenv.CUDA(major), testenv.SharedCache())
			gpus := strings.Join(archs, ",")
			require.Zero(t, p.Build("--gpus", gpus).Counts.WholeDriver)
			stock := p.Build("--gpus", gpus, "--stock", "--build-dir", "stock")
			require.Empty(t, stock.Ran("preprocess", "front-end", "back-end", "device-link"))
			for _, name := range []string{"plain", "rdc", "lto"} {
				code := testenv.MachineCode(t, nvidiaOutput(p, "bin/"+name))
				assert.Len(t, code, len(archs), name)
				assert.Equal(t, testenv.MachineCode(t, p.Path("stock/release/nvidia/bin", name)), code, name)
			}
			for _, program := range []string{nvidiaOutput(p, "bin/plain"), p.Path("stock/release/nvidia/bin/plain")} {
				assert.Equal(t, "a, \"b\" $c\n7", p.MustExec(program).Stdout)
			}
			for arch, kernels := range testenv.Disassembly(t, nvidiaOutput(p, "bin/plain")) {
				assert.Contains(t, fmt.Sprint(kernels), map[bool]string{true: "3.5", false: "1.5"}[arch == "sm_80"], arch)
			}
		})
	}
}

const nvidiaOneKernel = `
-- hipbuild.toml --
[project]
name = "one"
gpus = ["sm_80"]
[target.one]
kind = "executable"
sources = ["one.hip"]
`

func TestNVIDIAFlagWithOtherOutputsRunsWholeAndUncached(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, strings.Replace(nvidiaOneKernel, `"one.hip"`, `"one.hip", "host.c"`, 1)+`gpu-flags = ["--keep"]
c-flags = ["-fstack-usage"]
-- host.c --
int host(void) { return 1; }
-- one.hip --
__global__ void one(int *x) { *x = 1; }
int main() {}
`, testenv.SharedCache(), testenv.Env("HIPBUILD_LOG=info"))
	for range 2 {
		report := p.Build()
		assert.Len(t, report.Ran("whole-driver"), 1)
		assert.Contains(t, report.Stderr, "unmodelled option: --keep")
		assert.Contains(t, p.Read("one.ptx"), ".entry _Z3onePi")
		usage, _ := filepath.Glob(p.Path("build/objects/*/host-*.su"))
		assert.Len(t, usage, 1)
		p.Remove("one.ptx")
		p.Remove("build/objects")
	}
}

func TestNVIDIAErrorsAreShownInTheCompilersWords(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, nvidiaOneKernel+`
-- one.hip --
__global__ void one(int *x) {
#ifdef __CUDA_ARCH__
  *x = undeclared;
#endif
}
`, testenv.SharedCache())
	report := p.TryBuild()
	assert.Equal(t, 1, report.Exit)
	assert.Contains(t, report.Stderr, `one.hip(3): error: identifier "undeclared" is undefined`)

	p.Write("hipbuild.toml", p.Read("hipbuild.toml")+`gpu-flags = ["--fmad=maybe"]`)
	report = p.TryBuild()
	assert.Equal(t, 1, report.Exit)
	assert.Contains(t, report.Stderr, "nvcc fatal")
}
