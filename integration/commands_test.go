package integration

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// hostProject has a target of each kind, in C, since these tests are not about GPU code.
const hostProject = `
-- hipbuild.toml --
[project]
name = "greet"
gpus = ["mi210"]

[profile.checked]
inherits = "release"
asserts = true
flags = ["-DCHECKED"]

[target.api]
kind = "headers"
public-includes = ["include"]
public-defines = ["BASE=40"]

[target.one]
kind = "static"
sources = ["lib/one.c"]
deps = ["api"]

[target.two]
kind = "shared"
sources = ["lib/two.c"]
deps = ["one"]

[target.greet]
kind = "executable"
sources = ["src/**/*.c"]
exclude = ["src/old/**"]
deps = ["two"]
output = "greet-1.0"
-- include/api.h --
int one(void);
int two(void);
-- lib/one.c --
int one(void) { return 1; }
-- lib/two.c --
#include "api.h"
int two(void) { return one() + one(); }
-- src/old/main.c --
#error excluded
-- src/main.c --
#include <stdio.h>
#include <stdlib.h>
#include "api.h"
int main(int argc, char **argv) {
  printf("%d", BASE + two());
#if defined(CHECKED) && !defined(NDEBUG) && defined(__OPTIMIZE__)
  printf(" checked");
#endif
  for (int i = 1; i < argc; i++) printf(" [%s]", argv[i]);
  return argc > 1 ? atoi(argv[1]) : 0;
}
`

func TestRunPassesArgumentsAndStatusFromASubfolder(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, hostProject, testenv.SharedCache())

	result := p.Run("-C", "src/old", "run", "--", "7", "two words", "--json")
	assert.Equal(t, "42 [7] [two words] [--json]", result.Stdout, result.Stderr)
	assert.Equal(t, 7, result.Exit)
	assert.NoDirExists(t, p.Path("src/old/build"))
	assert.Equal(t, "42 checked", p.MustRun("run", "greet", "--profile", "checked").Stdout)

	moved := filepath.Join(t.TempDir(), "moved")
	require.NoError(t, os.Rename(p.Path("build/release"), moved))
	assert.Equal(t, "42", p.MustExec(filepath.Join(moved, "bin/greet-1.0")).Stdout, "the shared library is found from $ORIGIN")
}

func TestOddFolderNamesBuildAndShareTheCache(t *testing.T) {
	t.Parallel()
	first := testenv.New(t, hostProject, testenv.Folder("my résumé $HOME #1"))
	first.Build()

	second := testenv.New(t, hostProject, testenv.CacheOf(first))
	link := filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(second.Dir, link))
	report := second.Build("-C", link, "--build-dir", "out dir")
	assert.Empty(t, report.Ran())
	assert.Equal(t, "42", second.MustExec(second.Path("out dir/release/bin/greet-1.0")).Stdout)
}

func snapshotTimes(t *testing.T, dirs ...string) map[string]time.Time {
	t.Helper()
	times := map[string]time.Time{}
	for _, dir := range dirs {
		require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil {
				return err
			}
			info, err := entry.Info()
			if err == nil {
				times[path] = info.ModTime()
			}
			return err
		}))
	}
	return times
}

func TestASettledBuildWritesNothingYetSeesEveryChange(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, hostProject)
	p.Build()
	time.Sleep(2100 * time.Millisecond) // younger files are not trusted by their times
	p.Build()
	before := snapshotTimes(t, p.Dir, p.Cache)
	assert.True(t, p.Build().UpToDate)
	assert.Equal(t, before, snapshotTimes(t, p.Dir, p.Cache))

	for _, output := range []string{"release/bin/greet-1.0", "release/amd/lib/libtwo.so", "compile_commands.json"} {
		p.Remove("build/" + output)
		assert.Empty(t, p.Build().Ran())
		assert.FileExists(t, p.Path("build", output))
	}
	p.Write("src/new/early.c", "#include <stdio.h>\n__attribute__((constructor)) static void early(void) { printf(\"new \"); }\n")
	assert.Equal(t, "new 42", p.MustRun("run").Stdout)
	p.Replace("hipbuild.toml", "BASE=40", "BASE=50")
	assert.Equal(t, "new 52", p.MustRun("run").Stdout)
}

func TestNamedTargetsBuildOnlyWhatTheyNeed(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, hostProject)
	p.Env = append(p.Env, "HIPBUILD_LOG=debug")
	assert.Regexp(t, `\[DEBUG\] hipbuild: .*lib/one.c`, p.Build("one").Stderr)

	assert.FileExists(t, p.Path("build/release/amd/lib/libone.a"))
	assert.NoFileExists(t, p.Path("build/release/amd/lib/libtwo.so"))
	assert.Contains(t, p.Read("build/compile_commands.json"), "src/main.c")
}

