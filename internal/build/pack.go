package build

import (
	"context"
	"path"
	"strings"

	"github.com/hipbuild/hipbuild/internal/onefile"
	"github.com/hipbuild/hipbuild/internal/runner"
	"github.com/hipbuild/hipbuild/planner"
)

// packPrograms joins both vendors' builds of a program, each with the project's shared libraries, into one file.
func (e *execution) packPrograms(ctx context.Context, builds []*planner.Target) error {
	var parts []onefile.Part
	for _, t := range builds {
		if err := e.targets[t.ID].wait(ctx); err != nil {
			return err
		}
		part := onefile.Part{Vendor: t.Vendor, Archs: t.Link.Archs}
		carried := []*product{e.targets[t.ID]}
		for _, library := range t.Libraries {
			if library.Shared && library.Target != "" {
				carried = append(carried, e.targets[planner.ID{Name: library.Target, Vendor: t.Vendor}])
			}
		}
		vendorDir := path.Join(runner.Build, e.Profile.Name, string(t.Vendor))
		for _, p := range carried {
			part.Files = append(part.Files, runner.Input{Name: strings.TrimPrefix(p.Output, vendorDir+"/"), File: p.library.File})
		}
		parts = append(parts, part)
	}
	program, err := onefile.Pack(ctx, e.r, builds[0].Name, e.NVIDIA.HostCompiler, parts)
	if err != nil {
		return err
	}
	return e.r.Write(ctx, program, e.ProgramPath(builds[0].Output))
}
