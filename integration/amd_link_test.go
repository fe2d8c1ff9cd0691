package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

const amdArchiveCase = leanHIP + `
-- add.hip --
#include "lean.h"
__device__ int add_one(int x) { return x + 1; }
-- twice.hip --
#include "lean.h"
__device__ int twice(int x) { return x * 2; }
-- kernel.hip --
#include "lean.h"
__device__ int add_one(int), twice(int);
extern "C" __global__ void compute(int *p) { *p = twice(add_one(*p)); }
extern "C" void launch() { compute<<<1, 1>>>(0); }
-- alone.hip --
#include "lean.h"
static __global__ void alone(int *p) { *p = *p * 7 + 1; }
extern "C" void launch() { alone<<<1, 1>>>(0); }
-- main.cpp --
extern "C" void launch();
int main(int argc, char **) { if (argc > 1) launch(); }
`

func leanTarget(name, kind, sources, more string) string {
	return fmt.Sprintf("[target.%s]\nkind = %q\nsources = [%s]\n%s%s\n", name, kind, sources, leanFlags, more)
}

func amdLinkProject(t *testing.T, gpus, targets string, options ...testenv.Option) *testenv.Project {
	return testenv.New(t, amdArchiveCase+"-- hipbuild.toml --\n[project]\nname = 'links'\ngpus = ["+gpus+"]\n"+targets, options...)
}

func TestAMDLinksRDCLTOAndArchivesInEveryCombination(t *testing.T) {
	t.Parallel()
	modes := []string{"lto = false", "lto = true", "lto = true\nlto-mode = 'thin'", "lto = 'device'", "lto = 'host'", "lto = true\noffload-driver = 'legacy'"}
	onBothClangs(t, func(t *testing.T, clang testenv.Option) {
		var targets string
		var outputs []string
		for i, mode := range modes {
			n := fmt.Sprint(i)
			targets += leanTarget("funcs"+n, "static", `"add.hip", "twice.hip"`, "rdc = true\n"+mode) +
				leanTarget("rdc"+n, "executable", `"kernel.hip", "main.cpp"`, "deps = ['funcs"+n+"']\n"+mode) +
				leanTarget("whole"+n, "static", `"alone.hip"`, mode) +
				leanTarget("plain"+n, "executable", `"main.cpp"`, "deps = ['whole"+n+"']\n"+mode)
			outputs = append(outputs, "bin/rdc"+n, "bin/plain"+n)
		}
		p := amdLinkProject(t, "'gfx90a'", targets, clang)
		assertStockCode(t, p, outputs...)
		for _, output := range outputs {
			p.MustExec(p.Path("build/release/amd", output)) // which registers its device code
		}
		kernel := testenv.Disassembly(t, p.Path("build/release/amd/bin/rdc1"))["gfx90a"]["compute"]
		require.Contains(t, kernel, "s_endpgm")
		assert.NotContains(t, kernel, "s_swappc", "both calls are inlined")
	})
}

func TestAMDKernelsOnlyInADiamondOfArchivesReachACXXProgram(t *testing.T) {
	t.Parallel()
	onBothClangs(t, func(t *testing.T, clang testenv.Option) {
		p := amdLinkProject(t, "'gfx90a:xnack-', 'gfx1100'",
			leanTarget("base", "static", `"add.hip"`, "rdc = true")+
				leanTarget("left", "static", `"twice.hip"`, "deps = ['base']")+
				leanTarget("right", "static", `"kernel.hip"`, "deps = ['base']")+
				leanTarget("app", "executable", `"main.cpp"`, "deps = ['left', 'right']")+
				leanTarget("library", "shared", `"kernel.hip"`, "deps = ['left']\ncompress = true"), clang)
		assertStockCode(t, p, "bin/app", "lib/liblibrary.so")
		code := testenv.MachineCode(t, p.Path(amdApp))
		assert.Contains(t, code["gfx90a:xnack-"], "compute")
		assert.Contains(t, code["gfx1100"], "compute")
	})
}

func TestAMDOneSourceBuiltTwiceLinksIntoOneProgram(t *testing.T) {
	t.Parallel()
	onBothClangs(t, func(t *testing.T, clang testenv.Option) {
		p := amdLinkProject(t, "'gfx90a'",
			leanTarget("first", "static", `"alone.hip"`, "rdc = true\ndefines = ['launch=first']")+
				leanTarget("app", "executable", `"alone.hip", "both.cpp"`, "deps = ['first']"), clang)
		p.Write("both.cpp", `extern "C" void launch(), first(); int main(int argc, char **) { if (argc > 1) launch(), first(); }`)
		p.Build()
		assert.Equal(t, 2, strings.Count(p.MustRun("inspect", amdApp).Stdout, "alone"), "each build of the source has its own static kernel")
	})
}

