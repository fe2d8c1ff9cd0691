package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestCMakesCUDALanguageLinksSeparableCodeAndTakesRDCAndLTO(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- hipbuild.toml --
project.gpus = "a100"
[cmake]
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.28)
project(x LANGUAGES CXX CUDA)
add_executable(separable kernel.cu next.cu)
set_target_properties(separable PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
add_library(next STATIC next.cu)
add_executable(plain kernel.cu)
target_link_libraries(plain next)
-- next.cu --
__device__ int next(int x) { return x + 1; }
-- kernel.cu --
__device__ int next(int);
extern "C" __global__ void step(int* x) { *x = next(*x); }
int main() { step<<<1, 1>>>(nullptr); }
`, testenv.SharedCache())
	step := func(program string) string {
		code := testenv.Disassembly(t, p.Path("build/release/nvidia/bin", program))["sm_80"]
		require.Contains(t, code, "step", program)
		return code["step"]
	}
	p.Build("separable")
	assert.Contains(t, step("separable"), "CALL")
	assert.NotContains(t, p.MustRun("build", "--stock", "-v", "separable").Stderr, testenv.Binary(t))

	p.Replace("hipbuild.toml", "[cmake]", "[cmake]\nrdc = true\nlto = \"device\"")
	p.Build()
	assert.NotContains(t, step("separable"), "CALL")
	assert.NotContains(t, step("plain"), "CALL")
}

func TestARuleThatSendsCXXToNVCCIsCached(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- hipbuild.toml --
project.gpus = "a100"
[cmake]
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.25)
project(x LANGUAGES CXX)
if(CMAKE_CXX_COMPILER_LAUNCHER)
  message(FATAL_ERROR "as Kokkos does")
endif()
execute_process(COMMAND nvcc --version OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
foreach(step COMPILE LINK)
  set_property(GLOBAL PROPERTY RULE_LAUNCH_${step} "sh ${CMAKE_SOURCE_DIR}/to-nvcc.sh ${CMAKE_CXX_COMPILER}")
endforeach()
add_executable(x x.cpp)
target_compile_options(x PRIVATE -x cu)
-- to-nvcc.sh --
if [ "$1" = "$2" ]; then
  shift 2
  set -- nvcc -arch=sm_80 -forward-unknown-to-host-compiler "$@"
  case "$*" in *x.cpp) nvcc -arch=sm_80 -x cu -M ../../../x.cpp -o headers.d || exit ;; esac
else
  shift
fi
exec "$@"
-- x.cpp --
extern "C" __global__ void fill(int* x) { *x = 1; }
int main() { fill<<<1, 1>>>(nullptr); }
`)
	said := p.MustRun("build", "--explain").Stderr
	assert.Contains(t, said, "x.cpp (sm_80)")
	assert.FileExists(t, p.Path("build/cmake/nvidia-release/headers.d"))
	assert.Contains(t, said, ": 1 compile (0 hits, 1 split), ", "a list of headers is no compile")
	assert.Contains(t, p.MustRun("cache", "stats").Stdout, "(0 of 2 compiles and links)")
	assert.Contains(t, testenv.MachineCode(t, p.Path("build/release/nvidia/bin/x"))["sm_80"], "fill")
}
