package builder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/onefile"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// VendorPart is what a build made for one vendor.
type VendorPart struct {
	Vendor gpu.Vendor
	Archs  []string
	// Files holds the executable and then the shared libraries to carry along,
	// each named by its path from the vendor's folder: "bin/md", "lib/libf.so".
	Files []runner.Input
}

// PackOneFile makes the one-file program of a target. compiler is a gcc or clang
// driver for the host. Where a node suits several parts, the first is started.
func PackOneFile(ctx context.Context, r *runner.Runner, target, compiler string, parts []VendorPart) (runner.Artifact, error) {
	starter, err := compileStarter(ctx, r, compiler)
	if err != nil {
		return runner.Artifact{}, err
	}
	action := &runner.Action{
		Label:   runner.Label{Kind: runner.Package, Target: target, Subject: target},
		Salt:    []string{"onefile.Pack", onefile.Version},
		Inputs:  []runner.Input{{Name: "starter", File: starter}},
		Outputs: []string{"packed"},
		Local:   true,
		Func:    func(_ context.Context, work string) error { return packFolder(work, parts) },
	}
	for _, part := range parts {
		processors, err := onefile.Program{Vendor: part.Vendor, Archs: part.Archs}.Processors()
		if err != nil {
			return runner.Artifact{}, err
		}
		if len(part.Files) == 0 {
			return runner.Artifact{}, fmt.Errorf("%s has no %s program to pack", target, part.Vendor)
		}
		action.Salt = append(action.Salt, string(part.Vendor), strings.Join(part.Archs, " "), processors)
		for i, f := range part.Files {
			action.Salt = append(action.Salt, f.Name)
			action.Inputs = append(action.Inputs, runner.Input{Name: part.inputName(i), File: f.File})
		}
	}
	result, err := r.Run(ctx, action)
	return result.Files["packed"], err
}

func (p VendorPart) inputName(i int) string { return fmt.Sprintf("%s-%d", p.Vendor, i) }

func compileStarter(ctx context.Context, r *runner.Runner, compiler string) (runner.Artifact, error) {
	action := &runner.Action{
		Label: runner.Label{Kind: runner.Package, Subject: "starter"},
		// --as-needed drops the C++ library that a C++ driver adds.
		Commands: [][]string{{compiler, "-Wl,--as-needed", "-x", "c", "-std=gnu11", "-O1", "-s", "starter.c", "-o", "starter"}},
		Outputs:  []string{"starter"},
		Local:    true,
	}
	entries, err := onefile.StarterSources.ReadDir("starter")
	if err != nil {
		return runner.Artifact{}, err
	}
	for _, entry := range entries {
		source, err := onefile.StarterSources.ReadFile("starter/" + entry.Name())
		if err != nil {
			return runner.Artifact{}, err
		}
		action.Inputs = append(action.Inputs, runner.Input{Name: entry.Name(), File: r.Bytes(source)})
	}
	result, err := r.Run(ctx, action)
	return result.Files["starter"], err
}

func packFolder(work string, parts []VendorPart) error {
	starter, err := os.ReadFile(filepath.Join(work, "starter"))
	if err != nil {
		return err
	}
	var programs []onefile.Program
	for _, part := range parts {
		program := onefile.Program{Vendor: part.Vendor, Archs: part.Archs}
		for i, f := range part.Files {
			data, err := os.ReadFile(filepath.Join(work, part.inputName(i)))
			if err != nil {
				return err
			}
			program.Files = append(program.Files, onefile.File{Path: f.Name, Data: data})
		}
		programs = append(programs, program)
	}
	out, err := os.OpenFile(filepath.Join(work, "packed"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	return errors.Join(onefile.Write(out, starter, programs), out.Close())
}
