package nvcc

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/hostcc"
	"github.com/hipbuild/hipbuild/internal/compiler/linkinputs"
	"github.com/hipbuild/hipbuild/internal/compiler/preamble"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/planner"
)

func filesOf(ctx context.Context, objects []driver.Object) ([]runner.Input, error) {
	inputs := make([]runner.Input, len(objects))
	for i, object := range objects {
		file, err := object.File(ctx)
		if err != nil {
			return nil, err
		}
		inputs[i] = runner.Input{Name: "objects/" + object.Name, File: file}
	}
	return inputs, nil
}

// Archive makes a static library.
func (d *Driver) Archive(ctx context.Context, target, name string, members []driver.Object) (runner.Artifact, error) {
	inputs, err := filesOf(ctx, members)
	if err != nil {
		return runner.Artifact{}, err
	}
	a := &runner.Action{Label: runner.Label{Kind: runner.Archive, Vendor: vendor, Target: target, Subject: name}, Inputs: inputs}
	command := []string{"ar", "qcsD", resultName}
	host, err := d.host.Describe(ctx, []string{d.tc.HostCompiler})
	if err != nil {
		return runner.Artifact{}, err
	}
	// The index needs it under LTO. Without one named, ar loads every plugin there is, which takes 25 ms for each LLVM.
	if host.LTOPlugin != "" {
		command, a.Reads = slices.Insert(command, 2, "--plugin", host.LTOPlugin), []string{host.LTOPlugin}
	}
	for _, input := range inputs {
		command = append(command, input.Name)
	}
	a.Commands = [][]string{command}
	return d.runForResult(ctx, a)
}

func mayHoldRDC(object driver.Object) bool { return !object.Final }

// relocatableCode finds what a link has for nvlink: in its objects, its archives and prebuilt libraries.
func (d *Driver) relocatableCode(ctx context.Context, l driver.Link, objects []runner.Input) (own, libraries []*deviceInput, err error) {
	var candidates []runner.Input
	for i, object := range l.Objects {
		if mayHoldRDC(object) {
			candidates = append(candidates, runner.Input{Name: object.Name, File: objects[i].File})
		}
	}
	if own, err = d.readDeviceInputs(ctx, candidates); err != nil {
		return nil, nil, err
	}
	var paths []string
	for _, library := range l.Libraries {
		var found []*deviceInput
		switch {
		case library.Shared:
		case library.Path != "":
			paths = append(paths, library.Path)
			found, err = d.prebuiltCode(ctx, library.Path)
		case slices.ContainsFunc(library.Members, mayHoldRDC):
			found, err = d.readDeviceInputs(ctx, []runner.Input{{Name: library.Name, File: library.File}})
		}
		if libraries = append(libraries, found...); err != nil {
			return nil, nil, err
		}
	}
	named, err := d.librariesByName(ctx, l)
	for _, path := range named {
		if err == nil && !slices.Contains(paths, path) {
			var found []*deviceInput
			found, err = d.prebuiltCode(ctx, path)
			paths, libraries = append(paths, path), append(libraries, found...)
		}
	}
	return own, libraries, err
}

func (d *Driver) prebuiltCode(ctx context.Context, path string) ([]*deviceInput, error) {
	if filepath.Base(path) == "libcudadevrt.a" || !d.r.Files().Exists(d.r.Abs(path)) {
		return nil, nil // nvcc adds the one, and the linker will name the other
	}
	return d.importDeviceInputs(ctx, path)
}

// librariesByName returns the archives and objects that the host linker will take for Libs and Flags.
func (d *Driver) librariesByName(ctx context.Context, l driver.Link) (paths []string, err error) {
	_, flags := splitLinkFlags(l.Flags)
	host, err := d.host.Describe(ctx, append([]string{d.tc.HostCompiler}, flags...))
	if err != nil {
		return nil, err
	}
	dirs, names := linkinputs.Searches(flags)
	builtIn, _ := linkinputs.Searches(host.LinkerArgs)
	dirs = slices.Concat(l.LibDirs, dirs, []string{d.tc.LibDir}, builtIn)
	for _, name := range slices.Concat(names, l.Libs) {
		paths = append(paths, d.findLibrary(ctx, dirs, linkinputs.FileNames(name)...))
	}
	return slices.DeleteFunc(append(paths, flags...), func(path string) bool { return !isLinkInput(path) }), nil
}

func (d *Driver) readDeviceInputs(ctx context.Context, files []runner.Input) (code []*deviceInput, err error) {
	for _, file := range files {
		in, err := d.readDeviceInput(ctx, file.Name, file.File)
		if err != nil {
			return nil, err
		} else if in != nil {
			code = append(code, in)
		}
	}
	return code, nil
}

