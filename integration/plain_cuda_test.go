package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestPlainCUDANeedsNoHIPHeaders(t *testing.T) {
	t.Parallel()
	// This ROCm is as AMD's and Debian's are from version 6 on: without the headers for NVIDIA.
	p := testenv.New(t, `
-- rocm/include/hip/hip_version.h --
#define HIP_VERSION_MAJOR 6
-- hipbuild.toml --
project.gpus = "a100"
target.app = { kind = "executable", sources = ["fill.cu", "main.cpp"] }
-- fill.cu --
extern "C" __global__ void fill(int* x) { *x = 1; }
void start() { fill<<<1, 1>>>(nullptr); }
-- main.cpp --
#include <cuda_runtime_api.h>
void start();
int main() { start(); return cudaDeviceSynchronize(); }
`, testenv.SharedCache(), testenv.Env("ROCM_PATH=rocm"))
	p.Build()
	assert.Contains(t, testenv.MachineCode(t, p.Path("build/release/bin/app"))["sm_80"], "fill")
	assert.Regexp(t, `(?s)warning +headers .* no HIP headers for NVIDIA.*ok +trial .* sm_80`, p.MustRun("doctor").Stdout)
	assert.Regexp(t, `nvidia +\S+nvcc \S+ HIP not installed`, p.MustRun("probe").Stdout)

	p.Write("main.cpp", "a mistake\n")
	assert.NotContains(t, p.Run("build").Stderr, "HIP headers")
	p.Write("main.cpp", "#include <hip/hip_runtime_api.h>\n")
	assert.Contains(t, p.Run("build").Stderr, "its compile has no HIP headers for its vendor")

	p.Replace("hipbuild.toml", "fill.cu", "fill.hip")
	assert.Regexp(t, `failed +toolchain .* no HIP headers for NVIDIA`, p.Run("doctor").Stdout)
}

func TestMissingHIPHeadersAreBlamedOnlyWhereCMakeAskedForHIP(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- rocm/include/hip/hip_version.h --
#define HIP_VERSION_MAJOR 6
-- hipbuild.toml --
project.gpus = "a100"
[cmake]
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.28)
project(x NONE)
message(FATAL_ERROR "another fault")
`, testenv.SharedCache(), testenv.Env("ROCM_PATH=rocm"))
	assert.Regexp(t, `CMake could not configure \S+\n$`, p.Run("build").Stderr)
	p.Replace("CMakeLists.txt", "NONE", "HIP")
	assert.Regexp(t, `CMake could not configure .* no HIP headers for NVIDIA`, p.Run("build").Stderr)
}
