package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// Urgent is the Weight of a short action that many others wait for.
const Urgent = time.Hour

// SelfTest reports whether an action's one command makes the same files and words as a fork and run plainly. The verdict
// is cached. Both run in a folder that holds the inputs, and which fork is given. If the fork observes its search for
// files, it must notice when the file named Appears is created.
func (r *Runner) SelfTest(ctx context.Context, a Action, fork func(dir string) (*Forked, error)) (bool, error) {
	const verdict = "verdict"
	test := a
	a.Kind, a.Step = Precompile, strings.TrimSpace("self-test "+a.Step)
	a.Tools, a.Salt, a.Commands = append(a.Commands[0][:1:1], a.Tools...), a.Commands[0], nil
	a.Outputs, a.Local, a.Weight = []string{verdict}, true, Urgent
	var trouble string
	a.Func = func(ctx context.Context, work string) error {
		failure, err := r.compareFork(ctx, &test, work, fork)
		if err != nil {
			failure, trouble = err.Error(), "a self-test could not run" // it may next time
		}
		return errors.Join(ctx.Err(), os.WriteFile(filepath.Join(work, verdict), []byte(failure), 0o666))
	}
	a.Discover = func(string) (Consulted, error) { return Consulted{Unrepeatable: trouble}, nil }
	result, err := r.Run(ctx, &a)
	if err != nil {
		return false, err
	}
	failure, err := r.Read(ctx, result.Files[verdict])
	if len(failure) > 0 {
		r.Log().Info("no snapshots", "compiler", test.Commands[0][0], "reason", string(failure))
	}
	return err == nil && len(failure) == 0, err
}

// Appears is a header that a self-test looks for in vain.
const Appears = "appears/header.h"

func (r *Runner) compareFork(ctx context.Context, a *Action, work string, fork func(string) (*Forked, error)) (failure string, err error) {
	marks := strings.NewReplacer(Work, work, Root, r.options.Root, Build, r.options.BuildDir)
	var words bytes.Buffer
	plain := process.Command{
		Args: replaceAll(marks, a.Commands[0]), Dir: a.Dir, Stdout: &words, Stderr: &words,
		Env: environment(replaceAll(marks, append([]string{"TMPDIR=" + Work}, a.Env...))),
	}
	if a.Dir == "" {
		plain.Dir = work
	}
	take := func() (made [][]byte) {
		for _, name := range a.Outputs {
			content, _ := os.ReadFile(filepath.Join(work, name))
			made, _ = append(made, content), os.Remove(filepath.Join(work, name))
		}
		return made
	}
	if outcome, err := process.Run(ctx, plain); err != nil {
		return "", err
	} else if outcome.ExitCode != 0 {
		return "", fmt.Errorf("the plain command failed: %s", &words)
	}
	wanted := take()

	f, err := fork(work)
	if err != nil {
		return "", err
	}
	pool, err := snapshot.Private(0)
	if err != nil {
		return "", err
	}
	defer pool.Remove()
	_, output, err := f.run(ctx, pool.Run, plain, a.Env, work, "")
	// No snapshot is kept of a file that was written within the last tick of the file system's clock.
	for wait := 5 * time.Millisecond; errors.Is(err, snapshot.ErrChanged) && wait < 4*time.Second; wait *= 2 {
		time.Sleep(wait)
		_, output, err = f.run(ctx, pool.Run, plain, a.Env, work, "")
	}
	if err != nil {
		return "", err
	} else if output != words.String() || !slices.EqualFunc(take(), wanted, bytes.Equal) {
		return "a fork's files or words are not those of a plain run", nil
	}
	if err = files.WriteAtomic(filepath.Join(work, Appears), nil, 0o666); err == nil && f.Recipe.Stream == "" && !pool.AllStale() {
		return "its search for headers cannot be observed", nil
	}
	return "", err
}
