package clang

import (
	"context"
	"slices"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/planner"
)

// StockLink implements driver.StockLinker. The device command lacks its arch and input.
func (d *Driver) StockLink(_ context.Context, l planner.Link, objects, libraries []string, output string) (device, host []string, err error) {
	operands := slices.Concat(objects, libraries)
	if l.RDC && !l.Legacy {
		// Else clang 19 drops the device code of archives, where no object has any.
		operands = slices.Concat([]string{"-Wl,--whole-archive"}, operands, []string{"-Wl,--no-whole-archive"})
		device = withoutPrefixed(d.linkFlags(planner.Link{Codegen: l.Codegen}), "--offload-arch=")
		device = slices.Concat(device, deviceLinkFlags(l.Flags), []string{"-shared", "-o", output})
	}
	return device, slices.Concat(d.linkFlags(l), operands, prefixed("-L", l.LibDirs), prefixed("-l", l.Libs), l.Flags, []string{"-o", output}), nil
}

// StockMerge implements driver.StockLinker.
func (d *Driver) StockMerge(ctx context.Context, l planner.Link, objects, libraries []string, output string) (device, host []string, err error) {
	l = planner.Link{Codegen: l.Codegen, Flags: append(deviceLinkFlags(l.Flags), "-r", "-nostdlib", "-no-hip-rt")}
	l.OpenMP = false // its runtime is for the final link
	return d.StockLink(ctx, l, objects, libraries, output)
}

// deviceLinkFlags keeps the link flags that can bear on device code.
func deviceLinkFlags(flags []string) []string {
	return cmdline.GCC.Parse(flags).With(cmdline.DeviceLink | cmdline.Arch).Words()
}
