package driver

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// A command runs whole, through the stock driver, if its job list or one of its
// files is not understood, and also if a step fails that might not fail there.

var (
	errorInSource = lazyregexp.New(`:\d+:\d+: (fatal )?error: |\(\d+\): (catastrophic )?error`)
	// Symbols that start with two underscores may be those by which device code is registered.
	errorInSymbols = lazyregexp.New(`(?i)((undefined|duplicate) (hidden |protected )?symbol: |(undefined reference to|multiple definition of) .)_?[^_]`)
	colourCode     = lazyregexp.New(`\x1b\[[0-9;]*[mK]`)
)

// withoutColour takes the terminal's codes out of a compiler's words.
func withoutColour(words string) string { return colourCode.ReplaceAllString(words, "") }

// mightSucceedWhole is false where the project is plainly at fault, which spares it the wait for a second failure.
func mightSucceedWhole(err error) bool {
	failure := new(runner.Failure)
	if !errors.As(err, &failure) {
		return true
	}
	words := withoutColour(failure.Output)
	return !failure.OutOfMemory && !errorInSource.MatchString(words) && !errorInSymbols.MatchString(words)
}

// TrySplit runs the split form of a command. If the command should run whole instead, the error is a *cmdline.CannotSplitError.
func TrySplit[T any](ctx context.Context, split func(context.Context) (T, error)) (T, error) {
	made, err := split(runner.WithFallback(ctx, mightSucceedWhole))
	if abandoned := new(runner.Abandoned); errors.As(err, &abandoned) {
		lines := strings.Split(withoutColour(abandoned.Cause), "\n")
		first := max(0, slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "error") || strings.Contains(line, "fatal") }))
		return made, cmdline.CannotSplit(cmdline.StepFailed, string(abandoned.Kind)+": "+lines[first])
	}
	return made, err
}

// SplitOrWhole makes a file by the first way if it can, and says so if it could not.
func SplitOrWhole(ctx context.Context, r *runner.Runner, split, whole func(context.Context) (runner.Artifact, error)) (runner.Artifact, error) {
	file, err := TrySplit(ctx, split)
	if cause := cmdline.AsCannotSplit(err); cause != nil {
		r.Log().Info("running the driver whole", "reason", cause.Error())
		if file, err = whole(ctx); err == nil {
			RanWhole(ctx, r, cause)
		}
	}
	return file, err
}

// RanWhole counts a command that had to be left to the compiler, and tells the user of each cause once.
// Call it once that command has succeeded: a failure speaks for itself.
func RanWhole(ctx context.Context, r *runner.Runner, cause *cmdline.CannotSplitError) {
	r.Count("uncached: " + string(cause.Reason))
	r.WarnRarely(ctx, WholeWarning(cause))
}

// WholeWarning names no source, so that one cause is one message.
func WholeWarning(cause *cmdline.CannotSplitError) string {
	return "some commands run whole, neither split nor cached: " + cause.Error()
}
