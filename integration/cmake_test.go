package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// CMake's compiler checks take seconds, so each tree here serves several assertions.

func TestCMakeProjectWithRDCAndLTOBuildsForBothVendors(t *testing.T) {
	t.Parallel()
	p := testenv.FromDir(t, filepath.Join("testdata", "cmake"), testenv.SharedCache(), testenv.Folder("café #1"),
		testenv.Env("CMAKE_GENERATOR=Ninja", "PATH="+filepath.Dir(testenv.Tool(t, "ninja"))+":"+os.Getenv("PATH")))
	p.Write("hipbuild.toml", "[project]\ngpus = [\"mi210\", \"a100\"]\n[cmake]\nrdc = true\nlto = true\n")
	p.Build()

	for _, name := range []string{"bin/with_static", "bin/with_objects", "bin/linked_as_cxx", "lib/libtwelve_shared.so.1.2.3"} {
		amd := testenv.Disassembly(t, p.Path("build/release/amd", name))["gfx90a"]
		require.Contains(t, amd, "twelve", name)
		assert.NotContains(t, amd["twelve"], "s_swappc", "%s calls what LTO should have inlined", name)
		nvidia := testenv.Disassembly(t, p.Path("build/release/nvidia", name))["sm_80"]
		require.Contains(t, nvidia, "twelve", name)
		assert.NotContains(t, nvidia["twelve"], "CALL", "%s calls what LTO should have inlined", name)
	}
	assert.NotContains(t, p.MustExec("nm", "-D", "build/release/nvidia/lib/libtwelve_shared.so.1.2.3").Stdout, "__fatbinwrap",
		"a program that links the same archive would take its modules from this library")
	assert.NoFileExists(t, p.Path("build/release/bin/unbuilt"))
	again := p.Build()
	assert.Equal(t, 2, strings.Count(again.Stderr, "ninja: no work to do"), again.Stderr)
	assert.Empty(t, again.Ran())

	results := p.MustRun("test").Stdout
	assert.Regexp(t, `passed +nvidia/starts`, results)
	assert.Regexp(t, `skipped +amd/skips`, results)
	assert.Contains(t, p.Run("run").Stderr, "name the program to run: linked_as_cxx, with_objects, with_shared, with_static")

	require.NoError(t, os.Link(p.Path("build/release/bin/with_shared"), p.Path("alone")))
	code := func() []testenv.Code {
		return []testenv.Code{testenv.MachineCode(t, p.Path("build/release/amd/bin/with_static")), testenv.MachineCode(t, p.Path("build/release/nvidia/bin/with_static"))}
	}
	launched := code()

	p.Env = append(p.Env, "HIPBUILD_VENDOR=nvidia", "XDG_CACHE_HOME="+t.TempDir())
	assert.Equal(t, "started\n", p.MustRun("run", "with_shared", "--", "--no-gpu").Stdout)

	assert.NotContains(t, p.MustRun("build", "--stock", "-v", "with_static").Stderr, "hipbuild launch")
	assert.Equal(t, launched, code(), "the launcher changed the machine code")
	p.Remove("build")
	p.MustRun("verify", "alone", "--gpus", "mi210,a100")
	assert.Equal(t, "started\n", p.MustExec(p.Path("alone"), "--no-gpu").Stdout)
}

const cmakePlainProject = `
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.21)
project(x LANGUAGES CXX HIP)
option(EXTRA "" OFF)
set(CMAKE_HIP_FLAGS "-Wall")
set(CMAKE_HIP_COMPILER_LAUNCHER ccache)
file(WRITE "${CMAKE_BINARY_DIR}/seen" "${CMAKE_HIP_ARCHITECTURES}|${GPU_TARGETS}|${AMDGPU_TARGETS}|${MINE}|${EXTRA}")
add_executable(x x.hip)
-- CMakePresets.json --
{"version": 3, "configurePresets": [{"name": "theirs", "binaryDir": "out"}]}
-- x.hip --
#include <hip/hip_runtime.h>
#ifdef __gfx942__
#include "only942.h"
#else
#define VALUE 1
#endif
extern "C" __global__ void fill(int* x) { *x = VALUE; }
int main() {}
-- only942.h --
#define VALUE 0x1111
`

