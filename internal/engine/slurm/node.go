package slurm

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

// silenceLimit is how long a worker may take to start, or miss its heartbeats.
const silenceLimit = 30 * time.Second

// broadcastPrefix starts the path at which Slurm puts this program on a node that cannot see it.
const broadcastPrefix = "/tmp/hipbuild-worker-"

// node is the build's end of one worker.
type node struct {
	name   string
	cpus   int
	shares bool // it sees the build folder
	link   *caller[order, completion]
	// stop ends the worker, which gets so long to leave by itself. It returns srun's complaints.
	stop func(wait time.Duration) string

	busy int // guarded by the pool
}

// startWorker runs the copy of this program in the build folder, or else has Slurm send one.
func (c *Cluster) startWorker(ctx context.Context, name string, g greeting) (*node, error) {
	// By default a step claims all the job's CPUs, memory and GPUs on its node, and
	// waits for whichever step has them. This one may use them without claiming any.
	srun := []string{"srun", "--jobid=" + c.allocation.id, "--job-name=hipbuild", "--quiet", "--nodes=1", "--ntasks=1", "--nodelist=" + name,
		"--overlap", "--whole", "--cpu-bind=none", "--mem=0", "--gres=none", "--mpi=none", "--chdir=/"}
	n, err := c.startStep(ctx, name, slices.Concat(srun, []string{c.program, WorkCommand}), g)
	if err == nil || errors.As(err, new(silent)) || ctx.Err() != nil {
		return n, err
	}
	return c.startStep(ctx, name, append(srun, "--bcast="+broadcastPrefix+rand.Text(), c.program, WorkCommand), g)
}

func (c *Cluster) startStep(ctx context.Context, name string, args []string, g greeting) (*node, error) {
	srun, err := startClient(args)
	if err != nil {
		return nil, err
	}
	n := &node{name: name, stop: srun.stop}
	n.link = newCaller[order, completion](newLines(impatient{srun.out, c.silence}, srun.in))
	return n, n.greet(ctx, g)
}

func (n *node) greet(ctx context.Context, g greeting) error {
	answer, _, err := n.link.call(ctx, order{Greeting: &g})
	if err != nil {
		return n.loss(err)
	}
	n.cpus, n.shares = answer.CPUs, answer.Shares
	return nil
}

// loss ends what is left of a worker whose link broke, and says what happened.
func (n *node) loss(broken error) error {
	if said := n.stop(time.Second); errors.As(broken, new(silent)) {
		return broken
	} else if said != "" {
		return fmt.Errorf("its worker ended (%s)", said)
	}
	return errors.New("its worker ended")
}

type silent time.Duration

func (s silent) Error() string {
	return fmt.Sprintf("its worker has been silent for %v", time.Duration(s))
}

// impatient fails a read that nothing answers in time.
type impatient struct {
	pipe  *os.File
	limit time.Duration
}

func (r impatient) Read(into []byte) (int, error) {
	_ = r.pipe.SetReadDeadline(time.Now().Add(r.limit))
	n, err := r.pipe.Read(into)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = silent(r.limit)
	}
	return n, err
}
