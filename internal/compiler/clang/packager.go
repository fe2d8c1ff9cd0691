package clang

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

const (
	blankPackage = "blank"
	// bitcodeMagic starts each stand-in image, since the packager tells an image's kind by it.
	bitcodeMagic = "BC\xc0\xde"
)

// fillPackage spares the packager's action its process. The packager runs once for all
// sources, on stand-ins that hold their own names, and a puts the real images in their place.
//
// a also leaves each arch's image in a file of its own, so that a device link is keyed on its arch alone.
func (c *compilation) fillPackage(ctx context.Context, a *runner.Action, j job) error {
	name, fills := j.output(), !slices.ContainsFunc(c.plan.passes, func(pass devicePass) bool {
		return len(pass.then) > 0 || !slices.Contains(pass.parse.job, "-emit-llvm-bc")
	})
	if fills {
		standIns := map[string]runner.Artifact{}
		for _, input := range j.inputs() {
			standIns[input] = c.r.Bytes([]byte(bitcodeMagic + input))
		}
		label := runner.Label{Kind: runner.Query, Vendor: c.Label.Vendor, Subject: filepath.Base(j[0]), Step: digestOf(j...)[:12]}
		blank, err := c.output(ctx, c.jobAction(label, standIns, j), name)
		if err != nil {
			return err
		}
		a.Commands, a.Inputs = nil, append(a.Inputs, runner.Input{Name: blankPackage, File: blank})
	}
	for _, pass := range c.plan.passes {
		a.Outputs = append(a.Outputs, deviceFile+pass.arch)
	}
	a.Func = func(_ context.Context, work string) error {
		if fills {
			if err := replaceStandIns(work, name); err != nil {
				return err
			}
		}
		images, err := readPackage(work, name)
		for i := 0; err == nil && i < len(images); i++ {
			err = os.WriteFile(filepath.Join(work, deviceFile+images[i].Arch), images[i].Alone(), 0o666)
		}
		return err
	}
	return nil
}

func replaceStandIns(work, output string) error {
	blank, err := os.ReadFile(filepath.Join(work, blankPackage))
	if err != nil {
		return err
	}
	filled, err := fatbin.RefillOffloads(blank, func(image fatbin.Offload) ([]byte, error) {
		return os.ReadFile(filepath.Join(work, strings.TrimPrefix(string(image.Data), bitcodeMagic)))
	})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(work, output), filled, 0o666)
}

func readPackage(work, name string) ([]fatbin.Offload, error) {
	data, err := os.ReadFile(filepath.Join(work, name))
	if err != nil {
		return nil, err
	}
	return fatbin.OffloadImages(data)
}
