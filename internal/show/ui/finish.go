package ui

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

// Finish shows what is still held, each failure and a summary. Of err it returns
// what has not been shown, or diag.Exit if that is nothing.
func (p *Progress) Finish(summary runner.Summary, err error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finished = true
	p.screen.setStatus("")

	failures, others := sortErrors(err)
	var failed []subject
	bySubject := map[subject][]*runner.Failure{}
	for _, f := range failures {
		s := p.subjectOf(f.Record)
		if bySubject[s] == nil {
			failed = append(failed, s)
		}
		bySubject[s] = append(bySubject[s], f)
	}
	// Errors come last, where the eye lands.
	p.release(func(s subject) bool { return bySubject[s] == nil })
	for _, s := range failed {
		p.release(func(other subject) bool { return other == s })
		p.showFailures(s, bySubject[s])
	}
	if !p.options.Quiet && (err == nil || len(failures) > 0 || p.commands != "") {
		p.screen.print(p.closingLine(summary, err == nil))
	}
	if len(failures) > 0 && len(others) == 0 {
		return diag.Exit(1)
	}
	if len(failures) == 0 {
		return err
	}
	return errors.Join(others...)
}

// sortErrors takes joined errors apart. Cancellations that a failure caused are dropped.
func sortErrors(err error) (failures []*runner.Failure, others []error) {
	seen := map[*runner.Failure]bool{}
	var walk func(error)
	walk = func(err error) {
		var joined interface{ Unwrap() []error }
		var failure *runner.Failure
		switch {
		case err == nil:
		case errors.As(err, &joined):
			for _, each := range joined.Unwrap() {
				walk(each)
			}
		case errors.As(err, &failure):
			if !seen[failure] {
				seen[failure] = true
				failures = append(failures, failure)
			}
		case !errors.Is(err, context.Canceled) && !errors.Is(err, runner.ErrSkipped):
			if !slices.ContainsFunc(others, func(other error) bool { return other.Error() == err.Error() }) {
				others = append(others, err)
			}
		}
	}
	walk(err)
	return failures, others
}

// showFailures speaks once for all the failed passes of a subject.
func (p *Progress) showFailures(s subject, failures []*runner.Failure) {
	if slices.ContainsFunc(failures, func(f *runner.Failure) bool { return f.OutOfMemory }) {
		p.screen.print(killed().format(p.screen))
	}
	if p.options.Launcher {
		return
	}
	first := failures[0]
	text := fmt.Sprintf("%s %s %s ended with status %d\n", p.screen.paint(red, "failed:"), headingOf(s, p.failedPasses[s]), first.Kind, first.ExitCode)
	if len(first.Reproduce) > 0 {
		command := Quote(first.Reproduce)
		if first.Dir != "" {
			command = "(" + Quote([]string{"cd", first.Dir}) + " && " + command + ")"
		}
		text += "to reproduce: " + command + "\n"
	}
	p.screen.print(text)
}

func (p *Progress) closingLine(summary runner.Summary, ok bool) string {
	counts := map[runner.Status]int{}
	for _, r := range summary.Records {
		if r.Kind != runner.Query {
			counts[r.Status]++
		}
	}
	elapsed := time.Since(p.begun).Seconds()
	work := fmt.Sprintf("%s ran, %d from the cache", count(counts[runner.Ran], "action"), counts[runner.Cached])
	if !ok {
		work += fmt.Sprintf(", %d failed", counts[runner.Failed])
	}
	if p.options.Partial {
		work = p.commands
	}
	if work != "" {
		work = ": " + work
	}
	switch {
	case !ok:
		return fmt.Sprintf("%s after %.1f s%s", p.screen.paint(red, "Build failed"), elapsed, work)
	case summary.UpToDate:
		return p.screen.paint(green, "Up to date")
	}
	return fmt.Sprintf("%s in %.1f s%s", p.screen.paint(green, "Built"), elapsed, work)
}

// SetCommands gives a Partial build's closing line its count of compiles and links.
func (p *Progress) SetCommands(text string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.commands = text
}
