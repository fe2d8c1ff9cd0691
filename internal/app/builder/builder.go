// Package builder carries out a manifest's plan: it drives the compilers through the runner.
package builder

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"os"
	"slices"

	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/planner"
)

// Builder builds a manifest of targets.
type Builder struct{ *workspace.Workspace }

// Build builds the named targets, or all. The report tells of a failed build too.
func (b Builder) Build(ctx context.Context, targets []string) (*Report, error) {
	plan, err := b.Plan(ctx, targets)
	if err == nil {
		err = b.FindToolchains(ctx)
	}
	if err != nil {
		return NewReport(b.Workspace, runner.Summary{}, nil, err), err
	}
	summary, err := b.buildPlan(ctx, plan, len(targets) > 0)
	return Conclude(b.Workspace, summary, b.outputs(plan), err)
}

// Conclude shows how a build ended, and writes the files of --trace and --report, also for one that failed.
func Conclude(w *workspace.Workspace, summary runner.Summary, outputs []Output, err error) (*Report, error) {
	result := NewReport(w, summary, outputs, err)
	err = w.Progress.Finish(summary, err)
	if written := WriteTimelines(w, summary, result.Outputs); written != nil {
		if err != nil {
			w.Progress.Warn(written.Error())
			return result, err
		}
		result.OK, result.Error, err = false, written.Error(), written
	}
	return result, err
}

func (b Builder) buildPlan(ctx context.Context, plan *planner.Plan, partial bool) (runner.Summary, error) {
	release, err := b.Lock(ctx)
	if err != nil {
		return runner.Summary{}, err
	}
	defer release()

	// An editor should know every source, whichever targets are built.
	indexed := plan
	if partial {
		if whole, err := b.Plan(ctx, nil); err == nil {
			indexed = whole
		}
	}
	signature, err := b.signature(plan, indexed)
	if err != nil {
		return runner.Summary{}, err
	}
	rest, early, err := b.runAlwaysGenerators(ctx, plan)
	if err != nil {
		return early, err
	}
	summary, err := b.Do(ctx, signature, func(ctx context.Context, r *runner.Runner) error {
		e := b.newExecution(r, rest)
		if err := e.writeHeaders(ctx); err != nil {
			return err
		}
		if err := e.writeCompileCommands(ctx, indexed, signature); err != nil {
			return err
		}
		return e.run(ctx)
	})
	summary.Records = append(early.Records, summary.Records...)
	return summary, cmp.Or(err, b.linkPrograms(plan))
}

// linkPrograms makes bin/NAME a link to each program built for one vendor, where there is nothing to choose at start.
func (b Builder) linkPrograms(plan *planner.Plan) error {
	var errs []error
	for _, builds := range programs(plan) {
		program := b.Abs(builds[0].Output)
		if _, err := os.Stat(program); err == nil && len(builds) == 1 { // a failed build may lack it
			errs = append(errs, b.Symlink(program, b.ProgramPath(program)))
		}
	}
	return errors.Join(errs...)
}

// signature covers all that the work depends on besides files and variables, which the runner watches.
func (b Builder) signature(plans ...*planner.Plan) ([]string, error) {
	settings, err := json.Marshal([]any{b.AMD, b.NVIDIA, b.GPUs, b.Options.Stock, b.codeObjectSettings(plans[0])})
	if err != nil {
		return nil, err
	}
	signature := []string{string(settings)}
	for _, plan := range slices.Compact(plans) {
		planned, err := plan.Signature()
		if err != nil {
			return nil, err
		}
		signature = append(signature, planned)
	}
	return slices.Compact(signature), nil // naming every target is the same as naming none
}
