package sched

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// fill takes every slot that it can get, and counts them.
func fill(t *testing.T, s *Scheduler) (held int) {
	for ; admits(t, s, Request{}); held++ {
		hold(t, s, Request{})
	}
	return held
}

func TestUnderRealMake(t *testing.T) {
	if os.Getenv("AS_RECIPE") != "" {
		synctest.Test(t, func(t *testing.T) {
			s := New(Options{})
			defer s.Close() // with every slot still held
			fmt.Printf("held %d, pools %d\n", fill(t, s), len(s.pools))
		})
		return
	}
	for prefix, want := range map[string]string{
		"+": "held 7, pools 1\n",
		// make closes the pipe for such a recipe, and other files take its numbers.
		"exec 3</dev/null 4>&1; MAKEFLAGS='-j7 --jobserver-auth=3,4' ": fmt.Sprintf("held %d, pools 0\n", Cores()),
		"MAKEFLAGS='-j7 --jobserver-auth=3,4' ":                        fmt.Sprintf("held %d, pools 0\n", Cores()),
	} {
		dir := t.TempDir()
		recipe := prefix + "AS_RECIPE=1 \"$$SELF\" -test.run=" + t.Name()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "Makefile"), []byte("all:\n\t"+recipe+"\n"), 0o644))
		self, err := os.Executable()
		require.NoError(t, err)
		cmd := exec.Command("make", "-s", "-j7", "-C", dir)
		cmd.Env = append(os.Environ(), "SELF="+self, "MAKEFLAGS=")
		out, err := cmd.CombinedOutput()
		require.NoError(t, err, string(out))
		assert.Contains(t, string(out), want)
		assert.NotContains(t, string(out), "jobserver tokens") // make counts them as it exits
	}
}

func TestFIFOGetsTheSameTokensBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "fifo")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	fifo, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	_, err = fifo.WriteString("ab")
	require.NoError(t, err)
	t.Setenv("MAKEFLAGS", "k -j9 --jobserver-auth=8,9 --jobserver-auth=fifo:"+path+" -- X=--jobserver-auth=1,2")
	synctest.Test(t, func(t *testing.T) {
		s := New(Options{})
		defer s.Close()
		assert.Equal(t, 3, fill(t, s))
	})
	_, err = fifo.WriteString(".")
	require.NoError(t, err)
	back, err := bufio.NewReader(fifo).ReadBytes('.')
	require.NoError(t, err)
	assert.ElementsMatch(t, []byte("ab."), back)
}

func TestAStoppedOrKilledLauncherHoldsNoSlot(t *testing.T) {
	options := Options{Jobs: 1, SharedDir: os.Getenv("AS_HOLDER")}
	if options.SharedDir != "" {
		s := New(options)
		defer s.Close()
		hold(t, s, Request{})
		fmt.Println("holding")
		_, _ = io.ReadAll(os.Stdin)
		return
	}
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		options.SharedDir = t.TempDir()
		holder := exec.CommandContext(t.Context(), os.Args[0], "-test.run="+t.Name())
		holder.Env = append(os.Environ(), "AS_HOLDER="+options.SharedDir)
		_, err := holder.StdinPipe()
		require.NoError(t, err)
		out, err := holder.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, holder.Start())
		_, err = bufio.NewReader(out).ReadString('\n')
		require.NoError(t, err)

		s := New(options)
		assert.False(t, admits(t, s, Request{}))
		require.NoError(t, holder.Process.Signal(signal))
		hold(t, s, Request{})()
		s.Close()
		require.NoError(t, holder.Process.Kill())
		require.Error(t, holder.Wait())
	}
}