func TestKeepGoingBuildsAllThatDoesNotDependOnTheFailure(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, hostProject, testenv.SharedCache())
	p.Write("lib/two.c", "int two(void) { return first_mistake; }\n")
	p.Write("src/main.c", "int main(void) { return second_mistake; }\n")

	report := p.TryBuild("-k", "-j1")
	assert.Equal(t, 1, report.Exit)
	assert.False(t, report.OK)
	assert.Equal(t, 2, report.Counts.Failed)
	assert.Equal(t, 1, strings.Count(report.Stderr, "undeclared identifier 'first_mistake'"), report.Stderr)
	assert.Equal(t, 1, strings.Count(report.Stderr, "undeclared identifier 'second_mistake'"), report.Stderr)
	assert.FileExists(t, p.Path("build/release/amd/lib/libone.a"))
	assert.NoFileExists(t, p.Path("build/release/bin/greet-1.0"))
}

func TestBadUsageExits2BeforeAnythingIsMade(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, hostProject, testenv.SharedCache())
	for command, want := range map[string]string{
		"biuld":                        `did you mean "build"?`,
		"build --gpu mi210":            "unknown flag",
		"build -j many":                "invalid argument",
		"build -j -1":                  "cannot be negative",
		"build -C nowhere":             "nowhere",
		"build gret":                   `did you mean "greet"?`,
		"build --gpus mi120":           `did you mean "mi210"`,
		"build --gpus ,":               "names no GPU",
		"build --profile relaese":      "release",
		"build --build-dir .":          "holds the project",
		"build --build-dir src/main.c": "not a directory",
		"clean --build-dir ..":         "holds the project",
		"run one":                      "not an executable",
		"run greet 7":                  "put --",
		"test greet":                   "not a test",
		"plan --format yaml":           "text, json and dot",
	} {
		result := p.Run(strings.Fields(command)...)
		assert.Equal(t, 2, result.Exit, command)
		assert.Contains(t, result.Stderr, want, command)
		assert.Empty(t, result.Stdout, command)
	}

	p.Replace("hipbuild.toml", `"lib/two.c"`, `"lib/tow.c"`)
	report := p.TryBuild()
	assert.Equal(t, 2, report.Exit)
	assert.Regexp(t, `^hipbuild.toml:22:12: .*lib/tow.c`, report.Stderr)
	assert.Contains(t, report.Error, "lib/tow.c")
	assert.NoDirExists(t, p.Path("build"))
}

func TestGPUsComeFromFlagThenEnvironmentThenManifest(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, hostProject, testenv.SharedCache())
	assert.Equal(t, map[string][]string{"amd": {"gfx90a"}}, p.Build("api").Archs)
	p.Env = append(p.Env, "HIPBUILD_GPUS=gfx908;gfx1030")
	assert.ElementsMatch(t, []string{"gfx908", "gfx1030"}, p.Build("api").Archs["amd"])
	assert.Equal(t, map[string][]string{"nvidia": {"sm_80"}}, p.Build("api", "--gpus", "a100").Archs)
}

func TestVendorsKeepsATargetToItsOwn(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, hostProject, testenv.SharedCache())
	p.Replace("hipbuild.toml", `output = "greet-1.0"`, `vendors = ["nvidia"]`)
	p.Build("--gpus", "mi210,a100")

	assert.FileExists(t, p.Path("build/release/amd/lib/libtwo.so"))
	assert.NoFileExists(t, p.Path("build/release/amd/bin/greet"))
	assert.Equal(t, "42", p.MustExec(p.Path("build/release/bin/greet")).Stdout)
}

func TestCleanLeavesFilesThatWereThereFirst(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, hostProject, testenv.SharedCache())
	p.Build()
	p.Build("--profile", "debug")
	p.MustRun("clean", "--profile", "debug")
	assert.NoDirExists(t, p.Path("build/debug"))
	assert.FileExists(t, p.Path("build/release/bin/greet-1.0"))
	p.MustRun("clean")
	assert.NoDirExists(t, p.Path("build"))

	p.Write("build/release/notes.txt", "mine")
	p.MustRun("clean")
	assert.Empty(t, p.Build().Ran(), "the cache stays")
	p.MustRun("clean")
	assert.Len(t, snapshotTimes(t, p.Path("build")), 3)
	assert.Equal(t, "mine", p.Read("build/release/notes.txt"))
}

