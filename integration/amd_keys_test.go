package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// valueProject builds a program that prints VALUE, and whose kernel stores it. head starts its source.
func valueProject(t *testing.T, head, settings string, options ...testenv.Option) *testenv.Project {
	return testenv.New(t, leanHIP+`
-- hipbuild.toml --
[project]
name = "keys"
gpus = ["gfx90a"]
[target.app]
kind = "executable"
sources = ["src/main.hip"]
includes = ["first", "second", "."]
`+leanFlags+settings+`
-- src/main.hip --
#include <lean.h>
`+head+`
#ifndef VALUE
#define VALUE 1
#endif
#ifndef STORED
#define STORED VALUE
#endif
extern "C" __global__ void kernel(int *p) { *p = STORED; }
int main() { printf("%d", VALUE); }
`, options...)
}

func requirePrints(t *testing.T, p *testenv.Project, want string) testenv.Report {
	t.Helper()
	report := p.Build()
	require.Equal(t, want, p.MustExec(p.Path(amdApp)).Stdout, report.Stderr)
	return report
}

func storedKernel(t *testing.T, p *testenv.Project) string {
	return testenv.Disassembly(t, p.Path(amdApp))["gfx90a"]["kernel"]
}

func reasonsOf(r testenv.Report, kind string) (reasons []string) {
	for _, action := range r.Ran(kind) {
		reasons = append(reasons, action.Reasons...)
	}
	return reasons
}

func TestKeyHasHeadersThatOnePassAloneReads(t *testing.T) {
	t.Parallel()
	p := valueProject(t, "#ifdef __gfx90a__\n#include <device.h>\n#else\n#include <host.h>\n#endif", "rdc = true")
	p.Write("second/device.h", "#define VALUE 41")
	p.Write("second/host.h", "#define VALUE 1")
	requirePrints(t, p, "1")

	p.Write("second/device.h", "#define VALUE 42")
	device := requirePrints(t, p, "1")
	assert.Contains(t, storedKernel(t, p), ", 42")
	assert.Equal(t, []string{"second/device.h changed"}, reasonsOf(device, "front-end"))
	assert.Empty(t, device.Ran("compile"))

	p.Write("second/host.h", "#define VALUE 2")
	assert.Empty(t, requirePrints(t, p, "2").Ran("front-end"))
}

func TestKeyHasThePlacesWhereASearchFoundNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ head, newFile string }{
		"an earlier folder":         {"#include <value.h>", "first/value.h"},
		"the includer's folder":     {`#include "value.h"`, "src/value.h"},
		"a system header":           {"#include <stddef.h>", "first/stddef.h"},
		"a computed include":        {"#define NAME(x) #x\n#include NAME(value.h)", "src/value.h"},
		"__has_include":             {"#if __has_include(<sub/new.h>)\n#define VALUE 2\n#endif", "second/sub/new.h"},
		"__has_include in a macro":  {"#define HAS(x) __has_include(x)\n#if HAS(\"new.h\")\n#define VALUE 2\n#endif", "src/new.h"},
		"__has_include of a result": {"#define NAME(x) #x\n#if __has_include(NAME(new.h))\n#define VALUE 2\n#endif", "first/new.h"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := valueProject(t, c.head, "")
			p.Write("second/value.h", "")
			requirePrints(t, p, "1")
			p.Write(c.newFile, "#define VALUE 2")
			requirePrints(t, p, "2")
			p.Remove(c.newFile)
			requirePrints(t, p, "1")
		})
	}
}

func TestKeySeesAnEditThatRestoresSizeAndTime(t *testing.T) {
	t.Parallel()
	p := valueProject(t, "#include <value.h>", "")
	p.Write("second/value.h", "#define VALUE 1")
	before, err := os.Stat(p.Path("second/value.h"))
	require.NoError(t, err)
	// Only a file that has settled is remembered by its stat.
	testenv.Await(t, "the header to settle", func() bool { return time.Since(before.ModTime()) > 2100*time.Millisecond })
	requirePrints(t, p, "1")
	require.NoError(t, os.WriteFile(p.Path("second/value.h"), []byte("#define VALUE 2"), 0o666))
	require.NoError(t, os.Chtimes(p.Path("second/value.h"), before.ModTime(), before.ModTime()))
	requirePrints(t, p, "2")
}

