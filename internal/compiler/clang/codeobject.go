package clang

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/planner"
)

// CodeObject makes a standalone code object for one arch.
func (d *Driver) CodeObject(ctx context.Context, name string, sources []planner.Compile, arch string) (runner.Artifact, error) {
	linked := len(sources) > 1 || sources[0].RDC
	link := driver.Link{Link: planner.Link{Target: sources[0].Target, Name: name, Shared: true}, Objects: make([]driver.Object, len(sources))}
	narrowed := make([]planner.Compile, len(sources))
	for i, c := range sources {
		settings := *c.Settings
		settings.Archs, settings.RDC, settings.HostLTO = []string{arch}, linked, false
		settings.PIC = settings.PIC || linked // the driver links device code only into a program or a library
		c.Settings, c.Target = &settings, c.Target+"/"+name+"/"+arch
		narrowed[i], link.Codegen = c, settings.Codegen
		link.DeviceFlags = []planner.DeviceFlags{{All: settings.Flags, ByArch: settings.ArchFlags}}
	}
	if !linked {
		return d.singleCodeObject(ctx, d.invocation(narrowed[0]), name)
	}
	err := d.r.Parallel(ctx, len(sources), func(ctx context.Context, i int) (err error) {
		link.Objects[i], err = d.Compile(ctx, narrowed[i])
		return err
	})
	if err != nil {
		return runner.Artifact{}, err
	}
	return d.linkedCodeObject(ctx, link, arch)
}

func (d *Driver) singleCodeObject(ctx context.Context, in Invocation, name string) (runner.Artifact, error) {
	in.Args = append(slices.Clone(in.Args), "--cuda-device-only", "--no-gpu-bundle-output")
	return d.splitOrWhole(ctx, func(ctx context.Context) (runner.Artifact, error) {
		plan, err := d.planFor(ctx, in)
		if err != nil {
			return runner.Artifact{}, err
		}
		made, err := d.newCompilation(in, plan).run(ctx)
		return made[objectFile], err
	}, func(ctx context.Context) (runner.Artifact, error) {
		return d.compileWhole(ctx, in, filepath.Base(name))
	})
}

func (d *Driver) linkedCodeObject(ctx context.Context, link driver.Link, arch string) (runner.Artifact, error) {
	link.Compress = false
	l, err := d.newLinking(ctx, &link)
	if err != nil {
		return runner.Artifact{}, err
	}
	return d.splitOrWhole(ctx, func(ctx context.Context) (runner.Artifact, error) {
		if err := l.gatherOwn(ctx); err != nil {
			return runner.Artifact{}, err
		}
		image, err := l.deviceLink(ctx, arch)
		return image.file, err
	}, func(ctx context.Context) (runner.Artifact, error) {
		l.label.Arch = arch
		a, err := l.wholeLink(ctx, link, "", l.operands(link), []string{"-nostdlib", "-no-hip-rt"})
		if err != nil {
			return runner.Artifact{}, err
		}
		takeImage(a, wholeOutput, arch)
		return d.output(ctx, a, imageName)
	})
}

// BundleCodeObjects packs code objects into one file that hipModuleLoad takes.
func (d *Driver) BundleCodeObjects(ctx context.Context, target, name string, byArch map[string]runner.Artifact) (runner.Artifact, error) {
	images := map[string]image{}
	for arch, file := range byArch {
		images[arch] = image{file: file, ids: usualIDs(arch)}
	}
	return d.bundle(ctx, runner.Label{Vendor: "amd", Target: target, Subject: name}, images, nil)
}
