package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// An audit takes nothing on trust. Each hit and each shortcut is run again the plain way, and so is
// each group and a build that the no-op record would skip. The build goes on with the plain results,
// which also replace the stored ones, and fails at its end if any differed.

// AuditVariable set to 1 asks for an audit.
const AuditVariable = "HIPBUILD_AUDIT"

// difference is one finding of an audit.
type difference struct {
	Label
	text string
}

// audit runs a call that has its result once more.
func (r *Runner) audit(ctx context.Context, c *call) error {
	source := "its shortcut"
	if c.record.Status == Cached {
		source = "the cache"
	} else if c.forker == nil {
		return nil
	}
	taken, plain := c.result, *c.Action
	plain.Shortcut = nil
	c.Action, c.forker, c.result, c.audited = &plain, nil, Result{}, true
	if err := r.produce(ctx, c); err != nil {
		return err
	}
	if c.Comparable != nil {
		taken.Files = maps.Clone(taken.Files)
		for name, file := range c.result.Files {
			then, err := r.Read(ctx, taken.Files[name])
			now, nowErr := r.Read(ctx, file)
			if err == nil && nowErr == nil && bytes.Equal(c.Comparable(then), c.Comparable(now)) {
				taken.Files[name] = file
			}
		}
	}
	r.Compare(c.Label, source, taken.Files, c.result.Files)
	return nil
}

// Auditing reports whether work that is reused outside Run and Group must be done again, for Compare.
func (r *Runner) Auditing() bool { return r.options.Audit && !r.options.DryRun }

// Compare fails the audit if the files that were taken from a source are not the plain ones.
func (r *Runner) Compare(l Label, source string, taken, plain map[string]Artifact) {
	var names []string
	for _, name := range distinct(slices.Collect(maps.Keys(taken)), slices.Collect(maps.Keys(plain))) {
		if taken[name].Blob != plain[name].Blob || taken[name].Executable != plain[name].Executable {
			names = append(names, name)
		}
	}
	if names != nil {
		what := strings.Join(strings.Fields(fmt.Sprintf("%s %s %s %s", l.Kind, l.Subject, l.Arch, l.Step)), " ")
		r.noteDifference(l, fmt.Sprintf("%s: %s from %s differs from a plain run's", what, strings.Join(names, ", "), source))
	}
}

func (r *Runner) noteDifference(l Label, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.differences = append(r.differences, difference{l, r.marks.Replace(text)})
}

// hasDifference reports whether one of the records, or without records anything, has failed the audit.
// What is made of it need not be named as well.
func (r *Runner) hasDifference(records ...*Record) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.differences, func(d difference) bool {
		return len(records) == 0 || slices.ContainsFunc(records, func(record *Record) bool { return record.Label == d.Label })
	})
}

// noteMissedChange takes an output that a build without the audit would have left wrong.
func (r *Runner) noteMissedChange(path string) {
	if !r.hasDifference() {
		r.noteDifference(Label{}, path+" differs from a plain run's, though nothing seemed to have changed")
	}
}

func (r *Runner) auditError() error {
	var errs []error
	for _, d := range r.differences {
		errs = append(errs, errors.New("audit: "+d.text))
	}
	return errors.Join(errs...)
}
