package builder

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/internal/app/jit"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/show/ui"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

func (b Builder) codeObjectTarget(t *planner.Target, warn func(string)) jit.Target {
	return jit.Target{
		Project: b.Project, Manifest: b.Project.Target(t.Name), Vendor: t.Vendor, Selection: b.GPUs, Sources: t.Compiles(),
		HeaderDir: planner.IncludeDir(t.Vendor), VendorDir: b.VendorDir(t.Vendor), AMD: b.AMD, NVIDIA: b.NVIDIA, Warn: warn,
	}
}

func (e *execution) buildCodeObjects(ctx context.Context, p *product) error {
	return jit.Build(ctx, e.r, e.drivers[p.Vendor], e.codeObjectTarget(p.Target, e.r.Warn))
}

// codeObjectPaths returns the files of a code-object target's prebuilt variants.
func (b Builder) codeObjectPaths(t *planner.Target) []string {
	if t.Kind != manifest.CodeObject {
		return nil
	}
	var paths []string
	for _, file := range b.codeObjectTarget(t, func(string) {}).Files(b.Files) {
		paths = append(paths, filepath.Join(b.VendorDir(t.Vendor), "code", file))
	}
	return paths
}

// codeObjectSettings is what the recipes of a plan's code objects take from the manifest besides the plan.
func (b Builder) codeObjectSettings(plan *planner.Plan) []any {
	var settings []any
	for _, t := range plan.Targets {
		if t.Kind == manifest.CodeObject {
			settings = append(settings, b.codeObjectTarget(t, nil).Signature())
		}
	}
	return settings
}

// Capture makes a target's recipe for the one vendor of b.GPUs. It compiles nothing but what generators need.
func (b Builder) Capture(ctx context.Context, name string) (recipe *jit.Recipe, index *jit.Index, err error) {
	plan, err := b.Plan(ctx, []string{name})
	if err != nil {
		return nil, nil, err
	}
	if err := b.FindToolchains(ctx); err != nil {
		return nil, nil, err
	}
	target := plan.Targets[slices.IndexFunc(plan.Targets, func(t *planner.Target) bool { return t.Name == name })]
	if len(target.Generators) > 0 {
		if err := b.runGenerators(ctx, target.Generators); err != nil {
			return nil, nil, err
		}
	}
	options := b.RunnerOptions()
	options.StateDir = ""
	_, err = b.DoLocally(ctx, options, func(_ context.Context, r *runner.Runner) (err error) {
		recipe, index, err = jit.Capture(r, b.codeObjectTarget(target, r.Warn))
		return err
	})
	return recipe, index, err
}

// runGenerators brings generated files up to date, quietly, and leaves the rest of the build folder alone.
func (b Builder) runGenerators(ctx context.Context, names []string) error {
	plan, err := b.Plan(ctx, names)
	if err != nil {
		return err
	}
	release, err := b.Lock(ctx)
	if err != nil {
		return err
	}
	defer release()
	progress := ui.New(b.Options.Stderr, ui.Options{Quiet: true})
	options := b.RunnerOptions()
	options.StateDir, options.Observer = "", progress
	return progress.Finish(b.DoLocally(ctx, options, func(ctx context.Context, r *runner.Runner) error {
		e := b.newExecution(r, plan)
		if _, err := os.Stat(b.Abs(planner.IncludeDir(b.GPUs.Targets[0].Vendor))); err != nil {
			if err := e.writeHeaders(ctx); err != nil {
				return err
			}
		}
		return e.run(ctx)
	}))
}
