package slurm

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
)

// silenceLimit is how long a started step may miss its heartbeats.
const silenceLimit = 15 * heartbeat

// lostStep is the error of a step that ended without a completion.
type lostStep struct {
	node   string // empty if nothing says where it ran
	reason string
}

func (l *lostStep) Error() string { return l.reason }

// runStep has srun carry out an order. Its error is ctx's or a *lostStep.
func (c *Cluster) runStep(ctx context.Context, where placement, o order) (*completion, string, error) {
	srun, err := startClient(append(srunArgs(c.allocation.id, where), c.program, ServeCommand))
	if err != nil {
		return nil, "", &lostStep{reason: err.Error()}
	}
	defer context.AfterFunc(ctx, func() { srun.stop(0) })()
	o.MemoDir = c.memoDir()
	go func() { _ = send(srun.in, o) }() // a failure shows as a missing completion

	node := where.on
	for {
		var r report
		if receive(srun.out, &r) != nil {
			break
		}
		if node = r.Node; r.Completion != nil {
			srun.stop(farewell) // Slurm frees the CPU only when the step has ended
			return r.Completion, node, nil
		}
		_ = srun.outPipe.SetReadDeadline(time.Now().Add(silenceLimit))
	}
	said := srun.stop(time.Second)
	if ctx.Err() != nil {
		return nil, "", ctx.Err()
	}
	if node == "" {
		node = nodeNamedIn(said, c.allocation.nodes)
	}
	reason := "a step ended without a result"
	if said != "" {
		reason = fmt.Sprintf("%s (%s)", reason, said)
	}
	return nil, node, &lostStep{node, reason}
}

func srunArgs(job string, where placement) []string {
	// By default a step claims all the job's memory and GPUs on its node, and the
	// next one waits. --mem=0 may use that memory without claiming it.
	args := []string{"srun", "--jobid=" + job, "--job-name=hipbuild", "--quiet", "--nodes=1", "--ntasks=1",
		"--cpus-per-task=1", "--exact", "--mem=0", "--gres=none", "--mpi=none", "--chdir=/"}
	if where.on != "" {
		// Overlapping steps would all be bound to the same core.
		return append(args, "--overlap", "--cpu-bind=none", "--nodelist="+where.on)
	}
	if len(where.avoid) > 0 {
		return append(args, "--exclude="+strings.Join(where.avoid, ","))
	}
	return args
}

// nodeNamedIn finds the node that srun blames for a step that never started.
func nodeNamedIn(words string, nodes []string) string {
	for word := range strings.FieldsFuncSeq(words, func(r rune) bool { return unicode.IsSpace(r) || r == ':' || r == ';' }) {
		if slices.Contains(nodes, word) {
			return word
		}
	}
	return ""
}