// linkDeviceCode makes the object that holds and registers linked device code; with "-cubin", that code alone.
func (d *Driver) linkDeviceCode(ctx context.Context, l driver.Link, code []*deviceInput, mode ...string) (runner.Artifact, error) {
	hasLTO, needsLTO, err := checkArchs(code, l.Archs)
	if err != nil {
		return runner.Artifact{}, fmt.Errorf("cannot link %s: %w", l.Name, err)
	}
	command := d.deviceLinkCommand(l.Link, needsLTO || l.DeviceLTO && (hasLTO || d.r.DryRun()), mode...)
	p := &pipeline{label: runner.Label{Kind: runner.DeviceLink, Vendor: vendor, Target: l.Target, Subject: l.Name}, code: code}
	if len(mode) > 0 {
		p.label.Step = linkedArchs(l.Link)[0]
	}
	return d.build(ctx, p, func(output string) []string {
		return slices.Concat(command, []string{anyInput, "-o", output})
	})
}

// hostLinker starts a link command, with the flags that matter when host code is compiled there.
func (d *Driver) hostLinker(ctx context.Context, l planner.Link) ([]string, *hostcc.Compiler, error) {
	command := []string{d.tc.HostCompiler}
	host, err := d.host.Describe(ctx, command)
	if err != nil || !l.HostLTO {
		return command, host, err
	}
	lto := "-flto"
	if host.LTOPlugin != "" {
		lto = "-flto=1" // gcc runs more jobs through make, past the scheduler and with "$" in paths expanded
	}
	return slices.Concat(command, []string{lto, "-frandom-seed=" + l.Name}, hostcc.PortableFlags(), []string{hostcc.HideWork}), host, nil
}

// Link makes a program or a shared library. The CUDA runtime is linked statically, as nvcc does.
func (d *Driver) Link(ctx context.Context, l driver.Link) (runner.Artifact, error) {
	inputs, err := filesOf(ctx, l.Objects)
	if err != nil {
		return runner.Artifact{}, err
	}
	own, libraries, err := d.relocatableCode(ctx, l, inputs)
	if err != nil {
		return runner.Artifact{}, err
	}
	if code := slices.Concat(own, libraries); len(code) > 0 {
		// It goes before the archives, since it is what takes their members with device code.
		linked, err := d.linkDeviceCode(ctx, l, code)
		if err != nil {
			return runner.Artifact{}, err
		}
		inputs = append(inputs, runner.Input{Name: "device-link.o", File: linked})
	}
	command, err := d.linkStart(ctx, l.Link)
	if err != nil {
		return runner.Artifact{}, err
	}
	objects, writeList := objectArgs(inputs)
	_, flags := splitLinkFlags(l.Flags)
	open, end := groupAround(flags)
	command = slices.Concat(command, open, objects, flags)
	for i, library := range l.Libraries {
		if library.Path != "" {
			command = append(command, linkinputs.Operands(d.r, library.Path)...)
			continue
		}
		name := placeOf(i, library.Name)
		if library.Shared {
			name = "shared/" + library.Name // in one folder, where each finds those that it needs
			command = append(command, "-Xlinker", "-rpath-link="+runner.Work+"/shared")
		}
		command, inputs = append(command, runner.Work+"/"+name), append(inputs, runner.Input{Name: name, File: library.File})
	}
	a, err := d.host.Link(ctx, runner.Label{Kind: runner.Link, Vendor: vendor, Target: l.Target, Subject: l.Name},
		slices.Concat(command, d.namedLibraries(l.Link), end, []string{"-o", runner.Work + "/" + resultName}))
	if err != nil {
		return runner.Artifact{}, err
	}
	a.Inputs, a.Before = inputs, writeList
	return d.runForResult(ctx, a)
}

// objectArgs names inputs to the host compiler: in a response file, which before writes, if they are many.
func objectArgs(inputs []runner.Input) (args []string, before func(work string) error) {
	const many, list = 1000, "objects.rsp"
	for _, input := range inputs {
		args = append(args, runner.Work+"/"+input.Name)
	}
	if len(args) < many {
		return args, nil
	}
	return []string{"@" + runner.Work + "/" + list}, func(work string) error {
		var text strings.Builder
		for _, input := range inputs {
			fmt.Fprintf(&text, "\"%s\"\n", preamble.Quote(work+"/"+input.Name))
		}
		return os.WriteFile(filepath.Join(work, list), []byte(text.String()), 0o666)
	}
}
