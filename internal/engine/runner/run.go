package runner

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/process"
	"github.com/hipbuild/hipbuild/internal/sys/process/observe"
)

// call is one action's way through the runner.
type call struct {
	*Action
	request
	parts  keyParts
	known  []Set // the files behind the parts
	record *Record
	forker Forker // nil once it has been refused
	result Result
	// unrepeatable is why the result was not stored.
	unrepeatable string
	seen         observe.Report // of the last way that ran
	// unobserved is set once observation has got in a command's way.
	unobserved bool
	incomplete bool // so that ObserveLate is over
	audited    bool // so that it takes no hit
}

func (c *call) observation() process.Observation {
	if c.Uncached || c.unobserved || c.ObserveLate && !c.incomplete {
		return process.Unobserved
	}
	return c.Observe
}

func (c *call) dirFor(work, root string) string {
	if c.InProject {
		work = root
	}
	return cmp.Or(c.Dir, work)
}

// Run returns the action's outputs, from the cache or by running it. Actions
// of one build that have the same key run once.
func (r *Runner) Run(ctx context.Context, a *Action) (Result, error) {
	if err := ctx.Err(); err != nil {
		return Result{}, err
	}
	r.lookups <- struct{}{}
	b, known, err := r.partsOf(a)
	<-r.lookups
	if err != nil {
		return Result{}, err
	}
	mine := &call{
		Action: a, parts: b, known: known,
		request: request{key: b.key(), discovers: a.Discover != nil || a.Observe != process.Unobserved, outputs: a.Outputs},
		record:  &Record{Label: a.Label, Commands: a.Commands, Deps: producers(a.Inputs)},
	}
	shareBy := mine.key
	if a.Uncached || r.options.DryRun && a.Kind != Query { // a plan must not show which of two came first
		shareBy = keyOf(string(mine.key[:]), a.ID())
	}
	first, err := r.calls.get(shareBy, func() (*call, error) {
		err := r.resolve(ctx, mine)
		// What stays for the rest of the build should not hold the action's closures.
		return &call{record: mine.record, result: mine.result, unrepeatable: mine.unrepeatable}, err
	})
	if err != nil {
		return Result{}, err
	}
	record := first.record
	if record.Label != a.Label {
		record = mine.record
		record.Status, record.Output, record.resultKey = Cached, first.record.Output, first.record.resultKey
		record.Deps = append(record.Deps, first.record)
		r.finish(ctx, record)
	}
	groupOf(ctx).addFiles(known, first.result.Sets, first.unrepeatable)
	return first.result.madeBy(record), nil
}

func (result Result) madeBy(record *Record) Result {
	result.Files = maps.Clone(result.Files)
	for name, file := range result.Files {
		file.producer = record
		result.Files[name] = file
	}
	return result
}

func producers(inputs []Input) (records []*Record) {
	seen := map[*Record]bool{nil: true}
	for _, input := range inputs {
		if !seen[input.File.producer] {
			seen[input.File.producer] = true
			records = append(records, input.File.producer)
		}
	}
	return records
}

func (r *Runner) resolve(ctx context.Context, c *call) error {
	if r.options.DryRun && c.Kind != Query {
		c.record.Status = Planned
		c.result.Files = map[string]Artifact{}
		for _, name := range c.Outputs {
			c.result.Files[name] = Artifact{Blob: cache.Blob{Digest: cache.Digest(keyOf(string(c.key[:]), name)), Size: plannedSize}}
		}
		r.finish(ctx, c.record)
		return nil
	}
	var err error
	if !r.takeHit(ctx, c, true) {
		if r.options.Explain {
			c.record.Reasons = r.explain(ctx, c)
		}
		err = r.produce(ctx, c)
	}
	if err == nil && r.Auditing() {
		err = r.audit(ctx, c)
	}
	if err == nil || c.record.Status != "" {
		r.finish(ctx, c.record)
	}
	return err
}

func (r *Runner) takeHit(ctx context.Context, c *call, alsoRemote bool) bool {
	if c.Uncached || c.audited {
		return false
	}
	found := r.lookup(ctx, c.request, alsoRemote)
	if found == nil {
		return false
	}
	c.result = Result{Files: found.files, Sets: found.sets, Output: r.marks.Replace(found.Output)}
	c.record.Status, c.record.Output, c.record.resultKey, c.record.Reasons = Cached, c.result.Output, found.key, nil
	c.record.Saved = found.cost
	r.options.Cache.Count("hit")
	return true
}

// produce runs the action's shortcut if it has one, and the action itself if that fails.
func (r *Runner) produce(ctx context.Context, c *call) error {
	if !r.mayStart(c.Label) {
		return ErrSkipped
	}
	r.options.Observer.Queued(c.record)
	err := r.findShortcut(ctx, c)
	if err != nil {
		return err
	}
	err = r.admit(ctx, c, false)
	if failure := new(Failure); errors.As(err, &failure) && failure.OutOfMemory && ctx.Err() == nil {
		r.Warn(c.Subject + " was killed, most likely for lack of memory; trying it again alone")
		err = r.admit(ctx, c, true)
	}
	if failure := new(Failure); errors.As(err, &failure) && c.Optional {
		r.Log().Info("an optional action failed", "action", c.ID(), "output", c.record.Output)
		c.record.Status, c.record.Output = Ran, ""
		return nil
	}
	if err != nil && hasFallback(ctx, err) {
		return c.abandon(err)
	}
	if err != nil {
		r.halt(c.Label)
	}
	return err
}
