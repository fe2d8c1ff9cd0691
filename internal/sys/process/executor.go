package process

import (
	"context"

	"github.com/hipbuild/hipbuild/cache"
)

// Job is an action's commands, to be run in order on another machine.
type Job struct {
	Commands []Command
	Work     string                  // the action's private folder
	Verify   map[string]cache.Digest // files that must be the same there
}

// Executor runs jobs elsewhere.
type Executor interface {
	// Slots is how many jobs it can run at once.
	Slots() int
	// Execute blocks until the job ends. After an error the caller runs the job itself.
	Execute(ctx context.Context, job Job) (o Outcome, node string, err error)
}
