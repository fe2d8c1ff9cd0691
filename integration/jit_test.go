package integration

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

const jitProject = `-- hipbuild.toml --
[project]
name = "jit"
gpus = ["mi210"]

[target.k]
kind = "code-object"
sources = ["src/k.hip"]
includes = ["include", "${build}/made"]
deps = ["base"]
kernels = ["k"]
params = { TILE = [1, 2, 3, 4] }
benchmark = ["./bench.sh"]
output = "bin/k.co"

[target.k.when.gfx908]
device-defines = ["EXTRA=0x40"]

[generate.base]
command = ["cp", "base.txt", "${build}/made/base.h"]
inputs = ["base.txt"]
outputs = ["${build}/made/base.h"]
-- base.txt --
#define BASE 0x7654300
-- include/large.h --
#define EXTRA 0x10
-- src/k.hip --
#include <hip/hip_runtime.h>
#include <base.h>
#if TILE > 8
#include <large.h>
#endif
#ifndef EXTRA
#define EXTRA 0
#endif
static_assert(TILE != 4, "four is broken");
#if TILE == 5
#define k other
#endif
extern "C" __global__ void k(int* p) { *p ^= BASE + EXTRA + TILE; }
-- find.c --
#include <hipbuild/jit.h>
int main(int argc, char** argv) {
  hipbuild_jit_request request = {"k", 0, argv[3], 0};
  hipbuild_jit_variant variant;
  int status = argc != 4 || hipbuild_jit_find(&request, argv[1], atoi(argv[2]), &variant);
  return printf("%s", status ? variant.error : variant.path), status;
}
`

type jitFixture struct {
	*testenv.Project
	t       *testing.T
	library string
}

func newJITFixture(t *testing.T, options ...testenv.Option) jitFixture {
	library := filepath.Join(t.TempDir(), "library")
	options = append(options, testenv.SharedCache(), testenv.Env("HIPBUILD_JIT_DIR="+library))
	return jitFixture{testenv.New(t, jitProject, options...), t, library}
}

func (f jitFixture) command(mode string, args ...string) *exec.Cmd {
	cmd := f.Command(testenv.Binary(f.t), append([]string{"jit", "get", "k"}, args...)...)
	cmd.Env = append(cmd.Env, "HIPBUILD_JIT="+mode)
	return cmd
}

func (f jitFixture) try(mode string, args ...string) testenv.Result {
	return testenv.Exec(f.t, f.command(mode, args...))
}

func (f jitFixture) get(mode string, args ...string) string {
	f.t.Helper()
	return strings.TrimSuffix(testenv.MustExec(f.t, f.command(mode, args...)).Stdout, "\n")
}

// stores checks the constant that a code object's kernel was compiled with.
func (f jitFixture) stores(path, arch, constant string) {
	f.t.Helper()
	assert.Contains(f.t, testenv.Disassembly(f.t, path)[arch]["k"], constant)
}

