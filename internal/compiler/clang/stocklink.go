package clang

import (
	"context"
	"slices"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/planner"
)

// stockLinkCommand is a link by the driver alone, up to its operands.
func (d *Driver) stockLinkCommand(ctx context.Context, l planner.Link, operands []string) ([]string, error) {
	l.Codegen = d.supported(l.Codegen)
	var more []string
	for _, arch := range l.Archs {
		more = append(more, onlyFor(arch, inheritedFlags(l, arch).Words())...)
	}
	if !l.RDC || l.Legacy {
		return slices.Concat(d.linkFlags(l), more, operands), nil
	}
	if l.Compress {
		compresses, err := d.hasOption(ctx, linkerWrapper, "--compress")
		if err != nil {
			return nil, err
		}
		if l.Compress = false; compresses {
			more = append(more, "-Wl,--compress")
		}
	}
	// Else clang 19 drops the device code of archives, where no object has any.
	return slices.Concat(d.linkFlags(l), more, []string{"-Wl,--whole-archive"}, operands, []string{"-Wl,--no-whole-archive"}), nil
}

// StockLink implements driver.StockLinker. The device command lacks its arch and input.
func (d *Driver) StockLink(ctx context.Context, l planner.Link, objects, libraries []string, output string) (device, host []string, err error) {
	if l.RDC && !d.supported(l.Codegen).Legacy {
		device = withoutPrefixed(d.linkFlags(planner.Link{Codegen: l.Codegen, DeviceFlags: l.DeviceFlags}), "--offload-arch=")
		device = slices.Concat(device, deviceLinkFlags(l.Flags), []string{"-shared", "-o", output})
	}
	host, err = d.stockLinkCommand(ctx, l, slices.Concat(objects, libraries))
	return device, slices.Concat(host, prefixed("-L", l.LibDirs), prefixed("-l", l.Libs), l.Flags, []string{"-o", output}), err
}

// StockMerge implements driver.StockLinker.
func (d *Driver) StockMerge(ctx context.Context, l planner.Link, objects, libraries []string, output string) (device, host []string, err error) {
	return d.StockLink(ctx, partialLink(l), objects, libraries, output)
}

// partialLink is the link that makes a sealed archive's one object.
func partialLink(l planner.Link) planner.Link {
	l.OpenMP = false // its runtime is for the final link
	return planner.Link{
		Codegen: l.Codegen, DeviceFlags: l.DeviceFlags, Flags: append(deviceLinkFlags(l.Flags), "-r", "-nostdlib", "-no-hip-rt"),
	}
}

// deviceLinkFlags keeps the link flags that can bear on device code.
func deviceLinkFlags(flags []string) []string {
	return cmdline.GCC.Parse(flags).With(cmdline.DeviceLink | cmdline.Arch).Words()
}
