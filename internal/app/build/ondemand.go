package build

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/jit"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/show/ui"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

// Maker compiles variants on demand with this workspace's cache.
func (w *Workspace) Maker() *jit.Maker {
	return newMaker(w.options, w.cacheOptions, w.Files)
}

func newMaker(options Options, cacheOptions cache.Options, view *files.View) *jit.Maker {
	drivers := func(r *runner.Runner, amd *toolchain.AMD, nvidia *toolchain.NVIDIA) map[gpu.Vendor]driver.Driver {
		return (&Workspace{AMD: amd, NVIDIA: nvidia}).Drivers(r)
	}
	return &jit.Maker{Drivers: drivers, Cache: cacheOptions, Files: view, Jobs: options.Jobs, Stderr: options.Stderr, Log: options.Log}
}

// CodeObjects lists the code-object targets of a vendor.
func (w *Workspace) CodeObjects(vendor gpu.Vendor) []string {
	var names []string
	for _, t := range w.Project.Targets {
		if t.Kind == manifest.CodeObject && t.Builds(string(vendor)) {
			names = append(names, t.Name)
		}
	}
	return names
}

// Code returns a code-object target as its sources are now, for a device. What
// the last build made of it counts only if those are still the same.
func (w *Workspace) Code(ctx context.Context, name string, device gpu.Device) (*jit.Code, error) {
	if t := w.Project.Target(name); t != nil && t.Kind != manifest.CodeObject || w.Project.Generator(name) != nil {
		return nil, diag.Usagef("%q is not a code-object target", name)
	}
	built, notBuilt := jit.Open(w.Abs(w.vendorDir(device.Vendor)), name, device.Vendor)
	// The archs choose the compiler, which is in the digest: so take the build's.
	named := w.targetsFor(device)
	if notBuilt == nil {
		named = built.Named
	}
	narrowed := *w
	narrowed.GPUs = gpu.Selection{Targets: named}
	recipe, index, err := narrowed.capture(ctx, name)
	if notBuilt == nil && errors.Is(err, toolchain.ErrNotFound) {
		return built, nil // a compute node with no compiler
	} else if err != nil {
		return nil, err
	}

	code := &jit.Code{Index: index, Named: named, Recipe: func() (*jit.Recipe, error) { return recipe, nil }}
	switch {
	case notBuilt != nil:
		code.Missing = fmt.Sprintf("`hipbuild build` has made none for %s", device.Vendor)
	case built.Digest != index.Digest:
		code.Missing = "its sources, flags or compiler have changed since `hipbuild build`"
	default:
		code.Dir, code.Prebuilt = built.Dir, built.Prebuilt
	}
	return code, nil
}

// targetsFor is the target ID, such as sm_90a, that the command line or the manifest has for a device.
func (w *Workspace) targetsFor(device gpu.Device) []gpu.Target {
	plain := gpu.Target{Vendor: device.Vendor, Processor: device.Arch}
	listed, _ := gpu.Resolve(w.Project.GPUs, w.Project.Devices, nil, nil)
	for _, t := range slices.Concat(w.GPUs.Targets, listed.Targets) {
		if t != plain && jit.IsNativeOn(t, device) {
			return []gpu.Target{t}
		}
	}
	return []gpu.Target{plain}
}

// capture makes a target's recipe for the one vendor of w.GPUs. It compiles nothing but what generators need.
func (w *Workspace) capture(ctx context.Context, name string) (recipe *jit.Recipe, index *jit.Index, err error) {
	plan, err := w.Plan(ctx, []string{name})
	if err != nil {
		return nil, nil, err
	}
	if err := w.FindToolchains(ctx); err != nil {
		return nil, nil, err
	}
	target := plan.Targets[slices.IndexFunc(plan.Targets, func(t *planner.Target) bool { return t.Name == name })]
	if len(target.Generators) > 0 {
		if err := w.runGenerators(ctx, target.Generators); err != nil {
			return nil, nil, err
		}
	}
	options := w.runnerOptions()
	options.StateDir = ""
	_, err = w.do(ctx, options, func(_ context.Context, r *runner.Runner) (err error) {
		recipe, index, err = jit.Capture(r, w.codeObjectTarget(target, r.Warn))
		return err
	})
	return recipe, index, err
}

// runGenerators brings generated files up to date, quietly, and leaves the rest of the build folder alone.
func (w *Workspace) runGenerators(ctx context.Context, names []string) error {
	plan, err := w.Plan(ctx, names)
	if err != nil {
		return err
	}
	release, err := w.Lock(ctx)
	if err != nil {
		return err
	}
	defer release()
	progress := ui.New(w.options.Stderr, ui.Options{Quiet: true})
	options := w.runnerOptions()
	options.StateDir, options.Observer = "", progress
	return progress.Finish(w.do(ctx, options, func(ctx context.Context, r *runner.Runner) error {
		e := w.newExecution(r, plan)
		if _, err := os.Stat(w.Abs(planner.IncludeDir(w.GPUs.Targets[0].Vendor))); err != nil {
			if err := e.writeHeaders(ctx); err != nil {
				return err
			}
		}
		return e.run(ctx)
	}))
}

// aside returns a workspace for one device in a build folder of its own, which
// leaves the project's outputs as they are.
func (w *Workspace) aside(device gpu.Device) *Workspace {
	other := *w
	other.BuildDir = filepath.Join(w.BuildDir, stateFolder, "tune")
	other.GPUs = gpu.Selection{Targets: w.targetsFor(device), Devices: []gpu.Device{device}}
	return &other
}
