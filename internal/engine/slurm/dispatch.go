package slurm

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

var errEdited = errors.New("a file was edited during the build")

// Execute runs a job on a node. A command that fails is an error too, so that
// the caller repeats it here: the node may be what is at fault.
func (c *Cluster) Execute(ctx context.Context, job process.Job) (process.Outcome, process.Placement, error) {
	return execute(ctx, job, c.dispatch)
}

// dispatch has an order carried out, so that its outputs lie in its private folder.
func (c *Cluster) dispatch(ctx context.Context, o order) (done completion, at process.Placement, err error) {
	arrival := time.Now()
	if err := c.ready(); err != nil {
		return done, at, err
	}
	n, err := c.pool.take(ctx, o.Job.Priority, o.Job.Portable && o.Inputs.size() <= maxCarried)
	if err != nil {
		return done, at, err
	}
	defer c.pool.release(n)
	at = process.Placement{Node: n.name, Waited: time.Since(arrival)}
	if o.Carried = !n.shares; o.Carried {
		if o.Files, err = pack(o.Job.Work, nil); err != nil {
			return done, at, err
		}
	}
	switch done, err = c.ask(ctx, n, o); {
	case err != nil:
	case done.Outcome.ExitCode != 0:
		err = process.ErrFailed
	case o.Carried:
		err, done.Files = unpack(o.Job.Work, done.Files), nil
	default:
		if err = done.Outputs.await(ctx, o.Job.Work); err != nil && ctx.Err() == nil {
			err = c.drop(n, fmt.Sprintf("what it writes does not arrive here (%v)", err))
		}
	}
	return done, at, err
}

// ask gives a node an order, and drops the node if it loses the order or is unfit for it.
func (c *Cluster) ask(ctx context.Context, n *node, o order) (completion, error) {
	done, _, err := n.link.call(ctx, o)
	switch {
	case ctx.Err() != nil:
		return done, ctx.Err()
	case err != nil:
		lose, _ := c.losses.LoadOrStore(n, sync.OnceValue(func() error { return c.lose(n, err) }))
		return done, lose.(func() error)()
	case done.Unfit != "":
		return done, c.drop(n, done.Unfit)
	case done.Differs == "":
		return done, nil
	}
	if !isAs(files.Open(""), done.Differs, o.Job.Verify[done.Differs]) {
		return done, errEdited
	}
	return done, c.drop(n, fmt.Sprintf("its %s differs from this machine's", done.Differs))
}

// lose tells the loss of one worker from the end of the whole job.
func (c *Cluster) lose(n *node, broken error) error {
	reason := n.loss(broken)
	ctx, cancel := context.WithTimeout(context.Background(), c.silence)
	defer cancel()
	if _, err := c.allocation.query(ctx); !errors.Is(err, errNotRunning) {
		return c.drop(n, reason.Error()) // a controller that is down stops no other worker
	} else if news, _ := c.pool.drop(anyNode); news {
		c.config.Warn(fmt.Sprintf("slurm: %v; the rest is built here", err))
	}
	return errNoNodes
}

func anyNode(*node) bool { return true }

// drop gives a node no more orders. Those that it has may still finish.
func (c *Cluster) drop(n *node, reason string) error {
	news, left := c.pool.drop(func(other *node) bool { return other == n })
	if news {
		c.warnDropped(n.name, reason, left)
	}
	if left == 0 {
		return errNoNodes
	}
	return fmt.Errorf("node %s: %s: %w", n.name, reason, process.ErrRetry)
}

func (c *Cluster) warnDropped(name, reason string, left int) {
	if left == 0 {
		reason += "; no node is left, so the rest is built here"
	}
	c.config.Warn(fmt.Sprintf("slurm: not using node %s any more: %s", name, reason))
}
