package integration

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// The tests here need no HIP headers, so they are quick on every clang.

func onSystems(t *testing.T, test func(*testing.T, testenv.System), systems ...testenv.System) {
	t.Parallel()
	for _, system := range systems {
		t.Run(fmt.Sprint("clang", system.Clang), func(t *testing.T) {
			t.Parallel()
			test(t, system)
		})
	}
}

func TestAMDEveryKindOfLinkOnOldAndNewClangs(t *testing.T) {
	onSystems(t, func(t *testing.T, system testenv.System) {
		p := amdLinkProject(t, "'gfx90a:xnack-'",
			leanTarget("funcs", "static", `"add.hip", "twice.hip"`, "rdc = true\nlto = true")+
				leanTarget("app", "executable", `"kernel.hip", "main.cpp"`, "deps = ['funcs']\ncompress = true")+
				leanTarget("old", "shared", `"kernel.hip", "add.hip", "twice.hip"`, "rdc = true\noffload-driver = 'legacy'")+
				leanTarget("sealed", "static", `"kernel.hip"`, "deps = ['funcs']\nsealed = true")+
				leanTarget("opened", "executable", `"main.cpp"`, "deps = ['sealed']")+
				leanTarget("plain", "shared", `"alone.hip"`, "compress = true")+
				leanTarget("one", "code-object", `"alone.hip"`, "output = 'one.co'")+
				leanTarget("many", "code-object", `"kernel.hip", "add.hip", "twice.hip"`, "output = 'many.co'"), testenv.On(system))
		split := assertStockCode(t, p, "bin/app", "lib/libold.so", "bin/opened", "lib/libplain.so", "one.co", "many.co")
		assert.Zero(t, split.Counts.WholePasses)
		assert.NotContains(t, split.Stderr, "warning")
		assert.Contains(t, p.Read(amdApp), "CCOB", "the magic of a compressed bundle")
		p.MustExec(amdApp)
	}, testenv.ROCm18, testenv.Debian21, testenv.TheRock23)
}

func TestAMDStockBuildsSplitNothing(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"lto = true", "offload-driver = 'legacy'"} {
		p := amdLinkProject(t, "'gfx90a'",
			leanTarget("funcs", "static", `"add.hip", "twice.hip"`, "rdc = true\n"+mode)+
				leanTarget("sealed", "static", `"kernel.hip"`, "deps = ['funcs']\nsealed = true\n"+mode)+
				leanTarget("app", "executable", `"main.cpp"`, "deps = ['sealed']"))
		assertStockCode(t, p, "bin/app")
		for _, action := range p.Build("--stock", "--build-dir", "stock").Actions {
			assert.Contains(t, []string{"whole-driver", "archive", "verify"}, action.Kind, mode)
		}
	}
}

func TestAMDCodeIsGeneratedPerArchOnClang23(t *testing.T) {
	t.Parallel()
	p := amdLinkProject(t, "'gfx90a', 'gfx1030'", leanTarget("plain", "shared", `"alone.hip"`, ""), testenv.On(testenv.TheRock23))
	assertStockCode(t, p, "lib/libplain.so")
	assert.Equal(t, []string{"alone.hip gfx908"}, whatRan(p.Build("--gpus", "gfx90a,gfx908,gfx1030"), "front-end", "back-end", "compile", "device-link"))
	p.Replace("alone.hip", "<<<1, 1>>>", "<<<2, 1>>>")
	assert.Empty(t, p.Build().Ran("back-end", "device-link"))
}

// launchLikeStock runs a script of commands with and without the launcher before "$@", and compares the code in its out.so.
func launchLikeStock(t *testing.T, p *testenv.Project, script string, compiler ...string) testenv.Result {
	t.Helper()
	p.Write("commands", "#!/bin/sh -e\nmkdir -p \"$1\" && cd \"$1\" && shift\n"+script)
	p.MustExec("sh", slices.Concat([]string{"-e", "commands", "stock"}, compiler)...)
	result := p.MustExec("sh", slices.Concat([]string{"-e", "commands", "ours", "hipbuild", "launch"}, compiler)...)
	assert.Equal(t, testenv.MachineCode(t, p.Path("stock/out.so")), testenv.MachineCode(t, p.Path("ours/out.so")))
	return result
}

func assertNothingRanWhole(t *testing.T, p *testenv.Project) {
	t.Helper()
	assert.NotRegexp(t, "uncached:|whole pass:", p.MustRun("cache", "stats").Stdout)
}

