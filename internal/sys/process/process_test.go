package process

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func shell(script string) []string { return []string{"/bin/sh", "-c", script} }

func TestOutcome(t *testing.T) {
	for script, want := range map[string]Outcome{
		"true":          {},
		"exit 3":        {ExitCode: 3},
		"kill -SEGV $$": {ExitCode: 139},
		"kill -KILL $$": {ExitCode: 137, Killed: true},
		"echo unable to execute command: Killed >&2": {},
	} {
		got, err := Run(t.Context(), Command{Args: shell(script), Dir: t.TempDir()})
		require.NoError(t, err)
		assert.Positive(t, got.PeakMemory)
		got.PeakMemory, got.CPUTime = 0, 0
		assert.Equal(t, want, got, script)
	}
}

func TestDriversReportAKilledChild(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs real tools")
	}
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "as"), []byte("#!/bin/sh\nkill -KILL $$\n"), 0o755))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "a.s"), nil, 0o644))
	for _, driver := range [][]string{{"gcc"}, {"clang-19", "-fno-integrated-as"}} {
		var words bytes.Buffer
		got, err := Run(t.Context(), Command{Args: append(driver, "-B", dir, "-c", "a.s"), Dir: dir, Stderr: &words})
		require.NoError(t, err)
		assert.True(t, got.Killed, words.String())
	}
}

func TestOneWriterKeepsBothStreamsInOrder(t *testing.T) {
	var out bytes.Buffer
	_, err := Run(t.Context(), Command{Args: shell("echo $A; echo 2 >&2; echo 3"), Env: []string{"A=1"}, Stdout: &out, Stderr: &out})
	require.NoError(t, err)
	assert.Equal(t, "1\n2\n3\n", out.String())
}

func TestMissingProgramIsAnError(t *testing.T) {
	_, err := Run(t.Context(), Command{Args: []string{filepath.Join(t.TempDir(), "absent")}})
	assert.ErrorIs(t, err, os.ErrNotExist)
}

// awaitExit returns once every process that holds the pipe has ended.
func awaitExit(t *testing.T, pipe *os.File) {
	t.Helper()
	require.NoError(t, pipe.SetReadDeadline(time.Now().Add(time.Minute)))
	_, err := io.ReadAll(pipe)
	require.NoError(t, err)
}

func TestCancelEndsGrandchildrenThatIgnoreSIGTERM(t *testing.T) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		_, _ = bufio.NewReader(r).ReadString('\n')
		cancel()
	}()
	_, err = Run(ctx, Command{Args: shell("(trap '' TERM; echo up; sleep 90) & wait"), Stdout: w})
	require.ErrorIs(t, err, context.Canceled)
	require.NoError(t, w.Close())
	awaitExit(t, r)
}

func TestChildDiesWithItsParent(t *testing.T) {
	if os.Getenv("AS_PARENT") != "" {
		_, _ = Run(t.Context(), Command{Args: shell("echo up; exec sleep 90"), Stdout: os.Stdout})
		return
	}
	r, w, err := os.Pipe()
	require.NoError(t, err)
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env, parent.Stdout = append(os.Environ(), "AS_PARENT=1"), w
	require.NoError(t, parent.Start())
	require.NoError(t, w.Close())
	_, err = bufio.NewReader(r).ReadString('\n')
	require.NoError(t, err)
	require.NoError(t, parent.Process.Kill())
	require.Error(t, parent.Wait())
	awaitExit(t, r)
}

func TestBusyExecutableIsRetried(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fresh")
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o755)
	require.NoError(t, err)
	_, err = file.WriteString("#!/bin/sh\nexit 5\n")
	require.NoError(t, err)
	time.AfterFunc(30*time.Millisecond, func() { _ = file.Close() })
	got, err := Run(t.Context(), Command{Args: []string{path}})
	require.NoError(t, err)
	assert.Equal(t, 5, got.ExitCode)
}
