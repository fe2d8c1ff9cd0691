// Package process starts commands so that none outlives the build.
package process

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/hipbuild/hipbuild/internal/sys/process/observe"
)

// Command is a program to run. It reads nothing from standard input.
type Command struct {
	Args           []string
	Dir            string
	Env            []string // the whole environment; nil means this process's
	Stdout, Stderr io.Writer
	Observe        Observation
	RefusesPipes   bool // as observation does
}

// Observation says how closely a command is watched.
type Observation = observe.Detail

// See observe.Detail.
const (
	Unobserved     = observe.Nothing
	WithoutHeaders = observe.WithoutHeaders
	WithoutLinks   = observe.WithoutLinks
	Fully          = observe.Everything
)

// Outcome says how a command ended.
type Outcome struct {
	ExitCode int // 128 plus the signal's number, if one ended it
	// Killed is set when someone else sent SIGKILL to the command, or to a child
	// that it reports on. That is nearly always the kernel, out of memory.
	Killed     bool
	PeakMemory int64          // bytes, of the largest process that the command waited for
	CPUTime    time.Duration  // of all of those
	Seen       observe.Report // if Command.Observe asked for it
}

const (
	// grace is how long a cancelled command may take to remove its temporary files.
	grace = time.Second
	// A fresh executable stays busy until every child forked while it was open
	// has called exec. Doubling from a millisecond, this waits four seconds.
	busyRetries = 12
	signalBase  = 128
)

// Run runs c in a process group of its own, and ends the group when ctx ends.
// It returns an error only if c could not start or ctx ended.
func Run(ctx context.Context, c Command) (Outcome, error) {
	if len(c.Args) == 0 {
		return Outcome{}, errors.New("empty command")
	}
	// The kernel sends the parent-death signal when the starting thread ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	words := &tail{next: c.Stderr}
	if _, isFile := c.Stderr.(*os.File); !isFile {
		if c.Stdout != nil && sameWriter(c.Stdout, c.Stderr) {
			c.Stdout = words // one pipe keeps the two streams in order
		}
		c.Stderr = words
	}
	var seen observe.Report
	if c.Observe != Unobserved {
		if outcome, err := runObserved(ctx, c, words); !errors.Is(err, observe.ErrNotStarted) {
			return outcome, err
		}
		c.Observe, seen.Incomplete = Unobserved, observe.Forbidden
	}
	cmd, err := start(ctx, c)
	if err != nil {
		return Outcome{}, err
	}
	refusal := func() error { return nil }
	if c.RefusesPipes {
		refusal = observe.RefusePipes(cmd)
	}
	err = cmd.Wait()
	if err := refusal(); err != nil {
		return Outcome{}, err
	}
	if ctx.Err() != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // whatever ignored SIGTERM
		return Outcome{}, ctx.Err()
	}
	if err != nil && !errors.As(err, new(*exec.ExitError)) && !errors.Is(err, exec.ErrWaitDelay) {
		return Outcome{}, err
	}
	outcome := outcomeOf(cmd.ProcessState.Sys().(syscall.WaitStatus), cmd.ProcessState.SysUsage().(*syscall.Rusage), words)
	outcome.Seen = seen
	return outcome, nil
}

func runObserved(ctx context.Context, c Command, words *tail) (Outcome, error) {
	cmd, err := start(ctx, c)
	if err != nil {
		return Outcome{}, observe.ErrNotStarted
	}
	end, seen, err := observe.Follow(cmd, c.Observe, grace)
	_ = cmd.Wait() // for the streams alone: the process is reaped
	_ = cmd.Process.Release()
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return Outcome{}, err
	}
	outcome := outcomeOf(syscall.WaitStatus(end.Status), &syscall.Rusage{Maxrss: end.Usage.Maxrss, Utime: syscall.Timeval(end.Usage.Utime), Stime: syscall.Timeval(end.Usage.Stime)}, words)
	outcome.Seen = seen
	return outcome, nil
}

func start(ctx context.Context, c Command) (*exec.Cmd, error) {
	for attempt := 0; ; attempt++ {
		cmd := exec.CommandContext(ctx, c.Args[0], c.Args[1:]...)
		cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = c.Dir, c.Env, c.Stdout, c.Stderr
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
		cmd.WaitDelay = grace
		if c.Observe != Unobserved {
			observe.Prepare(cmd, c.Observe)
		}
		err := cmd.Start()
		if !errors.Is(err, syscall.ETXTBSY) || attempt == busyRetries {
			return cmd, err
		}
		time.Sleep(time.Millisecond << attempt)
	}
}

func outcomeOf(status syscall.WaitStatus, usage *syscall.Rusage, words *tail) Outcome {
	o := Outcome{ExitCode: status.ExitStatus(), PeakMemory: usage.Maxrss << 10, CPUTime: time.Duration(usage.Utime.Nano() + usage.Stime.Nano())}
	if status.Signaled() {
		o.ExitCode = signalBase + int(status.Signal())
	}
	o.Killed = o.ExitCode == signalBase+int(syscall.SIGKILL) || o.ExitCode != 0 && words.reportsKill()
	return o
}

// sameWriter compares two writers, whose types need not be comparable.
func sameWriter(a, b io.Writer) (same bool) {
	defer func() { _ = recover() }()
	return a == b
}
