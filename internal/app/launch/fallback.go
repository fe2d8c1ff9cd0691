package launch

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/compiler/linkinputs"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
)

const newDriver = "--offload-new-driver"

// fallBack is the command as it was typed, with one exception: it must agree
// on the offload driver with the rest of its build, which did not fall back.
func (l *launcher) fallBack(ctx context.Context) []string {
	args := l.expanded
	if args == nil || namesDriver(args) || !slices.Contains(args, "-fgpu-rdc") && !slices.Contains(args, "--hip-link") {
		return l.typed
	}
	var compiles, links bool
	for i := 1; i < len(args); {
		r, value, used := readOption(args[i:])
		if r == makesNoObject {
			return l.typed
		}
		compiles = compiles || r == input && inputRole(value, "") == source
		links = links || r == input && inputRole(value, "") == linkInput
		i += used
	}
	if compiles && needsNewDriver(args) || links && holdsNewDriverCode(args) {
		if clang, _, _ := toolchain.Describe(ctx, l.view, args[0]); clang != nil && clang.Major >= firstWithNewDriver {
			return append(slices.Clone(l.typed), newDriver)
		}
	}
	return l.typed
}

// firstWithNewDriver is the first clang whose new offload driver links HIP.
const firstWithNewDriver = 19

func namesDriver(args []string) bool {
	return slices.Contains(args, newDriver) || slices.Contains(args, "--no-offload-new-driver")
}

// needsNewDriver knows the combination that the old offload driver cannot link from an archive.
func needsNewDriver(args []string) bool {
	var rdc, lto bool
	for _, arg := range args {
		switch {
		case arg == "-fgpu-rdc" || arg == "-fno-gpu-rdc":
			rdc = arg == "-fgpu-rdc"
		case arg == "-flto" || strings.HasPrefix(arg, "-flto=") || arg == "-fno-lto":
			lto = arg != "-fno-lto"
		}
	}
	return rdc && lto && !namesDriver(args)
}

// holdsNewDriverCode looks into a link's objects and archives, those of -l too.
func holdsNewDriverCode(args []string) bool {
	paths := slices.DeleteFunc(slices.Clone(args[1:]), func(arg string) bool { return inputRole(arg, "") != linkInput })
	dirs, names := linkinputs.Searches(args)
	for _, dir := range dirs {
		for _, name := range names {
			for _, file := range linkinputs.FileNames(name) {
				paths = append(paths, filepath.Join(dir, file))
			}
		}
	}
	return slices.ContainsFunc(paths, func(path string) bool {
		if linkinputs.IsShared(path) {
			return false
		}
		file, err := fatbin.Open(path)
		return err == nil && slices.ContainsFunc(file.Modules, func(m fatbin.Module) bool { return m.Container == fatbin.OffloadBinary })
	})
}
