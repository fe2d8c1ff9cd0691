package integration

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// These tests hold our machine code against the stock driver's on the compilers of recent
// ROCm releases. HIP's headers take a second a pass, so each build covers several features.

func onEachSystem(t *testing.T, test func(t *testing.T, system testenv.System)) {
	t.Parallel()
	for _, system := range []testenv.System{testenv.ROCm18, testenv.Debian21, testenv.TheRock23} {
		t.Run(fmt.Sprint("clang", system.Clang), func(t *testing.T) {
			t.Parallel()
			test(t, system)
		})
	}
}

// matrixSources use the device libraries, shared memory, the wave size, and a call across files.
const matrixSources = `
-- damp.hip --
__attribute__((device)) float damp(float x) { return x * x + 0.5f; }
-- kernel.hip --
#include <hip/hip_runtime.h>
__device__ float damp(float);
#ifndef __CLANG_RDC__
#include "damp.hip"
#endif
extern "C" __global__ void smooth(float *x) {
  __shared__ float tile[256];
  tile[threadIdx.x] = sinf(x[threadIdx.x]);
  __syncthreads();
  atomicAdd(x, damp(tile[(threadIdx.x + warpSize) % 256]));
}
extern "C" void launch(float *x) { smooth<<<1, 256>>>(x); }
-- main.c --
void launch(float *);
int main(int argc, char **argv) {
  if (argc > 1) launch(0);
  return 7;
}
`

// assertSameKernel compares two builds of matrixSources.
func assertSameKernel(t *testing.T, stock, ours string, archs ...string) {
	t.Helper()
	code := testenv.MachineCode(t, ours)
	assert.Equal(t, testenv.MachineCode(t, stock), code, ours)
	assert.ElementsMatch(t, archs, slices.Collect(maps.Keys(code)), ours)
	for _, arch := range archs {
		assert.Contains(t, code[arch], "smooth", ours)
	}
}

// assertAllSplit reads the counters that the launcher keeps in the project's cache.
func assertAllSplit(t *testing.T, p *testenv.Project) {
	t.Helper()
	stats := p.MustRun("cache", "stats").Stdout
	assert.Contains(t, stats, "command: split")
	for line := range strings.Lines(stats) {
		if !strings.Contains(line, "a configure step's probe") && !strings.Contains(line, "a question to the compiler") {
			assert.NotRegexp(t, `^(uncached|whole pass):`, line, stats)
		}
	}
}

func TestMatrixManifest(t *testing.T) {
	onEachSystem(t, func(t *testing.T, system testenv.System) {
		p := testenv.New(t, matrixSources+`
-- hipbuild.toml --
[project]
name = "matrix"
gpus = ["gfx90a:xnack-", "gfx1030"]

[target.damp]
kind = "static"
sources = ["damp.hip"]
gpu-flags = ["-nogpuinc"]
rdc = true
lto = true
[target.inlined]
kind = "executable"
sources = ["kernel.hip", "main.c"]
deps = ["damp"]
lto = true

[target.sealed]
kind = "static"
sources = ["kernel.hip", "damp.hip"]
flags = ["-g"]
rdc = true
sealed = true

[target.plain]
kind = "shared"
sources = ["kernel.hip"]
flags = ["-g"]
compress = true

[target.module]
kind = "code-object"
sources = ["kernel.hip"]
output = "module.co"
`, testenv.On(system))
		report := p.Build()
		assert.Zero(t, report.Counts.WholeDriver, report.Stderr)
		assert.Zero(t, report.Counts.WholePasses, report.Stderr)
		assert.NotEmpty(t, report.Ran("back-end"))
		assert.Empty(t, p.Build("--stock", "--build-dir", "stock").Ran("front-end", "back-end", "precompile"))

		for _, dir := range []string{"build", "stock"} {
			out := filepath.Join(dir, "release/amd")
			p.MustExec(system.Compiler, "-xc", "main.c", "-xnone", out+"/lib/libsealed.a", "-L"+system.ROCm+"/lib", "-lamdhip64", "-o", out+"/unsealed")
		}
		for _, output := range []string{"bin/inlined", "unsealed", "lib/libplain.so", "module.co"} {
			assertSameKernel(t, p.Path("stock/release/amd", output), p.Path("build/release/amd", output), "gfx90a:xnack-", "gfx1030")
			p.MustRun("verify", "build/release/amd/"+output, "--gpus", "mi210,rx6800")
		}
		assert.NotContains(t, testenv.Disassembly(t, p.Path("build/release/amd/bin/inlined"))["gfx1030"]["smooth"], "s_swappc")
		assert.Contains(t, p.Read("build/release/amd/lib/libplain.so"), "CCOB", "the magic of a compressed bundle")
		assert.Equal(t, 7, p.Exec("build/release/amd/bin/inlined").Exit)

		p.Replace("kernel.hip", "<<<1, 256>>>", "<<<2, 256>>>")
		assert.Empty(t, p.Build("inlined").Ran("back-end"), "an edit of host code makes no device code")
	})
}

