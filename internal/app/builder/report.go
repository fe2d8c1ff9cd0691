package builder

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/show/journal"
	"github.com/hipbuild/hipbuild/internal/show/report"
	"github.com/hipbuild/hipbuild/internal/show/trace"
	"github.com/hipbuild/hipbuild/internal/sys/owned"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

// formatVersion is the version of the JSON that build, plan and test print.
const formatVersion = 1

// Report tells how a build went.
type Report struct {
	Version  int                     `json:"version"`
	OK       bool                    `json:"ok"`
	Error    string                  `json:"error,omitempty"`
	UpToDate bool                    `json:"up_to_date"`
	Profile  string                  `json:"profile"`
	Archs    map[gpu.Vendor][]string `json:"archs"`
	Counts   Counts                  `json:"counts"`
	Commands *journal.Tally          `json:"commands,omitempty"` // of a CMake project
	Actions  []Action                `json:"actions"`
	Outputs  []Output                `json:"outputs"` // empty unless OK
}

// Counts sums up the actions. WholeDriver counts those that ran a driver unsplit, and
// WholePasses the device passes that ran as one, whatever their status.
type Counts struct {
	Ran         int `json:"ran"`
	Cached      int `json:"cached"`
	Failed      int `json:"failed"`
	WholeDriver int `json:"whole_driver"`
	WholePasses int `json:"whole_passes"`
}

// Action is one piece of work of a build.
type Action struct {
	runner.Label
	Status   runner.Status `json:"status"`
	Reasons  []string      `json:"reasons,omitempty"`
	Seconds  float64       `json:"seconds"`
	Node     string        `json:"node,omitempty"`
	Snapshot bool          `json:"snapshot,omitempty"`
}

// Output is a file that a build makes. The program to run has no vendor.
type Output struct {
	Target string        `json:"target"`
	Kind   manifest.Kind `json:"kind"`
	Vendor gpu.Vendor    `json:"vendor,omitempty"`
	Path   string        `json:"path"`
}

// FailedReport is the report of a build that err kept from starting.
func FailedReport(err error) *Report {
	return &Report{Version: formatVersion, Error: err.Error(), Archs: map[gpu.Vendor][]string{}, Actions: []Action{}, Outputs: []Output{}}
}

// NewReport tells how the work of summary went.
func NewReport(w *workspace.Workspace, summary runner.Summary, outputs []Output, err error) *Report {
	r := &Report{Version: formatVersion, OK: true, Actions: []Action{}, Outputs: outputs}
	if err != nil {
		r = FailedReport(err)
	}
	r.UpToDate, r.Profile, r.Archs = summary.UpToDate, w.Profile.Name, w.Archs()
	r.Actions = slices.Grow(r.Actions, len(summary.Records))
	for _, record := range sortedRecords(summary) {
		r.Actions = append(r.Actions, Action{
			Label: shownLabel(w, record.Label), Status: record.Status, Reasons: record.Reasons, Seconds: record.Duration.Seconds(), Node: record.Node,
			Snapshot: record.Forked,
		})
		r.Counts.add(record)
	}
	return r
}

// shownLabel names a generated source by its path.
func shownLabel(w *workspace.Workspace, label runner.Label) runner.Label {
	label.Subject = w.Options.Display.Relative(label.Subject)
	return label
}

func (c *Counts) add(record *runner.Record) {
	switch record.Status {
	case runner.Ran:
		c.Ran++
	case runner.Cached:
		c.Cached++
	case runner.Failed:
		c.Failed++
	case runner.Planned:
	}
	if record.Kind == runner.WholeDriver {
		c.WholeDriver++
	}
	if record.Step == runner.WholePass {
		c.WholePasses++
	}
}

// sortedRecords puts records in an order that does not depend on timing.
func sortedRecords(summary runner.Summary) []*runner.Record {
	return slices.SortedFunc(slices.Values(summary.Records), func(a, b *runner.Record) int {
		if order := cmp.Or(strings.Compare(a.Vendor, b.Vendor), strings.Compare(a.Target, b.Target), strings.Compare(a.Subject, b.Subject)); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.Arch, b.Arch), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Step, b.Step))
	})
}

func (b Builder) outputs(plan *planner.Plan) []Output {
	outputs := []Output{}
	for _, t := range plan.Targets {
		paths := b.codeObjectPaths(t)
		if t.Output != "" {
			paths = append(paths, t.Output)
		}
		for _, path := range paths {
			outputs = append(outputs, Output{Target: t.Name, Kind: t.Kind, Vendor: t.Vendor, Path: b.Abs(path)})
		}
	}
	for _, builds := range programs(plan) {
		outputs = append(outputs, Output{Target: builds[0].Name, Kind: manifest.Executable, Path: b.ProgramPath(builds[0].Output)})
	}
	return outputs
}

// programs returns each executable's builds, one per vendor.
func programs(plan *planner.Plan) [][]*planner.Target {
	var all [][]*planner.Target
	index := map[string]int{}
	for _, t := range plan.Targets {
		if t.Kind != manifest.Executable {
			continue
		}
		if _, seen := index[t.Name]; !seen {
			index[t.Name] = len(all)
			all = append(all, nil)
		}
		all[index[t.Name]] = append(all[index[t.Name]], t)
	}
	return all
}

// Program returns the path of the program to run for a target, or "".
func (r *Report) Program(target string) string {
	for _, output := range r.Outputs {
		if output.Target == target && output.Vendor == "" {
			return output.Path
		}
	}
	return ""
}

// WriteTimelines writes the files of --trace and --report.
func WriteTimelines(w *workspace.Workspace, summary runner.Summary, outputs []Output) error {
	if w.Options.TraceFile != "" || w.Options.ReportFile != "" {
		for _, record := range summary.Records {
			record.Subject = w.Options.Display.Relative(record.Subject)
		}
	}
	page := report.Build{Project: w.Project.Name, Profile: w.Profile.Name, Records: summary.Records}
	for _, output := range outputs {
		if output.Vendor != "" && output.Kind != manifest.Static {
			page.Binaries = append(page.Binaries, output.Path)
		}
	}
	return errors.Join(
		writeIfNamed(w.Options.TraceFile, `{"otherData":{"version":`, func(out io.Writer) error { return trace.Write(out, summary.Records) }),
		writeIfNamed(w.Options.ReportFile, ": build report</title>", func(out io.Writer) error { return report.Write(out, page) }),
	)
}

// writeIfNamed replaces only a file that has mark, as every one that write makes does.
func writeIfNamed(path, mark string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return owned.WriteReport(path, content.Bytes(), mark)
}