func TestTestReportsEachOutcome(t *testing.T) {
	t.Parallel()
	tables := ""
	for name, args := range map[string]string{"good": `"0"`, "bad": `"3"`, "absent": `"77"`, "stuck": `"hang"`} {
		tables += "[target." + name + "]\nkind = \"executable\"\nsources = [\"t.c\"]\ntest = true\ntest-args = [" + args + "]\n"
	}
	p := testenv.FromMap(t, map[string]string{
		"hipbuild.toml": "[project]\nname = \"suite\"\ngpus = [\"mi210\"]\n" + tables,
		"t.c": `#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
int main(int argc, char **argv) {
  if (argv[1][0] == 'h') pause();
  printf("<%d & \033]]>\n", argc);
  return access("t.c", R_OK) ? 1 : atoi(argv[1]);
}`,
	}, testenv.SharedCache())

	result := p.Run("test", "--json", "--junit", "junit.xml", "--timeout", "3s", "--", "extra")
	assert.Equal(t, 1, result.Exit, result.Stderr)
	type outcome struct{ Name, Status, Reason, Output string }
	var report struct{ Tests []outcome }
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report), result.Output())
	const said = "<3 & \033]]>\n"
	assert.Equal(t, []outcome{
		{"absent", "skipped", "", said}, {"bad", "failed", "exit status 3", said},
		{"good", "passed", "", said}, {"stuck", "failed", "timed out after 3s", ""},
	}, report.Tests)
	type counts struct {
		Tests    int `xml:"tests,attr"`
		Failures int `xml:"failures,attr"`
		Errors   int `xml:"errors,attr"`
	}
	junit := func() counts {
		var file struct {
			Suite counts `xml:"testsuite"`
		}
		require.NoError(t, xml.Unmarshal([]byte(p.Read("junit.xml")), &file))
		return file.Suite
	}
	assert.Equal(t, counts{Tests: 4, Failures: 2}, junit())
	assert.Contains(t, p.MustRun("test", "good").Stdout, "1 passed, 0 failed")

	p.Write("t.c", "not C")
	assert.Equal(t, 1, p.Run("test", "--junit", "junit.xml").Exit)
	assert.Equal(t, counts{Tests: 1, Errors: 1}, junit())
}

// gatedProject's generator tells that it has started, then waits while the process in the file "hold" lives.
const gatedProject = `
-- hipbuild.toml --
[project]
name = "gated"
gpus = ["mi210"]

[generate.slow]
command = ["sh", "slow.sh"]
outputs = ["value.h"]

[target.gated]
kind = "executable"
sources = ["main.c"]
deps = ["slow"]
-- slow.sh --
printf '#define VALUE 1' > value.h
echo run >> runs
while kill -0 "$(cat hold)" 2>/dev/null; do sleep 0.05; done
echo 2 >> value.h
-- main.c --
#include <stdio.h>
#include "value.h"
int main(void) { printf("%d", VALUE); }
`

func awaitFile(t *testing.T, path, content string) {
	t.Helper()
	require.Eventually(t, func() bool {
		data, _ := os.ReadFile(path)
		return strings.Contains(string(data), content)
	}, 2*time.Minute, 20*time.Millisecond, "%s never held %q", path, content)
}

// gated is a project whose generator runs until release. A process is the gate, as a file that changed would count as an input.
func gated(t *testing.T) (p *testenv.Project, release func()) {
	p = testenv.New(t, gatedProject)
	gate := p.Command("sleep", "3600")
	require.NoError(t, gate.Start())
	p.Write("hold", fmt.Sprint(gate.Process.Pid))
	return p, func() {
		require.NoError(t, gate.Process.Kill())
		require.Error(t, gate.Wait())
	}
}

func TestAnInterruptedBuildLeavesNothingToTrust(t *testing.T) {
	t.Parallel()
	for signal, status := range map[syscall.Signal]int{syscall.SIGTERM: 143, syscall.SIGKILL: -1} {
		p, release := gated(t)
		build := p.Command(testenv.Binary(t), "build")
		require.NoError(t, build.Start())
		awaitFile(t, p.Path("runs"), "run")
		require.NoError(t, build.Process.Signal(signal))
		require.Error(t, build.Wait())
		assert.Equal(t, status, build.ProcessState.ExitCode())

		release()
		assert.Equal(t, "12", p.MustRun("run").Stdout, "after %v", signal)
	}
}

