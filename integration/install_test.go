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

const installProject = `
-- hipbuild.toml --
[project]
name = "Twelve"
version = "1.2.0"
gpus = ["mi210", "a100"]

[target.api]
kind = "headers"
public-includes = ["include"]
public-defines = ['GREETING="a b; <c>"']

[target.functions]
kind = "static"
sources = ["add.hip", "twice.hip"]
deps = ["api"]
rdc = true
lto = true

[target.kernel]
kind = "static"
sources = ["kernel.hip"]
deps = ["functions"]
libs = ["m"]

[target.dynamic]
kind = "shared"
sources = ["kernel.hip"]
deps = ["functions"]

[target.twelve]
kind = "executable"
sources = ["main.cpp"]
deps = ["dynamic"]

[target.check]
kind = "executable"
sources = ["main.cpp"]
deps = ["dynamic"]
test = true

[target.fill]
kind = "code-object"
sources = ["fill.hip"]
-- fill.hip --
#include <hip/hip_runtime.h>
extern "C" __global__ void fill(int* x) { *x = 1; }
-- include/twelve/twelve.h --
int compute(int);
-- user/CMakeLists.txt --
cmake_minimum_required(VERSION 3.25)
project(user LANGUAGES CXX HIP)
find_package(Twelve 1.1 REQUIRED)
add_executable(plain_main main.cpp)
target_link_libraries(plain_main Twelve::kernel)
add_executable(own_kernel main.cpp ../kernel.hip)
target_link_libraries(own_kernel Twelve::functions)
add_executable(dynamic main.cpp)
target_link_libraries(dynamic Twelve::dynamic)
-- user/main.cpp --
#include <twelve/twelve.h>
#include <cstdio>
int main(int argc, char**) { return argc > 1 ? std::puts(GREETING) < 0 : std::printf("%d\n", compute(5)) < 0; }
`

func TestInstallIsRelocatableAndServesPlainCMake(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, installProject, testenv.SharedCache())
	for _, name := range []string{"add.hip", "twice.hip", "kernel.hip", "main.cpp"} {
		source, err := os.ReadFile(filepath.Join("testdata", "cmake", name))
		require.NoError(t, err)
		p.Write(name, string(source))
	}
	listed := p.MustRun("install", "--prefix", "both").Stdout
	for _, name := range []string{"bin/twelve", "include/twelve/twelve.h", "lib/amd/libkernel.a", "lib/nvidia/libdynamic.so", "share/hipbuild/amd/code/fill"} {
		assert.Contains(t, listed, p.Path("both", name))
	}
	assert.NotContains(t, listed, "bin/check")
	p.MustRun("install", "--prefix", "one", "--gpus", "mi210", "twelve")
	prefix := p.Path("moved prefix")
	require.NoError(t, os.Rename(p.Path("both"), prefix))
	require.NoError(t, os.Rename(p.Path("one"), p.Path("moved one")))
	p.Remove("build")
	p.Remove("include")

	assert.Equal(t, "started\n", p.MustExec(p.Path("moved one", "bin", "twelve"), "--no-gpu").Stdout)
	p.MustRun("verify", filepath.Join(prefix, "bin", "twelve"), "--gpus", "mi210,a100")
	assert.NotContains(t, p.Read("moved prefix/lib/cmake/Twelve/twelve-amd.cmake"), p.Dir)

	// The user's build has no launcher and no toolchain file: only what it takes to find HIP on this machine.
	amd, nvidia := testenv.AMD(t, 19), testenv.NVIDIA(t, 12)
	p.Write("rocm/lib/cmake/hip-lang/hip-lang-config.cmake", "add_library(hip-lang::device INTERFACE IMPORTED GLOBAL)\nset(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)\n")
	for _, c := range []struct {
		gpu, arch string
		args      []string
	}{
		{"mi210", "gfx90a", []string{"-DCMAKE_HIP_PLATFORM=amd", "-DCMAKE_HIP_ARCHITECTURES=gfx90a", "-DCMAKE_HIP_COMPILER=" + amd.Compiler,
			"-DCMAKE_CXX_COMPILER=" + amd.Compiler, "-DCMAKE_HIP_FLAGS=" + strings.Join(amd.Flags, " "), "-DCMAKE_HIP_COMPILER_ROCM_ROOT=" + p.Path("rocm")}},
		{"a100", "sm_80", []string{"-DCMAKE_HIP_PLATFORM=nvidia", "-DCMAKE_HIP_ARCHITECTURES=80", "-DCMAKE_HIP_COMPILER=" + nvidia.Compiler,
			"-DCMAKE_HIP_FLAGS=" + strings.Join(nvidia.Flags, " "), "-DCMAKE_HIP_COMPILER_ROCM_ROOT=" + p.Path("rocm")}},
	} {
		t.Run(c.gpu, func(t *testing.T) {
			p, cmake := p.For(t), testenv.PrefixTool(t, "tools", "cmake")
			p.MustExec(cmake, append(c.args, "-S", "user", "-B", c.gpu, "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_PREFIX_PATH="+prefix)...)
			p.MustExec(cmake, "--build", c.gpu)
			for _, program := range []string{"plain_main", "own_kernel", "dynamic"} {
				p.MustRun("verify", p.Path(c.gpu, program), "--gpus", c.gpu)
				assert.Equal(t, "a b; <c>\n", p.MustExec(p.Path(c.gpu, program), "--no-gpu").Stdout)
			}
			assert.Contains(t, testenv.MachineCode(t, p.Path(c.gpu, "plain_main"))[c.arch], "twelve")
		})
	}
}
