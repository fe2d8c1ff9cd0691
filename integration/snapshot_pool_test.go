package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

type paused struct {
	PID         int
	Bytes       int64
	Description string
}

func pausedOf(t *testing.T, p *testenv.Project) []paused {
	var listed struct{ Snapshots []paused }
	require.NoError(t, json.Unmarshal([]byte(p.MustRun("snapshots", "list", "--json").Stdout), &listed))
	return listed.Snapshots
}

func awaitEnd(t *testing.T, snapshots []paused) {
	for _, s := range snapshots {
		assert.Eventually(t, func() bool {
			_, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", s.PID))
			return err != nil
		}, time.Minute, 20*time.Millisecond, s.Description)
	}
}

func TestSnapshotsServeTheNextCommandAndHoldNothingOfIt(t *testing.T) {
	t.Parallel()
	p, _ := withOwnRuntimeHeader(t, "#define VALUE 1\n")
	// The reader of descriptor 7 ends only when every writer is gone, as make's wait for a job slot does.
	p.MustExec("sh", "-c", "JOB_TOKEN=secret hipbuild build 7>&1 | cat")
	first := pausedOf(t, p)
	require.Len(t, first, 2)
	assert.Contains(t, p.MustRun("snapshots", "list").Stdout, "for gfx90a, in ., after #include <hip/hip_runtime.h>")
	for _, s := range first {
		dir, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", s.PID))
		assert.Equal(t, "/", dir)
		variables, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", s.PID))
		require.NoError(t, err)
		assert.False(t, bytes.Contains(variables, []byte("JOB_TOKEN")))
	}

	p.Replace("a.hip", "= VALUE", "= -VALUE")
	assert.Equal(t, []string{"a.hip ", "a.hip gfx90a"}, forked(p.Build()))
	assert.ElementsMatch(t, first, pausedOf(t, p))

	assert.Equal(t, "stopped 2 snapshots\n", p.MustRun("snapshots", "stop").Stdout)
	assert.Empty(t, pausedOf(t, p))
	awaitEnd(t, first)
}

func TestSuspendedSnapshotIsGivenUp(t *testing.T) {
	t.Parallel()
	p, _ := withOwnRuntimeHeader(t, "#define VALUE 1\n")
	p.Build()
	suspended := pausedOf(t, p)[0]
	require.NoError(t, syscall.Kill(suspended.PID, syscall.SIGSTOP))
	defer func() { _ = syscall.Kill(suspended.PID, syscall.SIGCONT) }()

	p.Replace("main.hip", "VALUE", "-VALUE")
	assert.Len(t, forked(p.Build()), 1)
	assert.Equal(t, "-1", p.MustExec(p.Path(amdApp)).Stdout)
	assert.NotContains(t, pausedOf(t, p), suspended)
}

func TestSnapshotsKeepToTheirLimits(t *testing.T) {
	t.Parallel()
	p, _ := withOwnRuntimeHeader(t, "#define VALUE 1\n")
	build := func(setting string) testenv.Report {
		p.Replace("a.hip", "*p =", "*p = 1 +")
		with := p.For(t)
		with.Env = append(with.Env, setting)
		return with.TryBuild()
	}
	assert.Len(t, forked(build("HIPBUILD_SNAPSHOT_IDLE=0")), 6)
	assert.Empty(t, pausedOf(t, p), "none stays behind")

	assert.True(t, build("HIPBUILD_SNAPSHOT_MEMORY=1kB").OK)
	assert.Empty(t, pausedOf(t, p), "none fits")

	assert.Len(t, forked(build("HIPBUILD_SNAPSHOT_IDLE=1s")), 2)
	assert.Eventually(t, func() bool { return len(pausedOf(t, p)) == 0 }, time.Minute, 200*time.Millisecond, "they end by themselves")

	refused := build("HIPBUILD_SNAPSHOT_IDLE=soon")
	assert.Equal(t, 2, refused.Exit)
	assert.Contains(t, refused.Stderr, `HIPBUILD_SNAPSHOT_IDLE: "soon" is not a time`)

	pools, _ := filepath.Glob(p.Path("../hipbuild-snapshots-*"))
	require.Len(t, pools, 1)
	require.NoError(t, os.Chmod(pools[0], 0o777))
	open := build("HIPBUILD_LOG=info")
	assert.True(t, open.OK)
	assert.Empty(t, forked(open))
	assert.Contains(t, open.Stderr, "is not this user's alone")
}

// killPaused ends the compilers that have the library and this project's runtime folder: paused, starting or forked.
func killPaused(p *testenv.Project) (killed int) {
	processes, _ := filepath.Glob("/proc/[0-9]*/environ")
	for _, path := range processes {
		var pid int
		_, _ = fmt.Sscanf(path, "/proc/%d/", &pid)
		if variables, _ := os.ReadFile(path); bytes.Contains(variables, []byte("HIPBUILD_PAUSED_SOCKET="+p.Path("..")+"/")) && syscall.Kill(pid, syscall.SIGKILL) == nil {
			killed++
		}
	}
	return killed
}

func TestKillingSnapshotsAtAnyMomentChangesNothing(t *testing.T) {
	t.Parallel()
	p, _ := withOwnRuntimeHeader(t, "#define VALUE 1\n")
	for i := range 8 {
		p.Write(fmt.Sprint("k", i, ".hip"), fmt.Sprintf("#include <hip/hip_runtime.h>\nstatic __global__ void k(int *p) { *p = %d; }\nvoid *k%[1]d = (void *)k;\n", i))
	}
	done, killed := make(chan struct{}), make(chan int)
	go func() {
		count := 0
		for pause := time.Millisecond; ; pause = (pause*3 + time.Millisecond) % (97 * time.Millisecond) {
			select {
			case <-done:
				killed <- count
				return
			case <-time.After(pause):
				count += killPaused(p)
			}
		}
	}()
	report := p.TryBuild()
	close(done)
	assert.Positive(t, <-killed)
	require.True(t, report.OK, report.Stderr)
	assertSameWithoutSnapshots(t, p, report)
}

func TestTricksCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	p, _ := withOwnRuntimeHeader(t, "#define VALUE 1\n")
	require.NotEmpty(t, forked(p.Build()))
	code := testenv.MachineCode(t, p.Path(amdApp))

	p.Env = append(p.Env, "HIPBUILD_DISABLE=all")
	plain := p.Build()
	assert.Contains(t, whatRan(plain, "compile"), "a.hip gfx90a")
	assert.Empty(t, plain.Ran("front-end", "precompile"))
	assert.Equal(t, code, testenv.MachineCode(t, p.Path(amdApp)))

	p.Env = append(p.Env, "HIPBUILD_DISABLE=cutoff")
	assert.Contains(t, p.Run("build").Stderr, `HIPBUILD_DISABLE: "cutoff" is not "all" or one of`)
}
