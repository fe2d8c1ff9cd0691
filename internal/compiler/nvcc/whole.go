package nvcc

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/hostcc"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// build runs a command line of the upper layer, split unless that is refused or
// stock is set. p holds all but the parsed command and its jobs.
func (d *Driver) build(ctx context.Context, p *pipeline, command func(output string) []string) (runner.Artifact, error) {
	whole := func(ctx context.Context) (runner.Artifact, error) {
		p.jobs = nil
		return d.runForResult(ctx, d.whole(p, command(runner.Work+"/"+resultName)))
	}
	if d.stock {
		return whole(ctx)
	}
	return driver.SplitOrWhole(ctx, d.r, func(ctx context.Context) (runner.Artifact, error) {
		result, err := d.split(ctx, p, command(resultName))
		return result.Files[resultName], err
	}, whole)
}

func (d *Driver) split(ctx context.Context, p *pipeline, command []string) (runner.Result, error) {
	if err := d.prepare(ctx, p, command); err != nil {
		return runner.Result{}, err
	}
	return d.run(ctx, p)
}

// prepare gives a pipeline the steps of a command.
func (d *Driver) prepare(ctx context.Context, p *pipeline, command []string) error {
	line, err := d.expand(command)
	if err == nil {
		p.inv, err = d.newInvocation(command[0], line)
	}
	if err == nil {
		p.jobs, err = d.jobs(ctx, p.label, p.inv)
	}
	if err == nil { // the output has no real path yet
		err = p.jobs.namesOutput().Refuse(cmdline.NamesOutput)
	}
	return err
}

// whole returns the action that leaves a command to nvcc. Nothing tells what it reads, so it is not cached.
func (d *Driver) whole(p *pipeline, command []string) *runner.Action {
	a := &runner.Action{Label: p.label.With(runner.WholeDriver, p.label.Arch, p.label.Step), InProject: true, Uncached: true}
	if line, err := d.expand(command); err == nil && !line.Has("-keep", "-keep-dir", "-save-temps") {
		// Without a folder of its own, nvcc writes a process ID into the object.
		command = append(command, "--keep", "--keep-dir", runner.Work, forward("-Xcompiler", hostcc.HideWork))
	}
	if len(p.archDefines) > 0 {
		const name = "arch-defines.h"
		a.Inputs = append(a.Inputs, runner.Input{Name: name, File: d.r.Bytes(archDefinesHeader(p.archDefines))})
		command = append(command, "-include", runner.Work+"/"+name)
	}
	if at := slices.Index(command, anyInput); at > 0 {
		var paths []string
		for i, in := range p.code {
			a.Inputs = append(a.Inputs, runner.Input{Name: placeOf(i, in.name), File: in.file})
			paths = append(paths, runner.Work+"/"+placeOf(i, in.name))
		}
		command = slices.Replace(command, at, at+1, paths...)
	}
	a.Commands = [][]string{command}
	d.host.KeepSideFiles(a, resultName, objectName(a.Subject))
	return a
}

// archDefinesHeader does by __CUDA_ARCH__ what nvcc has no flag for.
func archDefinesHeader(byArch map[string][]string) []byte {
	var text []byte
	for _, arch := range slices.Sorted(maps.Keys(byArch)) {
		number := numberOf(arch)
		variant := map[byte]string{
			'a': "defined(__CUDA_ARCH_SPECIFIC__)",
			'f': "defined(__CUDA_ARCH_FAMILY_SPECIFIC__) && !defined(__CUDA_ARCH_SPECIFIC__)",
		}[number[len(number)-1]]
		if variant == "" {
			variant = "!defined(__CUDA_ARCH_FAMILY_SPECIFIC__)"
		}
		text = fmt.Appendf(text, "#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ == %s0 && %s\n", strings.TrimRight(number, "af"), variant)
		for _, macro := range byArch[arch] {
			name, value, hasValue := strings.Cut(macro, "=")
			if !hasValue {
				value = "1"
			}
			bare, _, _ := strings.Cut(name, "(")
			text = fmt.Appendf(text, "#undef %s\n#define %s %s\n", bare, name, value)
		}
		text = append(text, "#endif\n"...)
	}
	return text
}
