package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// The archive case: every kernel is in an RDC archive with LTO, and main is plain C++.
// On AMD the sources do without HIP's headers, which would cost a second a pass.
const bazelProject = `
-- hipbuild.toml --
[project]
name = "farm"
gpus = ["mi210", "gfx1030", "a100", "h100"]

[generate.answer]
command = ["sh", "tools/answer.sh", "${build}/made/answer.h", "src/made.c"]
outputs = ["${build}/made/answer.h", "src/made.c"]

[target.base]
kind = "headers"
public-includes = ["external/include"]

[target.base.when.amd]
public-flags = ["-nogpuinc"]

[target.kernels]
kind = "static"
sources = ["src/kernel.hip", "src/helper.hip"]
deps = ["base"]
rdc = true
lto = true

[target.kernels.when.gfx90a]
device-defines = ["FAST"]

[target.kernels.when.sm_90]
device-defines = ["FAST"]

[target.plain]
kind = "shared"
sources = ["src/plain.hip"]
deps = ["base"]
link-flags = ["-Wl,--version-script=src/plain.map"]

[target.app]
kind = "executable"
sources = ["src/main file.cpp", "src/made.c"]
includes = ["${build}/made"]
defines = ['''GREETING="it's $(HOME) @BIN@, \"quoted\""''']
deps = ["kernels", "plain", "answer"]
test = true
test-args = ["a $b 'c'"]
-- tools/answer.sh --
echo '#define ANSWER 42' >"$1"
printf '#include "made.h"\nint made(void) { return MADE; }\n' >"$2"
-- src/made.h --
#define MADE 7
-- external/include/gpu.h --
#ifdef __HIP_PLATFORM_AMD__
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
struct dim3 { unsigned x, y, z; dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {} };
extern "C" int __hipPushCallConfiguration(dim3, dim3, unsigned long = 0, void * = 0);
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
#endif
-- external/include/unused.h --
-- src/fast.inc --
return x * x + 3;
-- src/helper.hip --
#include <gpu.h>
__device__ float helper(float x) {
#ifdef FAST
#include "fast.inc"
#else
  return x + 1;
#endif
}
-- src/kernel.hip --
#include <gpu.h>
__device__ float helper(float);
__global__ void apply(float *p) { *p = helper(*p); }
void launch(float *p) { apply<<<1, 1>>>(p); }
-- src/plain.hip --
#include <gpu.h>
__global__ void twice(float *p) { *p *= 2; }
extern "C" int plain() { return 5; }
-- src/plain.map --
{ global: plain; local: *; };
-- src/main file.cpp --
#include <stdio.h>
#include <string.h>
#include "answer.h"
void launch(float *);
extern "C" int plain(), made();
int main(int argc, char **argv) {
  if (argc > 2) launch(nullptr);
  printf("%d %d %d %s", ANSWER, made(), plain(), GREETING);
  return argc != 2 || strcmp(argv[1], "a $b 'c'");
}
`

// runBazel runs real Bazel offline in an exported workspace, and counts the actions that it ran by kind.
func runBazel(t *testing.T, p *testenv.Project, workspace string, args ...string) map[string]int {
	t.Helper()
	program := testenv.PrefixTool(t, "bazel", "bazel-real")
	prefix, log := filepath.Dir(filepath.Dir(program)), filepath.Join(t.TempDir(), "log")
	command := p.Command(program, slices.Concat([]string{
		"--batch", "--nohome_rc", "--nosystem_rc", "--output_user_root=" + prefix + "/share/bazel", "--output_base=" + p.Path("build", "base"),
		"--host_jvm_args=-XX:TieredStopAtLevel=1", "--host_jvm_args=-XX:+UseSerialGC",
	}, args, []string{"--config=offline", "--spawn_strategy=sandboxed", "--noshow_progress", "--execution_log_json_file=" + log})...)
	command.Dir, command.Env = workspace, append(command.Env, "JAVA_HOME="+prefix+"/lib/jvm")
	defer p.Exec("chmod", "-R", "u+w", p.Path("build")) // or Bazel's outputs could not be removed
	testenv.MustExec(t, command)

	text, err := os.ReadFile(log)
	require.NoError(t, err)
	counts := map[string]int{}
	for decoder := json.NewDecoder(strings.NewReader(string(text))); decoder.More(); {
		var action struct{ Mnemonic, Runner string }
		require.NoError(t, decoder.Decode(&action))
		assert.Contains(t, action.Runner, "sandbox")
		counts[action.Mnemonic]++
	}
	return counts
}

func requireCleanUnderBuildifier(t *testing.T, p *testenv.Project, workspace string) {
	t.Helper()
	command := p.Command(testenv.PrefixTool(t, "bazel", "buildifier"), "-mode=check", "-lint=warn", "-warnings=all",
		"BUILD.bazel", "MODULE.bazel", "WORKSPACE.bazel", "hipbuild/BUILD.bazel", "hipbuild/defs.bzl")
	command.Dir = workspace
	require.Empty(t, testenv.MustExec(t, command).Output())
}

