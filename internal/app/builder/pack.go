package builder

import (
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/app/jit"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/sharedlibs"
	"github.com/hipbuild/hipbuild/planner"
)

// packPrograms joins both vendors' builds of a program into one file.
func (e *execution) packPrograms(ctx context.Context, builds []*planner.Target) error {
	var parts []VendorPart
	for _, t := range builds {
		part, err := e.partOf(ctx, e.targets[t.ID])
		if err != nil {
			return err
		}
		parts = append(parts, part)
	}
	program, err := PackOneFile(ctx, e.r, builds[0].Name, e.NVIDIA.HostCompiler, parts)
	if err != nil {
		return err
	}
	return e.r.Write(ctx, program, e.ProgramPath(builds[0].Output))
}

// partOf is one vendor's program with the files that it looks for near itself.
func (e *execution) partOf(ctx context.Context, program *product) (VendorPart, error) {
	part := VendorPart{Vendor: program.Vendor, Archs: program.Link.Archs}
	if err := program.wait(ctx); err != nil {
		return part, err
	}
	vendorDir := e.VendorDir(program.Vendor)
	carry := func(path string, file runner.Artifact) {
		part.Files = append(part.Files, runner.Input{Name: strings.TrimPrefix(path, vendorDir+"/"), File: file})
	}
	carry(program.Output, program.library.File)
	for _, library := range program.Libraries {
		if library.Shared && library.Target != "" {
			own := e.targets[planner.ID{Name: library.Target, Vendor: program.Vendor}]
			carry(own.Output, own.library.File)
		}
	}
	if e.r.DryRun() { // the rest is read from the disk
		return part, nil
	}
	for _, name := range program.CodeObjects {
		paths, err := e.awaitCodeObjects(ctx, e.targets[planner.ID{Name: name, Vendor: program.Vendor}])
		if err != nil {
			return part, err
		}
		for _, path := range paths {
			file, err := e.r.Import(ctx, path)
			if err != nil {
				return part, err
			}
			carry(path, file)
		}
	}
	prebuilt, err := e.prebuiltLibraries(ctx, program.Target, e.Abs(vendorDir))
	part.Files = append(part.Files, prebuilt...)
	return part, err
}

// awaitCodeObjects returns all the files of a code-object target, once they are written.
func (e *execution) awaitCodeObjects(ctx context.Context, p *product) ([]string, error) {
	if err := p.wait(ctx); err != nil {
		return nil, err
	}
	dir := path.Join(e.VendorDir(p.Vendor), "code")
	index, err := jit.ReadIndex(e.Abs(dir), p.Name)
	if err != nil {
		return nil, err
	}
	var paths []string
	for _, file := range index.Files() {
		paths = append(paths, path.Join(dir, file))
	}
	if p.Output != "" {
		paths = append(paths, p.Output)
	}
	return paths, nil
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
	if len(dirs) == 0 {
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