func TestKeyHasFilesThatNoIncludeNames(t *testing.T) {
	t.Parallel()
	const incbin = `asm(".section .rodata\ndata: .incbin \"data\"\n.text"); extern "C" const char data[];` + "\n#define VALUE (data[0] - '0')\n#define STORED 0"
	for name, c := range map[string]struct{ head, settings, content string }{
		"#embed":           {"constexpr char data[] = {\n#embed \"../data\"\n};\n#define VALUE (data[0] - '0')", "", "%d"},
		".incbin":          {incbin, "", "%d"},
		".incbin with LTO": {incbin, "lto = true", "%d"},
		"a response file":  {"", "flags = ['@data']", "-DVALUE=%d"},
		"a config file":    {"", "flags = ['--config=./data']", "-DVALUE=%d"},
		"a forced include": {"", "flags = ['-include', 'data']", "#define VALUE %d"},
		"a linker script":  {"extern \"C\" char a, b;\n#define VALUE int(&b - &a)\n#define STORED 0", "link-flags = ['data']", "a = main; b = main + %d;"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := valueProject(t, c.head, c.settings)
			for _, value := range []int{2, 3} {
				p.Write("data", fmt.Sprintf(c.content, value))
				assert.Zero(t, requirePrints(t, p, fmt.Sprint(value)).Counts.WholeDriver)
			}
		})
	}
}

func TestKeyHasLibrariesFoundByName(t *testing.T) {
	t.Parallel()
	p := valueProject(t, "extern \"C\" int value();\n#define VALUE value()\n#define STORED 0", "libs = ['value']\nlib-dirs = ['first', 'second']")
	p.Write("first/empty", "")
	for i, library := range []string{"second/libvalue.a", "second/libvalue.a", "first/libvalue.a"} {
		p.Write("second/value.c", fmt.Sprintf("int value(void) { return %d; }", i))
		p.MustExec("gcc", "-c", "second/value.c", "-o", "value.o")
		p.MustExec("ar", "rcs", library, "value.o")
		requirePrints(t, p, fmt.Sprint(i))
	}
}

func TestKeyHasTheEnvironmentThatSteersTheCompiler(t *testing.T) {
	t.Parallel()
	p := valueProject(t, "#if __has_include(<value.h>)\n#include <value.h>\n#endif", "compress = true")
	p.Write("elsewhere/value.h", "#define VALUE 2")
	requirePrints(t, p, "1")
	base := slices.Clone(p.Env)
	for variable, want := range map[string]string{
		"CPATH=elsewhere": "2", "CPLUS_INCLUDE_PATH=elsewhere": "2", "CCC_OVERRIDE_OPTIONS=#+-DVALUE=3": "3", "HIPFLAGS=-DVALUE=4": "4",
	} {
		p.Env = append(slices.Clone(base), variable)
		requirePrints(t, p, want)
	}
	p.Env = append(base, "COMPRESSED_BUNDLE_FORMAT_VERSION=2")
	assert.Contains(t, reasonsOf(requirePrints(t, p, "1"), "bundle"), "variable COMPRESSED_BUNDLE_FORMAT_VERSION is new")
}

func TestKeyHasWhatHipccAddsFromTheEnvironment(t *testing.T) {
	t.Parallel()
	p := valueProject(t, "", "[toolchain.amd]\ncompiler = 'hipcc'")
	p.Replace("hipbuild.toml", "executable", "static") // Debian's hipcc links only with its own clang
	base := slices.Clone(p.Env)
	for _, c := range []struct {
		clang int
		value string
	}{{19, "2"}, {19, "3"}, {22, "3"}} {
		// Debian's hipcc knows its clang by one name only.
		dir := p.Path(fmt.Sprint("llvm-", c.clang))
		p.MustExec("mkdir", "-p", dir)
		p.MustExec("ln", "-sf", testenv.LLVMTool(t, c.clang, "clang++"), dir+"/clang++-15")
		p.Env = append(slices.Clone(base), "HIP_PLATFORM=amd", "HIP_CLANG_PATH="+dir, "HIPCC_COMPILE_FLAGS_APPEND=-DVALUE="+c.value)
		assert.Regexp(t, fmt.Sprintf(`%s/clang -cc1 .* VALUE=%s `, testenv.AMD(t, c.clang).BinDir, c.value), p.Build("-v").Stderr)
	}
}