func TestCMakePresetsFollowTheManifestAndDeviceOnlyHeaders(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, cmakePlainProject, testenv.SharedCache(), testenv.Env("CMAKE_GENERATOR=Unix Makefiles"))
	cmake := testenv.Tool(t, "cmake")
	theirs := p.Read("CMakePresets.json")
	assert.Contains(t, p.MustRun("cmake", "--gpus", "gfx942").Stdout, "amd-release")
	p.MustExec(cmake, "--workflow", "--preset", "amd-release")
	program := p.Path("build/cmake/amd-release/x")
	assert.Contains(t, testenv.Disassembly(t, program)["gfx942"]["fill"], "0x1111")
	assert.Equal(t, theirs, p.Read("CMakePresets.json"))

	before, err := os.Stat(p.Path(".hipbuild-cmake/amd.cmake"))
	require.NoError(t, err)
	presets := p.Read("CMakeUserPresets.json")
	p.MustRun("cmake", "--gpus", "gfx942")
	after, err := os.Stat(p.Path(".hipbuild-cmake/amd.cmake"))
	require.NoError(t, err)
	assert.Equal(t, before.ModTime(), after.ModTime())
	assert.Equal(t, presets, p.Read("CMakeUserPresets.json"))
	assert.NotContains(t, presets, p.Dir)

	p.Replace("only942.h", "0x1111", "0x2222")
	p.MustExec(cmake, "--build", "--preset", "amd-release")
	assert.Contains(t, testenv.Disassembly(t, program)["gfx942"]["fill"], "0x2222")

	seen := func(args ...string) string {
		p.MustExec(cmake, append([]string{"--preset", "amd-release"}, args...)...)
		return p.Read("build/cmake/amd-release/seen")
	}
	p.Write("hipbuild.toml", "project.gpus = \"gfx90a,gfx942\"\ncmake.when.gfx90a.options = ['-DMINE=\"${archs}\" $x #', \"-DEXTRA=ON\"]\n")
	p.MustRun("cmake")
	assert.Equal(t, `gfx90a;gfx942|gfx90a;gfx942|gfx90a;gfx942|"gfx90a;gfx942" $x #|ON`, seen())
	p.MustRun("cmake", "--gpus", "gfx942")
	assert.Equal(t, "gfx942|gfx942|gfx942||OFF", seen())
	assert.Equal(t, "gfx908|gfx908|gfx908|user|OFF", seen("-DGPU_TARGETS=gfx908", "-DMINE=user"))
	p.MustRun("cmake")
	assert.Equal(t, "gfx90a;gfx942|gfx90a;gfx942|gfx90a;gfx942|user|ON", seen(), "the user's option stays, and the latest list of GPUs wins")
}

const cmakeCXXProject = `
-- hipbuild.toml --
project.gpus = ["mi210", "a100"]
profile.checked = { opt = 2, asserts = true, flags = ["-DFROM_PROFILE"] }
[cmake]
rdc = true
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.5)
project(x LANGUAGES CXX)
add_compile_options(-Wall -Werror)
if(NOT WITH_HIPCC)
  find_package(hip 5 REQUIRED)
  link_libraries(hip::host)
  set(device hip::device)
endif()
add_library(functions STATIC functions.cpp)
target_link_libraries(functions PRIVATE ${device})
target_compile_definitions(functions PRIVATE "PAIR=3,4")
add_subdirectory(app)
-- app/CMakeLists.txt --
add_executable(x ../x.cpp)
target_link_libraries(x functions ${device})
-- functions.cpp --
#if defined(NDEBUG) || !defined(FROM_PROFILE)
#error the profile did not reach this source
#endif
__attribute__((device)) int add(int x) { const int pair[] = {PAIR}; return x + pair[1]; }
-- x.cpp --
#include <hip/hip_runtime.h>
__device__ int add(int);
extern "C" __global__ void fill(int* x) { *x = add(*x); }
int main() {}
`

func TestCMakeProjectsWithKernelsInCXXSources(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, cmakeCXXProject, testenv.SharedCache(), testenv.Folder("a$b"), testenv.Env("CMAKE_GENERATOR=Unix Makefiles"))
	for _, style := range []string{"hip::device", "hipcc"} {
		if style == "hipcc" {
			p.Replace("hipbuild.toml", "[cmake]", "[cmake]\ncxx = \"hip\"\noptions = [\"-DWITH_HIPCC=ON\"]")
			p.Replace("x.cpp", "fill", "fill_again")
		}
		p.Build("--profile", "checked")
		kernel := map[string]string{"hip::device": "fill", "hipcc": "fill_again"}[style]
		assert.Contains(t, testenv.MachineCode(t, p.Path("build/checked/amd/bin/x"))["gfx90a"], kernel, style)
		assert.Contains(t, testenv.MachineCode(t, p.Path("build/checked/nvidia/bin/x"))["sm_80"], kernel, style)
	}
}

func TestInitMakesAProjectThatBuilds(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, "", testenv.SharedCache())
	p.MustRun("init", "first try")
	p.MustRun("-C", "first try/src", "build")
	assert.FileExists(t, p.Path("first try/build/release/bin/first-try"))
	assert.Equal(t, 2, p.Run("init", "first try").Exit)
}

func TestCMakeProjectThatForcesItsBuildTypeBuildsAndInstalls(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- hipbuild.toml --
project.gpus = "mi210"
[cmake]
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.5)
set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
project(x C)
add_executable(x x.c)
install(TARGETS x DESTINATION bin)
-- x.c --
int main(void) { return 7; }
`, testenv.SharedCache())
	assert.Equal(t, 7, p.Run("run").Exit)
	p.MustRun("install", "--prefix", "out")
	assert.Equal(t, 7, p.Exec(p.Path("out/bin/x")).Exit)
	p.Write("x.c", "broken")
	assert.Equal(t, 1, p.TryBuild().Exit)
}