func TestJITModesAndStaleness(t *testing.T) {
	t.Parallel()
	f := newJITFixture(t)
	r := f.Build("--gpus", "mi210,gfx10-3-generic")
	assert.Contains(t, r.Stderr, "k: no tuning entry for AMD Instinct MI210")
	f.MustRun("verify", "build/release/amd/bin/k.co", "--gpus", "mi210,rx6800")
	code := f.Path("build/release/amd/code")

	for _, mode := range []string{"", "0", "1", "yes"} {
		assert.Equal(t, code+"/k-gfx90a.hsaco", f.get(mode, "--gpu", "mi210"))
	}
	assert.Equal(t, 1, strings.Count(f.try("yes", "--gpu", "mi210").Stderr, "means 0"))
	assert.Equal(t, code+"/k-gfx10-3-generic.hsaco", f.get("0", "--gpu", "rx6800"))
	for _, args := range [][]string{{"--gpu", "mi100"}, {"--gpu", "mi210", "--set", "TILE=9"}} {
		miss := f.try("yes", args...)
		assert.Equal(t, testenv.Result{Exit: 1, Stderr: miss.Stderr}, miss)
		assert.Contains(t, miss.Stderr, "set HIPBUILD_JIT=1")
	}
	for _, set := range []string{"TILE=1 -O0", "TILE=$(touch x)", "TILE=../x", "TYLE=1", "-O0"} {
		assert.Equal(t, 2, f.try("2", "--gpu", "mi210", "--set", set).Exit, set)
	}
	assert.NoDirExists(t, f.library)

	// The library's variant is the build's, and a header that the build never read is at hand.
	own := f.get("2", "--gpu", "mi210")
	assert.Equal(t, f.library, filepath.Dir(own))
	assert.Equal(t, testenv.MachineCode(t, code+"/k-gfx90a.hsaco"), testenv.MachineCode(t, own))
	large := f.get("1", "--gpu", "mi210", "--set", "TILE=9")
	f.stores(large, "gfx90a", "0x7654319")
	assert.Equal(t, testenv.Result{Stdout: large + "\n"}, f.try("1", "--gpu", "mi210", "--set", "TILE=9"))

	// A variant that fails is not published, and a damaged one is made again.
	for tile, why := range map[string]string{"TILE=4": "four is broken", "TILE=5": `lacks the kernel "k"`} {
		failed := f.try("1", "--gpu", "mi210", "--set", tile)
		assert.Equal(t, 1, failed.Exit)
		assert.Contains(t, failed.Stderr, why)
	}
	published, _ := filepath.Glob(f.library + "/*.hsaco")
	assert.ElementsMatch(t, []string{own, large}, published)
	require.NoError(t, os.Truncate(large, 100))
	f.stores(f.get("1", "--gpu", "mi210", "--set", "TILE=9"), "gfx90a", "0x7654319")

	require.NoError(t, os.Chmod(f.library, 0o777))
	assert.Contains(t, f.try("2", "--gpu", "mi210").Stderr, "others can write to it")
	assert.Equal(t, code+"/k-gfx10-3-generic.hsaco", f.get("1", "--gpu", "rx6800"))
	require.NoError(t, os.Chmod(f.library, 0o700))

	f.Replace("include/large.h", "0x10", "0x20")
	f.stores(f.get("1", "--gpu", "mi210", "--set", "TILE=9"), "gfx90a", "0x7654329")
	f.Replace("base.txt", "0x7654300", "0x7654400")
	assert.Contains(t, f.try("0", "--gpu", "mi210").Stderr, "have changed since `hipbuild build`")

	f.Build()
	assert.NoFileExists(t, code+"/k-gfx10-3-generic.hsaco")
	f.stores(f.get("0", "--gpu", "mi210"), "gfx90a", "0x7654401")
}

func TestPortableCodeObjectsServeGPUsThatWereNotNamed(t *testing.T) {
	t.Parallel()
	f := newJITFixture(t)
	f.Build("--gpus", "amdgcnspirv,compute_80")
	for gpu, vendor := range map[string]string{"mi300x": "amd", "h100": "nvidia"} {
		f.MustRun("verify", f.get("0", "--gpu", gpu), "--gpus", gpu)
		f.MustRun("verify", "build/release/"+vendor+"/bin/k.co", "--gpus", gpu)
	}
}

func TestJITCompilesOnceForManyAndOutlivesADeadBuilder(t *testing.T) {
	t.Parallel()
	f := newJITFixture(t)
	f.Build("--gpus", "a100")
	args := []string{"--code", "build/release", "--gpu", "a100", "--set", "TILE=7"}

	// The builder to kill hangs in a compiler's stand-in, with the lock held.
	f.Write("hang/g++", "#!/bin/sh\ncase \"$*\" in *TILE=7*) echo >'"+f.Path("hanging")+"'; exec sleep 600;; esac\nexec g++ \"$@\"\n")
	f.MustExec("mkfifo", "hanging")
	doomed := f.command("2", args...)
	doomed.Env = append(doomed.Env, "NVCC_CCBIN="+f.Path("hang/g++"))
	require.NoError(t, doomed.Start())
	f.MustExec("timeout", "300", "cat", "hanging")
	locks, _ := filepath.Glob(f.library + "/*.lock")
	require.Len(t, locks, 1)
	free, err := flock.New(locks[0]).TryLock()
	require.NoError(t, err)
	require.False(t, free)

	var stdouts, stderrs [20]bytes.Buffer
	var askers []*exec.Cmd
	for i := range stdouts {
		cmd := f.command("2", args...)
		cmd.Stdout, cmd.Stderr = &stdouts[i], &stderrs[i]
		require.NoError(t, cmd.Start())
		askers = append(askers, cmd)
	}
	require.NoError(t, doomed.Process.Kill())
	require.Error(t, doomed.Wait())
	compiles := 0
	for i, cmd := range askers {
		require.NoError(t, cmd.Wait(), stderrs[i].String())
		assert.Equal(t, stdouts[0].String(), stdouts[i].String())
		compiles += strings.Count(stderrs[i].String(), "compiling")
	}
	assert.Equal(t, 1, compiles)
	f.stores(strings.TrimSpace(stdouts[0].String()), "sm_80", "0x7654307")
}

