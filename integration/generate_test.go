package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// generatedProject makes a source with a tool of its own, from a table that a script makes.
const generatedProject = `
-- hipbuild.toml --
[project]
name = "tables"
gpus = ["mi210"]

[generate.numbers]
command = ["sh", "numbers.sh", "${build}/numbers.txt"]
inputs = ["data/*.txt"]
outputs = ["${build}/numbers.txt"]

[generate.sum]
command = ["${target:adder}", "${build}/numbers.txt", "${build}/gen/sum.c", "sum.h"]
outputs = ["${build}/gen/sum.c", "sum.h"]

[target.adder]
kind = "executable"
sources = ["adder.c"]

[target.app]
kind = "executable"
sources = ["main.c", "${build}/gen/*.c"]
deps = ["sum"]
-- data/a.txt --
1
-- data/b.txt --
2
-- numbers.sh --
cat data/*.txt > "$1"
-- adder.c --
#include <stdio.h>
int main(int argc, char **argv) {
  FILE *in = fopen(argv[1], "r");
  int sum = 0, n;
  while (fscanf(in, "%d", &n) == 1) sum += n;
  fprintf(fopen(argv[2], "w"), "int sum = %d;\n", sum);
  fprintf(fopen(argv[3], "w"), "extern int sum;\n");
}
-- main.c --
#include <stdio.h>
#include "sum.h"
int main(void) { printf("%d", sum); }
`

func TestGeneratorsRunAgainExactlyWhenTheirInputsChange(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, generatedProject)
	sum := func() string { return p.MustRun("run", "app").Stdout }
	assert.Equal(t, "3", sum())
	assert.True(t, p.Build("app").UpToDate)

	p.Write("data/c.txt", "4\n")
	assert.Equal(t, "7", sum(), "a new file matches the pattern")
	p.Replace("numbers.sh", "data/*.txt", "data/*.txt data/a.txt")
	assert.Equal(t, "8", sum(), "the script is an input")
	p.Replace("adder.c", "sum += n", "sum += 10 * n")
	assert.Equal(t, "80", sum(), "so is the tool")

	p.Write("data/b.txt", "  2\n")
	report := p.Build("app")
	assert.Len(t, report.Ran("generate"), 2)
	assert.Len(t, report.Ran(), 2, "the same sum stops the rebuild")

	p.Write("sum.h", "#error edited by hand\n")
	assert.Contains(t, p.TryBuild("app").Stderr, "sum.h has changed since hipbuild wrote it")
	assert.Equal(t, "#error edited by hand\n", p.Read("sum.h"))
	p.Remove("sum.h")
	assert.Empty(t, p.Build("app").Ran())
	assert.Equal(t, "extern int sum;\n", p.Read("sum.h"))
	p.MustRun("clean")
	assert.NoFileExists(t, p.Path("sum.h"))
}

func TestASecondCheckoutTakesGeneratedFilesFromTheCache(t *testing.T) {
	t.Parallel()
	first := testenv.New(t, generatedProject)
	first.Build()
	second := testenv.New(t, generatedProject, testenv.CacheOf(first))

	report := second.Build("--build-dir", "elsewhere")
	assert.Empty(t, report.Ran())
	assert.Contains(t, report.Stdout, `"subject": "elsewhere/gen/sum.c"`)
	assert.Equal(t, "int sum = 3;\n", second.Read("elsewhere/gen/sum.c"))
}

const versionProject = `
-- hipbuild.toml --
[project]
name = "stamped"
gpus = ["mi210"]

[generate.version]
command = ["sh", "version.sh", "${build}/gen/version.h"]
outputs = ["${build}/gen/version.h"]
always = true

[target.stamped]
kind = "executable"
sources = ["main.c"]
includes = ["${build}/gen"]
deps = ["version"]
-- version.sh --
printf '#define VERSION "%s"\n' "$(git describe --tags)" > "$1"
-- main.c --
#include <stdio.h>
#include "version.h"
int main(void) { printf("%s", VERSION); }
`

func TestAnAlwaysGeneratorRebuildsOnlyWhenItsOutputChanges(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, versionProject)
	p.MustExec("git", "init", "--quiet")
	release := func(tag string) {
		p.MustExec("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "--quiet", "--allow-empty", "-m", tag)
		p.MustExec("git", "tag", tag)
	}
	release("v1")
	assert.Equal(t, "v1", p.MustRun("run").Stdout)

	report := p.Build()
	assert.Len(t, report.Ran("generate"), 1)
	assert.Len(t, report.Actions, 1, "nothing else is even looked up")

	release("v2")
	assert.Equal(t, "v2", p.MustRun("run").Stdout)
}

func TestAGeneratorThatMisbehavesIsAClearError(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, generatedProject)
	p.Build("numbers")

	p.Write("numbers.sh", "echo cannot count >&2; exit 3\n")
	report := p.TryBuild("numbers")
	assert.Equal(t, 1, report.Exit)
	assert.Equal(t, 1, strings.Count(report.Stderr, "cannot count"), report.Stderr)
	assert.Contains(t, report.Stderr, "numbers")

	p.Write("build/numbers.txt", "left from before")
	p.Write("numbers.sh", "true\n")
	report = p.TryBuild("numbers")
	assert.Equal(t, 1, report.Exit)
	assert.Contains(t, report.Stderr, "did not write build/numbers.txt")

	p.Replace("hipbuild.toml", `outputs = ["${build}/numbers.txt"]`, `outputs = ["${build}/numbers.txt", "main.c"]`)
	source := p.Read("main.c")
	assert.Equal(t, 1, p.TryBuild("numbers").Exit)
	p.MustRun("clean")
	assert.Equal(t, source, p.Read("main.c"), "a source named as an output by mistake survives")

	p.Replace("hipbuild.toml", `"sh"`, `"no-such-shell"`)
	report = p.TryBuild("numbers")
	assert.Equal(t, 1, report.Exit)
	assert.Regexp(t, `numbers.*no-such-shell`, report.Stderr)
}

func TestAPythonScriptMakesAGPUSource(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- hipbuild.toml --
[project]
name = "ported"
gpus = ["mi210"]

[generate.hipify]
command = ["python3", "hipify.py", "fill.cu", "${build}/fill.hip"]
outputs = ["${build}/fill.hip"]

[target.ported]
kind = "executable"
sources = ["${build}/fill.hip"]
deps = ["hipify"]
-- hipify.py --
import sys
text = open(sys.argv[1]).read().replace("cuda_runtime.h", "hip/hip_runtime.h").replace("cuda", "hip")
open(sys.argv[2], "w").write(text)
-- fill.cu --
#include <cuda_runtime.h>
extern "C" __global__ void fill(int *out) { *out = 1; }
int main() { return cudaDeviceSynchronize(); }
`, testenv.SharedCache())

	p.MustRun("plan")
	assert.Zero(t, p.Build().Counts.WholeDriver)
	assert.Contains(t, testenv.MachineCode(t, p.Path("build/release/bin/ported"))["gfx90a"], "fill")
}