func TestKeyHasTheCompilerBehindAWrapper(t *testing.T) {
	t.Parallel()
	p := valueProject(t, "#define VALUE __clang_major__", "[toolchain.amd]\ncompiler = './wrapper'")
	p.Write("wrapper", "#!/bin/sh\nexec \"$(cat '"+p.Path("choice")+"')\" \"$@\"\n")
	for _, major := range []int{19, 22} {
		p.Write("choice", testenv.AMD(t, major).Compiler)
		requirePrints(t, p, fmt.Sprint(major))
	}
}

func TestKeyHasTheCompilersLibrariesAndDeviceBitcode(t *testing.T) {
	t.Parallel()
	p := valueProject(t, "", "[toolchain.amd]\ndevice-libs = 'bitcode'")
	p.MustExec("cp", "-rL", testenv.AMD(t, 19).DeviceLibs, "bitcode")
	// One of the libraries that clang loads, as a copy that can be changed.
	_, after, _ := strings.Cut(p.MustExec("ldd", testenv.LLVMTool(t, 19, "clang")).Stdout, "libz.so.1 => ")
	p.MustExec("install", "-D", strings.Fields(after)[0], "loaded/libz.so.1")
	p.Env = append(p.Env, "LD_LIBRARY_PATH="+p.Path("loaded"))
	p.Build()

	p.Write("loaded/libz.so.1", p.Read("loaded/libz.so.1")+"\x00")
	assert.Equal(t, []string{"tool libz.so.1 changed"}, reasonsOf(p.Build(), "front-end"))

	p.Write("bitcode/oclc_finite_only_off.bc", p.Read("bitcode/oclc_finite_only_on.bc"))
	reasons := reasonsOf(p.Build(), "front-end")
	require.Len(t, reasons, 1)
	assert.Contains(t, reasons[0], "oclc_finite_only_off.bc changed")
}

func TestKeyHasWhatNativeMeansForTheCPU(t *testing.T) {
	t.Parallel()
	p := valueProject(t, "", "host-flags = ['-march=native']")
	commands := p.Build("-v").Stderr
	assert.NotContains(t, commands, "-target-cpu native")
	again := p.Build()
	assert.False(t, again.UpToDate, "another node may share this build folder")
	assert.Empty(t, again.Ran("compile", "front-end"))
}

func TestClockMacrosAreNotCachedUnlessFixed(t *testing.T) {
	t.Parallel()
	p := valueProject(t, "#define VALUE (__TIME__[7] - '0') /* __TIMESTAMP__ in a comment is no use */", "")
	p.Build()
	assert.NotEmpty(t, p.Build().Ran("compile"))
	for _, epoch := range []string{"3", "4"} {
		p.Env = append(p.Env, "SOURCE_DATE_EPOCH="+epoch)
		requirePrints(t, p, epoch)
	}
	assert.True(t, p.Build().UpToDate)
}

func TestUnmodelledOutputsRunUncached(t *testing.T) {
	t.Parallel()
	p := valueProject(t, "", "flags = ['--save-temps']")
	for range 2 {
		assert.NotZero(t, requirePrints(t, p, "1").Counts.WholeDriver)
		kept, _ := filepath.Glob(p.Path("main-hip-*.s"))
		require.Len(t, kept, 1)
		require.NoError(t, os.Remove(kept[0]))
	}
}

func TestHitSurvivesAnotherFolderJobCountAndTouch(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, editable)
	p.Replace("main.hip", "int main(", "#warning replayed\nint main(")
	p.Build("--profile", "debug")

	other := testenv.FromDir(t, p.Dir, testenv.CacheOf(p), testenv.Folder("second checkout"))
	second := other.Build("--profile", "debug", "-j", "5", "--build-dir", "out")
	assert.Empty(t, second.Ran())
	assert.Equal(t, 1, strings.Count(second.Stderr, "warning: replayed"), second.Stderr)
	assert.Equal(t, outputDigests(t, p.Path("build/debug/amd")), outputDigests(t, other.Path("out/debug/amd")))

	p.MustExec("touch", "main.hip", "common.h")
	assert.True(t, p.Build("--profile", "debug").UpToDate)
}

func TestDamagedOrMissingOutputsAreRestored(t *testing.T) {
	t.Parallel()
	p := valueProject(t, "", "")
	p.Build()
	p.MustExec("strip", amdApp)
	stripped := p.Read(amdApp)
	assert.Empty(t, requirePrints(t, p, "1").Ran())
	assert.NotEqual(t, stripped, p.Read(amdApp))
	p.Remove(amdApp)
	assert.Empty(t, requirePrints(t, p, "1").Ran())
}
