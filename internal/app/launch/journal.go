package launch

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/show/journal"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// outline tells what a command is for, also if it was refused. A configure
// step's probe and a tool that is no compiler get no Kind.
func (l *launcher) outline() (c journal.Command) {
	inputs, outputs := l.line.Values(cmdline.Input), l.line.Values(cmdline.Output)
	source := slices.IndexFunc(inputs, func(path string) bool { return !isLinkInput(path) })
	if l.command != nil {
		outputs = l.command.outputs()
	}
	switch {
	case source >= 0:
		c.Kind, c.Subject = runner.Compile, inputs[source]
	case len(inputs) > 0 && len(outputs) > 0:
		c.Kind, c.Subject = runner.Link, outputs[0]
	}
	c.Subject, c.Inputs, c.Outputs = l.abs(c.Subject), l.absAll(inputs), l.absAll(outputs)
	return c
}

func (l *launcher) abs(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(l.dir, path)
}

func (l *launcher) absAll(paths []string) (all []string) {
	for _, path := range paths {
		all = append(all, l.abs(path))
	}
	return all
}

// watch has the runner note what a journal shows, if the build keeps one.
func watch(options *runner.Options) {
	if os.Getenv(journal.DirVariable) != "" {
		options.Explain, options.HeadersIn = true, os.Getenv(journal.HeadersVariable)
	}
}

// account counts a command that ran through the runner, and adds it to the build's journal.
func (l *launcher) account(summary runner.Summary, err error) {
	c := l.outline()
	c.Records, c.Saved, c.Failed = summary.Records, summary.Saved, err != nil
	if len(c.Records) == 0 { // the no-op record held, or nothing could start
		status := map[bool]runner.Status{false: runner.Cached, true: runner.Failed}[c.Failed]
		c.Records = []*runner.Record{{Label: runner.Label{Kind: c.Kind, Subject: c.Subject}, Status: status}}
	}
	if l.command != nil && l.command.depfile.alone && !c.Failed {
		c.Kind = "" // nvcc_wrapper follows each compile with a list of its headers, which would count as a hit
	} else {
		l.cache.Count(journal.CounterPrefix + string(c.Result()))
	}
	l.record(c)
}

func (l *launcher) record(c journal.Command) {
	dir := os.Getenv(journal.DirVariable)
	if dir == "" {
		return
	}
	for _, record := range c.Records {
		if path := l.abs(record.Subject); slices.Contains(c.Inputs, path) || slices.Contains(c.Outputs, path) {
			record.Subject = path
		}
	}
	c.End = time.Now()
	if err := journal.Write(dir, c); err != nil {
		l.options.Log.Warn("cannot add to the build's journal", "error", err)
	}
}

// passThrough returns args for the caller to become, unless their status matters or
// the build keeps a journal. They then run here, timed, and wait for a slot.
func (l *launcher) passThrough(ctx context.Context, args []string, why *cmdline.CannotSplitError) (instead []string, err error) {
	c := l.outline()
	mustKnow := mayBeBroken(why)
	if !mustKnow && (c.Kind == "" || why.Reason == cmdline.AsksQuestion) {
		return args, nil
	}
	l.cache.Count(journal.CounterPrefix + string(journal.PassedThrough))
	if !mustKnow && os.Getenv(journal.DirVariable) == "" {
		return args, nil
	}
	defer l.awaitSlot(ctx)()
	c.PassedThrough = string(why.Reason)
	record := &runner.Record{
		Label:  runner.Label{Kind: runner.WholeDriver, Subject: c.Subject, Step: string(journal.PassedThrough)},
		Status: runner.Ran, Start: time.Now(), Reasons: []string{"not cached: " + why.Error()},
	}
	outcome, err := process.RunAttached(ctx, args, nil)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return args, nil //nolint:nilerr // it did not start, and the caller says so as a shell would
	}
	record.Duration, record.CPUTime, record.PeakMemory = time.Since(record.Start), outcome.CPUTime, outcome.PeakMemory
	c.Records = []*runner.Record{record}
	if outcome.ExitCode != 0 {
		record.Status, err = runner.Failed, diag.Exit(outcome.ExitCode)
	}
	l.record(c)
	return nil, err
}
