// Package slurm runs actions as Slurm job steps, over a shared file system.
//
// Each step is this same program, which checks that its node has the build's
// compiler, runs the commands and reports back. Whatever goes wrong on the
// cluster, the action can still run here: only a success is ever reported.
package slurm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

var (
	errNative = errors.New("the command compiles for the machine that it runs on")
	errEdited = errors.New("a file was edited during the build")
	errFailed = errors.New("the command failed on the cluster")
)

// Config configures Start.
type Config struct {
	Request  Request // unused inside an allocation
	Root     string  // the project
	StateDir string  // a folder for this package alone, which the nodes share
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
	pool       *pool

	asked     atomic.Bool
	confirmed sync.Map // of sighting
}

// Start asks Slurm for nothing yet, so that a cached build never queues. The
// context that it returns ends if the allocation is refused: the build must
// then stop, not fall on a login node.
func Start(ctx context.Context, config Config) (context.Context, *Cluster, error) {
	if _, err := exec.LookPath("srun"); err != nil {
		return ctx, nil, errors.New("--slurm needs Slurm's srun, which is not in PATH")
	}
	for _, listener := range []*func(string){&config.Warn, &config.Note} {
		if *listener == nil {
			*listener = func(string) {}
		}
	}
	c := &Cluster{config: config, silence: silenceLimit}
	ctx, c.cancel = context.WithCancelCause(ctx)
	c.ready = sync.OnceValue(func() error {
		c.asked.Store(true)
		err := c.prepare(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			err = refusal{err}
			c.cancel(err)
		}
		return err
	})
	return ctx, c, nil
}

type refusal struct{ error }

func (r refusal) Error() string { return "slurm: " + r.error.Error() }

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
	c.pool = newPool(c.allocation)
	c.config.Note(fmt.Sprintf("Slurm job %s: %d CPUs on %d nodes", c.allocation.id, c.allocation.cpus, len(c.allocation.nodes)))
	return nil
}

// Explain replaces a build's error by Slurm's refusal, if that was its cause.
func (c *Cluster) Explain(err error) error {
	if err != nil && c.asked.Load() {
		if cause, refused := errors.AsType[refusal](c.ready()); refused {
			return cause
		}
	}
	return err
}

// Close gives back the allocation, if it was asked for here.
func (c *Cluster) Close() {
	c.cancel(nil)
	if c.asked.Load() {
		if _ = c.ready(); c.allocation != nil {
			c.allocation.release()
		}
	}
}

// Slots waits for the allocation, and returns its number of CPUs.
func (c *Cluster) Slots() int {
	if c.ready() != nil {
		return 1
	}
	return c.allocation.cpus
}

// Execute runs a job as one step. A command that fails is an error too, so
// that the caller repeats it here: the node may be what is at fault.
func (c *Cluster) Execute(ctx context.Context, job process.Job) (process.Outcome, string, error) {
	o, err := orderFor(job)
	if err == nil {
		err = c.ready()
	}
	if err != nil {
		return process.Outcome{}, "", err
	}
	s, err := c.pool.take(ctx)
	if err != nil {
		return process.Outcome{}, "", err
	}
	defer c.pool.release(s)
	result, err := c.step(ctx, s, o)
	if err != nil {
		return process.Outcome{}, "", err
	}
	if result.Outcome.ExitCode != 0 {
		return process.Outcome{}, "", errFailed
	}
	if err := result.Outputs.await(ctx, job.Work); err != nil {
		return process.Outcome{}, "", c.ban(s.node, fmt.Sprintf("what it writes does not arrive here (%v)", err))
	}
	for i, said := range result.Streams {
		if err := errors.Join(replay(job.Commands[i].Stdout, said.Stdout), replay(job.Commands[i].Stderr, said.Stderr)); err != nil {
			return process.Outcome{}, "", err
		}
	}
	return result.Outcome, s.node, nil
}

func orderFor(job process.Job) (o order, err error) {
	o = order{Work: job.Work, Verify: job.Verify}
	for _, c := range job.Commands {
		if slices.ContainsFunc(c.Args, func(arg string) bool { return strings.Contains(arg, "=native") }) {
			return o, errNative
		}
		if c.Env == nil {
			c.Env = os.Environ()
		}
		if c.Dir == "" {
			if c.Dir, err = os.Getwd(); err != nil {
				return o, err
			}
		}
		o.Commands = append(o.Commands, command{Args: c.Args, Env: c.Env, Dir: c.Dir})
	}
	o.Inputs, err = list(job.Work)
	return o, err
}

func replay(w io.Writer, said []byte) (err error) {
	if w != nil && len(said) > 0 {
		_, err = w.Write(said)
	}
	return err
}

// step runs an order, and takes out the node that loses it or is unfit for it.
func (c *Cluster) step(ctx context.Context, s *seat, o order) (*completion, error) {
	result, err := c.runStep(ctx, s, o)
	if err == nil {
		return result, c.judge(s.node, o, result)
	}
	_, ended := c.allocation.query(ctx)
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case ended != nil:
		return nil, c.giveUp(ended)
	case s.node == "": // a pinned step will show which node is to blame, if any
		c.pool.pin()
		return nil, fmt.Errorf("%w: %w", err, process.ErrRetry)
	}
	return nil, c.ban(s.node, err.Error())
}

func (c *Cluster) judge(node string, o order, result *completion) error {
	if result.Differs != "" {
		if now, _ := files.Open("").Digest(result.Differs); now != o.Verify[result.Differs] {
			return errEdited
		}
		return c.ban(node, fmt.Sprintf("its %s differs from this machine's", result.Differs))
	}
	if result.Unfit != "" {
		return c.ban(node, result.Unfit)
	}
	return nil
}

func (c *Cluster) ban(node, reason string) error {
	news, left := c.pool.ban(node)
	message := fmt.Sprintf("slurm: not using node %s any more: %s", node, reason)
	if left == 0 {
		if news {
			c.config.Warn(message + "; no node is left, so the rest is built here")
		}
		return errNoNodes
	}
	if news {
		c.config.Warn(message)
	}
	return fmt.Errorf("%s: %w", message, process.ErrRetry)
}

func (c *Cluster) giveUp(cause error) error {
	if news, _ := c.pool.ban(c.allocation.nodes...); news {
		c.config.Warn(fmt.Sprintf("slurm: %v; the rest is built here", cause))
	}
	return errNoNodes
}
