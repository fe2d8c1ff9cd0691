package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func launchLine(prefix []string, rest string) []string {
	return slices.Concat(prefix, strings.Fields(rest))
}

func TestLaunchMendsMakesMissedRebuild(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- Makefile --
a.o: a.hip
	hipbuild launch --explain $(CXX) -O2 -Wall -MMD -MP -c a.hip
-include a.d
-- a.hip --
#ifdef __gfx942__
#include "cdna3.h"
#else
#define N 1
#endif
__attribute__((device)) int f() { int unused; return N; }
__attribute__((device)) int (*entry)() = f;
-- cdna3.h --
#define N 2
`)
	clang := launchBareClang(t, "gfx90a,gfx942")
	build := func() string { return p.MustExec("make", "-s", "CXX="+strings.Join(clang, " ")).Stderr }
	said := build()
	assert.Equal(t, 1, strings.Count(said, "warning: unused variable"), said)
	assert.Contains(t, said, "a.hip (gfx90a, gfx942, host):")
	before := testenv.MachineCode(t, p.Path("a.o"))

	p.Write("cdna3.h", "#define N 3\n")
	p.MustExec("touch", "-d", "1 minute ago", "a.o", "a.hip")
	said = build()
	assert.Contains(t, said, "(gfx942): cdna3.h")
	assert.NotContains(t, said, "(gfx90a):")
	after := testenv.MachineCode(t, p.Path("a.o"))
	assert.Equal(t, before["gfx90a"], after["gfx90a"])
	assert.NotEqual(t, before["gfx942"], after["gfx942"])
	p.MustExec(clang[0], launchLine(clang[1:], "-O2 -c a.hip -o stock.o")...)
	assert.Equal(t, testenv.MachineCode(t, p.Path("stock.o")), after)

	// A hit, too, must leave the object newer than what made make ask for it.
	p.MustExec("touch", "-d", "1 second ago", "a.hip", "cdna3.h")
	p.MustExec("touch", "-d", "1 minute ago", "a.o")
	assert.NotContains(t, build(), "front-end")
	p.MustExec("make", "-q")
}

// The functions need no header, so that only the kernel's source is slow to compile.
const launchRDCFiles = `
-- add.hip --
__attribute__((device)) int add(int x) { return x + 1; }
-- twice.hip --
__attribute__((device)) int twice(int x) { return x * 2; }
-- main.hip --
#include <hip/hip_runtime.h>
__device__ int add(int), twice(int);
extern "C" __global__ void kernel(int* p) { *p = twice(add(*p)); }
int main(int argc, char**) { if (argc > 1) kernel<<<1, 1>>>(nullptr); }
`

func TestLaunchLinksRDCAndLTOFromAnArchive(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, launchRDCFiles, testenv.SharedCache())
	tc := testenv.AMD(t, 19)
	clang := slices.Concat([]string{tc.Compiler}, tc.Flags, strings.Fields("-O3 --offload-arch=gfx90a -fgpu-rdc -flto"))
	launched(p, launchLine(clang, "-nogpuinc -c add.hip twice.hip")...)
	launched(p, launchLine(clang, "-c main.hip")...)
	p.MustExec(testenv.LLVMTool(t, 19, "llvm-ar"), "rcs", "libfuncs.a", "add.o", "twice.o")
	for libraries, cached := range map[string]bool{
		"-L. -lfuncs": true,
		"-Wl,--whole-archive libfuncs.a -Wl,--no-whole-archive": true,
		"-L. -lfuncs -Wl,-Map=app.map":                          false,
	} {
		link := launchLine(clang, "--hip-link -fuse-ld=lld main.o -o app "+libraries)
		assert.Equal(t, !cached, strings.Contains(launched(p, link...), "not cached"), libraries)
		kernel := testenv.Disassembly(t, p.Path("app"))["gfx90a"]["kernel"]
		require.NotEmpty(t, kernel, libraries)
		assert.NotContains(t, kernel, "s_swappc", libraries)
		p.MustExec("./app")
		if cached {
			assert.Empty(t, launched(p, link...), libraries)
		}
	}
}

func TestLaunchKeepsTheOffloadDriverAskedFor(t *testing.T) {
	t.Parallel()
	for flags, section := range map[string]string{"": "__CLANG_OFFLOAD_BUNDLE__", "--offload-new-driver": ".llvm.offloading"} {
		p := testenv.New(t, launchRDCFiles)
		p.Write("k.hip", "__attribute__((device)) int add(int), (*entry)(int) = add;\n")
		clang := launchLine(launchBareClang(t, "gfx90a,gfx1030"), "-O2 -fPIC -fgpu-rdc "+flags)
		launched(p, launchLine(clang, "-c add.hip k.hip")...)
		assert.Contains(t, p.Read("add.o"), section)
		said := launched(p, launchLine(clang, "--hip-link -shared add.o k.o -o lib.so")...)
		assert.Contains(t, said, "device-link lib.so (gfx90a)")
		assert.Contains(t, said, "device-link lib.so (gfx1030)")

		p.MustExec(clang[0], launchLine(clang[1:], "-shared add.hip k.hip -o stock.so")...)
		want := testenv.MachineCode(t, p.Path("stock.so"))
		assert.Equal(t, want, testenv.MachineCode(t, p.Path("lib.so")))
		assert.NotContains(t, launched(p, launchLine(clang, "-shared add.hip k.hip -o once.so")...), "not cached")
		assert.Equal(t, want, testenv.MachineCode(t, p.Path("once.so")))
		assert.Empty(t, launched(p, launchLine(clang, "-shared add.hip k.hip -o once.so")...))
	}
}

func TestLaunchTellsEqualCommandsInTwoFoldersApart(t *testing.T) {
	t.Parallel()
	const source = "static __attribute__((device, used)) int v;\n"
	p := testenv.FromMap(t, map[string]string{"a/x.hip": source, "b/x.hip": source})
	clang := launchBareClang(t, "gfx90a", "-fPIC", "-fgpu-rdc")
	for _, folder := range []string{"a", "b"} {
		p.MustRun(launchLine(append([]string{"-C", folder, "launch"}, clang...), "-c x.hip")...)
	}
	launched(p, launchLine(clang, "--hip-link -shared a/x.o b/x.o -o lib.so")...)
	assert.NotEqual(t, p.Read("a/x.o"), p.Read("b/x.o"))
}

const launchKernel = `
#include <hip/hip_runtime.h>
__global__ void scale(float* p, float by) { p[threadIdx.x] *= by; }
`

func TestLaunchHipcc(t *testing.T) {
	t.Parallel()
	p := testenv.FromMap(t, map[string]string{"main.cpp": launchKernel + "int main() {}\n"})
	hipcc := []string{testenv.Tool(t, "hipcc"), "--offload-arch=gfx90a"}
	assert.Contains(t, launched(p, launchLine(hipcc, "main.cpp -o app")...), "main.cpp (gfx90a)")
	p.MustExec(hipcc[0], launchLine(hipcc[1:], "-c main.cpp -o stock.o")...)
	assert.Equal(t, testenv.MachineCode(t, p.Path("stock.o")), testenv.MachineCode(t, p.Path("app")))
	p.MustExec("./app")

	p.Write("v.hip", "__attribute__((device)) int v;\n")
	launched(p, launchLine(hipcc, "-nogpuinc -fPIC -fgpu-rdc -c v.hip")...)
	p.MustExec("ar", "rcs", "libv.a", "v.o")
	launched(p, launchLine(hipcc, "-fgpu-rdc -shared libv.a -o libv.so")...)
	assert.Contains(t, p.MustRun("inspect", "libv.so").Stdout, "gfx90a")

	missing := p.Run(launchLine([]string{"launch", hipcc[0]}, "--offload-arch=gfx1030 stock.o -o other")...)
	assert.Equal(t, 1, missing.Exit)
	assert.Contains(t, missing.Stderr, "gfx1030")
	assert.NoFileExists(t, p.Path("other"))
}

func TestLaunchNVCC(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- main.cu --
#if __CUDA_ARCH__ == 900
#include "hopper.h"
#endif
__global__ void kernel(int* p) { *p = 5; }
int main() {}
-- hopper.h --
`)
	nvcc := launchLine([]string{testenv.NVIDIA(t, 12).Compiler}, "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90")
	compile := launchLine(nvcc, "-MMD -c main.cu")
	assert.Contains(t, launched(p, compile...), "back-end main.cu (sm_90)")
	assert.Empty(t, launched(p, compile...))
	assert.Equal(t, []string{"main.cu", "hopper.h"}, launchDepfile(t, p, "main.d"))
	assert.NotContains(t, launched(p, launchLine(nvcc, "main.o -o app -Xlinker --dependency-file=link.d")...), "not cached")
	assert.Contains(t, strings.Join(launchDepfile(t, p, "link.d"), " "), "libcudart_static.a")
	p.MustExec(nvcc[0], launchLine(nvcc[1:], "-c main.cu -o stock.o")...)
	assert.Equal(t, testenv.MachineCode(t, p.Path("stock.o"))["sm_90"], testenv.MachineCode(t, p.Path("app"))["sm_90"])

	older := p.Run("launch", nvcc[0], "-arch=sm_75", "main.o", "-o", "older")
	assert.Equal(t, 1, older.Exit)
	assert.Contains(t, older.Stderr, "sm_75")
}

