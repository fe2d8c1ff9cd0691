package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/sched"
	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process"
	"github.com/hipbuild/hipbuild/internal/sys/process/observe"
)

// admit waits for a slot, and runs the action in it.
func (r *Runner) admit(ctx context.Context, c *call, alone bool) error {
	past := r.history.recall(c.Label, c.Weight)
	wish := sched.Request{Priority: past.Tail, Memory: past.PeakMemory, Alone: alone}
	for again := !alone && r.goesRemote(c, past); again; {
		err := r.inSlot(ctx, c, wish, true)
		if !errors.Is(err, errNotElsewhere) {
			return err
		}
		r.Log().Info("not run remotely", "action", c.ID(), "error", err)
		again, c.record.Node = errors.Is(err, process.ErrRetry), ""
	}
	for {
		err := r.inSlot(ctx, c, wish, false)
		if starting := new(snapshot.StartingError); errors.As(err, &starting) {
			r.awaitSnapshot(ctx, c, starting)
			continue
		}
		return err
	}
}

func (r *Runner) inSlot(ctx context.Context, c *call, wish sched.Request, remote bool) error {
	slot, release, err := r.acquire(ctx, wish, remote)
	if err != nil {
		return err
	}
	defer release()
	if !r.mayStart(c.Label) {
		return ErrSkipped
	}
	if !c.Uncached {
		// Locked only once it has a slot: whoever waits here waits for work in progress.
		unlock, _ := r.options.Cache.Lock(ctx, c.key)
		defer unlock()
		if r.takeHit(ctx, c, false) {
			return nil
		}
	}
	retried := !c.record.Start.IsZero()
	c.record.Slot, c.record.Start, c.record.Commands = slot, time.Now(), c.Commands
	if !retried {
		r.options.Observer.Started(c.record)
	}
	defer func() { c.record.Duration = time.Since(c.record.Start) }()
	if err = r.execute(ctx, c, remote); errors.Is(err, errRefused) {
		r.Log().Info(refusedMessage, "action", c.ID(), "reason", err)
		c.forker = nil
		err = r.execute(ctx, c, remote)
	}
	if errors.Is(err, errIncomplete) {
		c.incomplete = true
		err = r.execute(ctx, c, remote)
	}
	if c.seen.Hindered && errors.As(err, new(*Failure)) {
		c.unobserved = true
		err = r.execute(ctx, c, remote)
	}
	c.record.Forked = c.forker != nil
	if c.record.Status = Ran; err != nil {
		c.record.Status = Failed
	}
	if errors.Is(err, cache.ErrMissing) || errors.Is(err, errNotElsewhere) || errors.As(err, new(*snapshot.StartingError)) || err != nil && ctx.Err() != nil {
		c.record.Status = "" // no fault of the action
	}
	return err
}

var errIncomplete = errors.New("the commands may have read more than they say")

// execute runs c in a fresh folder, and stores what it makes.
func (r *Runner) execute(ctx context.Context, c *call, remote bool) error {
	work, err := r.scratch.newFolder()
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	if err := r.place(ctx, c.Inputs, work); err != nil {
		return err
	}
	if c.Before != nil {
		if err := c.Before(work); err != nil {
			return err
		}
	}
	start := files.MomentOf(work)
	c.record.Commands, c.record.Deps = c.Commands, producers(c.Inputs)
	if err := r.runCommands(ctx, c, work, remote); err != nil {
		return err
	}
	if c.Func != nil {
		if err := c.Func(ctx, work); err != nil {
			return err
		}
	}
	var consulted Consulted
	if c.Discover != nil {
		if consulted, err = c.Discover(work); err != nil {
			return fmt.Errorf("%s of %s: %w", c.Kind, c.Subject, err)
		}
	}
	if c.forker != nil && consulted.Unrepeatable != "" { // such as __TIME__, which stands still in a snapshot
		return fmt.Errorf("%w: %s", errRefused, consulted.Unrepeatable)
	}
	if c.ObserveLate && !c.incomplete && !consulted.Complete {
		return errIncomplete
	}
	var sideFiles Set
	if c.observation() != process.Unobserved || c.unobserved {
		if sideFiles, err = r.addObserved(ctx, c, work, &consulted, remote); err != nil {
			return err
		}
	}
	sets := r.storeSets(append(slices.Clip(consulted.Sets), sideFiles))
	c.result = Result{Output: c.record.Output, Sets: sortedSetIDs(append(sets, consulted.Stored...))}
	if remote {
		if err := r.confirmRemote(ctx, c); err != nil {
			return err
		}
	}
	r.noteHeaders(ctx, c)
	c.unrepeatable = r.whyNotStore(ctx, c, consulted, start)
	if c.result.Files, err = r.collect(c, work); err != nil {
		return err
	}
	if c.unrepeatable != "" {
		r.mustRunAgain.Store(true)
		r.Log().Info("not stored", "action", c.ID(), "reason", c.unrepeatable)
		return nil
	}
	r.options.Cache.Count("miss")
	output := c.record.Output
	if r.options.BuildDir != "" {
		output = strings.ReplaceAll(output, r.options.BuildDir+"/", Build+"/")
	}
	c.record.resultKey = r.store(ctx, c.request, c.result, outcome{Parts: c.parts.encode(), Output: output}, time.Since(c.record.Start))
	return nil
}

func (r *Runner) whyNotStore(ctx context.Context, c *call, consulted Consulted, start files.Moment) string {
	if c.Uncached {
		return "it always runs"
	}
	if consulted.Unrepeatable != "" {
		r.options.Cache.Count("uncached: " + consulted.Unrepeatable)
		return consulted.Unrepeatable
	}
	path, err := r.firstChange(ctx, c.known, consulted, start)
	if err != nil {
		return err.Error()
	}
	if path != "" {
		r.options.Cache.Count("uncached: " + changedDuringRun)
		return path + " changed during the run"
	}
	return ""
}

