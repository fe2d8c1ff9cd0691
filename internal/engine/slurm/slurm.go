// Package slurm runs actions on the nodes of a Slurm job.
//
// Each node gets one step, a worker that is this same program. It takes orders
// on its standard input, checks that its node has the build's compiler, runs
// the commands and reports back. Whatever goes wrong on the cluster, the action
// can still run here: only a success is ever reported.
package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize/english"
)

// Config configures Start.
type Config struct {
	Request  Request // unused inside an allocation
	StateDir string  // a folder for this package alone, in the build folder
	Warn     func(string)
	Note     func(string) // hears of the wait for an allocation
}

// Cluster is a process.Executor and a process.Confirmer.
type Cluster struct {
	config  Config
	cancel  context.CancelCauseFunc
	silence time.Duration // silenceLimit, but for tests

	// ready sets the three fields below, at the first action that needs them.
	ready      func() error
	program    string
	allocation *allocation
	nodes      map[string]*node // whose workers started, dropped or not

	pool      pool
	asked     atomic.Bool
	refusal   atomic.Pointer[error]
	losses    sync.Map // a node to the function that deals with its loss, once
	confirmed sync.Map // of sighting
}

// Start asks Slurm for nothing yet, so that a cached build never queues. The
// context that it returns ends if the allocation is refused: the build must
// then stop, not fall on a login node.
func Start(ctx context.Context, config Config) (context.Context, *Cluster, error) {
	if _, err := exec.LookPath("srun"); err != nil {
		return ctx, nil, errors.New("a build on a cluster needs Slurm's srun, which is not in PATH")
	}
	for _, listener := range []*func(string){&config.Warn, &config.Note} {
		if *listener == nil {
			*listener = func(string) {}
		}
	}
	c := &Cluster{config: config, silence: silenceLimit, nodes: map[string]*node{}}
	ctx, c.cancel = context.WithCancelCause(ctx)
	c.ready = sync.OnceValue(func() error {
		c.asked.Store(true)
		err := c.prepare(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			err = fmt.Errorf("slurm: %v", err)
			c.refusal.Store(&err)
			c.cancel(err)
		}
		return err
	})
	return ctx, c, nil
}

func (c *Cluster) prepare(ctx context.Context) (err error) {
	if c.program, err = shareProgram(c.config.StateDir); err != nil {
		return err
	}
	if os.Getenv("SLURM_JOB_ID") == "" {
		c.config.Note("waiting for a Slurm allocation")
	}
	if c.allocation, err = allocate(ctx, c.config.Request, c.program); err != nil {
		return err
	}
	c.config.Note(fmt.Sprintf("Slurm job %s: %s on %s", c.allocation.id,
		english.Plural(c.allocation.cpus, "CPU", "CPUs"), english.Plural(len(c.allocation.nodes), "node", "")))
	witness, err := os.MkdirTemp(c.config.StateDir, "witness-")
	if err != nil {
		return err
	}
	defer os.Remove(witness)
	c.startWorkers(ctx, greeting{Witness: witness, MemoDir: filepath.Join(c.config.StateDir, "nodes")})
	return nil
}

func (c *Cluster) startWorkers(ctx context.Context, g greeting) {
	names := c.allocation.nodes
	started, errs := make([]*node, len(names)), make([]error, len(names))
	var group sync.WaitGroup
	for i, name := range names {
		group.Go(func() { started[i], errs[i] = c.startWorker(ctx, name, g) })
	}
	group.Wait()
	var apart []string
	for i, n := range started {
		if errs[i] != nil {
			continue
		}
		c.nodes[n.name] = n
		if c.pool.add(n); !n.shares {
			apart = append(apart, n.name)
		}
	}
	for i, err := range errs {
		if err != nil && ctx.Err() == nil {
			c.warnDropped(names[i], err.Error(), len(c.nodes))
		}
	}
	if len(apart) > 0 {
		c.config.Warn("slurm: the build folder cannot be seen from " + strings.Join(apart, ", ") + ", so only back ends and device links run there")
	}
}

// Explain replaces a build's error by Slurm's refusal, if that was its cause.
func (c *Cluster) Explain(err error) error {
	if refused := c.refusal.Load(); err != nil && refused != nil {
		return *refused
	}
	return err
}

// Close ends the workers, and gives back the allocation if it was asked for here.
func (c *Cluster) Close() {
	c.cancel(nil)
	if !c.asked.Load() {
		return
	}
	_ = c.ready()
	c.pool.drop(anyNode)
	var group sync.WaitGroup
	for _, n := range c.nodes {
		group.Go(func() { n.stop(farewell) })
	}
	group.Wait()
	if c.allocation != nil {
		c.allocation.release()
	}
}

// Slots waits for the allocation, and returns its number of CPUs.
func (c *Cluster) Slots() int {
	if c.ready() != nil {
		return 1
	}
	return c.allocation.cpus
}
