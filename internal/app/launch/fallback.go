package launch

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/linkinputs"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
)

const newDriver = "--offload-new-driver"

// fallBack is the command as it was typed, with one exception: it must agree
// on the offload driver with the rest of its build, which did not fall back.
func (l *launcher) fallBack(ctx context.Context) []string {
	line := l.line
	if _, noObject := line.Find(cmdline.NoObject); noObject || namesDriver(line) || !line.Has("-fgpu-rdc", "--hip-link") {
		return l.typed
	}
	inputs := line.Values(cmdline.Input)
	if slices.ContainsFunc(inputs, cmdline.IsSource) && needsNewDriver(line) || slices.ContainsFunc(inputs, isLinkInput) && holdsNewDriverCode(line) {
		if clang, _, _ := toolchain.Describe(ctx, l.view, l.typed[0]); clang != nil && clang.Major >= firstWithNewDriver {
			return append(slices.Clone(l.typed), newDriver)
		}
	}
	return l.typed
}

// firstWithNewDriver is the first clang whose new offload driver links HIP.
const firstWithNewDriver = 19

func namesDriver(line cmdline.Line) bool { return line.Has(newDriver, "--no-offload-new-driver") }

// needsNewDriver knows the combination that the old offload driver cannot link from an archive.
func needsNewDriver(line cmdline.Line) bool {
	return line.Last("-fgpu-rdc", "-fno-gpu-rdc").Name == "-fgpu-rdc" && line.Last("-flto", "-fno-lto").Name == "-flto" && !namesDriver(line)
}

// holdsNewDriverCode looks into a link's objects and archives, those of -l too.
func holdsNewDriverCode(line cmdline.Line) bool {
	paths := slices.DeleteFunc(line.Values(cmdline.Input), func(path string) bool { return !isLinkInput(path) })
	dirs, names := linkinputs.Searches(line.Words())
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
