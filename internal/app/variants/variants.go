// Package variants finds a project's code objects, compiles them on demand and tunes them.
package variants

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/cacheconfig"
	"github.com/hipbuild/hipbuild/internal/app/jit"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/probe"
)

// Variants is where code objects are asked for: a project, or else code that
// was built or installed, which needs no manifest.
type Variants struct {
	*jit.Maker
	Workspace *workspace.Workspace // nil without a project
	Requests  []jit.Request

	codeDir string
}

// Open opens codeDir, or the project if that is empty,
// with one request per GPU of options.GPUs. computeUnits, unless 0, replaces theirs.
func Open(ctx context.Context, options workspace.Options, codeDir string, computeUnits int) (v *Variants, err error) {
	if computeUnits < 0 {
		return nil, diag.Usagef("--compute-units must be positive")
	}
	v = &Variants{codeDir: codeDir}
	var selection gpu.Selection
	if codeDir == "" {
		if v.Workspace, err = workspace.Open(ctx, options); err != nil {
			return nil, err
		}
		v.Maker, selection = newMaker(v.Workspace.Options, v.Workspace.Cache, v.Workspace.Files), v.Workspace.GPUs
	} else if selection, err = v.openWithoutProject(ctx, options); err != nil {
		return nil, err
	}
	if len(selection.Devices) == 0 {
		return nil, diag.Usagef("%s is a portable target; name a GPU or an arch that is to load the code", selection.Targets[0])
	}
	for _, device := range selection.Devices {
		if computeUnits != 0 && computeUnits != device.ComputeUnits {
			device.ComputeUnits, device.Chiplets = computeUnits, gpu.UsualChiplets(device.Arch, computeUnits)
		}
		request := jit.Request{Device: device}
		if v.Workspace != nil {
			_, request.Described = v.Workspace.Project.Devices[device.Name]
		}
		v.Requests = append(v.Requests, request)
	}
	return v, nil
}

func (v *Variants) openWithoutProject(ctx context.Context, options workspace.Options) (gpu.Selection, error) {
	cacheOptions, err := cacheconfig.Resolve(manifest.Cache{})
	if err != nil {
		return gpu.Selection{}, err
	}
	view := files.Open(filepath.Join(cacheOptions.Dir, "memo"))
	v.Maker = newMaker(options, cacheOptions, view)
	v.Cache.Warn = v.Warn
	return gpu.Resolve(gpu.SplitList(strings.Join(options.GPUs, ",")), nil,
		func() ([]gpu.Device, error) { return probe.GPUs(ctx, view) },
		func() ([]gpu.Device, error) { return probe.Cluster(ctx, view) })
}

// Close saves what was learnt about files.
func (v *Variants) Close() { v.Files.Close() }

// Code finds a target's code for a device.
func (v *Variants) Code(ctx context.Context, name string, device gpu.Device) (*jit.Code, error) {
	if v.Workspace != nil {
		return projectCode(ctx, v.Workspace, name, device)
	}
	return jit.Open(v.codeDir, name, device.Vendor)
}

// Names lists the code-object targets that there are for a device.
func (v *Variants) Names(device gpu.Device) []string {
	if v.Workspace != nil {
		return codeObjects(v.Workspace, device.Vendor)
	}
	return jit.Names(v.codeDir, device.Vendor)
}

// WarmAll fills the library for every request, with the targets named or all.
// A failure stops nothing else.
func (v *Variants) WarmAll(ctx context.Context, names []string, combinations bool) ([]jit.Variant, error) {
	var warmed []jit.Variant
	var errs []error
	for _, request := range v.Requests {
		targets := names
		if len(targets) == 0 {
			targets = v.Names(request.Device)
		}
		for _, name := range targets {
			code, err := v.Code(ctx, name, request.Device)
			var variants []jit.Variant
			if err == nil {
				variants, err = v.Warm(ctx, code, request, combinations)
			}
			warmed, errs = append(warmed, variants...), append(errs, err)
		}
	}
	if len(errs) == 0 {
		return nil, fmt.Errorf("there is no code-object target for %s", v.Requests[0].Device)
	}
	return warmed, errors.Join(errs...)
}

func newMaker(options workspace.Options, cacheOptions cache.Options, view *files.View) *jit.Maker {
	drivers := func(r *runner.Runner, amd *toolchain.AMD, nvidia *toolchain.NVIDIA) map[gpu.Vendor]driver.Driver {
		return (&workspace.Workspace{AMD: amd, NVIDIA: nvidia}).Drivers(r)
	}
	return &jit.Maker{Drivers: drivers, Cache: cacheOptions, Files: view, Jobs: options.Jobs, Stderr: options.Stderr, Log: options.Log}
}
