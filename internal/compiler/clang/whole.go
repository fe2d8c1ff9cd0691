package clang

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// A command runs whole, through the stock driver, if its job list or one of its
// files is not understood, and also if a step fails that might not fail there.

var (
	errorInSource = lazyregexp.New(`:\d+:\d+: (fatal )?error: `)
	// Symbols that start with two underscores may be those by which device code is registered.
	errorInSymbols = lazyregexp.New(`((undefined|duplicate) (hidden |protected )?symbol: |(undefined reference to|multiple definition of) .)_?[^_]`)
	colourCode     = lazyregexp.New(`\x1b\[[0-9;]*[mK]`)
)

// mightSucceedWhole is false where the project is plainly at fault, which spares it the wait for a second failure.
func mightSucceedWhole(err error) bool {
	failure := new(runner.Failure)
	if !errors.As(err, &failure) {
		return true
	}
	words := colourCode.ReplaceAllString(failure.Output, "")
	return !failure.OutOfMemory && !errorInSource.MatchString(words) && !errorInSymbols.MatchString(words)
}

// trySplit runs the split form of a command. If the command should run whole instead, the error is a *cmdline.CannotSplitError.
func trySplit[T any](ctx context.Context, split func(context.Context) (T, error)) (T, error) {
	made, err := split(runner.WithFallback(ctx, mightSucceedWhole))
	if abandoned := new(runner.Abandoned); errors.As(err, &abandoned) {
		lines := strings.Split(colourCode.ReplaceAllString(abandoned.Cause, ""), "\n")
		first := max(0, slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "error") }))
		return made, cmdline.CannotSplit(cmdline.StepFailed, string(abandoned.Kind)+": "+lines[first])
	}
	return made, err
}

// splitOrWhole makes a file by the first way if it can, and says so if it could not.
func (d *Driver) splitOrWhole(ctx context.Context, split, whole func(context.Context) (runner.Artifact, error)) (runner.Artifact, error) {
	if d.stock {
		return whole(ctx)
	}
	file, err := trySplit(ctx, split)
	if cause := cmdline.AsCannotSplit(err); cause != nil {
		d.r.Log().Info("running the driver whole", "reason", cause.Error())
		if file, err = whole(ctx); err == nil {
			driver.RanWhole(ctx, d.r, cause)
		}
	}
	return file, err
}

const wholeOutput = "out"

// wholeAction is a stock command. It is never cached, since clang lists the headers of the host pass alone.
// Files that it writes beside its output are kept under name, if there is one.
func (d *Driver) wholeAction(label runner.Label, command []string, name string, inputs []runner.Input) *runner.Action {
	a := &runner.Action{
		Label:    label.With(runner.WholeDriver, label.Arch, label.Step),
		Commands: [][]string{append(slices.Clone(command), "-o", inWork(wholeOutput))}, InProject: true,
		Inputs: inputs, Outputs: []string{wholeOutput}, Uncached: true,
	}
	if name != "" {
		d.host.KeepSideFiles(a, wholeOutput, name)
	}
	return d.withResponseFile(a)
}

func (d *Driver) compileWhole(ctx context.Context, in Invocation, name string, flags ...string) (runner.Artifact, error) {
	return d.output(ctx, d.wholeAction(in.Label, append(in.command(), flags...), name, nil), wholeOutput)
}

// wholeLink is the stock link of operands, which name the linking's own inputs. Other flags follow them.
func (l *linking) wholeLink(ctx context.Context, link driver.Link, name string, operands, flags []string) (*runner.Action, error) {
	inputs := slices.Clone(l.hostFiles[:len(l.own)])
	for i, object := range link.Objects {
		var err error
		if inputs[i].File, err = object.File(ctx); err != nil {
			return nil, err
		}
	}
	command, err := l.stockLinkCommand(ctx, link.Link, operands)
	if err != nil {
		return nil, err
	}
	return l.wholeAction(l.label, append(command, flags...), name, inputs), nil
}
