package build

import (
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/onefile"
	"github.com/hipbuild/hipbuild/internal/runner"
	"github.com/hipbuild/hipbuild/internal/sharedlibs"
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
		prebuilt, err := e.prebuiltLibraries(ctx, t, e.Abs(vendorDir))
		if err != nil {
			return err
		}
		part.Files = append(part.Files, prebuilt...)
		parts = append(parts, part)
	}
	program, err := onefile.Pack(ctx, e.r, builds[0].Name, e.NVIDIA.HostCompiler, parts)
	if err != nil {
		return err
	}
	return e.r.Write(ctx, program, e.ProgramPath(builds[0].Output))
}

// prebuiltLibraries returns the shared libraries that a program finds from
// $ORIGIN outside its vendor's folder. Once unpacked, it lies too far from them.
func (e *execution) prebuiltLibraries(ctx context.Context, t *planner.Target, vendorDir string) ([]runner.Input, error) {
	var dirs []string
	for _, runPath := range t.Link.RunPaths {
		if rest, ok := strings.CutPrefix(runPath, "$ORIGIN"); ok {
			if dir := filepath.Join(filepath.Dir(e.Abs(t.Output)), rest); !strings.HasPrefix(dir+"/", vendorDir+"/") {
				dirs = append(dirs, dir)
			}
		}
	}
	if len(dirs) == 0 || e.r.DryRun() {
		return nil, nil
	}
	needed, err := sharedlibs.Needed(e.Abs(t.Output), sharedlibs.Env{Getenv: func(string) string { return "" }, Exists: e.r.Files().Exists})
	if err != nil {
		return nil, err
	}
	var carried []runner.Input
	for _, library := range needed {
		if slices.Contains(dirs, filepath.Dir(library.Path)) {
			file, err := e.r.Import(ctx, library.Path)
			if err != nil {
				return nil, err
			}
			carried = append(carried, runner.Input{Name: path.Join("lib", path.Base(library.Name)), File: file})
		}
	}
	return carried, nil
}
