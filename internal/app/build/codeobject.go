package build

import (
	"context"
	"path"
	"path/filepath"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/jit"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

func (w *Workspace) vendorDir(vendor gpu.Vendor) string {
	return path.Join(runner.Build, w.Profile.Name, string(vendor))
}

func (w *Workspace) codeObjectTarget(t *planner.Target, warn func(string)) jit.Target {
	return jit.Target{
		Project: w.Project, Manifest: w.Project.Target(t.Name), Vendor: t.Vendor, Selection: w.GPUs, Sources: t.Compiles(),
		HeaderDir: planner.IncludeDir(t.Vendor), VendorDir: w.vendorDir(t.Vendor), AMD: w.AMD, NVIDIA: w.NVIDIA, Warn: warn,
	}
}

func (e *execution) buildCodeObjects(ctx context.Context, p *product) error {
	return jit.Build(ctx, e.r, e.drivers[p.Vendor], e.codeObjectTarget(p.Target, e.r.Warn))
}

// codeObjectPaths returns the files of a code-object target's prebuilt variants.
func (w *Workspace) codeObjectPaths(t *planner.Target) []string {
	if t.Kind != manifest.CodeObject {
		return nil
	}
	var paths []string
	for _, file := range w.codeObjectTarget(t, func(string) {}).Files(w.Files) {
		paths = append(paths, filepath.Join(w.vendorDir(t.Vendor), "code", file))
	}
	return paths
}

// codeObjectSettings is what the recipes of a plan's code objects take from the manifest besides the plan.
func (w *Workspace) codeObjectSettings(plan *planner.Plan) []any {
	var settings []any
	for _, t := range plan.Targets {
		if t.Kind == manifest.CodeObject {
			settings = append(settings, w.codeObjectTarget(t, nil).Signature())
		}
	}
	return settings
}
