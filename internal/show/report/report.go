// Package report writes a build as one HTML page that needs no other file and no script.
package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/show/trace"
	"github.com/hipbuild/hipbuild/internal/show/ui"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

//go:embed report.html
var pageTemplate string

const slowestShown = 20

// Build is what a report is made from.
type Build struct {
	Project, Profile string
	Records          []*runner.Record
	Binaries         []string // paths of the outputs; those without device code are passed over
}

type page struct {
	Build
	Total        kindRow
	Elapsed      time.Duration
	Timeline     timeline
	Critical     []*runner.Record
	CriticalTime time.Duration
	Kinds        []kindRow
	Slowest      []sourceRow
	Sources      int
	Headers      []headerRow
	Code         code
}

type kindRow struct {
	Kind                runner.Kind
	Ran, Cached, Failed int
	Time                time.Duration
}

func (k *kindRow) add(r *runner.Record) {
	k.Time += trace.Worked(r)
	switch r.Status {
	case runner.Ran:
		k.Ran++
	case runner.Cached:
		k.Cached++
	case runner.Failed:
		k.Failed++
	case runner.Planned:
	}
}

type sourceRow struct {
	Name, Target, Vendor string
	Time                 time.Duration
	Longest              *runner.Record
	PeakMemory           int64
	headers              map[string]bool
}

// Write writes the page.
func Write(w io.Writer, b Build) error {
	t, err := template.New("report").Funcs(template.FuncMap{
		"time":     formatTime,
		"size":     diag.FormatSize,
		"describe": ui.Describe,
		"share":    percent[time.Duration],
	}).Parse(pageTemplate)
	if err != nil {
		return err
	}
	p := page{Build: b, Critical: trace.CriticalPath(b.Records), Code: readCode(b.Binaries)}
	for _, r := range p.Critical {
		p.CriticalTime += r.Duration
	}
	p.Timeline = newTimeline(b.Records, p.Critical)
	p.Elapsed = p.Timeline.span
	p.Kinds, p.Total = byKind(b.Records)
	p.Slowest = bySource(b.Records)
	p.Sources, p.Headers = len(p.Slowest), byHeader(p.Slowest)
	p.Headers = p.Headers[:min(len(p.Headers), slowestShown)]
	p.Slowest = p.Slowest[:min(p.Sources, slowestShown)]
	return t.Execute(w, p)
}

// byKind leaves queries out of the total, as the build's closing line does.
func byKind(records []*runner.Record) (rows []kindRow, total kindRow) {
	kinds := map[runner.Kind]kindRow{}
	for _, r := range records {
		row := kinds[r.Kind]
		row.Kind = r.Kind
		row.add(r)
		kinds[r.Kind] = row
		if r.Kind != runner.Query {
			total.add(r)
		}
	}
	return slices.SortedFunc(maps.Values(kinds), func(a, b kindRow) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Kind, b.Kind))
	}), total
}

func bySource(records []*runner.Record) []sourceRow {
	compiles := []runner.Kind{runner.Preprocess, runner.FrontEnd, runner.BackEnd, runner.Compile, runner.WholeDriver}
	sources := map[[3]string]sourceRow{}
	for _, r := range records {
		if trace.Worked(r) == 0 || !slices.Contains(compiles, r.Kind) {
			continue
		}
		key := [3]string{r.Subject, r.Target, r.Vendor}
		row := sources[key]
		row.Name, row.Target, row.Vendor = r.Subject, r.Target, r.Vendor
		row.Time += r.Duration
		row.PeakMemory = max(row.PeakMemory, r.PeakMemory)
		if row.Longest == nil || r.Duration > row.Longest.Duration {
			row.Longest = r
		}
		if row.headers == nil {
			row.headers = map[string]bool{}
		}
		for _, header := range r.Headers {
			row.headers[header] = true
		}
		sources[key] = row
	}
	return slices.SortedFunc(maps.Values(sources), func(a, b sourceRow) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Target, b.Target), cmp.Compare(a.Vendor, b.Vendor))
	})
}

func percent[T ~int64](part, whole T) float64 {
	const precision = 1000
	return float64(int64(100*precision*float64(part)/float64(max(whole, 1)))) / precision
}

func formatTime(d time.Duration) string {
	switch {
	case d < time.Second:
		return fmt.Sprintf("%d ms", d.Milliseconds())
	case d < 2*time.Minute:
		return fmt.Sprintf("%.1f s", d.Seconds())
	case d < 2*time.Hour:
		return fmt.Sprintf("%.1f min", d.Minutes())
	}
	return fmt.Sprintf("%.1f h", d.Hours())
}