const (
	plainCommands = `"$@" -O2 -fPIC -nogpuinc -nogpulib -c ../alone.hip
"$@" --hip-link -no-hip-rt -shared alone.o -o out.so
`
	rdcCommands = `for name in kernel add twice; do "$@" -O2 -fPIC -nogpuinc -nogpulib -fgpu-rdc -c ../$name.hip; done
"$@" -O2 -fgpu-rdc --hip-link -no-hip-rt -shared kernel.o add.o twice.o -o out.so
`
)

func TestLaunchTakesTheArchInTheTriple(t *testing.T) {
	t.Parallel()
	for _, script := range []string{plainCommands, rdcCommands} {
		p := testenv.New(t, amdArchiveCase, testenv.On(testenv.TheRock23))
		launchLikeStock(t, p, script, testenv.TheRock23.Compiler, "--offload-targets=amdgpu9.0a-amd-amdhsa", "--offload-arch=gfx90a")
		assertNothingRanWhole(t, p)
	}
}

func TestLaunchBuildsSPIRVThroughATranslator(t *testing.T) {
	t.Parallel()
	for _, script := range []string{plainCommands, rdcCommands} {
		p := testenv.New(t, amdArchiveCase, testenv.On(testenv.Debian21))
		launchLikeStock(t, p, script, testenv.Debian21.Compiler, "--offload-arch=amdgcnspirv", "--offload-arch=gfx90a")
		assertNothingRanWhole(t, p)
		assert.Contains(t, p.MustRun("inspect", "ours/out.so").Stdout, "amdgcnspirv")
	}
}

func TestLaunchSaysWhenTheDriverDropsAnArch(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, amdArchiveCase, testenv.On(testenv.Debian21))
	result := launchLikeStock(t, p, plainCommands, testenv.Debian21.Compiler, "--offload-arch=gfx90a,gfx942")
	assert.Contains(t, result.Stderr, "compiles no code for gfx942, only for gfx90a")
}

func TestLaunchRelaysTheDriversOwnWords(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, amdArchiveCase)
	clang := testenv.LLVMTool(t, 19, "clang++")
	for _, command := range []string{
		"-nogpuinc -nogpulib --offload-arch=gfx90a -fPIC -lm -c alone.hip",
		"-shared -mllvm -unused alone.o -o out.so",
		"-shared -mllvm -unused -Werror alone.o -o out.so",
		"-shared alone.o -lnowhere -o out.so",
	} {
		stock := p.Exec(clang, strings.Fields(command)...)
		require.NotEmpty(t, stock.Stderr, command)
		for range 2 {
			ours := p.Run(append([]string{"launch", clang}, strings.Fields(command)...)...)
			assert.Equal(t, stock.Stderr, ours.Stderr, command)
			assert.Equal(t, stock.Exit, ours.Exit, command)
		}
	}
}

func TestAMDCodeGenerationFlagsReachTheDeviceLink(t *testing.T) {
	t.Parallel()
	const preload = `["-mllvm", "--amdgpu-kernarg-preload-count=16"]`
	const sources, rdc = `"alone.hip"`, "rdc = true\n"
	p := amdLinkProject(t, "'gfx942'",
		leanTarget("without", "shared", sources, rdc)+
			leanTarget("plain", "shared", sources, "flags = "+preload)+
			leanTarget("own", "shared", sources, rdc+"flags = "+preload)+
			leanTarget("old", "shared", sources, rdc+"offload-driver = 'legacy'\nflags = "+preload)+
			leanTarget("archive", "static", sources, rdc+"flags = "+preload)+
			leanTarget("user", "shared", `"main.cpp"`, "deps = ['archive']")+
			leanTarget("arch", "shared", sources, rdc+"[target.arch.when.gfx942]\ndevice-flags = "+preload), testenv.Clang(22))
	assertStockCode(t, p, "lib/libown.so", "lib/libold.so", "lib/libuser.so")
	kernel := func(name string) []string {
		return slices.Collect(maps.Values(testenv.MachineCode(t, p.Path("build/release/amd/lib/lib"+name+".so"))["gfx942"]))
	}
	require.NotEqual(t, kernel("plain"), kernel("without"))
	for _, name := range []string{"own", "old", "user", "arch"} {
		assert.Equal(t, kernel("plain"), kernel(name), name)
	}
}

