package observe

import (
	"errors"
	"fmt"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// ErrNotStarted means that the command did not run, and may yet run unobserved.
var ErrNotStarted = errors.New("the command did not start under observation")

// ErrPipe means that the command was ended as it began to read what might never end. So would any other way to its result.
var ErrPipe = errors.New("it is a pipe or a device, and not a regular file")

// End is how a command's first process ended.
type End struct {
	Status unix.WaitStatus
	Usage  unix.Rusage
}

const (
	// A process cannot go on without its tracer: each filtered call would fail.
	starterOptions = unix.PTRACE_O_EXITKILL | unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACEEXEC
	commandOptions = starterOptions | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK | unix.PTRACE_O_TRACECLONE
	// Traced tasks always count as clones, and no other child of ours does.
	ownTracees = unix.WCLONE | unix.WNOTHREAD
)

// Follow observes a started command until its last process ends, and reaps it.
// What outlives the first process by more than grace is killed. So is a command
// that starts to read a pipe or a device which is not its own, and that is an error.
func Follow(cmd *exec.Cmd, detail Detail, grace time.Duration) (End, Report, error) {
	var end End
	first, seen := cmd.Process.Pid, newRecorder(cmd)
	tasks := &tasks{live: map[int]bool{}}
	if detail == WithoutHeaders {
		defer tasks.watchForPipes(cmd)()
	}
	attached, started := false, false
	for {
		var now End
		task, err := unix.Wait4(-1, &now.Status, ownTracees, &now.Usage)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			break
		}
		if !now.Status.Stopped() {
			if tasks.remove(task); task == first {
				end = now
				defer time.AfterFunc(grace, tasks.kill).Stop()
			}
			continue
		}
		tasks.add(task)
		var pass unix.Signal
		switch event := int(now.Status >> 16); {
		case !attached:
			attached = true
			_ = unix.PtraceSetOptions(task, starterOptions) // else the starter's exec fails
		case event == unix.PTRACE_EVENT_SECCOMP:
			if seen.record(task); seen.pipe != "" {
				tasks.refuse(seen.pipe)
			}
		case event == unix.PTRACE_EVENT_EXEC:
			if !started && unix.PtraceSetOptions(task, commandOptions) != nil {
				_ = unix.Kill(task, unix.SIGKILL)
				break
			}
			started = true
			if former, err := unix.PtraceGetEventMsg(task); err == nil && int(former) != task {
				tasks.remove(int(former)) // a thread takes its leader's ID, without a word
			}
		case event == 0 && now.Status.StopSignal() != unix.SIGSTOP: // each new task starts with that one
			pass = now.Status.StopSignal()
		}
		_, _, _ = unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_CONT, uintptr(task), 0, uintptr(pass), 0, 0)
	}
	if !started {
		return End{}, Report{}, ErrNotStarted
	}
	if pipe := tasks.pipe.Load(); pipe != nil {
		return End{}, Report{}, fmt.Errorf("cannot read %s: %w", *pipe, ErrPipe)
	}
	if tasks.wereKilled() {
		seen.giveUp(Lingers)
	}
	return end, seen.Report, nil
}

// tasks are the threads and processes that are not reaped yet, so their IDs are still theirs.
type tasks struct {
	mu     sync.Mutex
	live   map[int]bool
	killed bool
	pipe   atomic.Pointer[string] // for whose sake they were killed
}

func (t *tasks) add(task int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.live[task] = true; t.killed {
		_ = unix.Kill(task, unix.SIGKILL)
	}
}

func (t *tasks) remove(task int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.live, task)
}

func (t *tasks) kill() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.killed = true
	for task := range t.live {
		_ = unix.Kill(task, unix.SIGKILL)
	}
}

func (t *tasks) wereKilled() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.killed
}
