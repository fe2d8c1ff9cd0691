package ui

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

const warning = "\x1b[1ma.hip:1:5: \x1b[0;1;35mwarning: \x1b[0munused\n"

func pass(arch string, status runner.Status, output string) *runner.Record {
	return &runner.Record{
		Label:  runner.Label{Kind: runner.Compile, Vendor: "amd", Subject: "a.hip", Arch: arch},
		Status: status, Output: output, Commands: [][]string{{"cc", "a b"}}, Reasons: []string{"a.h changed"},
	}
}

func play(p *Progress, records ...*runner.Record) runner.Summary {
	for _, r := range records {
		p.Queued(r)
	}
	for _, r := range records {
		p.Started(r)
		p.Finished(r)
	}
	return runner.Summary{Records: records}
}

func TestPlainLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		p := New(&out, Options{Verbose: true, Explain: true})
		p.Warn("the cache is full")
		p.Warn("the cache is full")
		require.NoError(t, p.Finish(play(p, pass("gfx90a", runner.Ran, warning), pass("", runner.Ran, warning)), nil))
		assert.Equal(t, `hipbuild: warning: the cache is full
compile a.hip (gfx90a): a.h changed
cc 'a b'
[1/2] compile a.hip (gfx90a)
compile a.hip (amd host): a.h changed
cc 'a b'
[2/2] compile a.hip (amd host)
a.hip (gfx90a, host):
a.hip:1:5: warning: unused
Built in 0.0 s: 2 actions ran, 0 from the cache
`, out.String())
	})
}

func TestAGeneratedSourceIsShownByItsPath(t *testing.T) {
	var out strings.Builder
	p, r := New(&out, Options{}), pass("gfx90a", runner.Ran, "")
	r.Subject = runner.Build + "/a.hip"
	require.NoError(t, p.Finish(play(p, r), nil))
	assert.Contains(t, out.String(), "compile build/a.hip (gfx90a)")
}

func TestWarningsAppearDuringTheBuildAndALatePassIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		p := New(&out, Options{Quiet: true})
		play(p, pass("gfx90a", runner.Ran, warning))
		time.Sleep(2 * settleTime)
		p.Note("later")
		require.NoError(t, p.Finish(play(p, pass("gfx942", runner.Ran, warning)), nil))
		assert.Equal(t, "a.hip (gfx90a):\na.hip:1:5: warning: unused\nlater\na.hip (gfx942): 1 message as above\n", out.String())
	})
}

func TestFailuresOfOneSourceAreShownOnce(t *testing.T) {
	var out strings.Builder
	p := New(&out, Options{Quiet: true})
	summary := play(p, pass("gfx942", runner.Failed, "a.hip:1:1: error: no\n"), pass("gfx90a", runner.Failed, "a.hip:1:1: error: no\n"))
	errs := []error{context.Canceled}
	for _, r := range summary.Records {
		errs = append(errs, fmt.Errorf("target: %w", &runner.Failure{Record: r, ExitCode: 1, Dir: "/my work", Reproduce: []string{"cc", "a.hip"}}))
	}
	assert.Equal(t, diag.Exit(1), p.Finish(summary, errors.Join(errs...)))
	assert.Equal(t, `a.hip (gfx90a, gfx942):
a.hip:1:1: error: no
failed: a.hip (gfx90a, gfx942): compile ended with status 1
to reproduce: (cd '/my work' && cc a.hip)
`, out.String())

	rest := New(io.Discard, Options{}).Finish(summary, errors.Join(errs[1], io.ErrShortWrite))
	assert.EqualError(t, rest, io.ErrShortWrite.Error())
}

// onTerminal returns what show writes to a pseudo-terminal that is 30 columns wide.
func onTerminal(t *testing.T, show func(*os.File)) string {
	t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer master.Close()
	fd := int(master.Fd())
	require.NoError(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	require.NoError(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 30}))
	number, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	require.NoError(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	show(terminal)
	require.NoError(t, terminal.Close())
	shown, _ := io.ReadAll(master) // ends with EIO
	return string(shown)
}

func TestTerminal(t *testing.T) {
	build := func(terminal *os.File) {
		synctest.Test(t, func(t *testing.T) {
			p, r := New(terminal, Options{}), pass("gfx90a", runner.Ran, warning)
			p.Started(r)
			time.Sleep(2 * tickInterval)
			p.Finished(r)
			require.NoError(t, p.Finish(runner.Summary{}, nil))
		})
	}
	t.Setenv("TERM", "xterm")
	t.Setenv("CI", "")
	t.Setenv("NO_COLOR", "")
	shown := onTerminal(t, build)
	assert.Contains(t, shown, erase+"[0/1] 0s  compile a.hip (gfx9"+erase)
	assert.Contains(t, shown, "\x1b[0;1;35mwarning:")

	t.Setenv("NO_COLOR", "1")
	shown = onTerminal(t, build)
	assert.Contains(t, shown, erase)
	assert.NotContains(t, strings.ReplaceAll(shown, erase, ""), "\x1b")

	t.Setenv("CI", "true")
	assert.NotContains(t, onTerminal(t, build), "\x1b")
}

func TestAShellReadsQuotedArgumentsBack(t *testing.T) {
	args := []string{"", "a b", "it's", `$HOME "x" \`, "*", "~", "#", "é\n", "-DA=(1;2)", "{a,b}"}
	out, err := exec.Command("bash", "-c", Quote(append([]string{"printf", `%s\0`}, args...))).Output()
	require.NoError(t, err)
	assert.Equal(t, strings.Join(args, "\x00")+"\x00", string(out))
}