func TestAMDBuildsOfOneLibraryWithOtherOptionsLinkTogether(t *testing.T) {
	t.Parallel()
	p := amdLinkProject(t, "'gfx90a'", "[options]\nname = 'first'\n"+leanTarget("k", "static", `"alone.hip"`, "defines = ['launch=${option:name}']"))
	p.Write("both.c", "void first(), second(), third(), fourth(); int main() { first(), second(), third(), fourth(); }")
	for _, name := range []string{"first", "second"} {
		p.Build("--option", "name="+name, "--build-dir", name)
	}
	for _, name := range []string{"third", "fourth"} {
		p.MustRun("launch", testenv.LLVMTool(t, 19, "clang++"), "-nogpuinc", "-nogpulib", "--offload-arch=gfx90a", "-Dlaunch="+name, "-c", "alone.hip")
		require.NoError(t, os.Rename(p.Path("alone.o"), p.Path(name+".o")))
	}
	p.MustExec("gcc", "both.c", "first/release/amd/lib/libk.a", "second/release/amd/lib/libk.a", "third.o", "fourth.o", "-lamdhip64")
}

func TestBackEndsWarningsKeepTheirPlaceAndObeyPragmas(t *testing.T) {
	t.Parallel()
	p := amdLinkProject(t, "'gfx90a'", leanTarget("k", "static", `"spin.hip"`, ""))
	const source = `#include "lean.h"
__global__ void spin(volatile int *p) {
#pragma clang loop vectorize(enable)
	while (*p) p[1] = 1;
}
`
	p.Write("spin.hip", source)
	assert.Regexp(t, `spin.hip:2:\d+: warning: loop not vectorized`, p.Build().Stderr)
	p.Replace("lean.h", "struct dim3", "int first(int);\nstruct dim3")
	warned := p.Build()
	assert.Equal(t, 1, strings.Count(warned.Stderr, "warning: loop not vectorized"), warned.Stderr)
	assert.NotContains(t, whatRan(warned, "compile", "back-end"), "spin.hip gfx90a", "a warning does not defeat the cut-off")
	p.Write("spin.hip", "\n\n"+source)
	assert.Regexp(t, `spin.hip:4:\d+: warning: loop not vectorized`, p.Build().Stderr)

	p.Write("spin.hip", "#pragma clang diagnostic ignored \"-Wpass-failed\"\n"+source)
	assert.NotContains(t, p.Build().Stderr, "warning")
	p.Replace("lean.h", "struct dim3", "int declared(int);\nstruct dim3")
	assert.NotContains(t, whatRan(p.Build(), "compile", "back-end"), "spin.hip gfx90a", "the cut-off holds")

	p.Write("spin.hip", "#pragma clang diagnostic push\n#pragma clang diagnostic ignored \"-Wpass-failed\"\n#pragma clang diagnostic pop\n"+source)
	assert.Regexp(t, `spin.hip:5:\d+: warning: loop not vectorized`, p.Build().Stderr)

	p.Write("spin.hip", "#pragma clang diagnostic error \"-Wpass-failed\"\n"+source)
	assert.Regexp(t, `spin.hip:3:\d+: error: loop not vectorized`, p.TryBuild().Stderr)
}

// ROCm 6.4 to 7.1 have a translator of this name beside their clang. Khronos's stands in for it.
func TestAMDSPIRVThroughATranslatorLinksBesideANativeArch(t *testing.T) {
	t.Parallel()
	p := amdLinkProject(t, "'amdgcnspirv', 'gfx90a'",
		leanTarget("funcs", "static", `"add.hip", "twice.hip"`, "rdc = true\nlto = true\nflags = ['-nogpulib']")+
			leanTarget("app", "executable", `"kernel.hip", "main.cpp"`, "deps = ['funcs']\nflags = ['-nogpulib']")+
			"[toolchain.amd]\ncompiler = 'llvm/bin/clang++'\ndevice-libs = '/usr/lib/llvm-21/lib/clang/21/amdgcn/bitcode'\n", testenv.On(testenv.Debian21))
	p.MustExec("sh", "-ec", `cp -rs /usr/lib/llvm-21 llvm && cd llvm/bin && rm clang clang++ && cp -L /usr/lib/llvm-21/bin/clang . &&
		ln -s clang clang++ && ln -s "$(command -v llvm-spirv-21)" amd-llvm-spirv`)
	assertStockCode(t, p, "bin/app")
	assert.Contains(t, p.MustRun("inspect", amdApp).Stdout, "amdgcnspirv")
}

func TestPlanPrintsTheSameBytesOnEveryRun(t *testing.T) {
	t.Parallel()
	// Both links need the same registration code, and either may ask first.
	p := amdLinkProject(t, "'gfx90a'", leanTarget("one", "shared", `"add.hip", "twice.hip"`, "rdc = true")+
		leanTarget("two", "shared", `"add.hip", "twice.hip"`, "rdc = true"))
	first := p.MustRun("plan", "--json").Stdout
	for range 8 {
		require.Equal(t, first, p.MustRun("plan", "--json").Stdout)
	}
}
