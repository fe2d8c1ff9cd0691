package nvcc

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/hostcc"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// build runs a command line of the upper layer, split unless that is refused or
// stock is set. p holds all but the parsed command and its jobs.
func (d *Driver) build(ctx context.Context, p *pipeline, command func(output string) []string) (runner.Artifact, error) {
	line, opened, err := d.expand(command(resultName))
	if err == nil {
		p.inv, err = d.newInvocation(d.tc.Compiler, line)
	}
	if err == nil {
		p.inv.optionsFiles = opened
		p.jobs, err = d.jobs(ctx, p.label, p.inv)
	}
	var result runner.Result
	if err == nil && !d.stock {
		result, err = d.run(ctx, p)
	}
	if cause := cmdline.AsCannotSplit(err); cause != nil {
		d.r.Log().Info("running nvcc whole and uncached", "subject", p.label.Subject, "reason", cause.Error())
		p.jobs = nil
	} else if err != nil || !d.stock {
		return result.Files[resultName], err
	}
	a, err := d.whole(ctx, p, command(runner.Work+"/"+resultName))
	if err != nil {
		return runner.Artifact{}, err
	}
	result, err = d.r.Run(ctx, a)
	return result.Files[resultName], err
}

// whole returns the action that leaves a command to nvcc. Only an understood
// job list tells what it depends on, so without one it is not cached.
func (d *Driver) whole(ctx context.Context, p *pipeline, command []string) (*runner.Action, error) {
	label := p.label.With(runner.WholeDriver, p.label.Arch, p.label.Step)
	a := &runner.Action{Label: label, InProject: true, Uncached: true}
	if p.jobs != nil {
		var err error
		if a, err = d.askNVCC(ctx, label, p.inv); err != nil {
			return nil, err
		}
		if err := d.dependOnJobs(ctx, a, p); err != nil {
			return nil, err
		}
		// Without a folder of its own, nvcc writes a process ID into the object.
		command = append(command, "--keep", "--keep-dir", runner.Work, forward("-Xcompiler", hostcc.HideWork))
		if a.Discover != nil {
			command = append(command, "-MD", "-MF", runner.Work+"/"+wholeDepfile)
		}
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
	a.Commands, a.Outputs = [][]string{command}, []string{resultName}
	if p.jobs == nil {
		d.host.KeepSideFiles(a, resultName, objectName(label.Subject))
	}
	return a, nil
}

const wholeDepfile = "nvcc.d"

func (d *Driver) dependOnJobs(ctx context.Context, a *runner.Action, p *pipeline) error {
	a.Salt = append(append(a.Salt, p.jobs.digest), d.foldersShown(p)...)
	a.Reads = slices.Concat(a.Reads, p.inv.optionsFiles, d.libdevice(p.jobs))
	for _, st := range p.jobs.steps {
		if st.tool != embed {
			a.Tools = append(a.Tools, st.args[0])
		}
		switch st.tool {
		case nvlink:
			a.Reads = append(a.Reads, d.tc.LibDir+"/libcudadevrt.a")
			if dir := valueOf(st.args, "-nvvmpath"); dir != "" {
				a.Reads = append(a.Reads, d.libnvvm(dir)...)
			}
		case preprocess:
			host, err := d.host.Describe(ctx, st.args)
			if err != nil {
				return err
			}
			a.Discover = func(work string) (runner.Consulted, error) {
				return d.host.Consulted(work, wholeDepfile, st.args, host)
			}
		default:
		}
	}
	return nil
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
