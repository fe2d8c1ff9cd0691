package slurm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// silenceLimit is how long a step may take to start, or miss its heartbeats.
const silenceLimit = 30 * time.Second

// errUnplaced is the error of a step that Slurm was to place, and that never started.
var errUnplaced = errors.New("the step was not placed")

// runStep has srun carry out an order.
func (c *Cluster) runStep(ctx context.Context, s *seat, o order) (*completion, error) {
	srun, err := startClient(append(srunArgs(c.allocation.id, s.node), c.program, ServeCommand))
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { srun.stop(0) })()
	o.MemoDir = c.memoDir()
	go func() { _ = send(srun.in, o) }() // a failure shows as a missing completion

	var r report
	listen := func() error {
		_ = srun.outPipe.SetReadDeadline(time.Now().Add(c.silence))
		return receive(srun.out, &r)
	}
	if s.node == "" {
		keep := context.AfterFunc(c.pool.slurmPlaces, func() { srun.stop(0) })
		if err := listen(); !keep() || err != nil {
			srun.stop(0)
			return nil, errUnplaced
		}
		c.pool.settle(s, r.Node)
	}
	for err == nil && r.Completion == nil {
		err = listen()
	}
	if err == nil {
		srun.stop(farewell) // Slurm frees the CPU only when the step has ended
		return r.Completion, nil
	}
	if said := srun.stop(time.Second); errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, fmt.Errorf("a step has been silent for %v", c.silence)
	} else if said != "" {
		return nil, fmt.Errorf("a step ended without a result (%s)", said)
	}
	return nil, errors.New("a step ended without a result")
}

func srunArgs(job, node string) []string {
	// By default a step claims all the job's memory and GPUs on its node, and the
	// next one waits. --mem=0 may use that memory without claiming it.
	args := []string{"srun", "--jobid=" + job, "--job-name=hipbuild", "--quiet", "--nodes=1", "--ntasks=1",
		"--mem=0", "--gres=none", "--mpi=none", "--chdir=/"}
	if node == "" {
		return append(args, "--exact", "--cpus-per-task=1")
	}
	// With --exact, overlapping steps could all be confined to the same core.
	return append(args, "--nodelist="+node, "--overlap", "--whole", "--cpu-bind=none")
}
