package build

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/internal/runner"
	"github.com/hipbuild/hipbuild/planner"
)

// runAlwaysGenerators runs those that need nothing else, and returns the rest
// of the plan. Kept apart, they leave the rest free to be a no-op.
func (w *Workspace) runAlwaysGenerators(ctx context.Context, plan *planner.Plan) (*planner.Plan, runner.Summary, error) {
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
	options := w.runnerOptions()
	options.StateDir = filepath.Join(options.StateDir, "always")
	summary, err := w.do(ctx, options, func(ctx context.Context, r *runner.Runner) error {
		return w.newExecution(r, early).run(ctx)
	})
	return rest, summary, err
}

// generate runs a project's own command, or brings its outputs back from the cache.
func (e *execution) generate(ctx context.Context, g *planner.Generator) error {
	if err := e.awaitGenerators(ctx, g.After); err != nil {
		return err
	}
	action := &runner.Action{
		Label:    runner.Label{Kind: runner.Generate, Target: g.Name, Subject: g.Name},
		Commands: [][]string{g.Command}, InProject: true, Local: true, Uncached: g.Always,
		Reads:  g.Inputs,
		Salt:   append([]string{"generate"}, g.Outputs...),
		Before: func(string) error { return e.clearOutputs(g) },
		Func:   func(_ context.Context, work string) error { return e.collectOutputs(g, work) },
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
	if _, shown := errors.AsType[*runner.Failure](err); err != nil && !shown {
		return fmt.Errorf("generate.%s: %w", g.Name, err)
	}
	for i := 0; err == nil && i < len(g.Outputs); i++ {
		err = e.r.Write(ctx, result.Files[action.Outputs[i]], g.Outputs[i])
	}
	return err
}

// clearOutputs keeps the outputs of an earlier run from passing for this one's.
func (e *execution) clearOutputs(g *planner.Generator) error {
	for _, output := range g.Outputs {
		path := e.Abs(output)
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			return fmt.Errorf("the output %s is a folder; list the files in it instead", e.shorten(path))
		}
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
	}
	return nil
}

// collectOutputs copies what the command wrote in place to where the runner looks for it.
func (e *execution) collectOutputs(g *planner.Generator, work string) error {
	var missing []string
	for i, output := range g.Outputs {
		path := e.Abs(output)
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() {
			missing = append(missing, e.shorten(path))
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

// shorten makes a path inside the project relative to it.
func (w *Workspace) shorten(path string) string {
	return strings.TrimPrefix(path, w.Project.Dir+"/")
}
