package workspace

import (
	"context"
	"path/filepath"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/clang"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/nvcc"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/engine/slurm"
	"github.com/hipbuild/hipbuild/internal/show/journal"
)

// Drivers returns a driver for each toolchain found.
func (w *Workspace) Drivers(r *runner.Runner) map[gpu.Vendor]driver.Driver {
	drivers := map[gpu.Vendor]driver.Driver{}
	if w.AMD != nil {
		drivers[gpu.AMD] = clang.New(r, w.AMD, w.Options.Stock)
	}
	if w.NVIDIA != nil {
		drivers[gpu.NVIDIA] = nvcc.New(r, w.NVIDIA, w.Options.Stock)
	}

	return drivers
}

// Do runs work on a runner with this workspace's settings, unless nothing has
// changed since it last ran with this signature. The caller holds the Lock,
// and hands the outcome to Progress.Finish.
func (w *Workspace) Do(ctx context.Context, signature []string, work func(context.Context, *runner.Runner) error) (runner.Summary, error) {
	options := w.RunnerOptions()
	options.Signature = signature
	if !w.Options.Slurm {
		return w.DoLocally(ctx, options, work)
	}
	ctx, cluster, err := slurm.Start(ctx, w.ClusterConfig())
	if err != nil {
		return runner.Summary{}, err
	}
	defer cluster.Close()
	options.Remote = cluster
	summary, err := w.DoLocally(ctx, options, work)
	return summary, cluster.Explain(err)
}

// ClusterConfig is what --slurm asks for.
func (w *Workspace) ClusterConfig() slurm.Config {
	return slurm.Config{
		Request: slurm.Request(w.Project.Slurm), StateDir: filepath.Join(profileState(w.BuildDir, w.Profile.Name), "slurm"),
		Warn: w.Progress.Warn, Note: w.Progress.Note,
	}
}

func (w *Workspace) RunnerOptions() runner.Options {
	var headersIn string
	if w.Options.ReportFile != "" {
		headersIn = w.Project.Dir
	}
	return runner.Options{
		Root: w.Project.Dir, BuildDir: w.BuildDir, StateDir: profileState(w.BuildDir, w.Profile.Name),
		Files: w.Files, BeforeWrite: w.claimOutput, Observer: w.Progress, Log: w.Options.Log, HeadersIn: headersIn,
		Audit: w.Options.Audit, Jobs: w.Options.Jobs, KeepGoing: w.Options.KeepGoing, Explain: w.Options.Reasons || w.Options.Display.Explain,
	}
}

func (w *Workspace) DoLocally(ctx context.Context, options runner.Options, work func(context.Context, *runner.Runner) error) (runner.Summary, error) {
	var err error
	if options.Cache, err = cache.Open(w.Cache); err != nil {
		return runner.Summary{}, err
	}
	defer context.AfterFunc(ctx, options.Cache.StopTransfers)()
	defer func() {
		if err := options.Cache.Close(); err != nil {
			w.Options.Log.Warn("closing the cache", "error", err)
		}
	}()
	save := w.lookAhead(options)
	summary, err := runner.Do(ctx, options, work)
	if err == nil {
		save()
	}
	if w.Project.CMake == nil && !options.DryRun { // launchers count their own
		for _, command := range journal.CommandsOf(summary.Records) {
			options.Cache.Count(journal.CounterPrefix + string(command.Result()))
		}
	}
	return summary, err
}

// DryRun lends a runner that builds nothing, for asking drivers about their commands.
func (w *Workspace) DryRun(ctx context.Context, work func(*runner.Runner) error) error {
	options := w.RunnerOptions()
	options.DryRun = true
	_, err := w.DoLocally(ctx, options, func(_ context.Context, r *runner.Runner) error { return work(r) })
	return err
}
