package runner

import (
	"context"
	"path/filepath"
	"strings"
	"time"
)

// Shared is true of the kinds that serve many compiles, so that a build hits them even in an empty cache.
func (k Kind) Shared() bool { return k == Query || k == Precompile }

// cost is the time that an action took when it ran, in this build or an earlier one.
func (r *Record) cost() time.Duration { return r.Duration + r.Saved }

// total sums a time over the records that belong to one compile or link.
func total(records []*Record, of func(*Record) time.Duration) (sum time.Duration) {
	for _, record := range records {
		if !record.Kind.Shared() {
			sum += of(record)
		}
	}
	return sum
}

func savedBy(records []*Record) time.Duration {
	return total(records, func(r *Record) time.Duration { return r.Saved })
}

// noteHeaders lists the files below Options.HeadersIn that a compile read.
func (r *Runner) noteHeaders(ctx context.Context, c *call) {
	if r.options.HeadersIn == "" || !readsSource(c.Kind) && c.Kind != WholeDriver {
		return
	}
	sets, _ := r.Sets(ctx, c.result) // they are only shown
	for _, set := range sets {
		for _, path := range set.Read {
			if path = filepath.Clean(r.Abs(path)); strings.HasPrefix(path, r.options.HeadersIn+"/") {
				c.record.Headers = append(c.record.Headers, strings.TrimPrefix(path, r.options.HeadersIn+"/"))
			}
		}
	}
}
