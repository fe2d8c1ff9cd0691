// Package inventory gathers what `hipbuild probe` reports: GPUs and toolchains.
package inventory

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/cacheconfig"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/probe"
)

// Options say where the GPUs are looked for: by default, on this machine.
type Options struct {
	From  string // a file of saved output, or "-" for Stdin
	Stdin io.Reader
	Slurm bool
}

// Inventory is the format of `probe --json`.
type Inventory struct {
	Version int `json:"version"`
	probe.Survey
	Toolchains map[gpu.Vendor]Toolchain `json:"toolchains"` // always this machine's
}

// Toolchain is empty where none was found.
type Toolchain struct {
	Compiler     string   `json:"compiler,omitempty"`
	Version      string   `json:"version,omitempty"`
	Flags        []string `json:"flags,omitempty"` // valid at compile and link, with no -x and no arch
	HostCompiler string   `json:"host_compiler,omitempty"`
	HostFlags    []string `json:"host_flags,omitempty"`
	HIPVersion   string   `json:"hip_version,omitempty"`
	Archs        []string `json:"archs,omitempty"`
}

// Take finds the GPUs, and the toolchains that a build in the current folder would start from.
func Take(ctx context.Context, options Options) (*Inventory, error) {
	survey, err := options.survey(ctx)
	if err != nil {
		return nil, err
	}
	found := &Inventory{Version: probe.SurveyVersion, Survey: survey, Toolchains: map[gpu.Vendor]Toolchain{}}
	if found.GPUs == nil {
		found.GPUs = []probe.GPU{}
	}

	project := &manifest.Project{}
	if path, err := manifest.Find("."); err == nil {
		if loaded, err := manifest.Load(path, manifest.Options{}); err == nil {
			project = loaded
		} else {
			found.Warnings = append(found.Warnings, path+" does not load, so its toolchains are not used")
		}
	}
	cacheOptions, err := cacheconfig.Resolve(project.Cache)
	if err != nil {
		return nil, err
	}
	view := files.Open(filepath.Join(cacheOptions.Dir, "memo"))
	defer view.Close()
	for _, vendor := range []gpu.Vendor{gpu.AMD, gpu.NVIDIA} {
		found.Toolchains[vendor], err = findToolchain(ctx, view, project, vendor)
		if err != nil && !errors.Is(err, toolchain.ErrNotFound) {
			found.Warnings = append(found.Warnings, err.Error())
		}
	}
	return found, ctx.Err()
}

// survey remembers nothing, since people probe when they doubt what is there.
func (o Options) survey(ctx context.Context) (s probe.Survey, err error) {
	switch {
	case o.Slurm:
		return probe.Slurm(ctx, files.Open(""))
	case o.From == "":
		// One vendor's broken driver must not hide the rest.
		if s, err = probe.Local(ctx, files.Open("")); err != nil {
			s.Warnings = append(s.Warnings, err.Error())
		}
		return s, ctx.Err()
	}
	data, err := o.readSaved()
	if err == nil {
		s, err = probe.Saved(data)
	}
	if cause := new(os.PathError); errors.As(err, &cause) {
		err = cause.Err
	}
	if err != nil {
		return s, diag.Usage(fmt.Errorf("%s: %w", o.From, err))
	}
	return s, nil
}

func (o Options) readSaved() ([]byte, error) {
	input := o.Stdin
	if o.From != "-" {
		file, err := os.Open(o.From)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		input = file
	}
	const largest = 256 << 20 // far above scontrol's output on the largest cluster
	data, err := io.ReadAll(io.LimitReader(input, largest+1))
	if len(data) > largest {
		err = fmt.Errorf("larger than the limit of %d MiB", largest>>20)
	}
	return data, err
}

func findToolchain(ctx context.Context, view *files.View, project *manifest.Project, vendor gpu.Vendor) (Toolchain, error) {
	named, err := project.Toolchain(string(vendor))
	if err != nil {
		return Toolchain{}, err
	}
	if vendor == gpu.AMD {
		t, err := toolchain.FindAMD(ctx, view, toolchain.Overrides(named), nil)
		if err != nil {
			return Toolchain{}, err
		}
		return Toolchain{t.Compiler, t.Version, t.Flags, t.HostCompiler, t.HostFlags, t.HIPVersion, t.Archs}, nil
	}
	find := toolchain.FindNVIDIA
	if workspace.MayBePlainCUDA(project) {
		find = toolchain.FindCUDA
	}
	t, err := find(ctx, view, toolchain.Overrides(named), nil)
	if err != nil {
		return Toolchain{}, err
	}
	return Toolchain{t.Compiler, t.Version, t.Flags, t.HostCompiler, t.HostFlags, t.HIPVersion, t.Archs}, nil
}