func TestLaunchMPIWrapper(t *testing.T) {
	t.Parallel()
	p := testenv.FromMap(t, map[string]string{"main.cpp": launchKernel + `
#include <mpi.h>
#include <stdio.h>
int main() {
  int ranks;
  MPI_Init(nullptr, nullptr);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  printf("%d ranks\n", ranks);
  MPI_Finalize();
}
`}, testenv.SharedCache())
	amd, nvidia, mpicxx := testenv.AMD(t, 19), testenv.NVIDIA(t, 12), testenv.Tool(t, "mpicxx.mpich")
	for arch, c := range map[string]struct {
		behind  string
		command []string
	}{
		"gfx90a": {amd.Compiler, slices.Concat([]string{mpicxx, "--offload-arch=gfx90a"}, amd.Flags, []string{"-x", "hip"})},
		"sm_80":  {nvidia.HostCompiler, slices.Concat([]string{nvidia.Compiler, "-ccbin", mpicxx, "-arch=sm_80"}, nvidia.Flags, []string{"-x", "cu"})},
	} {
		p.Env = append(p.Env, "MPICH_CXX="+c.behind)
		said := launched(p, launchLine(c.command, "-DMPICH_SKIP_MPICXX main.cpp -o app")...)
		assert.Contains(t, said, "main.cpp ("+arch+")")
		assert.Equal(t, "2 ranks\n2 ranks\n", p.MustExec(testenv.Tool(t, "mpirun.mpich"), "-n", "2", "./app").Stdout)
		assert.Contains(t, testenv.MachineCode(t, p.Path("app")), arch)
	}
}

func TestLaunchersBuildASharedHeaderOnce(t *testing.T) {
	t.Parallel()
	p := testenv.FromMap(t, map[string]string{
		"Makefile": "all: a.o b.o c.o\n%.o: %.hip\n\thipbuild launch --explain $(CXX) -O2 -c $<\n",
		"a.hip":    launchKernel, "b.hip": launchKernel + "int b;\n", "c.hip": launchKernel + "int c;\n",
	})
	p.Env = append(p.Env, "XDG_RUNTIME_DIR="+p.Path(".."))
	tc := testenv.AMD(t, 22)
	p.MustExec("ln", "-s", tc.Compiler, "amdclang++")
	said := p.MustExec("make", "-s", "-j3", "CXX=./amdclang++ --offload-arch=gfx90a "+strings.Join(tc.Flags, " ")).Stderr
	assert.Len(t, pausedOf(t, p), 2, "one for the host and one for the arch")
	assert.Equal(t, 3, strings.Count(said, "front-end "), said)
}
