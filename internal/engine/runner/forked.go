package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
	"github.com/hipbuild/hipbuild/internal/sys/process"
	"github.com/hipbuild/hipbuild/internal/sys/process/observe"
)

// Forked runs an action's one command from a snapshot of the compiler.
type Forked struct {
	// Task gets its folder, environment and identity from the action.
	snapshot.Task
	// Restore makes the files in the private folder, and the words, those of the plain command.
	Restore func(work, output string) (string, error)
}

// errRefused is for a shortcut that finds, only as it runs, that it might not give the same result.
var errRefused = errors.New("the shortcut does not apply")

// forkRunner does a task in a private folder, as a snapshot.Pool's Run does.
type forkRunner func(ctx context.Context, task snapshot.Task, work string) (process.Outcome, []byte, error)

func (r *Runner) runForked(ctx context.Context, c *call, plain process.Command, work string, remote bool) (process.Outcome, error) {
	fork := r.fork
	if remote {
		fork = r.forkRemotely(c, plain)
	}
	f := c.forked
	identity := slices.DeleteFunc(slices.Clone(c.parts), func(p part) bool {
		return p.kind != partTool && p.kind != partVariable && (p.kind != partFile || f.Recipe.Stream == "")
	})
	r.Log().Debug("fork", "action", c.ID(), "command", f.Recipe.Args)
	outcome, output, err := f.run(ctx, fork, plain, c.Env, work, string(identity.encode()))
	if ctx.Err() != nil {
		return outcome, ctx.Err()
	} else if err != nil {
		return outcome, fmt.Errorf("%w: %w", errRefused, err)
	}
	outcome.Seen = observe.Report{Incomplete: observe.Forbidden}
	_, err = io.WriteString(plain.Stderr, output)
	return outcome, err
}

// lastingEnvironment is the part that a compiler has use for. A paused one outlives its command, and must not keep its secrets.
func lastingEnvironment(env, own []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains(steeringVariables, name) && !strings.HasPrefix(name, "LC_") &&
			!slices.Contains([]string{"PATH", "PWD", "LANG", "LD_LIBRARY_PATH", "GLIBC_TUNABLES"}, name) &&
			!slices.ContainsFunc(own, func(set string) bool { return strings.HasPrefix(set, name+"=") })
	})
}

func (f *Forked) run(ctx context.Context, fork forkRunner, plain process.Command, ownVariables []string, work, identity string) (process.Outcome, string, error) {
	task := f.Task
	task.Recipe.Dir, task.Recipe.Env, task.Recipe.Identity = plain.Dir, lastingEnvironment(plain.Env, ownVariables), identity
	if plain.Dir == work && task.Recipe.Stream != "" {
		task.Recipe.Dir = ""
	}
	outcome, words, err := fork(ctx, task, work)
	if err != nil {
		return outcome, "", err
	} else if outcome.ExitCode != 0 {
		return outcome, "", errors.New("the compile failed") // its errors are the plain command's to word
	}
	output, err := f.Restore(work, string(words))
	return outcome, output, err
}
