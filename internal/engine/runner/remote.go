package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// worthSending is the remembered time below which an action stays on this
// machine: a Slurm step costs about a tenth of a second.
const worthSending = 300 * time.Millisecond

// errNotElsewhere says that the executor could not run a job.
var errNotElsewhere = errors.New("could not run on another machine")

// Heavy is true of the kinds that are worth sending to another machine.
func (k Kind) Heavy() bool {
	return readsSource(k) || slices.Contains([]Kind{Precompile, BackEnd, DeviceLink, WholeDriver}, k)
}

func (r *Runner) goesRemote(c *call, past pastRun) bool {
	return r.options.Remote != nil && c.Kind.Heavy() && !c.Local && len(c.Commands) > 0 && (past.Duration == 0 || past.Duration >= worthSending)
}

func (r *Runner) runRemotely(ctx context.Context, c *call, job process.Job) (outcome process.Outcome, err error) {
	job.Verify = r.digestsOf(c.known)
	outcome, c.record.Node, err = r.options.Remote.Execute(ctx, job)
	return outcome, notElsewhere(ctx, err)
}

// confirmRemote keeps a node with other headers from poisoning the cache.
func (r *Runner) confirmRemote(ctx context.Context, c *call) error {
	confirmer, ok := r.options.Remote.(process.Confirmer)
	if !ok {
		return nil
	}
	sets, err := r.Sets(ctx, c.result)
	if err != nil {
		return err
	}
	return notElsewhere(ctx, confirmer.Confirm(ctx, c.record.Node, r.digestsOf(sets)))
}

func notElsewhere(ctx context.Context, err error) error {
	if err == nil || ctx.Err() != nil {
		return err
	}
	return fmt.Errorf("%w: %w", errNotElsewhere, err)
}

func (r *Runner) digestsOf(sets []Set) map[string]cache.Digest {
	digests := map[string]cache.Digest{}
	for _, set := range sets {
		for _, path := range set.Read {
			digests[r.Abs(path)], _ = r.view.Digest(r.Abs(path))
		}
	}
	return digests
}
