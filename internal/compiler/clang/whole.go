package clang

import (
	"context"
	"slices"

	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

func (d *Driver) splitOrWhole(ctx context.Context, split, whole func(context.Context) (runner.Artifact, error)) (runner.Artifact, error) {
	if d.stock {
		return whole(ctx)
	}
	return driver.SplitOrWhole(ctx, d.r, split, whole)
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

func (d *Driver) compileWhole(ctx context.Context, in Invocation, name string) (runner.Artifact, error) {
	return d.output(ctx, d.wholeAction(in.Label, in.command(), name, nil), wholeOutput)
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
