package integration

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

const printsValue = `
-- main.c --
int value(void), printf(const char *, ...);
int main(void) { printf("%d", value()); }
-- value.c --
#include <value.h>
int value(void) { return VALUE; }
`

// launchedValue compiles value.c under the launcher, and returns what it returns.
func launchedValue(p *testenv.Project, compile ...string) string {
	launched(p, append(compile, "-c", "value.c")...)
	p.MustExec("gcc", "main.c", "value.o", "-o", "app")
	return p.MustExec("./app").Stdout
}

func TestKeyHasTheMembersOfAThinArchive(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, printsValue+"-- lib/value.h --\n")
	p.MustExec("gcc", "-c", "main.c")
	for _, value := range []string{"1", "2"} {
		p.MustExec("gcc", "-Ilib", "-DVALUE="+value, "-c", "value.c", "-o", "lib/value.o")
		p.MustExec("ar", "csrDT", "lib/libvalue.a", "lib/value.o")
		for _, linker := range [][]string{{"gcc"}, {testenv.AMD(t, 19).Compiler, "-fuse-ld=lld"}} {
			assert.Contains(t, launched(p, append(linker, "main.o", "lib/libvalue.a", "-o", "app")...), "link app")
			assert.Equal(t, value, p.MustExec("./app").Stdout, linker)
		}
	}
}

func TestKeyHasTheLinkThroughWhichGCCFoundASystemHeader(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, printsValue+"-- 1/value.h --\n#define VALUE 1\n-- 2/value.h --\n#define VALUE 2\n")
	for _, version := range []string{"1", "2"} {
		p.MustExec("ln", "-sfn", version, "current")
		assert.Equal(t, version, launchedValue(p, "gcc", "-isystem", p.Path("current")))
	}
}

func TestCopyThatNamesTheOriginalsHeadersFollowsTheOriginal(t *testing.T) {
	t.Parallel()
	for _, compiler := range []string{"gcc", testenv.LLVMTool(t, 19, "clang")} {
		const project = printsValue + "-- include/value.h --\n#define VALUE 1\n"
		original := testenv.New(t, project)
		copied := testenv.New(t, project, testenv.CacheOf(original))
		require.Equal(t, "1", launchedValue(original, compiler, "-I"+original.Path("include")))
		original.Write("include/value.h", "#define VALUE 2\n")
		assert.Equal(t, "2", launchedValue(copied, compiler, "-I"+original.Path("include")), compiler)
	}
}

func TestKeyHasWhatTheCommandsMacrosName(t *testing.T) {
	t.Parallel()
	p := valueProject(t, "#if __has_include(CONFIG)\n#include CONFIG\n#endif", `defines = ['CONFIG="config.h"']`)
	requirePrints(t, p, "1")
	p.Write("second/config.h", "#define VALUE 2\n")
	requirePrints(t, p, "2")

	p.Replace("hipbuild.toml", "defines = [", "defines = ['BUILT=__DATE__', ")
	p.Build()
	assert.NotEmpty(t, p.Build().Ran("compile"))
}

func TestSourcesThatAWrapperMakesHIPLinkTogether(t *testing.T) {
	t.Parallel()
	p := testenv.FromMap(t, map[string]string{"a.cpp": "int a;\n", "b.cpp": "int b;\n"})
	p.Write("cxx", "#!/bin/sh\nexec "+strings.Join(launchBareClang(t, "gfx90a", "-x", "hip"), " ")+" \"$@\"\n")
	for _, source := range []string{"a.cpp", "b.cpp"} {
		assert.Contains(t, launched(p, "./cxx", "-c", source), "gfx90a")
	}
	p.MustExec("ld", "-r", "a.o", "b.o", "-o", "both.o")
}

func TestDebugInfoThatAWrapperAsksForNamesItsOwnFolder(t *testing.T) {
	t.Parallel()
	first := testenv.FromMap(t, map[string]string{"a.c": "int a;\n"})
	second := testenv.FromMap(t, map[string]string{"a.c": "int a;\n"}, testenv.CacheOf(first))
	for _, p := range []*testenv.Project{first, second} {
		p.Write("cc", "#!/bin/sh\nexec "+testenv.LLVMTool(t, 19, "clang")+" -g \"$@\"\n")
		launched(p, "./cc", "-c", "a.c")
		assert.Contains(t, p.Read("a.o"), p.Path("."))
	}
}

func TestDeviceLinkThatCannotBeSplitRunsWhole(t *testing.T) {
	t.Parallel()
	p := valueProject(t, "", "rdc = true\nlink-flags = ['-Xoffload-linker', '--version-script=device.map']")
	p.Write("device.map", "{ global: *; };\n")
	assert.Equal(t, 1, requirePrints(t, p, "1").Counts.WholeDriver)
}

func TestHostCompilersCoverageNotesAreKept(t *testing.T) {
	t.Parallel()
	p := amdLinkProject(t, "'gfx90a'", leanTarget("counted", "static", `"alone.hip", "counted.c"`, "c-flags = ['--coverage']")+
		"[toolchain.amd]\nhost-compiler = 'g++'\n")
	p.Write("counted.c", "int counted(void) { return 1; }\n")
	p.Build()
	notes, _ := filepath.Glob(p.Path("build/objects/*/counted*.gcno"))
	assert.Len(t, notes, 1)
}

func TestBackEndsDiagnosticsAreTheStockDrivers(t *testing.T) {
	t.Parallel()
	p := valueProject(t, `#pragma clang diagnostic ignored "-Wpass-failed"
__device__ __attribute__((used)) void spin(volatile int *p) {
#pragma clang loop vectorize(enable)
	while (*p) p[1] = 1;
}`, "flags = ['-Werror=pass-failed']")
	assert.NotContains(t, requirePrints(t, p, "1").Stderr, "not vectorized")

	p.Write("src/main.hip", `#include <lean.h>
__device__ __attribute__((noinline, warning("avoid it"))) void avoided() { asm volatile("s_nop 0"); }
__global__ void kernel() { avoided(); }
int main() {}
`)
	said := p.Build().Stderr
	assert.Regexp(t, `src/main.hip:3:\d+: warning: .*avoid it`, said)
	assert.NotContains(t, said, ".bc:")

	p.Replace("src/main.hip", "s_nop 0", "no_such_instruction")
	assert.Regexp(t, `src/main.hip:2:\d+: error: invalid instruction`, p.TryBuild().Stderr)
}

func TestLaunchLeavesACommandTooLongToSpellOut(t *testing.T) {
	t.Parallel()
	p := testenv.FromMap(t, map[string]string{"main.c": "int main(void) {}\n"})
	p.MustExec("gcc", "-c", "main.c")
	p.Write("arguments", "main.o"+strings.Repeat(" -L"+strings.Repeat("/long", 400), 1200))
	assert.Contains(t, launched(p, testenv.LLVMTool(t, 19, "clang"), "-fuse-ld=lld", "@arguments", "-o", "app"), "too long")
	p.MustExec("./app")
}
