package process

import (
	"context"
	"time"

	"github.com/hipbuild/hipbuild/cache"
)

// Job is an action's commands, to be run in order on another machine.
type Job struct {
	Commands []Command
	Work     string                  // the action's private folder
	Verify   map[string]cache.Digest // files that must be the same there
	// Task is a file in Work that holds a snapshot.Task as a gob, to be done in place of the one command. Its words are that one's Stderr.
	Task string
	// Portable says that the commands need only Verify's files and a copy of Work, at any path.
	Portable bool
	Priority time.Duration // the work that waits behind it
	Memory   int64         // its expected peak
}

// Placement says where a job ran, and how long it first waited for a CPU.
type Placement struct {
	Node   string
	Waited time.Duration
}

// Executor runs jobs elsewhere.
type Executor interface {
	// Slots is how many jobs it can run at once.
	Slots() int
	// Execute blocks until the job ends. After an error the caller runs the job itself.
	Execute(ctx context.Context, job Job) (Outcome, Placement, error)
}

// RunAll runs commands in order until one fails, and returns the position of the last that ran.
func RunAll(ctx context.Context, commands []Command) (total Outcome, last int, err error) {
	for i, command := range commands {
		outcome, err := Run(ctx, command)
		outcome.PeakMemory = max(outcome.PeakMemory, total.PeakMemory)
		outcome.CPUTime += total.CPUTime
		total.Seen.Add(outcome.Seen)
		outcome.Seen = total.Seen
		if total, last = outcome, i; err != nil || total.ExitCode != 0 {
			return total, last, err
		}
	}
	return total, last, nil
}
