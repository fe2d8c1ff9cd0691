// Package trace writes a build in Chrome's trace event format, which Perfetto
// and chrome://tracing show.
package trace

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/show/ui"
)

// Version changes when the meaning of an event's args does.
const Version = 1

// cacheLane is the thread of what took no slot. Slots follow it.
const cacheLane = 0

type event struct {
	Name     string `json:"name"`
	Category string `json:"cat,omitempty"`
	Phase    string `json:"ph"`
	Start    int64  `json:"ts"` // microseconds
	Duration int64  `json:"dur,omitempty"`
	Process  int    `json:"pid"`
	Thread   int    `json:"tid"`
	Args     any    `json:"args"`
}

type actionArgs struct {
	ID int `json:"id"`
	runner.Label
	Status     runner.Status `json:"status"`
	Deps       []int         `json:"deps"` // IDs of the actions that made its inputs
	PeakMemory int64         `json:"peak_memory,omitempty"`
	CPU        int64         `json:"cpu,omitempty"` // microseconds, of its commands
	Node       string        `json:"node,omitempty"`
	Reasons    []string      `json:"reasons,omitempty"`
}

// Write writes an event per record: a span if it ran, else an instant.
func Write(w io.Writer, records []*runner.Record) error {
	ids := make(map[*runner.Record]int, len(records))
	for i, r := range records {
		ids[r] = i
	}
	origin := Origin(records)
	lanes := Lanes(records)

	out := bufio.NewWriter(w) // keeps the first error for Flush
	_, _ = fmt.Fprintf(out, `{"otherData":{"version":%d},"displayTimeUnit":"ms","traceEvents":[`+"\n", Version)
	encoder := json.NewEncoder(out)
	emit := func(e event) {
		_ = out.WriteByte(',')
		_ = encoder.Encode(e)
	}
	_ = encoder.Encode(nameEvent("process_name", cacheLane, "hipbuild"))
	emit(nameEvent("thread_name", cacheLane, "cache"))
	threads := map[*runner.Record]int{}
	for i, lane := range lanes {
		emit(nameEvent("thread_name", i+1, lane.Name))
		for _, r := range lane.Records {
			threads[r] = i + 1
		}
	}
	for i, r := range records {
		args := actionArgs{ID: i, Label: r.Label, Status: r.Status, Deps: []int{}, PeakMemory: r.PeakMemory, CPU: r.CPUTime.Microseconds(), Node: r.Node, Reasons: r.Reasons}
		for _, dep := range r.Deps {
			if id, ok := ids[dep]; ok {
				args.Deps = append(args.Deps, id)
			}
		}
		e := event{Name: ui.Describe(r.Label), Category: string(r.Kind), Phase: "i", Process: 1, Thread: threads[r], Args: args}
		if !r.Start.IsZero() {
			e.Start = r.Start.Sub(origin).Microseconds()
		}
		if e.Thread != cacheLane {
			e.Phase, e.Duration = "X", max(r.Duration, time.Microsecond).Microseconds()
		}
		emit(e)
	}
	_, _ = out.WriteString("]}\n")
	return out.Flush()
}

func nameEvent(kind string, thread int, name string) event {
	return event{Name: kind, Phase: "M", Process: 1, Thread: thread, Args: map[string]string{"name": name}}
}
