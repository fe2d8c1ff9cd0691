package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/show/ui"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/probe"
)

func (w *Workspace) selectGPUs(ctx context.Context) (gpu.Selection, error) {
	origin, names := "--gpus", gpu.SplitList(strings.Join(w.Options.GPUs, ","))
	if len(w.Options.GPUs) > 0 && len(names) == 0 {
		return gpu.Selection{}, diag.Usagef("--gpus names no GPU; try --gpus mi210,a100")
	}
	if len(names) == 0 {
		origin, names = "HIPBUILD_GPUS", gpu.SplitList(os.Getenv("HIPBUILD_GPUS"))
	}
	if len(names) == 0 {
		origin, names = "", w.Project.GPUs
	}
	selection, err := gpu.Resolve(names, w.Project.Devices,
		func() ([]gpu.Device, error) { return w.surveyed(probe.Local(ctx, w.Files)) },
		func() ([]gpu.Device, error) { return w.surveyed(probe.Slurm(ctx, w.Files)) })

	var entry *gpu.EntryError
	switch {
	case !errors.As(err, &entry):
		return selection, err
	case origin == "":
		if names[entry.Index] == "native" {
			entry.Hint = `native is the default; name the GPUs to build for, as in gpus = ["mi210", "a100"] or --gpus mi210,a100`
		}
		return selection, w.Project.At.Key("project", "gpus").Item(names[entry.Index]).Errorf(entry.Hint, "%s", entry.Problem)
	}
	return selection, fmt.Errorf("%s: %w", origin, err)
}

func (w *Workspace) surveyed(survey probe.Survey, err error) ([]gpu.Device, error) {
	for _, warning := range survey.Warnings {
		w.Progress.Warn(warning)
	}
	return survey.Devices(), err
}

// AdviseOnVisibleGPUs warns, before a program starts, of a GPU here that would keep it from loading.
func (w *Workspace) AdviseOnVisibleGPUs(ctx context.Context) {
	if w.AMD == nil {
		return
	}
	survey, _ := probe.Local(ctx, w.Files) // the program will report a broken driver itself
	if advice := survey.MaskAdvice(w.GPUs.Targets); advice != "" {
		w.Progress.Warn(advice)
	}
}

// VendorHere is the vendor whose program a file that holds both will start, or "".
func (w *Workspace) VendorHere(ctx context.Context) gpu.Vendor {
	if forced := os.Getenv("HIPBUILD_VENDOR"); forced != "" {
		return gpu.Vendor(forced)
	}
	devices, _ := probe.GPUs(ctx, w.Files)
	for _, device := range devices {
		if _, _, loads := gpu.Pick(device, w.GPUs.Targets); loads {
			return device.Vendor
		}
	}
	return ""
}

// FindToolchains sets AMD and NVIDIA, each if a GPU of that vendor is named.
func (w *Workspace) FindToolchains(ctx context.Context) error {
	var group sync.WaitGroup
	var errs [2]error // kept apart so that the same one is always reported first
	for i, vendor := range w.GPUs.Vendors() {
		group.Go(func() { errs[i] = w.findToolchain(ctx, vendor) })
	}
	group.Wait()
	return errors.Join(errs[:]...)
}

func (w *Workspace) findToolchain(ctx context.Context, vendor gpu.Vendor) error {
	named, err := w.Project.Toolchain(string(vendor))
	if err != nil {
		return err
	}
	if vendor == gpu.AMD {
		w.AMD, err = toolchain.FindAMD(ctx, w.Files, toolchain.Overrides(named), w.GPUs.Archs(vendor))
	} else {
		find := toolchain.FindNVIDIA
		if MayBePlainCUDA(w.Project) {
			find = toolchain.FindCUDA
		}
		w.NVIDIA, err = find(ctx, w.Files, toolchain.Overrides(named), w.GPUs.Archs(vendor))
	}
	return err
}

// MayBePlainCUDA reports whether a project may build for NVIDIA without HIP's headers.
func MayBePlainCUDA(p *manifest.Project) bool {
	return (p.CMake != nil || len(p.Targets) > 0) && !slices.ContainsFunc(p.Targets, namesHIP)
}

// namesHIP reports whether a target surely needs HIP's headers on NVIDIA. A .cu file may or may not.
func namesHIP(t *manifest.Target) bool {
	lists, _ := t.For(string(gpu.NVIDIA)) // the plan reports an error
	return t.Builds(string(gpu.NVIDIA)) && (t.Kind == manifest.CodeObject ||
		slices.ContainsFunc(lists.Sources, func(pattern string) bool { return strings.Contains(filepath.Ext(pattern), "hip") }))
}

// GPUsToCheck resolves the GPUs for a check of a finished binary. It differs
// from a build in needing no project, and in taking a list that could not be
// built together, such as gfx90a beside gfx90a:xnack+.
func GPUsToCheck(ctx context.Context, options Options) (gpu.Selection, error) {
	w := &Workspace{
		Project: &manifest.Project{GPUs: []string{"native"}}, Options: options,
		Files: files.Open(""), Progress: ui.New(options.Stderr, options.Display),
	}
	names := gpu.SplitList(strings.Join(options.GPUs, ","))
	if path, err := manifest.Find("."); err == nil {
		if project, err := manifest.Load(path, manifest.Options{}); err == nil {
			w.Project = project
		} else if len(names) == 0 {
			return gpu.Selection{}, err
		}
	}
	if len(names) == 0 {
		return w.selectGPUs(ctx)
	}
	var all gpu.Selection
	for _, name := range names {
		w.Options.GPUs = []string{name}
		one, err := w.selectGPUs(ctx)
		if err != nil {
			return gpu.Selection{}, err
		}
		all.Targets, all.Devices = appendNew(all.Targets, one.Targets), appendNew(all.Devices, one.Devices)
	}
	return all, nil
}

func appendNew[T comparable](list, more []T) []T {
	return append(list, slices.DeleteFunc(more, func(item T) bool { return slices.Contains(list, item) })...)
}
