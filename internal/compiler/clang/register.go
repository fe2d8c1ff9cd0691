package clang

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// register links the relocatable device code, if there is any, and adds the
// object that holds and registers it to the host's inputs.
func (l *linking) register(ctx context.Context) error {
	if l.form == hostOnly {
		return checkDeviceCodeSize(l.label.Subject, l.finished)
	}
	archs, err := l.archs, error(nil)
	if l.typed {
		archs, err = l.typedArchs(ctx)
		l.typedFor = archs
	}
	for i := 0; err == nil && i < len(archs); i++ { // before any link starts
		err = l.checkCodeFor(archs[i])
	}
	if err != nil {
		return err
	}
	linked := make([]linkedImage, len(archs))
	err = l.r.Parallel(ctx, len(archs), func(ctx context.Context, i int) (err error) {
		linked[i], err = l.deviceLink(ctx, archs[i])
		return err
	})
	if err != nil {
		return err
	}
	images := map[string]image{}
	for i, arch := range archs {
		images[arch] = linked[i].image
	}
	compress := linked[0].compress
	if l.compress && compress == nil {
		compress = []string{"-compress"}
	}
	bundle, err := l.bundle(ctx, l.label, images, compress)
	if err != nil {
		return err
	}
	if err := checkDeviceCodeSize(l.label.Subject, l.finished+bundle.Size); err != nil {
		return err
	}
	registration := l.registrationNew
	if l.form == bundled {
		registration = l.registrationOld
	}
	object, err := registration(ctx, linked[0].hostTriple, bundle)
	l.hostFiles = append(l.hostFiles, runner.Input{Name: registrationName, File: object})
	return err
}

// registrationNew has the wrapper write its registration code around a
// placeholder, which is the same for every link, and swaps in the bundle.
// In a dry run the wrapper starts no program, and wraps whatever lies where the bundler would have written.
func (l *linking) registrationNew(ctx context.Context, hostTriple string, bundle runner.Artifact) (runner.Artifact, error) {
	const code, packed, saved = "empty.o", "empty.out", "blank.hip.image.wrapper.o"
	blank, err := l.output(ctx, &runner.Action{
		Label: l.label.With(runner.Bundle, "", "registration"),
		Commands: [][]string{
			{l.packager(), "-o", packed, imageFlag + code + ",triple=amdgcn-amd-amdhsa,arch=gfx900,kind=hip"},
			{l.tool(linkerWrapper), "--host-triple=" + hostTriple, "--linker-path=/bin/true", "--dry-run", "--save-temps", "-o", "blank", packed},
		},
		Inputs: []runner.Input{{Name: code, File: l.r.Bytes(emptyObject())}},
		Before: func(work string) error {
			return os.WriteFile(filepath.Join(work, "blank.hipfb"), []byte(placeholder), 0o666)
		},
		Stderr: "commands", Outputs: []string{saved},
	}, saved)
	if err != nil {
		return runner.Artifact{}, err
	}
	return l.swapSection(ctx, l.label, blank, fatbinSection, bundle)
}

// registrationOld defines the symbols through which each object of the old
// driver finds the bundle and its handle. They all stand for the same two.
func (l *linking) registrationOld(ctx context.Context, hostTriple string, bundle runner.Artifact) (runner.Artifact, error) {
	const list, source = "symbols", "registration.s"
	symbols := &runner.Action{
		Label: l.label.With(runner.Bundle, "", "symbols"), Commands: [][]string{{l.tool("llvm-nm"), "--undefined-only", "-j", "--quiet"}},
		InProject: true, Inputs: l.hostFiles, Stdout: list, Outputs: []string{source},
		Func: func(_ context.Context, work string) error {
			names, err := os.ReadFile(filepath.Join(work, list))
			if err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(work, source), []byte(registrationAssembly(strings.Fields(string(names)))), 0o666)
		},
	}
	for _, in := range l.device {
		if symbols.Commands[0] = append(symbols.Commands[0], in.path); !strings.HasPrefix(in.path, runner.Work) {
			symbols.Reads = append(symbols.Reads, in.path)
		}
	}
	assembly, err := l.output(ctx, l.withResponseFile(symbols), source)
	if err != nil {
		return runner.Artifact{}, err
	}
	return l.output(ctx, &runner.Action{
		Label:    l.label.With(runner.Bundle, "", "registration"),
		Commands: [][]string{{l.tool("clang"), "-cc1as", "-triple", hostTriple, "-filetype", "obj", "-o", registrationName, source}},
		Inputs:   []runner.Input{{Name: source, File: assembly}, {Name: "bundle", File: bundle}},
		Outputs:  []string{registrationName},
	}, registrationName)
}

func registrationAssembly(undefined []string) string {
	var out strings.Builder
	undefined = slices.Compact(slices.Sorted(slices.Values(undefined)))
	for _, part := range []struct{ symbol, section, content string }{
		{"__hip_gpubin_handle", `.hip_gpubin_handle,"aw"` + "\n.p2align 3", ".zero 8"},
		{"__hip_fatbin", `.hip_fatbin,"a",@progbits` + "\n.p2align 12", `.incbin "bundle"`},
	} {
		fmt.Fprintf(&out, ".section %s\n", part.section)
		for _, name := range undefined {
			if id, found := strings.CutPrefix(name, part.symbol); found && strings.Trim(id, "_0123456789abcdef") == "" {
				fmt.Fprintf(&out, ".globl %[1]s\n.protected %[1]s\n.type %[1]s,@object\n%[1]s:\n", name)
			}
		}
		fmt.Fprintln(&out, part.content)
	}
	return out.String() + ".section .note.GNU-stack,\"\",@progbits\n"
}
