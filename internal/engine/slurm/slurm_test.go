package slurm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/process"
	"github.com/hipbuild/hipbuild/internal/testenv"
)

// TestMain lets the test program stand in for hipbuild under salloc and srun.
func TestMain(m *testing.M) {
	roles := map[string]func(context.Context, io.Reader, io.Writer) error{WorkCommand: Work, HoldCommand: Hold}
	role := roles[os.Args[len(os.Args)-1]]
	if role == nil {
		os.Exit(m.Run())
	}
	if err := role(context.Background(), os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

type fixture struct {
	*Cluster
	t   testing.TB
	ctx context.Context

	mu       sync.Mutex
	warnings []string
}

func useCluster(t testing.TB) *testenv.Slurm {
	real := testenv.StartSlurm(t)
	for _, variable := range append(real.Env, "SLURM_JOB_ID=", "SLURM_STEP_ID=") {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return real
}

func start(t testing.TB, request Request) *fixture {
	f := &fixture{t: t}
	var err error
	f.ctx, f.Cluster, err = Start(context.Background(), Config{Request: request, StateDir: t.TempDir(), Warn: func(message string) {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.warnings = append(f.warnings, message)
	}})
	require.NoError(t, err)
	t.Cleanup(f.Close)
	return f
}

func (f *fixture) script(text string) process.Job {
	work := f.t.TempDir()
	return process.Job{Work: work, Commands: []process.Command{{Args: []string{"sh", "-c", text}, Dir: work}}}
}

// persist does as the runner does: it tries again, in a new folder, while that may help.
func (f *fixture) persist(job func() process.Job) (node string, err error) {
	var at process.Placement
	for err = process.ErrRetry; errors.Is(err, process.ErrRetry); {
		_, at, err = f.Execute(f.ctx, job())
	}
	return at.Node, err
}

// meeting starts n jobs that each wait for the file "go", and returns once all are running.
func (f *fixture) meeting(n int) (finish func() map[string]int) {
	dir := f.t.TempDir()
	script := fmt.Sprintf(`mktemp %[1]s/here.XXXXXX; until [ -e %[1]s/go ]; do sleep 0.2; done`, dir)
	nodes := make(chan string, n)
	var jobs errgroup.Group
	for range n {
		jobs.Go(func() error {
			node, err := f.persist(func() process.Job { return f.script(script) })
			nodes <- node
			return err
		})
	}
	testenv.Await(f.t, "all jobs run at once", func() bool { here, _ := os.ReadDir(dir); return len(here) >= n })
	return func() map[string]int {
		require.NoError(f.t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o644))
		require.NoError(f.t, jobs.Wait())
		counts := map[string]int{}
		for range n {
			counts[<-nodes]++
		}
		return counts
	}
}

func TestOnARealCluster(t *testing.T) {
	real := useCluster(t)
	all := Request{Nodes: 3, Partition: "build", Time: "10"}
	everyCPU := map[string]int{"n1": 2, "n2": 2, "n3": 2}
	run := func(name string, test func(*testing.T)) {
		t.Run(name, test)
		real.AwaitIdle() // so no test may leave a job behind
	}

	run("a job keeps its arguments, environment, folder and streams", func(t *testing.T) {
		f := start(t, Request{})
		assert.Empty(t, real.Run("squeue", "--noheader"), "nothing is asked for until it is needed")
		var stdout, stderr bytes.Buffer
		job := f.script("echo made >out; head -c 300000 /dev/zero")
		job.Commands[0].Stdout = &stdout
		job.Commands = append(job.Commands, process.Command{
			Args: []string{"/bin/sh", "-c", `printf '%s|%s|%s' "$1" "$A" "$SLURM_JOB_ID" >&2`, "sh", "a b\n\xff"},
			Env:  []string{"A=1"}, Stderr: &stderr,
		})
		outcome, at, err := f.Execute(f.ctx, job)
		require.NoError(t, err)
		assert.Equal(t, "n1", at.Node)
		assert.Positive(t, outcome.PeakMemory)
		assert.Equal(t, 300000, stdout.Len())
		assert.Equal(t, "a b\n\xff|1|", stderr.String())
		assert.FileExists(t, filepath.Join(job.Work, "out"))

		_, _, err = f.Execute(f.ctx, f.script("exit 3"))
		assert.Equal(t, process.ErrFailed, err)
		_, _, err = f.Execute(f.ctx, f.script("cc -march=native"))
		assert.Equal(t, errNative, err)
		job.Verify = map[string]cache.Digest{filepath.Join(job.Work, "out"): cache.Sum([]byte("before an edit"))}
		_, _, err = f.Execute(f.ctx, job)
		assert.Equal(t, errEdited, err, "the node is not to blame")
		assert.Empty(t, f.warnings)
	})

	run("one step a node fills every CPU of the allocation", func(t *testing.T) {
		f := start(t, all)
		assert.Equal(t, 6, f.ExpectedCPUs(f.ctx))
		assert.Equal(t, 3, start(t, Request{Args: []string{"--ntasks=3", "--mem-per-cpu=100"}}).ExpectedCPUs(f.ctx))
		assert.Empty(t, real.Run("squeue", "--noheader", "--states=pending,running"), "the size is known without a job")
		assert.Equal(t, 6, f.Slots())
		finish := f.meeting(6)
		assert.Len(t, strings.Fields(real.Run("squeue", "--noheader", "--steps", "--format=%i")), 3)
		assert.Equal(t, everyCPU, finish())
	})

	run("a worker has only the job's CPUs of its node", func(t *testing.T) {
		f := start(t, Request{Nodes: 2, Args: []string{"--ntasks=3", "--mem-per-cpu=100"}})
		require.Equal(t, 3, f.Slots())
		assert.ElementsMatch(t, []int{1, 2}, []int{f.nodes["n1"].cpus, f.nodes["n2"].cpus})
	})

	run("the jobs of a killed worker run elsewhere", func(t *testing.T) {
		f := start(t, all)
		finish := f.meeting(3)
		_, at, err := f.Execute(f.ctx, f.script("kill -9 $PPID"))
		require.ErrorIs(t, err, process.ErrRetry)
		assert.NotContains(t, finish(), at.Node)
		require.Len(t, f.warnings, 1)
		assert.Contains(t, f.warnings[0], "not using node "+at.Node+" any more: its worker ended")
	})

	run("a refused allocation stops the build with Slurm's words", func(t *testing.T) {
		f := start(t, Request{Partition: "nowhere"})
		_, _, err := f.Execute(f.ctx, f.script("true"))
		require.Error(t, err)
		require.Error(t, f.ctx.Err())
		assert.ErrorContains(t, f.Explain(context.Canceled), "invalid partition specified: nowhere")
	})

	run("cancelling leaves neither a running nor a queued job", func(t *testing.T) {
		running, queued := start(t, all), start(t, all)
		var jobs sync.WaitGroup
		for _, f := range []*fixture{running, queued} {
			job := f.script("touch started; sleep 600")
			jobs.Go(func() {
				_, _, err := f.Execute(f.ctx, job)
				assert.ErrorIs(t, err, context.Canceled)
			})
			testenv.Await(t, "it runs or queues", func() bool {
				_, err := os.Stat(filepath.Join(job.Work, "started"))
				return err == nil || real.Run("squeue", "--noheader", "--states=pending") != ""
			})
		}
		queued.Close()
		running.cancel(nil)
		jobs.Wait()
		assert.Empty(t, append(running.warnings, queued.warnings...))
	})

	run("a job that ends early sends the rest back here", func(t *testing.T) {
		f := start(t, all)
		f.Slots()
		real.Run("scancel", f.allocation.id)
		testenv.Await(t, "the job ends", func() bool { return real.Run("squeue", "--noheader") == "" })
		for range 2 {
			_, err := f.persist(func() process.Job { return f.script("true") })
			assert.Equal(t, errNoNodes, err)
		}
		require.Len(t, f.warnings, 1)
		assert.Contains(t, f.warnings[0], "is not running")
	})

	run("an enclosing job is used, also beside steps that fill it", func(t *testing.T) {
		owner := start(t, all)
		owner.Slots()
		t.Setenv("SLURM_JOB_ID", owner.allocation.id)
		t.Setenv("SLURM_NTASKS_PER_NODE", "2")
		t.Setenv("SLURM_MEM_PER_CPU", "500")
		finish := start(t, Request{Partition: "unused"}).meeting(6)
		t.Setenv("SLURM_STEP_ID", "0")
		inner := start(t, Request{})
		assert.Equal(t, everyCPU, inner.meeting(6)())
		inner.Close()
		assert.Equal(t, everyCPU, finish())
		assert.Equal(t, "RUNNING", real.Run("squeue", "--noheader", "--format=%T"))
	})

	run("a node with another compiler or header is left out", func(t *testing.T) {
		dir := t.TempDir()
		path := func(name string) string { return filepath.Join(dir, name) }
		for _, name := range []string{"compiler", "header", "other"} {
			require.NoError(t, os.WriteFile(path(name), []byte(name), 0o644))
		}
		real.StartNode("n1", path("other"), path("compiler"))
		real.StartNode("n2", path("other"), path("header"))
		real.AwaitIdle()
		f := start(t, all)
		job := func() process.Job {
			job := f.script("true")
			job.Verify = map[string]cache.Digest{path("compiler"): cache.Sum([]byte("compiler"))}
			return job
		}
		node, err := f.persist(job)
		require.NoError(t, err)
		assert.Equal(t, "n2", node)

		read := map[string]cache.Digest{path("header"): cache.Sum([]byte("header"))}
		require.ErrorIs(t, f.Confirm(f.ctx, "n2", read), process.ErrRetry)
		node, err = f.persist(job)
		require.NoError(t, err)
		assert.Equal(t, "n3", node)
		assert.NoError(t, f.Confirm(f.ctx, "n3", read))
		assert.Equal(t, []string{
			"slurm: not using node n1 any more: its " + path("compiler") + " differs from this machine's",
			"slurm: not using node n2 any more: its " + path("header") + " differs from this machine's",
		}, f.warnings)
	})

	run("a node that cannot see the build folder gets the program, and portable jobs with their files", func(t *testing.T) {
		build := t.TempDir()
		real.StartNode("n1", t.TempDir(), build)
		t.Cleanup(func() { real.AwaitIdle(); real.StartNode("n1") })
		real.StartNode("n2")
		real.AwaitIdle()
		f := start(t, Request{Nodes: 2})
		f.config.StateDir = filepath.Join(build, "slurm")
		work := filepath.Join(build, "work")
		require.NoError(t, os.MkdirAll(filepath.Join(work, "sub"), 0o777))
		input := bytes.Repeat([]byte("\x00\xff\n"), 100_000)
		require.NoError(t, os.WriteFile(filepath.Join(work, "sub", "in"), input, 0o444))
		var stdout bytes.Buffer
		job := process.Job{Work: work, Commands: []process.Command{{
			Args: []string{"sh", "-c", `cat sub/in "$0" >out && chmod +x out && echo "$0"`, work + "/sub/in"}, Dir: work, Stdout: &stdout,
		}}}
		for _, want := range []string{"n2", "n1"} {
			job.Portable = want == "n1"
			_, at, err := f.Execute(f.ctx, job)
			require.NoError(t, err)
			assert.Equal(t, want, at.Node)
			out, err := os.ReadFile(filepath.Join(work, "out"))
			require.NoError(t, err)
			assert.True(t, bytes.Equal(slices.Concat(input, input), out))
			assert.NoError(t, unix.Access(filepath.Join(work, "out"), unix.X_OK))
			require.NoError(t, os.Remove(filepath.Join(work, "out")))
		}
		assert.Equal(t, strings.Repeat(work+"/sub/in\n", 2), stdout.String())
		assert.Equal(t, []string{"slurm: the build folder cannot be seen from n1, so only back ends and device links run there"}, f.warnings)
	})

	t.Run("the jobs of lost nodes run elsewhere", func(t *testing.T) {
		f := start(t, all)
		f.silence = 8 * heartbeat
		finish := f.meeting(4)
		real.KillNode("n1") // unknown to the controller
		real.KillNode("n2")
		real.Run("scontrol", "update", "nodename=n2", "state=down", "reason=test")
		assert.Equal(t, map[string]int{"n3": 4}, finish())
		assert.Len(t, f.warnings, 2)
	})
}

// compilerLike takes the least time that is worth sending, and has as many arguments as a compiler.
func compilerLike(t testing.TB) process.Job {
	args := append([]string{"sh", "-c", "exec sleep 0.05"}, slices.Repeat([]string{"-an-option-of-a-compiler"}, 200)...)
	return process.Job{Work: t.TempDir(), Commands: []process.Command{{Args: args}}}
}

// BenchmarkAction measures what running on a node adds to a command.
func BenchmarkAction(b *testing.B) {
	useCluster(b)
	f := start(b, Request{})
	job := compilerLike(b)
	f.Slots()
	var here, there []time.Duration
	for b.Loop() {
		start := time.Now()
		_, _, err := process.RunAll(f.ctx, job.Commands)
		require.NoError(b, err)
		here, start = append(here, time.Since(start)), time.Now()
		_, _, err = f.Execute(f.ctx, job)
		require.NoError(b, err)
		there = append(there, time.Since(start))
	}
	var added time.Duration
	for i := range here {
		added += there[i] - here[i]
	}
	b.ReportMetric(added.Seconds()*1000/float64(len(here)), "ms-added-mean")
	slices.Sort(here)
	slices.Sort(there)
	for name, at := range map[string]int{"ms-added-median": len(here) / 2, "ms-added-p90": len(here) * 9 / 10} {
		b.ReportMetric((there[at]-here[at]).Seconds()*1000, name)
	}
}
