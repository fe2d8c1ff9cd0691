package report

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/show/trace"
	"github.com/hipbuild/hipbuild/internal/show/ui"
)

const (
	// maxBars keeps the page small and a browser quick, whatever the build's size.
	maxBars     = 12_000
	archColours = 10 // the classes c1 and up of the style sheet; c0 is the host's
	maxTicks    = 8
	host        = "host"
)

type timeline struct {
	Lanes  []lane
	Legend []swatch
	Ticks  []tick
	Merged bool // some bars stand for several actions

	origin  time.Time
	span    time.Duration
	colours map[string]int
}

type lane struct {
	Name string
	Bars []bar
}

type bar struct {
	Left, Width float64 // percent
	Colour      int
	Text, Title string
	Failed      bool
}

type swatch struct {
	Name   string
	Colour int
}

type tick struct {
	Left float64
	At   time.Duration
}

func newTimeline(records, critical []*runner.Record) timeline {
	lanes := trace.Lanes(records)
	t := timeline{origin: trace.Origin(records), colours: map[string]int{}}
	actions := 0
	for _, l := range lanes {
		actions += len(l.Records)
		for _, r := range l.Records {
			t.span = max(t.span, t.end(r))
			t.colours[r.Arch] = 0
		}
	}
	if actions == 0 {
		return t
	}
	next := 0
	for _, arch := range slices.Sorted(maps.Keys(t.colours)) {
		if arch != "" {
			t.colours[arch] = 1 + next%archColours
			next++
		}
		t.Legend = append(t.Legend, swatch{cmp.Or(arch, host), t.colours[arch]})
	}
	var grain time.Duration
	if t.Merged = actions > maxBars; t.Merged {
		grain = t.span * time.Duration(len(lanes)) / maxBars
	}
	t.Lanes = append(t.Lanes, lane{"critical path", t.bars(critical, 0)})
	for _, l := range lanes {
		t.Lanes = append(t.Lanes, lane{l.Name, t.bars(l.Records, grain)})
	}
	for at, step := time.Duration(0), tickStep(t.span); at < t.span-step/2; at += step {
		t.Ticks = append(t.Ticks, tick{percent(at, t.span), at})
	}
	return t
}

func (t *timeline) end(r *runner.Record) time.Duration { return r.Start.Sub(t.origin) + r.Duration }

// bars draws one bar for the actions that start within a grain of each other,
// in the colour of the longest.
func (t *timeline) bars(records []*runner.Record, grain time.Duration) []bar {
	var bars []bar
	for len(records) > 0 {
		n := 1
		for grain > 0 && n < len(records) && records[n].Start.Sub(records[0].Start) < grain {
			n++
		}
		run := records[:n]
		longest := slices.MaxFunc(run, func(a, b *runner.Record) int { return cmp.Compare(a.Duration, b.Duration) })
		start := run[0].Start.Sub(t.origin)
		b := bar{
			Left:   percent(start, t.span),
			Width:  percent(t.end(run[n-1])-start, t.span),
			Colour: t.colours[longest.Arch],
			Title:  ui.Describe(longest.Label) + ": " + formatTime(longest.Duration),
			Failed: slices.ContainsFunc(run, func(r *runner.Record) bool { return r.Status == runner.Failed }),
		}
		if n > 1 {
			b.Title += fmt.Sprintf(", and %d shorter", n-1)
		} else if b.Width > 1 {
			b.Text = path.Base(longest.Subject)
		}
		bars, records = append(bars, b), records[n:]
	}
	return bars
}

func tickStep(span time.Duration) time.Duration {
	for _, unit := range []time.Duration{time.Millisecond, 100 * time.Millisecond, time.Second, time.Minute, time.Hour} {
		for _, multiple := range []int{1, 2, 5, 10, 20} {
			if step := unit * time.Duration(multiple); span/step < maxTicks {
				return step
			}
		}
	}
	return span / maxTicks
}
