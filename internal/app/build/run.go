package build

import (
	"context"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/manifest"
)

// BuildProgram builds the one target named, or else the project's only program, and returns the file to run.
func (w *Workspace) BuildProgram(ctx context.Context, named []string) (string, error) {
	if w.Project.CMake != nil {
		return w.buildCMakeProgram(ctx, named)
	}
	if len(named) == 0 {
		named = w.executables(func(t *manifest.Target) bool { return !t.Test })
	}
	if len(named) == 0 {
		named = w.executables(func(t *manifest.Target) bool { return t.Test })
	}
	switch {
	case len(named) == 0:
		return "", diag.Usagef("the project has no executable to run")
	case len(named) > 1:
		return "", diag.Usagef("name the program to run: %s", strings.Join(named, ", "))
	}
	name := named[0]
	if t := w.Project.Target(name); t != nil && t.Kind != manifest.Executable || w.Project.Generator(name) != nil {
		return "", diag.Usagef("%q is not an executable", name)
	}
	report, err := w.Build(ctx, named)
	if err == nil {
		w.adviseOnVisibleGPUs(ctx)
	}
	return report.Program(name), err
}

// executables returns the names of the programs built for these GPUs that keep accepts.
func (w *Workspace) executables(keep func(*manifest.Target) bool) []string {
	var names []string
	for _, t := range w.Project.Targets {
		built := slices.ContainsFunc(w.GPUs.Vendors(), func(vendor gpu.Vendor) bool { return t.Builds(string(vendor)) })
		if t.Kind == manifest.Executable && built && keep(t) {
			names = append(names, t.Name)
		}
	}
	slices.Sort(names)
	return names
}
