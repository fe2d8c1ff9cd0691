package builder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/process"
	"github.com/hipbuild/hipbuild/planner"
)

// runAlwaysGenerators runs those that need nothing else, and returns the rest
// of the plan. Kept apart, they leave the rest free to be a no-op.
func (b Builder) runAlwaysGenerators(ctx context.Context, plan *planner.Plan) (*planner.Plan, runner.Summary, error) {
	early, rest := &planner.Plan{}, &planner.Plan{Targets: plan.Targets}
	for _, g := range plan.Generators {
		if g.Always && len(g.After) == 0 && len(g.Tools) == 0 {
			early.Generators = append(early.Generators, g)
		} else {
			rest.Generators = append(rest.Generators, g)
		}
	}
	if len(early.Generators) == 0 {
		return rest, runner.Summary{}, nil
	}
	options := b.RunnerOptions()
	options.StateDir = filepath.Join(options.StateDir, "always")
	summary, err := b.DoLocally(ctx, options, func(ctx context.Context, r *runner.Runner) error {
		return b.newExecution(r, early).run(ctx)
	})
	return rest, summary, err
}

// generate runs a project's own command, or brings its outputs back from the cache.
func (e *execution) generate(ctx context.Context, g *planner.Generator) error {
	if err := e.awaitGenerators(ctx, g.After); err != nil {
		return err
	}
	if err := e.recoverOutputs(g); err != nil {
		return err
	}
	action := &runner.Action{
		Label:    runner.Label{Kind: runner.Generate, Target: g.Name, Subject: g.Name},
		Commands: [][]string{g.Command}, InProject: true, Local: true, Uncached: g.Always,
		Reads: g.Inputs,
		// Every shell and interpreter asks for its folder, so nothing tells which of them use its name.
		Salt:   append([]string{"generate", "in a folder named " + filepath.Base(e.r.Root())}, g.Outputs...),
		Before: func(string) error { return e.setOutputsAside(g) },
		Func:   func(_ context.Context, work string) error { return e.collectOutputs(g, work) },
	}
	if !g.Always {
		action.Observe, action.Writes, action.ReadsEnvironment = process.Fully, g.Outputs, true
	}
	for i := range g.Outputs {
		action.Outputs = append(action.Outputs, strconv.Itoa(i))
	}
	for _, id := range g.Tools {
		tool := e.targets[id]
		if err := tool.wait(ctx); err != nil {
			return err
		}
		action.Tools = append(action.Tools, tool.Output)
	}
	result, err := e.r.Run(ctx, action)
	if err != nil {
		if _, shown := errors.AsType[*runner.Failure](err); !shown && !errors.Is(err, runner.ErrSkipped) {
			err = fmt.Errorf("generate.%s: %w", g.Name, err)
		}
		return errors.Join(err, e.restoreOutputs(g))
	}
	return e.keepOutputs(ctx, g, result.Files)
}

// collectOutputs copies what the command wrote in place to where the runner looks for it.
func (e *execution) collectOutputs(g *planner.Generator, work string) error {
	var missing []string
	for i, output := range g.Outputs {
		path := e.Abs(output)
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			missing = append(missing, e.Shorten(path))
			continue
		}
		content, err := os.ReadFile(path)
		if err == nil {
			err = os.WriteFile(filepath.Join(work, strconv.Itoa(i)), content, info.Mode().Perm())
		}
		if err != nil {
			return err
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("the command succeeded but did not write %s; it runs in the manifest's folder and must write every file in `outputs`",
			strings.Join(missing, ", "))
	}
	return nil
}
