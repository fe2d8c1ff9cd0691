package process

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/sys/process/observe"
)

// TestObservedChild is a static program with threads, for the other tests to observe.
func TestObservedChild(t *testing.T) {
	switch what, path, _ := strings.Cut(os.Getenv("CHILD"), " "); what {
	case "read":
		done := make(chan error)
		go func() { _, err := os.ReadFile(path); done <- err }()
		require.NoError(t, <-done)
	case "connect":
		_, err := net.Dial("unix", path)
		require.NoError(t, err)
	case "observe":
		outcome, err := Run(t.Context(), Command{Args: []string{"true"}, Observe: Fully})
		require.NoError(t, err)
		require.Equal(t, observe.Forbidden, outcome.Seen.Incomplete)
	default:
		t.Skip("runs only as a child")
	}
}

func observeScript(t *testing.T, dir, script string) (Outcome, map[string]observe.Access) {
	self, err := os.Executable()
	require.NoError(t, err)
	outcome, err := Run(t.Context(), Command{
		Args: []string{"sh", "-c", `child() { CHILD="$*" "$0" -test.run=^TestObservedChild$; }; ` + script, self},
		Dir:  dir, Env: append(os.Environ(), "TMPDIR="+t.TempDir()), Observe: Fully,
	})
	require.NoError(t, err)
	byPath := map[string]observe.Access{}
	for _, a := range outcome.Seen.Accesses {
		byPath[a.Path] = a
	}
	return outcome, byPath
}

func TestObservationSeesEveryKindOfUse(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(dir+"/sub", 0o777))
	for _, name := range []string{"read", "static", "sub/deep", "moved"} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o666))
	}
	require.NoError(t, os.Symlink("sub", dir+"/link"))
	require.NoError(t, os.Symlink("/bin/sh", dir+"/shell"))
	require.NoError(t, os.WriteFile(dir+"/script", []byte("#!"+dir+"/shell\n"), 0o777))
	outcome, seen := observeScript(t, dir, `cat read; cat missing; child read static; (cd sub && cat deep); ls link/; ./script
		echo >made; cat made; echo >>log; mv moved there; echo >$TMPDIR/own; exit 7`)

	assert.Equal(t, 7, outcome.ExitCode)
	assert.Positive(t, outcome.PeakMemory)
	assert.Empty(t, outcome.Seen.Incomplete)
	for _, path := range []string{"read", "static", "sub/deep", "script", dir + "/shell", "moved", "missing"} {
		assert.NotZero(t, seen[path].Use&observe.Read, path)
		assert.Equal(t, path == "missing", seen[path].Mode == 0, path)
	}
	assert.Equal(t, []string{"deep"}, seen["sub"].Names)
	assert.Equal(t, "sub", seen["link"].Target)
	assert.Equal(t, observe.Written, seen["made"].Use)
	assert.NotZero(t, seen["there"].Use&observe.Written)
	for path := range seen {
		assert.NotContains(t, []string{"log", "own"}, filepath.Base(path))
	}
}

func TestObservationSaysWhatItCannotSee(t *testing.T) {
	dir := t.TempDir()
	daemon, err := net.Listen("unix", dir+"/socket")
	require.NoError(t, err)
	defer daemon.Close()
	for script, reason := range map[string]string{
		"child connect socket":       observe.Connects,
		"child observe":              observe.Privileged,
		"sleep 60 >/dev/null 2>&1 &": observe.Lingers,
		"[ -e /dev/kfd ] || true":    observe.Hardware,
	} {
		outcome, _ := observeScript(t, dir, script)
		assert.Zero(t, outcome.ExitCode, script)
		assert.Equal(t, reason, outcome.Seen.Incomplete, script)
	}
}

func TestObservedCommandGetsItsSignalsAndErrors(t *testing.T) {
	outcome, _ := observeScript(t, t.TempDir(), `trap 'exit 5' USR1; kill -USR1 $$`)
	assert.Equal(t, 5, outcome.ExitCode)
	outcome, _ = observeScript(t, t.TempDir(), `kill -9 $$`)
	assert.True(t, outcome.Killed)

	_, err := Run(t.Context(), Command{Args: []string{"/no/such/program"}, Observe: Fully})
	require.ErrorIs(t, err, os.ErrNotExist)

	ctx, cancel := context.WithCancel(t.Context())
	_, err = Run(ctx, Command{Args: []string{"sh", "-c", `trap '' TERM; setsid sleep 600 & echo; wait`}, Stdout: cancelOnWrite(cancel), Observe: Fully})
	require.ErrorIs(t, err, context.Canceled)
}

type cancelOnWrite context.CancelFunc

func (c cancelOnWrite) Write(p []byte) (int, error) {
	c()
	return len(p), nil
}
