package trace

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// Lane is a run of actions that do not overlap: one core's work.
type Lane struct {
	Name    string
	Records []*runner.Record // by start
}

// Origin is when the first record started.
func Origin(records []*runner.Record) time.Time {
	var origin time.Time
	for _, r := range records {
		if !r.Start.IsZero() && (origin.IsZero() || r.Start.Before(origin)) {
			origin = r.Start
		}
	}
	return origin
}

// Worked is how long an action ran: zero for a hit.
func Worked(r *runner.Record) time.Duration {
	if r.Status != runner.Ran && r.Status != runner.Failed || r.Start.IsZero() {
		return 0
	}
	return r.Duration
}

// Lanes packs the actions that ran into as few lanes per machine as hold them.
func Lanes(records []*runner.Record) []Lane {
	ran := slices.DeleteFunc(slices.Clone(records), func(r *runner.Record) bool { return Worked(r) == 0 })
	slices.SortStableFunc(ran, func(a, b *runner.Record) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), a.Start.Compare(b.Start))
	})
	var lanes []Lane
	first := 0 // the current machine's first lane
	for i, r := range ran {
		if i > 0 && r.Node != ran[i-1].Node {
			first = len(lanes)
		}
		free := slices.IndexFunc(lanes[first:], func(l Lane) bool {
			last := l.Records[len(l.Records)-1]
			return !last.Start.Add(last.Duration).After(r.Start)
		})
		if free < 0 {
			free = len(lanes) - first
			lanes = append(lanes, Lane{Name: fmt.Sprintf("%s %d", cmp.Or(r.Node, "core"), free+1)})
		}
		lanes[first+free].Records = append(lanes[first+free].Records, r)
	}
	return lanes
}

// CriticalPath is the chain of dependent actions that ran longest, first to
// last. No number of cores builds faster than that.
func CriticalPath(records []*runner.Record) []*runner.Record {
	type chain struct {
		length time.Duration
		before *runner.Record
	}
	chains := make(map[*runner.Record]chain, len(records))
	var longest func(among []*runner.Record) chain
	longest = func(among []*runner.Record) (best chain) {
		for _, r := range among {
			c, known := chains[r]
			if !known {
				c = longest(r.Deps)
				c.length += Worked(r)
				chains[r] = c
			}
			if c.length > best.length {
				best = chain{c.length, r}
			}
		}
		return best
	}
	var path []*runner.Record
	for r := longest(records).before; r != nil; r = chains[r].before {
		if Worked(r) > 0 {
			path = append(path, r)
		}
	}
	slices.Reverse(path)
	return path
}
