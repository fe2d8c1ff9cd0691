package build

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/runner"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

// codeObjectPaths returns a code-object target's file for each of its archs.
func codeObjectPaths(profile string, t *planner.Target) []string {
	if t.Kind != manifest.CodeObject {
		return nil
	}
	var paths []string
	for _, arch := range t.Link.Archs {
		extension := ".hsaco"
		if strings.HasPrefix(arch, "compute_") {
			extension = ".ptx"
		} else if t.Vendor == gpu.NVIDIA {
			extension = ".cubin"
		}
		paths = append(paths, path.Join(runner.Build, profile, string(t.Vendor), "code", t.Name+"-"+arch+extension))
	}
	return paths
}

// buildCodeObjects makes a code object per arch with the default parameters, and their bundle if one is asked for.
func (e *execution) buildCodeObjects(ctx context.Context, p *product) error {
	d, archs := e.drivers[p.Vendor], p.Link.Archs
	compiles := slices.Clone(p.compiles)
	for i := range compiles {
		settings := *compiles[i].Settings
		for _, param := range p.Params {
			settings.Defines = append(slices.Clip(settings.Defines), param.Name+"="+param.Values[0])
		}
		compiles[i].Settings = &settings
	}
	paths := codeObjectPaths(e.Profile.Name, p.Target)
	objects := make([]runner.Artifact, len(archs))
	err := e.r.Parallel(ctx, len(archs), func(ctx context.Context, i int) (err error) {
		if objects[i], err = d.CodeObject(ctx, p.Name, compiles, archs[i]); err != nil {
			return err
		}
		return e.r.Write(ctx, objects[i], paths[i])
	})
	if err != nil || p.Output == "" {
		return err
	}
	byArch := map[string]runner.Artifact{}
	for i, arch := range archs {
		byArch[arch] = objects[i]
	}
	bundle, err := d.BundleCodeObjects(ctx, p.Name, path.Base(p.Output), byArch)
	if err != nil {
		return err
	}
	return e.r.Write(ctx, bundle, p.Output)
}
