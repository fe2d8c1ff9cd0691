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
		for build.Err() == nil && parentOf(pid) != 0 { // a cluster's kernel may predate pidfd_open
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

// parentOf is zero for a process that has ended.
func parentOf(pid int) (parent int) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 && string(fields[0]) != "Z" {
		parent, _ = strconv.Atoi(string(fields[1]))
	}
	return parent
}
