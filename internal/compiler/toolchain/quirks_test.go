package toolchain_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestStockClangBuildsHIP5WithTheFlags(t *testing.T) {
	for major, archs := range map[int][]string{19: {"gfx942", "gfx11-generic"}, 22: {"gfx90a", "gfx1100", "amdgcnspirv"}} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			p := testenv.New(t, `
-- k.hip --
#include <hip/hip_runtime.h>
#include <hip/hip_fp16.h>
extern "C" __global__ void wave(int *p) { *p = warpSize; }
extern "C" __global__ void fence(int *p) { p[0] = 1; __threadfence(); p[1] = 2; }
extern "C" __global__ void share(__half2 *p) {
  __shared__ float s[256];
  s[threadIdx.x] = __low2float(h2rcp(p[threadIdx.x]));
  __syncthreads();
  p[threadIdx.x] = __float2half2_rn(sinf(s[255 - threadIdx.x]));
}
`)
			tc := testenv.AMD(t, major)
			result := p.MustExec(tc.Compiler, slices.Concat(tc.Flags, tc.ArchFlags(archs),
				[]string{"--offload-arch=" + strings.Join(archs, ","), "-Wall", "-O2", "--cuda-device-only", "-c", "k.hip", "-o", "k.co"})...)
			assert.Regexp(t, `^(.*code object v6 is still in development.*\n)?$`, result.Output(), "no other warning")

			code := testenv.Disassembly(t, p.Path("k.co"))
			for i, want := range []struct{ wave, invalidate string }{{", 64", "buffer_wb|buffer_inv"}, {", 32", "buffer_gl1_inv"}} {
				kernels := code[archs[i]]
				assert.Contains(t, kernels["wave"], want.wave)
				assert.Regexp(t, want.invalidate, kernels["fence"])
				assert.Regexp(t, `(?s)v_rcp_f16.*lgkmcnt\(0\)\ns_barrier`, kernels["share"])
			}
		})
	}
}

func TestStockNVCCBuildsHIP5WithTheFlags(t *testing.T) {
	for _, major := range []int{12, 13} {
		t.Run(fmt.Sprint(major), func(t *testing.T) {
			p := testenv.New(t, `
-- k.hip --
#include <hip/hip_runtime.h>
extern "C" __global__ void holds(int *p) { assert(-2 < -1); *p = 1; }
extern "C" __global__ void fails(int *p) { assert(-1 < -2); *p = 1; }
extern "C" __global__ void plain(int *p) { *p = 1; }
-- host.c --
#include <hip/hip_runtime_api.h>
int main(void) {
  hipDeviceProp_t p;
  return hipGetDeviceProperties(&p, 0) + hipMemPrefetchAsync(&p, 1, hipCpuDeviceId, 0);
}
`)
			tc := testenv.NVIDIA(t, major)
			result := p.MustExec(tc.Compiler, slices.Concat(tc.Flags, []string{"-x", "cu", "-arch=sm_80", "-cubin", "k.hip"})...)
			assert.Empty(t, result.Output())
			kernels := testenv.MachineCode(t, p.Path("k.cubin"))["sm_80"]
			assert.NotEmpty(t, kernels["plain"])
			assert.Equal(t, kernels["plain"], kernels["holds"], "an assertion that holds must not trap")
			assert.NotEqual(t, kernels["plain"], kernels["fails"])

			link := []string{"host.c", "-Wall", "-Werror", "-L" + tc.LibDir, "-lcudart_static", "-lstdc++"}
			p.MustExec("gcc", slices.Concat(tc.HostCFlags, link)...)
			p.MustExec(tc.HostCompiler, slices.Concat(tc.HostFlags, link)...)
		})
	}
}
