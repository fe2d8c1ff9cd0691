package build

import (
	"context"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/show/ui"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/manifest"
)

// GPUsToCheck resolves the GPUs for a check of a finished binary. It differs
// from a build in needing no project, and in taking a list that could not be
// built together, such as gfx90a beside gfx90a:xnack+.
func GPUsToCheck(ctx context.Context, options Options) (gpu.Selection, error) {
	w := &Workspace{
		Project: &manifest.Project{GPUs: []string{"native"}}, options: options,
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
		w.options.GPUs = []string{name}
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
