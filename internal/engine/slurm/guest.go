package slurm

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/sched"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// Guest is a launcher's way to a Cluster that another process shares. It is a
// process.Executor and a process.Confirmer.
type Guest struct {
	// ScratchDir is for private folders: the nodes see it.
	ScratchDir string
	connect    func() (*caller[petition, verdict], error)
}

// Join connects only when there is work, so a hit costs nothing. The connection ends with the process.
func Join(address string) *Guest {
	socket, scratch, _ := strings.Cut(address, ":")
	return &Guest{ScratchDir: scratch, connect: sync.OnceValues(func() (*caller[petition, verdict], error) {
		conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
		if err != nil {
			return nil, err
		}
		if _, own := peerOf(conn); !own { // orders hold the environment
			return nil, errors.Join(errors.New("the socket is another user's"), conn.Close())
		}
		return newCaller[petition, verdict](conn), nil
	})}
}

func (g *Guest) ask(ctx context.Context, p petition) (v verdict, cancel func(), err error) {
	link, err := g.connect()
	if err == nil {
		v, cancel, err = link.call(ctx, p)
	}
	switch {
	case v.Retry:
		err = fmt.Errorf("%s: %w", v.Error, process.ErrRetry)
	case v.Failed:
		err = process.ErrFailed
	case v.Error != "":
		err = errors.New(v.Error)
	}
	return v, cancel, err
}

// Slots is more than one command has jobs: they wait in the cluster's own queue.
func (g *Guest) Slots() int { return 4096 }

// Execute is the cluster's.
func (g *Guest) Execute(ctx context.Context, job process.Job) (process.Outcome, process.Placement, error) {
	return execute(ctx, job, func(ctx context.Context, o order) (completion, process.Placement, error) {
		v, _, err := g.ask(ctx, petition{Order: &o})
		return v.Completion, v.Placement, err
	})
}

// Confirm is the cluster's.
func (g *Guest) Confirm(ctx context.Context, node string, files map[string]cache.Digest) error {
	_, _, err := g.ask(ctx, petition{Node: node, Files: files})
	return err
}

// Acquire waits for a slot on this machine, as a sched.Scheduler's does.
func (g *Guest) Acquire(ctx context.Context, r sched.Request) (slot int, release func(), err error) {
	v, release, err := g.ask(ctx, petition{Local: &r})
	return v.Slot, release, err
}