// commandsOf returns a call's commands for a private folder, without their streams.
func (r *Runner) commandsOf(c *call, work string) (commands []process.Command) {
	marks := strings.NewReplacer(append(r.Checkout().markPairs(), Work, work, Root, r.options.Root, Build, r.options.BuildDir)...)
	dir := c.dirFor(work, r.options.Root)
	// With TMPDIR inside the folder, a tool that is killed leaves nothing behind.
	changes := append([]string{"TMPDIR=" + Work, "PWD=" + dir}, c.Env...)
	if c.Observe != process.Unobserved {
		changes = append(changes, observe.NoPythonCaches)
	}
	if c.ReadsEnvironment {
		changes = append(changes, files.SessionVariables()...)
	}
	env := environment(replaceAll(marks, changes))
	for _, args := range c.Commands {
		commands = append(commands, process.Command{Args: replaceAll(marks, args), Dir: dir, Env: env, Observe: c.observation(), RefusesPipes: c.ObserveLate})
	}
	return commands
}

func (r *Runner) runCommands(ctx context.Context, c *call, work string, remote bool) error {
	var words, stdout, stderr bytes.Buffer
	streams := map[bool][2]io.Writer{false: {&words, &words}, true: {&stdout, &stderr}}
	running := ctx
	if c.EndsAtStderr {
		var end context.CancelFunc
		running, end = context.WithCancel(ctx)
		defer end()
		streams[true] = [2]io.Writer{&stdout, onWrite(end)}
	}
	job := process.Job{Work: work, Commands: r.commandsOf(c, work)}
	for i := range job.Commands {
		job.Commands[i].Stdout, job.Commands[i].Stderr = streams[c.Stdout != ""][0], streams[c.Stderr != ""][1]
	}
	outcome, last, err := r.runJob(running, c, job, remote)
	if running.Err() != nil && ctx.Err() == nil {
		c.record.Output, err = "", nil
		for _, name := range c.Outputs {
			err = errors.Join(err, os.WriteFile(filepath.Join(work, name), []byte(map[bool]string{true: "ended"}[name == c.Stderr]), 0o666))
		}
		return err
	} else if err != nil {
		return err
	}
	if !c.unobserved {
		c.seen = outcome.Seen
	}
	c.record.CPUTime += outcome.CPUTime
	c.record.PeakMemory = max(c.record.PeakMemory, outcome.PeakMemory)
	if outcome.ExitCode != 0 {
		words.Write(stderr.Bytes())
	}
	c.record.Output = strings.ReplaceAll(words.String(), work+"/", "")
	if outcome.ExitCode != 0 {
		return r.failure(c, last, outcome, work)
	}
	for name, content := range map[string][]byte{c.Stdout: stdout.Bytes(), c.Stderr: stderr.Bytes()} {
		if name != "" {
			err = errors.Join(err, os.WriteFile(filepath.Join(work, name), content, 0o666))
		}
	}
	return err
}

// onWrite calls a function for whatever is written to it.
type onWrite func()

func (w onWrite) Write(data []byte) (int, error) {
	if len(data) > 0 {
		w()
	}
	return len(data), nil
}

// runJob also returns the position of the last command that ran.
func (r *Runner) runJob(ctx context.Context, c *call, job process.Job, remote bool) (total process.Outcome, last int, err error) {
	if c.forker != nil {
		total, err = r.runForked(ctx, c, job.Commands[0], job.Work, remote)
		return total, 0, err
	}
	if remote {
		total, err = r.runRemotely(ctx, c, job)
		return total, len(job.Commands) - 1, err
	}
	for _, command := range job.Commands {
		r.Log().Debug("run", "action", c.ID(), "command", command.Args)
	}
	return process.RunAll(ctx, job.Commands)
}

// environment is this process's with changes. Children get no jobserver, as
// their token is already taken, and write no depfile that nobody asked for.
func environment(changes []string) []string {
	env := os.Environ()
	for _, change := range append([]string{"MAKEFLAGS", "DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES"}, changes...) {
		name, _, sets := strings.Cut(change, "=")
		env = slices.DeleteFunc(env, func(variable string) bool { return strings.HasPrefix(variable, name+"=") })
		if sets {
			env = append(env, change)
		}
	}
	return env
}

func (r *Runner) failure(c *call, command int, outcome process.Outcome, work string) error {
	f := &Failure{Record: c.record, ExitCode: outcome.ExitCode, OutOfMemory: outcome.Killed, Dir: r.options.Root}
	if f.Reproduce = r.Expand(c.Reproduce); c.Reproduce != nil || c.Optional {
		return f
	}
	kept := r.scratch.keep(work, c.ID())
	f.Reproduce = r.Expand(replaceAll(strings.NewReplacer(Work, kept), c.Commands[command]))
	if !c.InProject {
		f.Dir = kept
	}
	return f
}

// collect takes the outputs out of the private folder.
func (r *Runner) collect(c *call, work string) (map[string]Artifact, error) {
	outputs := map[string]Artifact{}
	for _, name := range c.Outputs {
		file, err := r.adopt(filepath.Join(work, name))
		if errors.Is(err, os.ErrNotExist) {
			return nil, fmt.Errorf("%s of %s did not write %s", c.Kind, c.Subject, name)
		} else if err != nil {
			return nil, err
		}
		outputs[name] = file
	}
	return outputs, nil
}
