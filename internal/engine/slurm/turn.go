package slurm

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/hipbuild/hipbuild/internal/engine/sched"
)

// TurnCommand is the hidden subcommand that stands before a command which has no launcher. It must call AwaitTurn.
const TurnCommand = "slurm-turn"

// UnknownMemory is what a command is expected to take if nothing is known of it.
const UnknownMemory = 512 << 20

// holder is the process for whose lifetime a launcher asks for a slot.
type holder int

const (
	nobody holder = iota
	asker
	askersParent
)

// AwaitTurn waits for a slot on this machine, which lasts as long as this process or, if
// forParent, the shell that runs it. Without a cluster to ask, it returns at once.
func AwaitTurn(ctx context.Context, forParent bool) {
	p := petition{Turn: asker}
	if forParent {
		p.Turn = askersParent
	}
	if address := os.Getenv(Variable); address != "" {
		_, _, _ = Join(address).ask(ctx, p)
	}
}

// turns holds local slots for commands that know nothing of them, each until its process ends.
type turns struct {
	local    *sched.Scheduler
	releases sync.Map // of *func(), by process ID
}

// grant waits for a slot until waiting ends, and holds it at most until build ends.
func (t *turns) grant(build, waiting context.Context, pid int) error {
	_, release, err := t.local.Acquire(waiting, sched.Request{Memory: UnknownMemory, Unlisted: true})
	if err != nil {
		return err
	}
	t.releases.Store(pid, &release)
	go func() {
		defer release()
		defer t.releases.CompareAndDelete(pid, &release)
		for build.Err() == nil && isRunning(pid) { // a cluster's kernel may predate pidfd_open
			time.Sleep(10 * time.Millisecond)
		}
	}()
	return nil
}

// endAbove ends the turns of a process and its ancestors. It is about to wait for a slot
// or a node, so they would hold a slot in idleness, and perhaps the last one.
func (t *turns) endAbove(pid int) {
	for ; pid > 1; pid = parentOf(pid) {
		if release, held := t.releases.LoadAndDelete(pid); held {
			(*release.(*func()))()
		}
	}
}

// isRunning is also true of a process that calls exec from another thread than its first, which is a zombie meanwhile.
func isRunning(pid int) bool {
	const state, threads = 0, 17
	fields := statusOf(pid)
	if len(fields) > threads && (string(fields[state]) != "Z" || string(fields[threads]) != "1") {
		return true
	}
	time.Sleep(time.Millisecond) // its entry changes hands
	fields = statusOf(pid)
	return len(fields) > threads && string(fields[state]) != "Z" && string(fields[state]) != "X"
}

// parentOf is zero for a process that is gone.
func parentOf(pid int) (parent int) {
	if fields := statusOf(pid); len(fields) > 1 {
		parent, _ = strconv.Atoi(string(fields[1]))
	}
	return parent
}

// statusOf returns the fields of proc(5)'s stat that follow the name.
func statusOf(pid int) [][]byte {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
}
