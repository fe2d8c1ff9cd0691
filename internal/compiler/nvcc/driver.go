package nvcc

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/planner"
)

// Driver builds for NVIDIA GPUs.
type Driver struct {
	*Splitter
	stock bool
}

// New returns a driver for one build. With stock, nvcc runs its own steps, and no result comes from the cache.
func New(r *runner.Runner, tc *toolchain.NVIDIA, stock bool) driver.Driver {
	return &Driver{Splitter: NewSplitter(r, tc), stock: stock}
}

// seedOf is free of characters that nvcc would take apart.
func seedOf(unit string) string { return "unit" + cache.Sum([]byte(unit)).String()[:16] }

func objectName(source string) string {
	return fmt.Sprintf("%s-%s.o", withoutExtension(filepath.Base(source)), cache.Sum([]byte(source)).String()[:8])
}

// Fingerprint is that of driver.Driver.
func (d *Driver) Fingerprint(ctx context.Context, c planner.Compile) string {
	command := d.Command(c, resultName)
	if d.stock {
		return ""
	} else if c.Language != planner.HIP {
		return d.host.Fingerprint(ctx, command)
	}
	p := &pipeline{label: runner.Label{Vendor: vendor}}
	if _, err := driver.TrySplit(ctx, func(ctx context.Context) (any, error) { return nil, d.prepare(ctx, p, command) }); err != nil {
		return ""
	}
	return p.jobs.digest
}

// Compile makes the object of one source.
func (d *Driver) Compile(ctx context.Context, c planner.Compile) (driver.Object, error) {
	label := runner.Label{Kind: runner.Compile, Vendor: vendor, Target: c.Target, Subject: c.Source}
	var file runner.Artifact
	var err error
	code := driver.DeviceCode{Final: true}
	if c.Language == planner.HIP {
		var jobs *jobList
		file, jobs, err = d.compileGPU(ctx, label, c, func(output string) []string { return d.Command(c, output) })
		code.Final = jobs != nil && !jobs.isRelocatable() // a flag may have asked for it
	} else {
		file, err = d.compileHostSource(ctx, label, c)
	}
	return driver.Object{
		Name:       objectName(c.Source),
		File:       func(context.Context) (runner.Artifact, error) { return file, nil },
		DeviceCode: code,
	}, err
}

// compileGPU also returns the job list, if it was understood.
func (d *Driver) compileGPU(ctx context.Context, label runner.Label, c planner.Compile, command func(string) []string,
) (runner.Artifact, *jobList, error) {
	p := &pipeline{label: label, archDefines: map[string][]string{}, reproduce: command("/dev/null")}
	for _, arch := range c.Archs {
		if len(c.ArchFlags[arch]) > 0 {
			return runner.Artifact{}, nil, diag.Usagef("target %s: nvcc has no flags for one arch, so %s cannot take device-flags", c.Target, arch)
		}
		if macros := c.ArchDefines[arch]; len(macros) > 0 {
			virtual := "compute_" + numberOf(arch) // sm_80 and compute_80 share a pass
			p.archDefines[virtual] = append(p.archDefines[virtual], macros...)
			p.reproduce = nil // no command line of nvcc says the same
		}
	}
	file, err := d.build(ctx, p, command)
	return file, p.jobs, err
}

func (d *Driver) compileHostSource(ctx context.Context, label runner.Label, c planner.Compile) (runner.Artifact, error) {
	a, err := d.host.Compile(ctx, label, d.Command(c, runner.Work+"/"+resultName))
	if err != nil {
		return runner.Artifact{}, err
	}
	if a.Reproduce = d.Command(c, "/dev/null"); a.Uncached {
		d.host.KeepSideFiles(a, resultName, objectName(c.Source))
	}
	return d.runForResult(ctx, a)
}

func (d *Driver) runForResult(ctx context.Context, a *runner.Action) (runner.Artifact, error) {
	a.Outputs, a.Uncached = append(a.Outputs, resultName), a.Uncached || d.stock
	result, err := d.r.Run(ctx, a)
	return result.Files[resultName], err
}

// CodeObject makes a cubin, or PTX for a compute_NN.
func (d *Driver) CodeObject(ctx context.Context, name string, sources []planner.Compile, arch string) (runner.Artifact, error) {
	if len(sources) == 0 || slices.ContainsFunc(sources, func(c planner.Compile) bool { return c.Language != planner.HIP }) {
		return runner.Artifact{}, diag.Usagef("%s: a code object is made of GPU sources alone", name)
	}
	linked := !isPortable(arch) && (len(sources) > 1 || sources[0].RDC)
	mode := append([]string{"-cubin"}, exactly(arch)...)
	switch {
	case linked && sources[0].DeviceLTO:
		mode = append([]string{"-dc"}, exactly("lto_"+numberOf(arch))...)
	case linked:
		mode[0] = "-dc"
	case len(sources) > 1:
		return runner.Artifact{}, diag.Usagef("%s: PTX cannot be linked, so a code object for %s takes one source; name sm_%s", name, arch, numberOf(arch))
	case isPortable(arch):
		mode[0] = "-ptx"
	}
	label := runner.Label{Kind: runner.Compile, Vendor: vendor, Target: sources[0].Target, Step: name + " " + arch}
	objects := make([]runner.Input, len(sources))
	err := d.r.Parallel(ctx, len(sources), func(ctx context.Context, i int) (err error) {
		c, settings, label := sources[i], *sources[i].Settings, label
		settings.Archs, c.Settings, label.Subject = []string{arch}, &settings, c.Source
		objects[i].Name = filepath.Base(c.Source) + ".o"
		objects[i].File, _, err = d.compileGPU(ctx, label, c, func(output string) []string { return d.gpuCommand(c, mode, output) })
		return err
	})
	if err != nil || !linked {
		return objects[0].File, err
	}
	code, err := d.readDeviceInputs(ctx, objects)
	if err != nil {
		return runner.Artifact{}, err
	}
	l := driver.Link{Link: planner.Link{Codegen: sources[0].Codegen, Target: label.Target, Name: name}}
	l.Archs, l.Compress, l.DeviceFlags = []string{arch}, false, []planner.DeviceFlags{{All: sources[0].Flags}}
	return d.linkDeviceCode(ctx, l, code, "-cubin")
}

// BundleCodeObjects packs cubins and PTX into a fat binary.
func (d *Driver) BundleCodeObjects(ctx context.Context, target, name string, byArch map[string]runner.Artifact) (runner.Artifact, error) {
	program, err := d.locate(string(fatbinary))
	if err != nil {
		return runner.Artifact{}, errors.New("cannot find fatbinary beside " + d.tc.Compiler)
	}
	a := &runner.Action{Label: runner.Label{Kind: runner.Bundle, Vendor: vendor, Target: target, Subject: name}}
	command := []string{program, "--create=" + resultName, "-64"}
	for _, arch := range byAge(slices.Collect(maps.Keys(byArch))) {
		kind := map[bool]string{false: "elf", true: "ptx"}[isPortable(arch)]
		command = append(command, fmt.Sprintf("--image3=kind=%s,sm=%s,file=%s", kind, numberOf(arch), arch))
		a.Inputs = append(a.Inputs, runner.Input{Name: arch, File: byArch[arch]})
	}
	a.Commands = [][]string{command}
	return d.runForResult(ctx, a)
}
