package nvcc

import (
	"context"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/hostcc"
	"github.com/hipbuild/hipbuild/planner"
)

// StockLink implements driver.StockLinker. The device command's output joins the objects of the host's.
func (d *Driver) StockLink(ctx context.Context, l planner.Link, objects, libraries []string, output string) (device, host []string, err error) {
	if host, err = d.linkStart(ctx, l); err != nil {
		return nil, nil, err
	}
	_, flags := splitLinkFlags(l.Flags)
	open, end := groupAround(flags)
	host = slices.Concat(withoutWork(host), open, objects, flags, libraries, d.namedLibraries(l), end, []string{"-o", output})
	return d.stockDeviceLink(l, objects, libraries, output), host, nil
}

// StockMerge implements driver.StockLinker.
func (d *Driver) StockMerge(ctx context.Context, l planner.Link, objects, libraries []string, output string) (device, host []string, err error) {
	host, compiler, err := d.hostLinker(ctx, l)
	if err != nil {
		return nil, nil, err
	}
	if host = append(withoutWork(host), "-r", "-nostdlib"); compiler.LTOPlugin != "" {
		host = append(host, "-flinker-output=nolto-rel")
	}
	host = slices.Concat(host, objects, libraries, []string{d.tc.LibDir + "/libcudadevrt.a", "-o", output})
	return d.stockDeviceLink(l, objects, libraries, output), host, nil
}

func withoutWork(command []string) []string {
	return slices.DeleteFunc(command, func(flag string) bool { return flag == hostcc.HideWork })
}

func (d *Driver) stockDeviceLink(l planner.Link, objects, libraries []string, output string) []string {
	if !l.RDC {
		return nil
	}
	archives := slices.DeleteFunc(slices.Clone(libraries), func(path string) bool { return !isLinkInput(path) })
	lto := l.DeviceLTO && !isPortable(linkedArchs(l)[0]) // for PTX alone, the objects hold no LTO IR
	return slices.Concat(d.deviceLinkCommand(l, lto), objects, archives, []string{"-o", output})
}

// linkStart is the host's link command up to its inputs.
func (d *Driver) linkStart(ctx context.Context, l planner.Link) ([]string, error) {
	command, _, err := d.hostLinker(ctx, l)
	if l.OpenMP {
		command = append(command, "-fopenmp")
	}
	if l.Shared {
		command = append(command, "-shared", "-Xlinker", "-soname="+l.Name)
	}
	for _, dir := range l.LibDirs {
		command = append(command, "-L"+dir)
	}
	for _, dir := range l.RunPaths {
		command = append(command, "-Xlinker", "-rpath="+dir)
	}
	return command, err
}

// deviceLinkCommand lacks its inputs and output.
func (d *Driver) deviceLinkCommand(l planner.Link, lto bool, mode ...string) []string {
	var fromCompiles cmdline.Line
	for _, target := range l.DeviceFlags {
		for _, arg := range cmdline.NVCC.Parse(target.All).With(cmdline.Codegen) {
			// Of two that conflict the later counts, so one that is repeated moves to the end.
			fromCompiles = append(slices.DeleteFunc(fromCompiles, func(other cmdline.Arg) bool { return other.Name == arg.Name && other.Value == arg.Value }), arg)
		}
	}
	flags, _ := splitLinkFlags(append(fromCompiles.Words(), l.Flags...))
	if lto {
		flags = append(flags, "-dlto")
	}
	if at := slices.Index(d.tc.Flags, "-ccbin"); at >= 0 {
		flags = append(flags, d.tc.Flags[at:at+2]...)
	}
	return slices.Concat([]string{d.tc.Compiler, "-dlink"}, mode, exactly(linkedArchs(l)...), d.compression(l.Codegen), flags, privateModules())
}

// privateModules keeps a device link's registration, and the modules that it takes
// from archives, inside one program or library. Else a shared library that links
// the same archive answers for them, and the program's first launch fails with
// "invalid resource handle". -fvisibility misses the modules, which nvcc's
// link.stub only declares, so the attribute goes in through the name of their type.
func privateModules() []string {
	return []string{
		"-Xcompiler=-fPIC", "-Xcompiler=-fvisibility=hidden", "-Xcompiler=-Wno-attributes",
		`-D__fatBinC_Wrapper_t=__hiddenWrapper __attribute__((visibility("hidden")))`,
	}
}

// linkedArchs leaves out PTX: each object keeps its own, and the GPU's driver links them at load.
func linkedArchs(l planner.Link) []string {
	if archs := slices.DeleteFunc(slices.Clone(l.Archs), isPortable); len(archs) > 0 {
		return archs
	}
	return l.Archs[:1]
}

// groupAround lets archives need each other in any order, as nvcc does. Groups do not nest.
func groupAround(flags []string) (open, end []string) {
	if joined := strings.Join(flags, " "); strings.Contains(joined, "-start-group") || strings.Contains(joined, "-(") {
		return nil, nil
	}
	return []string{"-Wl,--start-group"}, []string{"-Wl,--end-group"}
}

// namedLibraries are the link's own and the CUDA runtime's.
func (d *Driver) namedLibraries(l planner.Link) (args []string) {
	for _, name := range l.Libs {
		args = append(args, "-l"+name)
	}
	args = append(args, "-L"+d.tc.LibDir, "-L"+d.tc.LibDir+"/stubs", "-lcudadevrt", "-lcudart_static", "-lrt", "-lpthread", "-ldl")
	if d.r.Files().Exists(d.tc.LibDir + "/stubs/libcuda.so") { // HIP's module and context calls are the GPU driver's
		args = append(args, "-Wl,--push-state,--as-needed", "-lcuda", "-Wl,--pop-state")
	}
	return args
}
