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

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/manifest"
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
		Before: func(string) error { return e.setOutputsAside(g) },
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
	if err != nil {
		if _, shown := errors.AsType[*runner.Failure](err); !shown && !errors.Is(err, runner.ErrSkipped) {
			err = fmt.Errorf("generate.%s: %w", g.Name, err)
		}
		return errors.Join(err, e.restoreOutputs(g))
	}
	for i, output := range g.Outputs {
		if err := e.keepOutput(ctx, result.Files[action.Outputs[i]], output); err != nil {
			return err
		}
	}
	return nil
}

// asidePath is where an output's earlier content waits while its generator runs.
func asidePath(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".hipbuild-old")
}

// setOutputsAside keeps the outputs of an earlier run from passing for this
// one's. They are not removed yet: a slip in `outputs` may name a source.
func (e *execution) setOutputsAside(g *planner.Generator) error {
	for _, output := range g.Outputs {
		path := e.Abs(output)
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			return fmt.Errorf("the output %s is a folder; list the files in it instead", e.shorten(path))
		}
		var err error
		if _, absent := os.Lstat(asidePath(path)); absent == nil {
			err = os.Remove(path) // the half-written work of a build that was killed
		} else {
			err = os.Rename(path, asidePath(path))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
	}
	return nil
}

func (e *execution) restoreOutputs(g *planner.Generator) error {
	var errs []error
	for _, output := range g.Outputs {
		if err := os.Rename(asidePath(e.Abs(output)), e.Abs(output)); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// keepOutput puts an output in place, with the receipt that lets Clean remove it.
func (e *execution) keepOutput(ctx context.Context, file runner.Artifact, output string) error {
	if err := e.r.Write(ctx, file, output); err != nil || e.r.DryRun() {
		return err
	}
	if err := os.Remove(asidePath(e.Abs(output))); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	receipt := files.EncodeFields([]string{receiptVersion, output, file.Digest.String()})
	return e.r.Write(ctx, e.r.Bytes(receipt), filepath.Join(receiptDir(e.BuildDir), cache.Sum([]byte(output)).String()))
}

const receiptVersion = "generated 1"

func receiptDir(buildDir string) string { return filepath.Join(buildDir, stateFolder, "generated") }

// generatedFiles returns the outputs of generators that still hold what a build put there.
func generatedFiles(root, buildDir string) []string {
	w := Workspace{Project: &manifest.Project{Dir: root}, BuildDir: buildDir}
	view := files.Open("")
	var paths []string
	for _, name := range view.List(receiptDir(buildDir)) {
		data, _ := os.ReadFile(filepath.Join(receiptDir(buildDir), name))
		if fields := files.DecodeFields(data); len(fields) == 3 && fields[0] == receiptVersion {
			if digest, err := view.Digest(w.Abs(fields[1])); err == nil && digest.String() == fields[2] {
				paths = append(paths, w.Abs(fields[1]))
			}
		}
	}
	return paths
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
