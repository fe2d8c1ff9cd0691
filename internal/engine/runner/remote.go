package runner

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/sched"
	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// worthSending is the remembered time below which an action stays on this
// machine: sending it costs a few milliseconds, and more on a network file system.
const worthSending = 50 * time.Millisecond

// errNotElsewhere says that the executor could not run a job.
var errNotElsewhere = errors.New("could not run on another machine")

// Heavy is true of the kinds that are worth sending to another machine.
func (k Kind) Heavy() bool {
	return readsSource(k) || slices.Contains([]Kind{BackEnd, DeviceLink, WholeDriver}, k)
}

func (r *Runner) goesRemote(c *call, past pastRun) bool {
	return r.options.Remote != nil && c.Kind.Heavy() && !c.Local && len(c.Commands) > 0 && (past.Duration == 0 || past.Duration >= worthSending)
}

// Admitter hands out this machine's slots, as a sched.Scheduler does.
type Admitter interface {
	Acquire(context.Context, sched.Request) (slot int, release func(), err error)
}

// acquire waits for a slot here or elsewhere. The remote ones are numbered after the local ones.
func (r *Runner) acquire(ctx context.Context, wish sched.Request, remote bool) (slot int, release func(), err error) {
	if remote {
		slot, release, err = r.remote().Acquire(ctx, wish)
		return r.local().Jobs() + slot, release, err
	}
	if admitter, ok := r.options.Remote.(Admitter); ok {
		if slot, release, err = admitter.Acquire(ctx, wish); err == nil || ctx.Err() != nil {
			return slot, release, err
		}
	}
	return r.local().Acquire(ctx, wish)
}

func (r *Runner) runRemotely(ctx context.Context, c *call, job process.Job) (process.Outcome, error) {
	past := r.history.recall(c.Label, c.Weight)
	job.Verify, job.Portable, job.Priority, job.Memory = r.digestsOf(c.known), r.isPortable(c), past.Tail, past.PeakMemory
	if source := r.Abs(c.Subject); readsSource(c.Kind) { // a node without it would only fail, and not say why
		job.Verify[source], _ = r.view.Digest(source)
	}
	outcome, at, err := r.options.Remote.Execute(ctx, job)
	c.record.Node, c.record.Start = at.Node, c.record.Start.Add(at.Waited)
	return outcome, notElsewhere(ctx, err)
}

// forkRemotely has the node's own snapshot do a task. That goes by the private folder, since it may hold megabytes of headers.
func (r *Runner) forkRemotely(c *call, plain process.Command) forkRunner {
	return func(ctx context.Context, task snapshot.Task, work string) (process.Outcome, []byte, error) {
		var encoded, words bytes.Buffer
		plain.Stdout, plain.Stderr = nil, &words
		job := process.Job{Commands: []process.Command{plain}, Work: work, Task: filepath.Join(work, snapshot.OwnPrefix+"task")}
		if err := errors.Join(gob.NewEncoder(&encoded).Encode(task), os.WriteFile(job.Task, encoded.Bytes(), 0o600)); err != nil {
			return process.Outcome{}, nil, err
		}
		outcome, err := r.runRemotely(ctx, c, job)
		return outcome, words.Bytes(), err
	}
}

// isPortable is true of an action that needs only its inputs and the toolchain.
// What Before writes may hold the private folder's path.
func (r *Runner) isPortable(c *call) bool {
	isOurs := func(path string) bool { return !filepath.IsAbs(r.Portable(r.Abs(path))) }
	return (c.Kind == BackEnd || c.Kind == DeviceLink) && !c.InProject && c.Dir == "" && c.Before == nil &&
		!slices.ContainsFunc(c.known, func(s Set) bool { return slices.ContainsFunc(s.Read, isOurs) })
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
	digests := r.digestsOf(sets)
	for _, set := range sets {
		for _, path := range set.Searched {
			path = r.Abs(path)
			if _, read := digests[path]; !read && r.view.Exists(path) && !r.view.IsDir(path) {
				digests[path] = process.AnyContent
			} else if !read {
				digests[path] = cache.Digest{}
			}
		}
	}
	return notElsewhere(ctx, confirmer.Confirm(ctx, c.record.Node, digests))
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
		for _, path := range slices.Concat(set.Read, set.Opened) {
			digests[r.Abs(path)], _ = r.view.Digest(r.Abs(path))
		}
	}
	return digests
}