func TestASecondBuildWaitsForTheFirst(t *testing.T) {
	t.Parallel()
	p, release := gated(t)
	first, second := p.Command(testenv.Binary(t), "build"), p.Command(testenv.Binary(t), "build")
	require.NoError(t, first.Start())
	awaitFile(t, p.Path("runs"), "run")
	log, err := os.Create(p.Path("second.log"))
	require.NoError(t, err)
	second.Stderr = log
	require.NoError(t, second.Start())
	awaitFile(t, log.Name(), "waiting for another hipbuild")

	release()
	require.NoError(t, first.Wait())
	require.NoError(t, second.Wait())
	require.NoError(t, log.Close())
	assert.Equal(t, "run\n", p.Read("runs"))
}

const kernelProject = `
-- hipbuild.toml --
[project]
name = "kernel"
gpus = ["mi210", "gfx908", "a100"]

[target.kernel]
kind = "executable"
sources = ["main.hip"]
includes = ["include"]
defines = ["VALUE=7"]
rdc = true
-- include/value.h --
constexpr int value = VALUE;
-- main.hip --
#include <hip/hip_runtime.h>
#include <hipbuild/device.h>
#include "value.h"
__global__ void fill(int *out) { out[threadIdx.x] = value; }
int main() { fill<<<1, 1>>>(nullptr); }
`

func TestPlanShowsTheGraphAndCompilesNothing(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, kernelProject, testenv.SharedCache())
	p.Write("main.hip", "#error must not be compiled\n")

	text := p.MustRun("plan", "--json").Stdout
	assert.Equal(t, text, p.MustRun("plan", "--json").Stdout)
	var graph struct {
		Actions []struct {
			ID         int
			Kind, Arch string
			Deps       []int
		}
	}
	require.NoError(t, json.Unmarshal([]byte(text), &graph))
	linked := map[string]bool{}
	for _, action := range graph.Actions {
		for _, dep := range action.Deps {
			assert.Less(t, dep, action.ID)
		}
		if action.Kind == "device-link" && action.Arch != "" {
			linked[action.Arch] = true
			assert.NotEmpty(t, action.Deps)
		}
	}
	assert.Equal(t, map[string]bool{"gfx908": true, "gfx90a": true, "sm_80": true}, linked)
	assert.Regexp(t, `MI210.*native`, p.MustRun("plan").Stdout)
	assert.Regexp(t, `(?s)^digraph "kernel" \{.* -> .*\}\n$`, p.MustRun("plan", "--dot").Stdout)
	assert.NoDirExists(t, p.Path("build"))
}

func TestClangdUnderstandsCompileCommands(t *testing.T) {
	t.Parallel()
	for gpus, cuda := range map[string]int{"mi210,gfx908,a100": 12, "a100": 12, "h100": 13} {
		p := testenv.New(t, kernelProject+"-- empty.c --\nint empty;\n", testenv.SharedCache(), testenv.CUDA(cuda))
		p.Write("hipbuild.toml", p.Read("hipbuild.toml")+"[target.empty]\nkind = \"static\"\nsources = [\"empty.c\"]\n")
		p.Build("--gpus", gpus, "empty")
		result := p.Exec(testenv.LLVMTool(t, 19, "clangd"), "--check=main.hip", "--check-locations=false")
		assert.Contains(t, result.Stderr, "Compile command from CDB", gpus)
		assert.Contains(t, result.Stderr, "All checks completed, 0 errors", gpus)
	}
}

func TestTheOneFileProgramCarriesItsCodeObjects(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- hipbuild.toml --
[project]
name = "loader"
gpus = ["mi210", "a100"]

[target.module]
kind = "code-object"
sources = ["module.hip"]
output = "bin/module.co"

[target.loader]
kind = "executable"
sources = ["main.c"]
deps = ["module"]
-- module.hip --
extern "C" __attribute__((global)) void nothing() {}
-- main.c --
#include <libgen.h>
#include <unistd.h>
int main(void) {
  char self[4096] = "";
  if (readlink("/proc/self/exe", self, sizeof self - 1) < 0 || chdir(dirname(self))) return 1;
  return access("module.co", R_OK) ? 2 : access("../code/module.index", R_OK) ? 3 : 0;
}
`, testenv.SharedCache())
	p.Build("loader")
	require.NoError(t, os.Rename(p.Path("build/release/bin/loader"), p.Path("loader")))
	p.MustRun("clean")

	for _, vendor := range []string{"amd", "nvidia"} {
		assert.Zero(t, p.Exec("env", "HIPBUILD_VENDOR="+vendor, "./loader").Exit, vendor)
	}
	assert.Contains(t, p.MustRun("inspect", "loader").Stdout, "gfx90a")
}
