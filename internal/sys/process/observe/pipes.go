package observe

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// isEndless is true of a file whose reading could wait, or never end.
func isEndless(mode uint32) bool {
	return slices.Contains([]uint32{unix.S_IFIFO, unix.S_IFCHR, unix.S_IFBLK}, mode&unix.S_IFMT)
}

func (t *tasks) refuse(pipe string) {
	t.pipe.CompareAndSwap(nil, &pipe)
	t.kill()
}

// RefusePipes ends a compiler that is not observed, and has no children, if it meets such a file. Call stop once it has ended.
func RefusePipes(cmd *exec.Cmd) (stop func() error) {
	var pipe atomic.Pointer[string]
	stopWatching := watch(func() {
		if found := endlessHeaderOf(cmd, cmd.Process.Pid); found != "" {
			pipe.Store(&found)
			_ = cmd.Process.Kill()
		}
	})
	return func() error {
		if stopWatching(); pipe.Load() != nil {
			return fmt.Errorf("cannot read %s: %w", *pipe.Load(), ErrPipe)
		}
		return nil
	}
}

// watchForPipes stands in for the stops at opens that the filter lets pass.
func (t *tasks) watchForPipes(cmd *exec.Cmd) (stop func()) {
	return watch(func() {
		t.mu.Lock()
		live := slices.Collect(maps.Keys(t.live))
		t.mu.Unlock()
		for _, task := range live {
			if pipe := endlessHeaderOf(cmd, task); pipe != "" {
				t.refuse(pipe)
			}
		}
	})
}

func watch(look func()) (stop func()) {
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(200 * time.Millisecond):
				look()
			}
		}
	}()
	return func() { close(done) }
}

// endlessHeaderOf names the pipe that a task waits to open as a header, or the device that it is reading.
func endlessHeaderOf(cmd *exec.Cmd, task int) string {
	var number int
	var args arguments
	blocked, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", task))
	if n, _ := fmt.Sscan(string(blocked), &number, &args[0], &args[1], &args[2]); n == 4 && number == unix.SYS_OPENAT && (args[2] == unix.O_NOCTTY || args[2] == unix.O_CLOEXEC) {
		r := newRecorder(cmd)
		r.noteOpen(r.pathOf(task, args, 0, 1), args[2])
		return r.pipe
	}
	descriptors, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", task))
	for _, descriptor := range descriptors {
		if path, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%s", task, descriptor.Name())); path == "/dev/zero" || path == "/dev/full" {
			return path
		}
	}
	return ""
}