func TestBazelBuildsTheArchiveCaseInItsSandbox(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, bazelProject, testenv.SharedCache())
	workspace := strings.TrimSpace(p.MustRun("export", "bazel").Stdout)
	require.Equal(t, p.Path("build", "bazel"), workspace)
	requireCleanUnderBuildifier(t, p, workspace)

	ran := runBazel(t, p, workspace, "test", "//...")
	assert.Equal(t, 3*4, ran["HipDeviceCompile"], "one for each source and arch")
	assert.Equal(t, 4, ran["HipDeviceLink"], "one for each arch")
	assert.Positive(t, ran["TestRunner"])

	p.Build()
	for vendor, gpus := range map[string]string{"amd": "mi210,gfx1030", "nvidia": "a100,h100,b200"} {
		ours, theirs := p.Path("build/release", vendor), filepath.Join(workspace, "bazel-bin/build/release", vendor)
		assert.Contains(t, p.MustRun("verify", theirs+"/bin/app", "--gpus", gpus).Stdout, "libplain.so")
		assert.Equal(t, `42 7 5 it's $(HOME) @BIN@, "quoted"`, p.Exec(theirs+"/bin/app").Stdout)
		for _, file := range []string{"/bin/app", "/lib/libplain.so"} {
			assert.Equal(t, testenv.MachineCode(t, ours+file), testenv.MachineCode(t, theirs+file), vendor+file)
		}
	}

	// A header that only gfx90a reads is declared, and the other arch's link stays.
	p.Write("src/fast.inc", "return x * x + 4;")
	ran = runBazel(t, p, workspace, "build", "//:amd/app")
	assert.Equal(t, 1, ran["HipDeviceLink"])
}

func TestBazelBuildsSealedArchivesAndCodeObjects(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, bazelProject, testenv.SharedCache(), testenv.Clang(22), testenv.CUDA(13))
	p.Write("inner/hipbuild.toml", `
[project]
name = "inner"
gpus = ["mi210", "a100"]

[target.base]
kind = "headers"
public-includes = ["../external/include"]

[target.base.when.amd]
public-flags = ["-nogpuinc"]

[target.sealed]
kind = "static"
sources = ["../src/kernel.hip", "../src/helper.hip"]
deps = ["base"]
rdc = true
sealed = true

[target.module]
kind = "code-object"
sources = ["../src/plain.hip"]
deps = ["base"]
output = "code/module.bin"

[target.app]
kind = "executable"
sources = ["main.cpp"]
deps = ["sealed"]
libs = ["vendor/libprebuilt.so"]
`)
	p.Write("inner/vendor/prebuilt.c", "int prebuilt(void) { return 0; }")
	p.MustExec("gcc", "-shared", "-fPIC", "inner/vendor/prebuilt.c", "-o", "inner/vendor/libprebuilt.so")
	p.Write("inner/main.cpp", `void launch(float *); extern "C" int prebuilt();
		int main(int argc, char **) { if (argc > 1) launch(0); return prebuilt(); }`)
	workspace := strings.TrimSpace(p.MustRun("-C", "inner", "export", "bazel", "--output", p.Path("build", "farm")).Stdout)
	requireCleanUnderBuildifier(t, p, workspace)
	runBazel(t, p, workspace, "build", "//...")
	for vendor, gpus := range map[string]string{"amd": "mi210", "nvidia": "a100"} {
		outputs := filepath.Join(workspace, "bazel-bin/build/release", vendor)
		for file, kernel := range map[string]string{"/bin/app": "apply", "/lib/libsealed.a": "apply", "/code/module.bin": "twice"} {
			p.MustRun("verify", outputs+file, "--gpus", gpus)
			assert.Contains(t, p.MustRun("inspect", outputs+file).Stdout, kernel)
		}
		p.MustExec(outputs + "/bin/app")
	}
}

func TestExportBazelReplacesOnlyItsOwnFiles(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, bazelProject, testenv.SharedCache())
	p.MustRun("export", "bazel")
	whole := p.Read("build/bazel/BUILD.bazel")
	assert.NotContains(t, whole, p.Dir)
	p.Write("build/bazel/user.bazelrc", "build -k")

	p.MustRun("export", "bazel", "kernels", "--gpus", "mi210")
	assert.NotContains(t, p.Read("build/bazel/BUILD.bazel"), "nvidia")
	assert.NoFileExists(t, p.Path("build/bazel/project/src/plain.hip"))
	assert.NoFileExists(t, p.Path("build/bazel/project/external/include/unused.h"))
	p.MustRun("export", "bazel")
	assert.Equal(t, whole, p.Read("build/bazel/BUILD.bazel"))
	assert.Equal(t, "build -k", p.Read("build/bazel/user.bazelrc"))

	const edited = "build/bazel/project/src/kernel.hip"
	p.Remove(edited)
	p.Write(edited, "an editor's copy")
	assert.Contains(t, p.Run("export", "bazel").Stderr, "may hold edits")
	assert.Equal(t, "an editor's copy", p.Read(edited))

	assert.Equal(t, 2, p.Run("export", "bazel", "--output", "src").Exit)
	assert.Equal(t, 2, p.Run("export", "meson").Exit)
}