// countingRuntime stands in for the HIP runtime, to show which kernels each fat binary registers.
const countingRuntime = `#include <stdio.h>
void **__hipRegisterFatBinary(void *wrapper) { return wrapper; }
void __hipUnregisterFatBinary(void **binary) {}
void __hipRegisterFunction(void **binary, void *stub, char *name) { printf("%p %s\n", (void *)binary, name); }
`

func TestAMDSealedArchivesKeepTheirFatBinariesApart(t *testing.T) {
	t.Parallel()
	onBothClangs(t, func(t *testing.T, clang testenv.Option) {
		for _, mode := range []string{"lto = true", "offload-driver = 'legacy'"} {
			p := amdLinkProject(t, "'gfx90a'",
				leanTarget("funcs", "static", `"add.hip", "twice.hip"`, "rdc = true\n"+mode)+
					leanTarget("one", "static", `"kernel.hip"`, "deps = ['funcs']\nsealed = true\n"+mode)+
					leanTarget("two", "static", `"alone.hip"`, "rdc = true\nsealed = true\ndefines = ['launch=second']\n"+mode), clang)
			p.Write("both.c", "void launch(), second();\n"+countingRuntime+"int main(int argc, char **argv) { if (argc > 1) launch(), second(); }")
			p.Build()
			p.MustExec("gcc", "both.c", "-Lbuild/release/amd/lib", "-lone", "-ltwo", "-lamdhip64", "-o", "both")

			kernelsByBinary := map[string][]string{}
			for line := range strings.Lines(p.MustExec(p.Path("both")).Stdout) {
				binary, kernel, _ := strings.Cut(strings.TrimSpace(line), " ")
				kernelsByBinary[binary] = append(kernelsByBinary[binary], kernel)
			}
			require.Len(t, kernelsByBinary, 2, mode)
			for _, kernels := range kernelsByBinary {
				assert.Len(t, kernels, 1, mode)
			}
			p.MustRun("verify", "both", "--gpus", "mi210")
		}
	})
}

func TestAMDArchivesAreOrdinaryOnesForTheStockDriver(t *testing.T) {
	t.Parallel()
	for _, major := range []int{19, 22} {
		for _, lto := range []string{"false", "true"} {
			p := amdLinkProject(t, "'gfx90a'", leanTarget("funcs", "static", `"add.hip", "twice.hip"`, "rdc = true\nlto = "+lto), testenv.Clang(major))
			p.Build()
			tc := testenv.AMD(t, major)
			p.MustExec(tc.Compiler, slices.Concat(tc.Flags, strings.Fields("-O3 -nogpuinc --offload-arch=gfx90a -fgpu-rdc --offload-new-driver "+
				"--hip-link -fuse-ld=lld kernel.hip main.cpp -Lbuild/release/amd/lib -lfuncs -o typed"))...)
			assert.Contains(t, testenv.MachineCode(t, p.Path("typed"))["gfx90a"], "compute")
		}
	}
}

func TestAMDPortableTargetsLinkWithRDCAndArchives(t *testing.T) {
	t.Parallel()
	for gpus, major := range map[string]int{"gfx11-generic,gfx90a": 19, "amdgcnspirv": 22, "amdgcnspirv,gfx90a,gfx11-generic": 22} {
		p := amdLinkProject(t, "'gfx90a'",
			leanTarget("funcs", "static", `"add.hip", "twice.hip"`, "rdc = true")+
				leanTarget("app", "executable", `"kernel.hip", "main.cpp"`, "deps = ['funcs']")+
				leanTarget("plain", "executable", `"alone.hip", "main.cpp"`, ""), testenv.Clang(major))
		assert.Zero(t, p.Build("--gpus", gpus).Counts.WholeDriver)
		for _, program := range []string{"app", "plain"} {
			listing := p.MustRun("inspect", "build/release/amd/bin/"+program).Stdout
			for target := range strings.SplitSeq(gpus, ",") {
				assert.Contains(t, listing, target)
			}
			p.MustRun("verify", "build/release/amd/bin/"+program, "--gpus", "gfx1100")
		}
	}
}

func TestAMDLTOIsNeverSwitchedOnUnasked(t *testing.T) {
	t.Parallel()
	p := amdLinkProject(t, "'gfx90a'", leanTarget("app", "executable", `"alone.hip", "main.cpp"`, ""), testenv.Clang(22))
	commands := p.MustRun("build", "-v", "-j", "7").Output()
	require.Contains(t, commands, "-cc1")
	assert.NotContains(t, commands, "-flto")
	assert.NotContains(t, commands, "partitions=7")
}
