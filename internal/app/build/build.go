package build

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/engine/slurm"
	"github.com/hipbuild/hipbuild/internal/show/report"
	"github.com/hipbuild/hipbuild/internal/show/trace"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

// Build builds the named targets, or all. The report tells of a failed build too.
func (w *Workspace) Build(ctx context.Context, targets []string) (*Report, error) {
	if w.Project.CMake != nil {
		report, _, err := w.buildCMake(ctx, func([]*cmakeTree) ([]string, error) { return targets, nil })
		return report, err
	}
	plan, err := w.Plan(ctx, targets)
	if err == nil {
		err = w.FindToolchains(ctx)
	}
	if err != nil {
		return w.newReport(runner.Summary{}, nil, err), err
	}
	summary, err := w.buildPlan(ctx, plan, len(targets) > 0)
	result := w.newReport(summary, w.outputs(plan), err)
	err = w.Progress.Finish(summary, err)
	if written := w.writeTimelines(summary, result.Outputs); written != nil {
		if err != nil {
			w.Progress.Warn(written.Error())
			return result, err
		}
		result.OK, result.Error, err = false, written.Error(), written
	}
	return result, err
}

func (w *Workspace) buildPlan(ctx context.Context, plan *planner.Plan, partial bool) (runner.Summary, error) {
	release, err := w.Lock(ctx)
	if err != nil {
		return runner.Summary{}, err
	}
	defer release()

	// An editor should know every source, whichever targets are built.
	indexed := plan
	if partial {
		if whole, err := w.Plan(ctx, nil); err == nil {
			indexed = whole
		}
	}
	signature, err := w.signature(plan, indexed)
	if err != nil {
		return runner.Summary{}, err
	}
	rest, early, err := w.runAlwaysGenerators(ctx, plan)
	if err != nil {
		return early, err
	}
	summary, err := w.Do(ctx, signature, func(ctx context.Context, r *runner.Runner) error {
		e := w.newExecution(r, rest)
		if err := e.writeHeaders(ctx); err != nil {
			return err
		}
		if err := e.writeCompileCommands(ctx, indexed); err != nil {
			return err
		}
		return e.run(ctx)
	})
	summary.Records = append(early.Records, summary.Records...)
	return summary, cmp.Or(err, w.linkPrograms(plan))
}

// linkPrograms makes bin/NAME a link to each program built for one vendor, where there is nothing to choose at start.
func (w *Workspace) linkPrograms(plan *planner.Plan) error {
	var errs []error
	for _, builds := range programs(plan) {
		program := w.Abs(builds[0].Output)
		if _, err := os.Stat(program); err == nil && len(builds) == 1 { // a failed build may lack it
			errs = append(errs, symlink(program, w.ProgramPath(program)))
		}
	}
	return errors.Join(errs...)
}

// signature covers all that the work depends on besides files and variables, which the runner watches.
func (w *Workspace) signature(plans ...*planner.Plan) ([]string, error) {
	settings, err := json.Marshal([]any{w.AMD, w.NVIDIA, w.GPUs, w.options.Stock, w.codeObjectSettings(plans[0])})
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

// Lock makes the build folder and keeps other builds out of it until release.
func (w *Workspace) Lock(ctx context.Context) (release func(), err error) {
	if release, err = claimFolder(ctx, w.BuildDir, w.Progress.Note); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(profileState(w.BuildDir, w.Profile.Name), 0o777); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// Do runs work on a runner with this workspace's settings, unless nothing has
// changed since it last ran with this signature. The caller holds the Lock,
// and hands the outcome to Progress.Finish.
func (w *Workspace) Do(ctx context.Context, signature []string, work func(context.Context, *runner.Runner) error) (runner.Summary, error) {
	options := w.runnerOptions()
	options.Signature = signature
	if !w.options.Slurm {
		return w.do(ctx, options, work)
	}
	ctx, cluster, err := slurm.Start(ctx, slurm.Config{
		Request: slurm.Request(w.Project.Slurm), Root: w.Project.Dir, StateDir: filepath.Join(options.StateDir, "slurm"),
		Warn: w.Progress.Warn, Note: w.Progress.Note,
	})
	if err != nil {
		return runner.Summary{}, err
	}
	defer cluster.Close()
	options.Remote = cluster
	summary, err := w.do(ctx, options, work)
	return summary, cluster.Explain(err)
}

func (w *Workspace) runnerOptions() runner.Options {
	return runner.Options{
		Root: w.Project.Dir, BuildDir: w.BuildDir, StateDir: profileState(w.BuildDir, w.Profile.Name),
		Files: w.Files, Observer: w.Progress, Log: w.options.Log,
		Jobs: w.options.Jobs, KeepGoing: w.options.KeepGoing, Explain: w.options.Reasons || w.options.Display.Explain,
	}
}

func (w *Workspace) do(ctx context.Context, options runner.Options, work func(context.Context, *runner.Runner) error) (runner.Summary, error) {
	var err error
	if options.Cache, err = cache.Open(w.cacheOptions); err != nil {
		return runner.Summary{}, err
	}
	defer func() {
		if err := options.Cache.Close(); err != nil {
			w.options.Log.Warn("closing the cache", "error", err)
		}
	}()
	return runner.Do(ctx, options, work)
}

// writeTimelines writes the files of --trace and --report.
func (w *Workspace) writeTimelines(summary runner.Summary, outputs []Output) error {
	if w.options.TraceFile != "" || w.options.ReportFile != "" {
		for _, record := range summary.Records {
			record.Subject = w.options.Display.Relative(record.Subject)
		}
	}
	page := report.Build{Project: w.Project.Name, Profile: w.Profile.Name, Records: summary.Records}
	for _, output := range outputs {
		if output.Vendor != "" && output.Kind != manifest.Static {
			page.Binaries = append(page.Binaries, output.Path)
		}
	}
	return errors.Join(
		writeIfNamed(w.options.TraceFile, func(out io.Writer) error { return trace.Write(out, summary.Records) }),
		writeIfNamed(w.options.ReportFile, func(out io.Writer) error { return report.Write(out, page) }),
	)
}

// writeIfNamed writes in place, since the path may be a pipe or /dev/stdout.
func writeIfNamed(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return os.WriteFile(path, content.Bytes(), 0o666)
}
