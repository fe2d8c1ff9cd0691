package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

const archiveAndProgram = `
-- hipbuild.toml --
[project]
name = "parts"
[target.lib]
kind = "static"
sources = ["lib/*.c"]
includes = ["early", "late"]
defines = ["FLAG=0"]
[target.app]
kind = "executable"
sources = ["main.c"]
deps = ["lib"]
-- early/README --
-- late/value.h --
#define VALUE 1
-- lib/first.c --
#warning from the archive
int first;
-- lib/value.c --
#include "value.h"
#if __has_include("extra.h")
#define EXTRA 10
#else
#define EXTRA 0
#endif
#ifndef STEERED
#define STEERED 0
#endif
int value(void) { return VALUE + EXTRA + FLAG + STEERED; }
-- main.c --
int value(void), printf(const char *, ...);
int main(void) { printf("%d", value()); }
`

const skippedPart = "skipping an unchanged part"

// Each build also edits the program, so that it is the archive's record that decides, and not the no-op record.
func TestSkippedArchiveNoticesEveryChange(t *testing.T) {
	t.Parallel()
	for _, gpu := range []string{"gfx90a", "sm_80"} {
		t.Run(gpu, func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, archiveAndProgram, testenv.Env("HIPBUILD_GPUS="+gpu, "HIPBUILD_LOG=debug"))
			edits := 0
			prints := func(want, cause string, args ...string) testenv.Report {
				t.Helper()
				edits++
				p.Write("main.c", p.Read("main.c")+"int edit"+strconv.Itoa(edits)+";\n")
				report := p.Build(args...)
				require.Equal(t, want, p.MustExec(report.Outputs[len(report.Outputs)-1].Path).Stdout, cause)
				return report
			}
			cold := prints("1", "the first build")
			skipped := prints("1", "an edit elsewhere")
			require.Regexp(t, skippedPart+".*liblib.a", skipped.Stderr)
			assert.Contains(t, skipped.Stderr, "from the archive")
			assert.Equal(t, actionsOf(cold, "lib"), actionsOf(skipped, "lib"))
			assert.Len(t, skipped.Ran("compile", "archive"), 1)
			audited := prints("1", "an audit", "--audit")
			assert.NotContains(t, audited.Stderr, skippedPart)
			assert.Len(t, audited.Ran("compile", "archive"), 4)

			p.Replace("late/value.h", "1", "2")
			assert.Equal(t, []string{"late/value.h changed"}, whySubjectRan(prints("2", "an edited header", "--explain"), "lib/value.c"))
			p.Write("early/value.h", "#define VALUE 3\n")
			prints("3", "a shadowing header")
			p.Remove("early/value.h")
			prints("2", "a removed header")
			p.Write("lib/extra.h", "")
			prints("12", "an added header")
			p.Replace("hipbuild.toml", "FLAG=0", "FLAG=100")
			prints("112", "a changed flag")
			p.Replace("lib/value.c", "return", "return 1000 +")
			prints("1112", "an edited source")
			p.Write("lib/added.c", "int added;\n")
			assert.Len(t, actionsOf(prints("1112", "an added source"), "lib"), 4)
			assert.Contains(t, p.Read("build/compile_commands.json"), "added.c")

			archive := skipped.Outputs[0].Path
			require.Equal(t, "liblib.a", filepath.Base(archive))
			require.NoError(t, os.Remove(archive))
			p.Remove("build/compile_commands.json")
			prints("1112", "deleted outputs")
			assert.FileExists(t, archive)
			assert.FileExists(t, p.Path("build/compile_commands.json"))
			require.NoError(t, os.Remove(archive))
			p.MustRun("cache", "clear")
			assert.Len(t, prints("1112", "an emptied cache").Ran("archive"), 1)
		})
	}
}

// No file that the archive's sources read changes here, only the jobs that the compiler would run.
func TestSkippedArchiveFollowsItsCompiler(t *testing.T) {
	t.Parallel()
	for gpu, setting := range map[string]string{"gfx90a": "amd]\ncompiler", "sm_80": "nvidia]\nhost-compiler"} {
		compiler := map[string]string{"gfx90a": testenv.AMD(t, 19).Compiler, "sm_80": "g++"}[gpu]
		p := testenv.New(t, archiveAndProgram, testenv.Env("HIPBUILD_GPUS="+gpu))
		p.Write("cxx", "#!/bin/sh\nexec "+compiler+" -DSTEERED=$STEERED \"$@\"\n")
		p.Write("hipbuild.toml", p.Read("hipbuild.toml")+"[toolchain."+setting+" = './cxx'\n")
		for steered := range 2 {
			p.Env = append(p.Env, "STEERED="+strconv.Itoa(steered))
			outputs := p.Build().Outputs
			assert.Equal(t, strconv.Itoa(1+steered), p.MustExec(outputs[len(outputs)-1].Path).Stdout, gpu)
		}
	}
}

func actionsOf(report testenv.Report, target string) (names []string) {
	for _, a := range report.Actions {
		if a.Target == target && a.Kind != "query" {
			names = append(names, a.Kind+" "+a.Subject)
		}
	}
	return names
}

func whySubjectRan(report testenv.Report, subject string) (reasons []string) {
	for _, a := range report.Ran() {
		if a.Subject == subject {
			reasons = append(reasons, a.Reasons...)
		}
	}
	return reasons
}

func TestSkippedArchiveKeepsItsDeviceCode(t *testing.T) {
	t.Parallel()
	const project = `
-- hipbuild.toml --
[project]
name = "parts"
[target.lib]
kind = "static"
sources = ["kernel.hip"]
rdc = RDC
[target.app]
kind = "executable"
sources = ["main.c"]
deps = ["lib"]
-- kernel.h --
#define NAME first_kernel
-- kernel.hip --
#include <hip/hip_runtime.h>
#include "kernel.h"
__global__ void NAME() {}
extern "C" void launch() { NAME<<<1, 1>>>(); }
-- main.c --
void launch(void);
int main(void) { launch(); }
`
	for _, c := range []struct {
		gpu, rdc string
		skipped  bool
	}{{"gfx90a", "false", true}, {"gfx90a", "true", false}, {"sm_80", "true", true}} {
		p := testenv.New(t, strings.Replace(project, "RDC", c.rdc, 1), testenv.SharedCache(), testenv.Env("HIPBUILD_GPUS="+c.gpu, "HIPBUILD_LOG=debug"))
		p.Build()
		p.Write("main.c", p.Read("main.c")+"int edit;\n")
		report := p.Build()
		assert.Equal(t, c.skipped, regexp.MustCompile(skippedPart+".*liblib.a").MatchString(report.Stderr), c)
		assert.Empty(t, report.Ran("device-link"), c)
		program := report.Outputs[len(report.Outputs)-1].Path
		assert.Contains(t, p.MustRun("inspect", program).Stdout, "first_kernel", c)
		p.Replace("kernel.h", "first", "second")
		p.Build()
		assert.Contains(t, p.MustRun("inspect", program).Stdout, "second_kernel", c)
	}
}
