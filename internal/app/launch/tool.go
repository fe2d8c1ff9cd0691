package launch

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/slurm"
	"github.com/hipbuild/hipbuild/internal/show/journal"
	"github.com/hipbuild/hipbuild/internal/show/ui"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// Journaled calls build with env and the variables that make launchers keep a
// journal, and returns their commands. With headersIn, those list the headers
// that they read below that folder.
func Journaled(parent string, env []string, headersIn string, warn func(string), build func(env []string) error) ([]journal.Command, error) {
	dir, err := os.MkdirTemp(parent, "journal-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	err = build(append(slices.Clone(env), journal.DirVariable+"="+dir, journal.HeadersVariable+"="+headersIn))
	commands, unreadable := journal.Read(dir)
	if unreadable != nil {
		warn("some commands are left out of the summary: " + unreadable.Error())
	}
	return commands, err
}

// ToolOptions configures RunToolOnCluster.
type ToolOptions struct {
	Request   slurm.Request
	Cache     cache.Options
	Scratch   string // a folder that the nodes see
	LocalJobs int
	Stderr    io.Writer
}

// RunToolOnCluster runs a build tool whose launchers share one allocation, and ends with its status.
func RunToolOnCluster(ctx context.Context, args []string, o ToolOptions) error {
	if o.LocalJobs < 0 {
		return diag.Usagef("--jobs must not be negative")
	}
	scratch, err := filepath.Abs(o.Scratch)
	if err == nil {
		scratch, err = os.MkdirTemp(scratch, ".hipbuild-slurm-")
	}
	if err != nil {
		return fmt.Errorf("cannot make a temporary folder; name a place with --scratch: %w", err)
	}
	defer os.RemoveAll(scratch)
	progress := ui.New(o.Stderr, ui.Options{})
	ctx, cluster, err := ShareCluster(ctx, slurm.Config{Request: o.Request, StateDir: scratch, Warn: progress.Warn, Note: progress.Note}, o.Cache, o.LocalJobs)
	if err != nil {
		return err
	}
	args, env := withJobs(args, append(os.Environ(), cluster.Variable), cluster.Jobs)
	commands, err := Journaled(scratch, env, "", progress.Warn, func(env []string) error {
		outcome, err := process.RunAttached(ctx, args, env)
		if err = cmp.Or(ctx.Err(), err); err == nil && outcome.ExitCode != 0 {
			return diag.Exit(outcome.ExitCode)
		}
		return err
	})
	if tally := journal.Count(commands).String(); tally != "" {
		progress.Note("hipbuild: " + tally)
	} else if err == nil {
		progress.Note("hipbuild: no compile or link came through `hipbuild launch`")
	}
	return cluster.Close(err)
}

// withJobs tells make, ninja and cmake --build how many commands to run, in ways that a -j of the user's overrides.
func withJobs(args, env []string, jobs int) (_, _ []string) {
	n := strconv.Itoa(jobs)
	if slices.Contains([]string{"ninja", "ninja-build", "samu"}, filepath.Base(args[0])) { // it reads no variable
		args = slices.Insert(slices.Clone(args), 1, "-j"+n)
	}
	// make reads GNUMAKEFLAGS before MAKEFLAGS, and does not hand it to a make below, which has its jobserver.
	return args, append(env, "HIPBUILD_JOBS="+n, "CMAKE_BUILD_PARALLEL_LEVEL="+n, "GNUMAKEFLAGS=-j"+n+" "+os.Getenv("GNUMAKEFLAGS"))
}