func TestMatrixLaunch(t *testing.T) {
	onEachSystem(t, func(t *testing.T, system testenv.System) {
		p := testenv.New(t, matrixSources+`
-- commands --
#!/bin/sh -e
mkdir "$1" && cd "$1" && shift
archs="--offload-arch=gfx90a --offload-arch=gfx1030"
"$@" -xc -c ../main.c

"$@" $archs -O2 -g -fPIC --offload-compress -MMD -c ../kernel.hip -o plain.o
"$@" $archs --hip-link -shared plain.o -o plain.so

# RDC by the driver that this clang prefers.
"$@" $archs -O2 -fgpu-rdc -c ../kernel.hip
"$@" $archs -O2 -fgpu-rdc -nogpuinc -c ../damp.hip
"$@" $archs -O2 -fgpu-rdc --hip-link main.o kernel.o damp.o -o rdc

lto="$archs -O3 -fgpu-rdc --offload-new-driver -foffload-lto"
"$@" $lto -c ../kernel.hip
"$@" $lto -nogpuinc -c ../damp.hip
ar rcs libdamp.a damp.o
"$@" $lto --hip-link main.o kernel.o -L. -ldamp -o lto
`, testenv.On(system))
		compiler := strings.Fields(system.Compiler + " " + system.Flags)
		p.MustExec("./commands", append([]string{"stock"}, compiler...)...)
		p.MustExec("./commands", append([]string{"ours", "hipbuild", "launch"}, compiler...)...)
		assertAllSplit(t, p)
		for _, output := range []string{"plain.so", "rdc", "lto"} {
			assertSameKernel(t, p.Path("stock", output), p.Path("ours", output), "gfx90a", "gfx1030")
		}
		assert.Equal(t, 7, p.Exec("ours/lto").Exit)
	})
}

// The stock side is plain CMake, which knows nothing of hipbuild.
func TestMatrixPresets(t *testing.T) {
	onEachSystem(t, func(t *testing.T, system testenv.System) {
		p := testenv.New(t, matrixSources+`
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.25)
project(matrix LANGUAGES CXX HIP)
find_package(hip 6 REQUIRED)
file(WRITE "${CMAKE_BINARY_DIR}/comgr" "${amd_comgr_DIR}")

add_library(language SHARED kernel.hip)
add_library(package SHARED kernel.cpp)
target_link_libraries(package PRIVATE hip::device)
-- kernel.cpp --
#include "kernel.hip"
`, testenv.On(system))
		p.MustRun("cmake", "--gpus", "gfx90a,gfx1030")
		p.MustExec("cmake", "--preset", "amd-release")
		p.MustExec("cmake", "--build", "--preset", "amd-release")
		assertAllSplit(t, p)
		if system.ROCm != "/usr" {
			assert.Regexp(t, "^"+system.ROCm+".*/lib/cmake/amd_comgr$", p.Read("build/cmake/amd-release/comgr"), "only ROCm's own package looks for this")
		}

		p.MustExec("cmake", "-GNinja", "-Bstock", "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_PREFIX_PATH="+system.ROCm,
			"-DCMAKE_CXX_COMPILER="+system.Compiler, "-DCMAKE_HIP_COMPILER="+system.Compiler, "-DCMAKE_CXX_FLAGS="+system.Flags, "-DCMAKE_HIP_FLAGS="+system.Flags,
			"-DCMAKE_HIP_ARCHITECTURES=gfx90a;gfx1030", "-DGPU_TARGETS=gfx90a;gfx1030")
		p.MustExec("cmake", "--build", "stock")
		for _, output := range []string{"liblanguage.so", "libpackage.so"} {
			assertSameKernel(t, p.Path("stock", output), p.Path("build/cmake/amd-release", output), "gfx90a", "gfx1030")
		}
	})
}

func TestMatrixExample(t *testing.T) {
	example := func(t *testing.T, option testenv.Option) {
		p := testenv.FromDir(t, testenv.Repository("examples", "md"), option, testenv.Env("HIPBUILD_GPUS=mi210"))
		assert.Zero(t, assertStockCode(t, p, "bin/md").Counts.WholePasses)
		assert.Contains(t, p.MustExec("build/release/amd/bin/md", "--cpu").Stdout, "PASS")
	}
	onEachSystem(t, func(t *testing.T, system testenv.System) { example(t, testenv.On(system)) })
	onBothClangs(t, example)
}
