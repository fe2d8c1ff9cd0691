package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

const slurmTable = "[slurm]\npartition = \"build\"\nnodes = 3\ntime = \"10:00\"\n"

func nodesOf(actions []testenv.Action) map[string]bool {
	nodes := map[string]bool{}
	for _, action := range actions {
		nodes[action.Node] = true
	}
	return nodes
}

func isSallocAlive(pid string) bool {
	stat, _ := os.ReadFile("/proc/" + pid + "/stat")
	return strings.Contains(string(stat), "(salloc)") && !strings.Contains(string(stat), ") Z ")
}

func TestBuildsOnASlurmCluster(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartSlurm(t)
	project := func(t *testing.T, archive string) *testenv.Project {
		p := testenv.New(t, archive, testenv.Env(cluster.Env...))
		p.Write("hipbuild.toml", p.Read("hipbuild.toml")+slurmTable)
		return p
	}
	// stall makes a compile on n1 hang in any of these headers, which it sees as a file
	// that is leased to this process. Its result waits for that.
	stall := func(t *testing.T, headers ...string) (await func()) {
		leased, err := os.Create(filepath.Join(t.TempDir(), "leased"))
		require.NoError(t, err)
		t.Cleanup(func() { _ = leased.Close() })
		var mounts []string
		for _, header := range headers {
			mounts = append(mounts, leased.Name(), header)
		}
		cluster.StartNode("n1", mounts...)
		cluster.AwaitIdle()
		_, err = unix.FcntlInt(leased.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
		require.NoError(t, err)
		return func() {
			testenv.Await(t, "a compile stalls", func() bool {
				lease, _ := unix.FcntlInt(leased.Fd(), unix.F_GETLEASE, 0)
				return lease != unix.F_WRLCK
			})
		}
	}

	t.Run("inside an allocation, and with no queueing for a cached build", func(t *testing.T) {
		p := project(t, sumProject)
		p.Replace("hipbuild.toml", `"build"`, `"nowhere"`)
		refused := p.Run("build", "--slurm")
		assert.Equal(t, 1, refused.Exit)
		assert.Contains(t, refused.Stderr, "invalid partition specified: nowhere")

		inside := p.MustExec("env", "salloc", "--nodes=2", "--exclusive", testenv.Binary(t), "build", "--slurm", "--json")
		assert.Contains(t, inside.Stderr, "4 CPUs on 2 nodes")
		assert.Contains(t, inside.Stdout, `"node": "n1"`)
		requireSum(t, p, 42)
		p.Remove("build")
		assert.Empty(t, p.Build("--slurm").Ran())
		cluster.AwaitIdle()
	})

	t.Run("Ctrl-C and kill -9 leave no job and no salloc", func(t *testing.T) {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
			p := project(t, sumProject)
			await := stall(t, p.Path("terms.h"))
			build := p.Command(testenv.Binary(t), "build", "--slurm")
			testenv.Background(t, build)
			await()
			salloc := cluster.Run("squeue", "--noheader", "--Format=AllocSID") // it leads its session
			require.True(t, isSallocAlive(salloc))
			require.NoError(t, build.Process.Signal(signal))
			require.Error(t, build.Wait())
			cluster.AwaitIdle()
			testenv.Await(t, "salloc exits", func() bool { return !isSallocAlive(salloc) })
		}
	})

	t.Run("nodes with another compiler or header do not poison the cache", func(t *testing.T) {
		p := project(t, sumProject)
		p.Write("other/stdio.h", "int puts(const char *);\n#define printf(...) puts(\"poisoned\")\n")
		p.Write("other/compiler", "#!/bin/sh\ntouch '"+p.Path("other/ran")+"'\n")
		p.Write("a.c", "#include <stdio.h>\n"+p.Read("a.c"))
		p.Write("b.c", "#include <stdio.h>\n"+p.Read("b.c"))
		cluster.StartNode("n1", p.Path("other/compiler"), testenv.AMD(t, 19).Compiler)
		cluster.StartNode("n2", p.Path("other/stdio.h"), "/usr/include/stdio.h")
		cluster.AwaitIdle()
		report := p.Build("--slurm")
		requireSum(t, p, 42)
		assert.NoFileExists(t, p.Path("other/ran"))
		assert.Equal(t, map[string]bool{"n3": true}, nodesOf(report.Ran("compile")))
		assert.Len(t, linesAbout(report.Result, "differs from this machine's"), 2, report.Stderr)
		cluster.StartNode("n2")
	})

	t.Run("nor does a header that only one node has, and that is never read", func(t *testing.T) {
		p := project(t, sumProject)
		p.Write("other/extra.h", "")
		p.Write("optional/keep", "")
		for _, source := range []string{"a.c", "b.c"} {
			p.Write(source, "#if !__has_include(\"optional/extra.h\")\n"+p.Read(source)+"#endif\n")
		}
		p.Replace("hipbuild.toml", "nodes = 3", "nodes = 1")
		cluster.StartNode("n1", p.Path("other"), p.Path("optional"))
		cluster.AwaitIdle()
		report := p.Build("--slurm")
		requireSum(t, p, 42)
		assert.Len(t, linesAbout(report.Result, "extra.h differs from this machine's"), 1, report.Stderr)
	})

	t.Run("with a node killed mid-build, the outputs equal a local build's", func(t *testing.T) {
		archive := strings.Replace(scaleProject, "int main", "#include \"stall.h\"\nint main", 1) + "-- stall.h --\n"
		archive = strings.Replace(archive, `["scale.hip"]`, "[\"scale.hip\"]\nrdc = true", 1)
		p, local := project(t, archive), testenv.New(t, archive, testenv.SharedCache())
		await := stall(t, p.Path("stall.h"), "/usr/include/hip/hip_runtime.h") // the first step may precompile
		done := make(chan testenv.Report)
		go func() { done <- p.TryBuild("--slurm", "--gpus", "gfx90a,sm_80") }()
		await()
		cluster.KillNode("n1")
		// The controller would take minutes to notice by itself.
		cluster.Run("scontrol", "update", "nodename=n1", "state=down", "reason=killed")
		report := <-done
		require.True(t, report.OK, report.Stderr)
		assert.Len(t, linesAbout(report.Result, "not using node"), 1, report.Stderr)
		assert.NotContains(t, nodesOf(report.Ran("front-end", "back-end", "device-link")), "", "heavy actions go out")
		assert.Equal(t, map[string]bool{"": true}, nodesOf(report.Ran("query", "bundle", "link")), "cheap ones stay")

		assert.True(t, slices.ContainsFunc(report.Ran("front-end"), func(a testenv.Action) bool { return a.Snapshot }), "nodes use snapshots")

		local.Build("--gpus", "gfx90a,sm_80")
		for _, program := range []string{"build/release/amd/bin/scale", "build/release/nvidia/bin/scale"} {
			assert.True(t, local.Read(program) == p.Read(program), "%s differs", program)
		}
		testenv.Await(t, "the job ends", func() bool { return cluster.Run("squeue", "--noheader") == "" })
	})
}
