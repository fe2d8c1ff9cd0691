package clang

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

const (
	imageName = "image"
	idsName   = "image-ids"
)

// image is one arch's finished device code.
type image struct {
	file runner.Artifact
	ids  bundleIDs
}

// bundleIDs name a bundle's empty entry for the host, and one image. Their spelling changes between versions.
type bundleIDs struct{ host, device string }

// usualIDs are for code that no job of the driver bundles.
func usualIDs(arch string) bundleIDs {
	if arch == spirvArch {
		return bundleIDs{"host-x86_64-unknown-linux-gnu", "hip-spirv64-amd-amdhsa--" + arch}
	}
	return bundleIDs{"host-x86_64-unknown-linux-gnu", "hipv4-amdgcn-amd-amdhsa--" + arch}
}

func parseIDs(list string) (ids bundleIDs) {
	ids.host, ids.device, _ = strings.Cut(list, ",")
	return ids
}

// takeImage has an action leave, in place of its outputs, an arch's code from the bundle in holder, and the IDs there.
func takeImage(a *runner.Action, holder, arch string) {
	a.Outputs = []string{imageName, idsName}
	a.Func = func(_ context.Context, work string) error {
		return fatbin.WithMapped(filepath.Join(work, holder), func(data []byte) error {
			code, ids, err := findImage(data, arch)
			if err == nil {
				err = os.WriteFile(filepath.Join(work, idsName), []byte(ids.host+","+ids.device), 0o666)
			}
			if err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(work, imageName), code, 0o666)
		})
	}
}

// findImage looks into a bundle, or into a linked file that holds one.
func findImage(data []byte, arch string) (code []byte, ids bundleIDs, err error) {
	if fatbin.IsELF(data) {
		if data, err = fatbin.Section(data, fatbinSection); err != nil {
			return nil, ids, err
		}
	}
	bundles, err := fatbin.ParseBundles(data)
	for _, bundle := range bundles {
		for _, entry := range bundle.Entries {
			// Inputs that leave a feature open give a second image, of themselves alone.
			if entry.Kind() == "host" {
				ids.host = entry.ID
			} else if code == nil || entry.Target() == arch {
				code, ids.device = entry.Data, entry.ID
			}
		}
	}
	if err == nil && (code == nil || ids.host == "") {
		err = fmt.Errorf("the device link for %s made no code", arch)
	}
	return code, ids, err
}

// runForImage runs an action that takeImage has prepared.
func (d *Driver) runForImage(ctx context.Context, a *runner.Action) (image, error) {
	result, err := d.r.Run(ctx, a)
	if err != nil || d.r.DryRun() {
		return image{result.Files[imageName], usualIDs(a.Arch)}, err
	}
	ids, err := d.r.Read(ctx, result.Files[idsName])
	return image{result.Files[imageName], parseIDs(string(ids))}, err
}

// bundle packs images, by arch, as the driver does.
func (d *Driver) bundle(ctx context.Context, label runner.Label, images map[string]image, compress []string) (runner.Artifact, error) {
	const name = "bundle.hipfb"
	a := &runner.Action{Label: label.With(runner.Bundle, "", "bundle"), Outputs: []string{name}}
	archs := slices.Sorted(maps.Keys(images))
	targets, inputs := []string{images[archs[0]].ids.host}, []string{"-input=/dev/null"}
	for _, arch := range archs {
		targets, inputs = append(targets, images[arch].ids.device), append(inputs, "-input="+arch)
		a.Inputs = append(a.Inputs, runner.Input{Name: arch, File: images[arch].file})
	}
	a.Commands = [][]string{slices.Concat(
		[]string{d.tool(bundler), "-type=o", "-bundle-align=4096", "-targets=" + strings.Join(targets, ","), "-output=" + name}, inputs, compress)}
	return d.output(ctx, a, name)
}

func isCompressFlag(arg string) bool {
	name := strings.TrimLeft(arg, "-")
	return name != arg && (name == "compress" || strings.HasPrefix(name, "compression-level="))
}

// compressFlags picks a job's flags for compression, and spells them for the bundler.
func compressFlags(args []string) (flags []string) {
	for _, arg := range args {
		if isCompressFlag(arg) {
			flags = append(flags, "-"+strings.TrimLeft(arg, "-"))
		}
	}
	return flags
}
