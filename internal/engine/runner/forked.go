package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/engine/sched"
	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
	"github.com/hipbuild/hipbuild/internal/sys/process"
	"github.com/hipbuild/hipbuild/internal/sys/process/observe"
)

// Forked runs an action's one command from a snapshot of the compiler.
type Forked struct {
	// Task gets its folder, identity and most of its environment from the action.
	snapshot.Task
	// Restore makes the files in the private folder, and the words, those of the plain command.
	Restore func(work, output string) (string, error)
}

// Forker is called only once the action has a slot, since a task may hold megabytes. Its error is why there is none.
type Forker func(context.Context) (*Forked, error)

// errRefused is for a shortcut that finds, only as it runs, that it might not give the same result.
var errRefused = errors.New("the shortcut does not apply")

const refusedMessage = "no snapshot"

// forkRunner does a task in a private folder, as a snapshot.Pool's Run does.
type forkRunner func(ctx context.Context, task snapshot.Task, work string) (process.Outcome, []byte, error)

func (r *Runner) findShortcut(ctx context.Context, c *call) (err error) {
	if c.Shortcut != nil && r.snapshots.Enabled() && r.Uses(Snapshots) {
		// What a shortcut shares with other actions is no part of this one's group.
		if c.forker, err = c.Shortcut(Outside(ctx), c.Action); errors.Is(err, ErrSkipped) {
			return nil
		}
	}
	return err
}

// awaitSnapshot holds no slot, so that a build starts the snapshots of all its passes side by side.
func (r *Runner) awaitSnapshot(ctx context.Context, c *call, starting *snapshot.StartingError) {
	if c.Meanwhile != nil {
		c.Meanwhile(Outside(ctx))
	}
	if _, err := starting.Wait(ctx); err != nil {
		r.Log().Info(refusedMessage, "action", c.ID(), "reason", err)
		c.forker = nil
	}
}

// StartSnapshot starts the one that an action will fork, whose other inputs need not be there yet.
func (r *Runner) StartSnapshot(ctx context.Context, a *Action) {
	parts, _, err := r.partsOf(a)
	c := &call{Action: a, parts: parts}
	if err != nil || r.findShortcut(ctx, c) != nil || c.forker == nil {
		return
	}
	_, release, err := r.acquire(ctx, sched.Request{Priority: a.Weight}, false)
	if err != nil {
		return
	}
	defer release()
	if f, err := c.forker(ctx); err == nil {
		r.snapshots.Start(ctx, f.taskFor(r.commandsOf(c, "")[0], c.Env, "", f.identityIn(c)).Recipe)
	}
}

func (f *Forked) identityIn(c *call) string {
	return string(slices.DeleteFunc(slices.Clone(c.parts), func(p part) bool {
		return p.kind != partTool && p.kind != partVariable && (p.kind != partFile || f.Recipe.Stream == "")
	}).encode())
}

func (r *Runner) runForked(ctx context.Context, c *call, plain process.Command, work string, remote bool) (process.Outcome, error) {
	fork := r.fork
	if remote {
		fork = r.forkRemotely(c, plain)
	}
	f, err := c.forker(ctx)
	if err != nil {
		return process.Outcome{}, fmt.Errorf("%w: %w", errRefused, err)
	}
	f.Yields = !remote
	r.Log().Debug("fork", "action", c.ID(), "command", f.Recipe.Args)
	outcome, output, err := f.run(ctx, fork, plain, c.Env, work, f.identityIn(c))
	if ctx.Err() != nil {
		return outcome, ctx.Err()
	} else if errors.As(err, new(*snapshot.StartingError)) {
		return outcome, err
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

func (f *Forked) taskFor(plain process.Command, ownVariables []string, work, identity string) snapshot.Task {
	task := f.Task
	task.Recipe.Dir, task.Recipe.Env, task.Recipe.Identity = plain.Dir, append(lastingEnvironment(plain.Env, ownVariables), f.Recipe.Env...), identity
	if plain.Dir == work && task.Recipe.Stream != "" {
		task.Recipe.Dir = ""
	}
	return task
}

func (f *Forked) run(ctx context.Context, fork forkRunner, plain process.Command, ownVariables []string, work, identity string) (process.Outcome, string, error) {
	outcome, words, err := fork(ctx, f.taskFor(plain, ownVariables, work, identity), work)
	if err != nil {
		return outcome, "", err
	} else if outcome.ExitCode != 0 {
		return outcome, "", errors.New("the compile failed") // its errors are the plain command's to word
	}
	output, err := f.Restore(work, string(words))
	return outcome, output, err
}
