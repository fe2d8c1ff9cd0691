package runner

import (
	"fmt"
	"time"

	"github.com/hipbuild/hipbuild/cache"
)

// Status says how an action ended.
type Status string

// The statuses appear in JSON output, so their text is fixed.
const (
	Ran     Status = "ran"
	Cached  Status = "cached"
	Failed  Status = "failed"
	Planned Status = "planned" // in a dry run
)

// Record is one node of the graph, as it turned out.
type Record struct {
	Label
	Status   Status
	Deps     []*Record  // the producers of its inputs
	Commands [][]string // with marks; nil where a whole group was a hit
	Reasons  []string   // why it ran, when Options.Explain is set
	Output   string     // the tools' words, replayed on a hit; may hold colour codes

	Start    time.Time
	Duration time.Duration
	CPUTime  time.Duration // of its commands
	// Forked is set when the compiler started from a snapshot.
	Forked     bool   `json:"snapshot,omitempty"`
	PeakMemory int64  // bytes
	Slot       int    // the lane that it ran in, from 0
	Node       string // where it ran, if not here

	Saved   time.Duration // of a hit, what it took when it ran; a group's last member has the whole group's
	Headers []string      // see Options.HeadersIn

	resultKey cache.Key // the entry that holds its result, and what that was keyed on
}

// Observer hears of a build's progress, from many goroutines at once.
type Observer interface {
	Queued(*Record) // a miss, now waiting for its turn
	Started(*Record)
	Finished(*Record) // for every action, hits too
	Warn(message string)
}

// Failure is the error of an action whose command failed. Its output has
// reached the Observer already.
type Failure struct {
	*Record
	ExitCode    int
	OutOfMemory bool
	// Reproduce is a command that shows the failure again when run in Dir.
	Reproduce []string
	Dir       string
}

func (f *Failure) Error() string {
	return fmt.Sprintf("%s of %s failed with status %d", f.Kind, f.Subject, f.ExitCode)
}