func TestAnInstalledTargetMakesVariantsWithoutItsProject(t *testing.T) {
	t.Parallel()
	f := newJITFixture(t)
	f.Write("hipbuild.toml", f.Read("hipbuild.toml")+"\n[target.find]\nkind = \"executable\"\nsources = [\"find.c\"]\n")
	prefix := filepath.Join(t.TempDir(), "a prefix")
	f.MustRun("install", "--prefix", prefix)
	for _, name := range []string{"hipbuild.toml", "src", "include", "build"} {
		f.Remove(name)
	}
	find := func(path string, args ...string) testenv.Result {
		cmd := f.Command(filepath.Join(prefix, "bin/find"), args...)
		cmd.Env = append(cmd.Env, "HIPBUILD_JIT=1", "HIPBUILD="+path)
		return testenv.Exec(t, cmd)
	}
	assert.Contains(t, find("/absent", "gfx90a:sramecc+:xnack-", "104", "").Stdout, prefix)
	assert.Contains(t, find("/absent", "gfx908", "120", "TILE=2").Stdout, "cannot start /absent")

	// An arch that the build did not name still gets its `when` table.
	made := find(testenv.Binary(t), "gfx908:sramecc+:xnack-", "120", "TILE=2")
	require.Zero(t, made.Exit, made.Stdout)
	f.stores(made.Stdout, "gfx908", "0x7654342")
	assert.Equal(t, made, find("/absent", "gfx908", "120", "TILE=2"))

	warmed := f.MustRun("jit", "warm", "--code", prefix, "--gpus", "mi100").Stdout
	assert.Equal(t, warmed, find("/absent", "gfx908", "120", "").Stdout+"\n")
}

func TestTheTunedWinnerIsBuiltForAnAbsentGPU(t *testing.T) {
	t.Parallel()
	f := newJITFixture(t, testenv.Env("HIPBUILD_PROBE_ROOT="+t.TempDir()))
	// There is no GPU here to time on: 3 is the fastest and wrong, and 4 does not compile.
	f.Write("bench.sh", `#!/bin/sh
echo "$HIPBUILD_PROBLEM" >>runs
test -s "$HIPBUILD_CODE_OBJECT" || exit 9
case $HIPBUILD_PARAM_TILE in 1) echo 0.3;; 2) echo 0.2;; *) echo 0.1; echo "wrong sum" >&2; exit 1;; esac
`)
	const problem = "../m=1, n=$(id)"
	r := f.MustRun("tune", "k", "--problem", problem, "--gpu", "h100", "--repeats", "2")
	assert.Regexp(t, `TILE=1 +0.3 s\nTILE=2 +0.2 s\nTILE=3 +out: .*wrong sum\nTILE=4 +out: cannot compile`, r.Stdout)
	assert.JSONEq(t, `{"version":1,"problem":"`+problem+`","arch":"sm_90","compute_units":132,"chiplets":1,
		"params":{"TILE":"2"},"seconds":0.2,"gpu":"NVIDIA H100"}`, f.Read("k.tuning.jsonl"))
	runs, recorded := f.Read("runs"), f.Read("k.tuning.jsonl")
	assert.Equal(t, strings.Repeat(problem+"\n", 3+3+1), runs)

	built := f.Build("--gpus", "h100,h100-pcie")
	assert.Contains(t, built.Stderr, "no tuning entry for NVIDIA H100 PCIe")
	assert.NotContains(t, built.Stderr, "no tuning entry for NVIDIA H100 (")
	assert.Equal(t, runs, f.Read("runs"))
	f.stores(f.get("0", "--gpu", "h100", "--problem", problem), "sm_90", "0x7654302")
	f.stores(f.get("0", "--gpu", "h100-pcie", "--problem", problem), "sm_90", "0x7654301")

	assert.Equal(t, 1, f.Run("tune", "k", "--problem", problem, "--gpu", "h100", "--set", "TILE=3").Exit)
	assert.Equal(t, recorded, f.Read("k.tuning.jsonl"))
	f.Remove("k.tuning.jsonl")
	f.Build("--gpus", "h100,h100-pcie")
	assert.NoFileExists(t, f.Path("build/release/nvidia/code/k.TILE-2-sm_90.cubin"))
}

func TestTheGemmExampleBuildsForBothVendors(t *testing.T) {
	t.Parallel()
	p := testenv.FromDir(t, testenv.Repository("examples", "gemm"), testenv.SharedCache())
	p.Build()
	variant := func(args ...string) string {
		return strings.TrimSpace(p.MustRun(append([]string{"jit", "get", "gemm", "--gpu", "h100"}, args...)...).Stdout)
	}
	winner := variant("--problem", "4096")
	assert.Equal(t, variant("--set", "DEPTH=32", "--set", "TILE=128"), winner, "as gemm.tuning.jsonl has it")
	assert.NotEqual(t, variant(), winner)
	p.MustRun("verify", winner, "--gpus", "h100")
	assert.Contains(t, testenv.MachineCode(t, p.Path("build/release/amd/code/gemm-gfx90a.hsaco"))["gfx90a"], "gemm")
}
