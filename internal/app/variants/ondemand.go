package variants

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/builder"
	"github.com/hipbuild/hipbuild/internal/app/jit"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/manifest"
)

// codeObjects lists the code-object targets of a vendor.
func codeObjects(w *workspace.Workspace, vendor gpu.Vendor) []string {
	var names []string
	for _, t := range w.Project.Targets {
		if t.Kind == manifest.CodeObject && t.Builds(string(vendor)) {
			names = append(names, t.Name)
		}
	}
	return names
}

// projectCode returns a code-object target as its sources are now, for a device. What
// the last build made of it counts only if those are still the same.
func projectCode(ctx context.Context, w *workspace.Workspace, name string, device gpu.Device) (*jit.Code, error) {
	if t := w.Project.Target(name); t != nil && t.Kind != manifest.CodeObject || w.Project.Generator(name) != nil {
		return nil, diag.Usagef("%q is not a code-object target", name)
	}
	built, notBuilt := jit.Open(w.Abs(w.VendorDir(device.Vendor)), name, device.Vendor)
	// The archs choose the compiler, which is in the digest: so take the build's.
	named := targetsFor(w, device)
	if notBuilt == nil {
		named = built.Named
	}
	narrowed := *w
	narrowed.GPUs = gpu.Selection{Targets: named}
	recipe, index, err := builder.Builder{Workspace: &narrowed}.Capture(ctx, name)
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
func targetsFor(w *workspace.Workspace, device gpu.Device) []gpu.Target {
	plain := gpu.Target{Vendor: device.Vendor, Processor: device.Arch}
	listed, _ := gpu.Resolve(w.Project.GPUs, w.Project.Devices, nil, nil)
	for _, t := range slices.Concat(w.GPUs.Targets, listed.Targets) {
		if t != plain && jit.IsNativeOn(t, device) {
			return []gpu.Target{t}
		}
	}
	return []gpu.Target{plain}
}

// aside returns a builder for one device in a build folder of its own, which
// leaves the project's outputs as they are.
func aside(w *workspace.Workspace, device gpu.Device) builder.Builder {
	other := *w
	other.BuildDir = filepath.Join(w.BuildDir, workspace.StateFolder, "tune")
	other.GPUs = gpu.Selection{Targets: targetsFor(w, device), Devices: []gpu.Device{device}}
	return builder.Builder{Workspace: &other}
}
