package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestFindHIPBuildsForNVIDIAThroughTheCache(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- hipbuild.toml --
project.gpus = "a100"
[cmake]
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.25)
project(x LANGUAGES CXX)
list(APPEND CMAKE_MODULE_PATH /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/cmake/hip)
set(HIP_ROOT_DIR /usr)
find_package(HIP 5 MODULE REQUIRED)
set(HIP_NVCC_FLAGS -DFOR_NVCC)
set_source_files_properties(k.cpp x.cpp PROPERTIES HIP_SOURCE_PROPERTY_FORMAT 1)
hip_add_library(k SHARED k.cpp)
hip_add_executable(x x.cpp NVCC_OPTIONS -lineinfo)
target_link_libraries(x k)
-- k.cpp --
#include <hip/hip_runtime.h>
#ifdef FOR_NVCC
extern "C" __global__ void fill(int* x) { *x = 1; }
#endif
int answer() { return 0; }
-- x.cpp --
extern "C" __global__ void own(int* x) { *x = 2; }
int answer();
int main() { return answer(); }
`)
	said := p.MustRun("build", "--explain").Stderr
	assert.Contains(t, said, "k.cpp (sm_80)")
	assert.NotContains(t, said, "not cached")
	const tree = "build/cmake/nvidia-release"
	code := testenv.MachineCode(t, p.Path(tree, "libk.so"))
	assert.Contains(t, code["sm_80"], "fill")
	assert.Contains(t, testenv.MachineCode(t, p.Path(tree, "x"))["sm_80"], "own")
	p.MustExec("env", "LD_LIBRARY_PATH="+tree, p.Path(tree, "x")) // FindHIP links without a run path

	assert.NotContains(t, p.MustRun("build", "--stock", "-v", "k").Stderr, ".hipbuild-cmake/nvidia/bin/nvcc")
	assert.Equal(t, code, testenv.MachineCode(t, p.Path(tree, "libk.so")))
}

func TestWithoutTheLauncherOnlyWhatCMakeLacksStandsBeforeNVCC(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- hipbuild.toml --
project.gpus = "a100"
[cmake]
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.28)
project(x LANGUAGES CXX HIP)
find_package(hip REQUIRED)
add_library(kernels STATIC kernels.cpp)
target_link_libraries(kernels PRIVATE hip::device)
add_executable(x main.cpp k.hip)
target_link_libraries(x hip::host kernels)
-- kernels.cpp --
__global__ void one() {}
-- k.hip --
__global__ void two() {}
-- main.cpp --
int main() {}
`, testenv.SharedCache())
	var ours []string
	for line := range strings.Lines(p.MustRun("build", "--stock", "-v").Stderr) {
		if strings.Contains(line, testenv.Binary(t)) || strings.Contains(line, "hipbuild-device-link") {
			ours = append(ours, line)
		}
	}
	if assert.Len(t, ours, 1) {
		assert.Regexp(t, `nvcc-for-cxx .*kernels\.cpp`, ours[0])
	}
}

func TestFindPackageLoadsHIP5sOwnPackage(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- hipbuild.toml --
project.gpus = "mi210"
[cmake]
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.25)
project(x LANGUAGES CXX)
find_package(hip REQUIRED)
get_target_property(type hip::amdhip64 TYPE)
if(NOT type STREQUAL "SHARED_LIBRARY" OR NOT EXISTS "${hip_HIPCONFIG_EXECUTABLE}" OR DEFINED CMAKE_POLICY_VERSION_MINIMUM)
  message(FATAL_ERROR "not the system's package")
endif()
add_executable(x x.cpp)
target_link_libraries(x hip::device)
-- x.cpp --
#include <hip/hip_runtime.h>
extern "C" __global__ void fill(int* x) { *x = 1; }
int main(int count, char**) { _Float16 half = count; return half * half != 1; }
`, testenv.SharedCache())
	for _, cmake := range []string{"/usr/bin/cmake", testenv.PrefixTool(t, "tools", "cmake")} {
		p.MustRun("cmake")
		p.MustExec(cmake, "--preset", "amd-release", "--fresh")
		p.MustExec(cmake, "--build", "--preset", "amd-release")
		assert.Contains(t, testenv.MachineCode(t, p.Path("build/cmake/amd-release/x"))["gfx90a"], "fill")
		p.MustExec(p.Path("build/cmake/amd-release/x"))
	}
}
