package report

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

type headerRow struct {
	Name    string
	Sources int
	Time    time.Duration // of all the sources that read it
}

// byHeader finds the headers whose edits cost most. One that a single source reads is that source's own cost.
func byHeader(sources []sourceRow) []headerRow {
	headers := map[string]headerRow{}
	for _, source := range sources {
		for name := range source.headers {
			row := headers[name]
			headers[name] = headerRow{name, row.Sources + 1, row.Time + source.Time}
		}
	}
	for _, source := range sources {
		delete(headers, source.Name) // built for two targets or vendors
	}
	maps.DeleteFunc(headers, func(_ string, row headerRow) bool { return row.Sources < 2 })
	return slices.SortedFunc(maps.Values(headers), func(a, b headerRow) int {
		return cmp.Or(cmp.Compare(b.Time, a.Time), cmp.Compare(a.Name, b.Name))
	})
}
