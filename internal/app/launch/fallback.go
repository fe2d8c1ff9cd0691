package launch

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/compiler/clang"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/linkinputs"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

const newDriver = "--offload-new-driver"

// leaveToCompiler counts a command that cannot be split, and returns the one to run instead.
// It speaks up only where the user would expect a split.
func (l *launcher) leaveToCompiler(ctx context.Context, cause *cmdline.CannotSplitError) (instead []string, err error) {
	l.options.Log.Info("leaving the command to the compiler", "reason", cause.Error())
	if l.options.Explain {
		l.progress.Note("hipbuild: not cached: " + cause.Error())
	}
	instead, err = l.passThrough(ctx, l.fallBack(ctx), cause)
	if err != nil && mayBeBroken(cause) { // the compiler fails too, so that was no fault of the split
		return nil, err
	}
	l.cache.Count("uncached: " + string(cause.Reason))
	_, forGPU := l.line.Find(cmdline.Arch)
	unexpected := slices.Contains([]cmdline.Reason{cmdline.UnknownJobs, cmdline.UnknownFormat, cmdline.StepFailed, cmdline.Rejected}, cause.Reason) ||
		forGPU && (cause.Reason == cmdline.UnmodelledFlag || cause.Reason == cmdline.UnclearQuoting)
	if warning := driver.WholeWarning(cause); unexpected && runner.IsNews(ctx, l.cache, warning) {
		l.progress.Warn(warning)
	}
	return instead, err
}

// mayBeBroken is true where only the compiler's own status tells whether the command is at fault.
func mayBeBroken(cause *cmdline.CannotSplitError) bool {
	return cause.Reason == cmdline.StepFailed || cause.Reason == cmdline.Rejected
}

// fallBack is the command as it was typed, with one exception: it must agree
// on the offload driver with the rest of its build, which did not fall back.
func (l *launcher) fallBack(ctx context.Context) []string {
	line := l.line
	if _, noObject := line.Find(cmdline.NoObject | cmdline.DeviceOnly); noObject || namesDriver(line) || !line.Has("-fgpu-rdc", "--hip-link") {
		return l.typed
	}
	inputs := line.Values(cmdline.Input)
	if slices.ContainsFunc(inputs, cmdline.IsSource) && needsNewDriver(line) || slices.ContainsFunc(inputs, isLinkInput) && holdsNewDriverCode(line) {
		if tc, _, _ := toolchain.Describe(ctx, l.view, l.typed[0]); tc != nil && clang.NewDriverTakes(tc, line.Values(cmdline.Arch)) {
			return append(slices.Clone(l.typed), newDriver)
		}
	}
	return l.typed
}

func namesDriver(line cmdline.Line) bool { return line.Has(newDriver, "--no-offload-new-driver") }

// needsNewDriver knows the combination that the old offload driver cannot link from an archive.
func needsNewDriver(line cmdline.Line) bool {
	return line.Last("-fgpu-rdc", "-fno-gpu-rdc").Name == "-fgpu-rdc" && line.Last("-flto", "-fno-lto").Name == "-flto" && !namesDriver(line)
}

// staticInputs are a link's objects and archives, and each place where -l might find one.
func staticInputs(line cmdline.Line) []string {
	paths := slices.DeleteFunc(line.Values(cmdline.Input), func(path string) bool { return !isLinkInput(path) })
	dirs, names := linkinputs.Searches(line.Words())
	for _, dir := range dirs {
		for _, name := range names {
			for _, file := range linkinputs.FileNames(name) {
				paths = append(paths, filepath.Join(dir, file))
			}
		}
	}
	return slices.DeleteFunc(paths, linkinputs.IsShared)
}

func holdsNewDriverCode(line cmdline.Line) bool {
	return slices.ContainsFunc(staticInputs(line), func(path string) bool {
		file, err := fatbin.Open(path)
		return err == nil && slices.ContainsFunc(file.Modules, func(m fatbin.Module) bool { return m.Container == fatbin.OffloadBinary })
	})
}
