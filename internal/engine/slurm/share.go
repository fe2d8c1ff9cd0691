package slurm

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/sched"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// Variable tells a launcher which cluster to Join.
const Variable = "HIPBUILD_SLURM"

// petition is what a launcher asks of the build. One of its parts is set.
type petition struct {
	Order *order
	// Local asks for a slot on this machine, which is held until the call is cancelled.
	Local *sched.Request
	Turn  holder
	Node  string // with Files, for Confirm
	Files map[string]cache.Digest
}

type verdict struct {
	Completion completion
	Placement  process.Placement
	Slot       int
	Error      string
	Retry      bool
	Failed     bool
}

// Share lets the launchers of this user on this machine use the cluster, until
// stop. It also hands out their local slots, from local, so that hundreds of
// them wait in one queue and none polls. They need Variable set to address.
func (c *Cluster) Share(ctx context.Context, local *sched.Scheduler) (address string, stop func(), err error) {
	// The launchers' private folders go here, since the nodes may not see the cache.
	scratch := filepath.Join(c.config.StateDir, "launchers")
	if err := errors.Join(os.RemoveAll(scratch), os.MkdirAll(scratch, 0o777)); err != nil {
		return "", nil, err
	}
	// An abstract socket has no length of path to mind, and leaves no file behind.
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: "@hipbuild-" + rand.Text()})
	if err != nil {
		return "", nil, errors.Join(err, os.Remove(scratch))
	}
	ctx, cancel := context.WithCancel(ctx)
	var serving sync.WaitGroup
	held := &turns{local: local}
	serving.Go(func() {
		for {
			conn, err := listener.AcceptUnix()
			if err != nil {
				_ = listener.Close() // so that no launcher waits for an answer
				return
			}
			serving.Go(func() { c.serveLauncher(ctx, conn, held) })
		}
	})
	return listener.Addr().String() + ":" + scratch, func() {
		cancel()
		_ = listener.Close()
		serving.Wait()
		_ = os.RemoveAll(scratch)
	}, nil
}

func (c *Cluster) serveLauncher(build context.Context, conn *net.UnixConn, held *turns) {
	defer conn.Close()
	pid, own := peerOf(conn)
	if !own {
		return
	}
	held.endAbove(pid)
	defer context.AfterFunc(build, func() { _ = conn.Close() })() // a stopped launcher must not hold up a reply
	newAnswerer(conn, func(ctx context.Context, p petition, reply func(verdict)) {
		var v verdict
		var err error
		switch {
		case p.Order != nil:
			v.Completion, v.Placement, err = c.dispatch(ctx, *p.Order)
		case p.Node != "":
			err = c.Confirm(ctx, p.Node, p.Files)
		case p.Turn == asker:
			err = held.grant(build, ctx, pid)
		case p.Turn == askersParent:
			err = held.grant(build, ctx, parentOf(pid))
		case p.Local != nil:
			var release func()
			if v.Slot, release, err = held.local.Acquire(ctx, *p.Local); err == nil {
				defer func() { <-ctx.Done(); release() }()
			}
		}
		if err != nil {
			v.Error, v.Retry, v.Failed = err.Error(), errors.Is(err, process.ErrRetry), errors.Is(err, process.ErrFailed)
		}
		reply(v)
	}).serve(build, conn)
}

// ownUser is a variable for the test of a stranger.
var ownUser = os.Geteuid

// peerOf asks the kernel who is at the other end.
func peerOf(conn *net.UnixConn) (pid int, isOwnUser bool) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
				pid, isOwnUser = int(peer.Pid), int(peer.Uid) == ownUser()
			}
		})
	}
	return pid, isOwnUser
}
