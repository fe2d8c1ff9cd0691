// Package install copies a built project into a prefix that can be moved
// afterwards, and describes its libraries to CMake.
package install

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/cmake"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/builder"
	"github.com/hipbuild/hipbuild/internal/app/jit"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

// installer gathers everything before it writes anything, so that a clash leaves the prefix as it was.
type installer struct {
	*workspace.Workspace
	plan  *planner.Plan
	cmake cmake.Package
	// Both are keyed by the path below the prefix.
	copies  map[string]string
	written map[string][]byte
}

// Run builds the targets named, or all but the tests, and installs them with
// the libraries that they need. It returns the files installed.
func Run(ctx context.Context, w *workspace.Workspace, prefix string, named []string) ([]string, error) {
	if len(named) == 0 {
		for _, t := range w.Project.Targets {
			if !t.Test && slices.ContainsFunc(w.GPUs.Vendors(), func(v gpu.Vendor) bool { return t.Builds(string(v)) }) {
				named = append(named, t.Name)
			}
		}
	}
	plan, err := w.Plan(ctx, named)
	if err != nil {
		return nil, err
	}
	report, err := builder.Builder{Workspace: w}.Build(ctx, named)
	if err != nil {
		return nil, err
	}
	release, err := w.Lock(ctx)
	if err != nil {
		return nil, err
	}
	defer release()

	in := &installer{Workspace: w, plan: plan, copies: map[string]string{}}
	in.cmake = cmake.Package{Project: w.Project.Name, Version: w.Project.Version, GPUs: w.GPUs, Libraries: map[gpu.Vendor][]cmake.Library{}}
	for _, name := range named {
		if program := report.Program(name); program != "" {
			if err := in.add(filepath.Join("bin", filepath.Base(program)), program); err != nil {
				return nil, err
			}
		}
	}
	if err := in.addLibraries(named); err != nil {
		return nil, err
	}
	if err := in.addCodeObjects(); err != nil {
		return nil, err
	}
	return in.write(ctx, prefix)
}

func (in *installer) add(name, source string) error {
	if other, taken := in.copies[name]; taken && other != source {
		first, err := os.ReadFile(other)
		if err != nil {
			return err
		}
		if second, err := os.ReadFile(source); err != nil || !bytes.Equal(first, second) {
			return fmt.Errorf("%s and %s would both be installed as %s; rename one of them", other, source, name)
		}
	}
	in.copies[name] = source
	return nil
}

// place is where a file of build/<profile>/<vendor>/ goes. One vendor's keep
// their paths, which is what their run paths expect. Two vendors' programs
// carry their libraries along, so those can go into lib/<vendor>/.
func (in *installer) place(vendor gpu.Vendor, file string) string {
	if len(in.GPUs.Vendors()) == 1 {
		return file
	}
	elsewhere := func(t *manifest.Target) bool {
		return t.Kind == manifest.Shared && !strings.HasPrefix(t.File(), "lib/")
	}
	if !slices.ContainsFunc(in.Project.Targets, elsewhere) {
		file = strings.TrimPrefix(file, "lib/")
	}
	return filepath.Join("lib", string(vendor), file)
}

func (in *installer) addLibraries(named []string) error {
	for _, vendor := range in.GPUs.Vendors() {
		for _, t := range in.plan.Targets {
			if t.Vendor != vendor {
				continue
			}
			var err error
			if t.Kind != manifest.Executable && t.Output != "" {
				err = in.add(in.place(vendor, in.Project.Target(t.Name).File()), in.Abs(t.Output))
			}
			if err == nil {
				err = in.addPrebuiltShared(t)
			}
			if err != nil {
				return err
			}
		}
		var err error
		if in.cmake.Libraries[vendor], err = in.describeLibraries(vendor, named); err != nil {
			return err
		}
	}
	in.written = in.cmake.Files()
	return nil
}

func (in *installer) addCodeObjects() error {
	for _, t := range in.plan.Targets {
		if t.Kind != manifest.CodeObject {
			continue
		}
		dir := filepath.Join(in.Abs(in.VendorDir(t.Vendor)), "code")
		index, err := jit.ReadIndex(dir, t.Name)
		if err != nil {
			return err
		}
		for _, file := range index.Files() {
			in.copies[filepath.Join(codeFolder(t.Vendor), file)] = filepath.Join(dir, file)
		}
	}
	return nil
}

func codeFolder(vendor gpu.Vendor) string {
	return filepath.Join("share", "hipbuild", string(vendor), "code")
}
