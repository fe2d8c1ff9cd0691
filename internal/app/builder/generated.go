package builder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/owned"
	"github.com/hipbuild/hipbuild/planner"
)

// A generator writes in place. While it runs, what was at each output lies aside, or
// a link to wasAbsent does. Only its result tells whether the old file can go: a
// generated file that was checked in is replaced by its equal, and any other is put back.
const wasAbsent = ".hipbuild-nothing"

func asidePath(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".hipbuild-old")
}

// setOutputsAside keeps the outputs of an earlier run from passing for this one's.
func (e *execution) setOutputsAside(g *planner.Generator) error {
	for _, output := range g.Outputs {
		path := e.Abs(output)
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			return fmt.Errorf("the output %s is a folder; list the files in it instead", e.Shorten(path))
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		err := os.Rename(path, asidePath(path))
		if errors.Is(err, fs.ErrNotExist) {
			err = os.Symlink(wasAbsent, asidePath(path))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// restoreOutputs undoes setOutputsAside, and drops what the generator wrote.
func (e *execution) restoreOutputs(g *planner.Generator) error {
	var errs []error
	for _, output := range g.Outputs {
		path := e.Abs(output)
		err := os.Rename(asidePath(path), path)
		if target, _ := os.Readlink(path); err == nil && target == wasAbsent {
			err = os.Remove(path)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// recoverOutputs undoes a run that was killed. What lies at an output then may be
// half-written, or someone's work since, so it is kept under another name.
func (e *execution) recoverOutputs(g *planner.Generator) error {
	if e.r.DryRun() {
		return nil
	}
	for _, output := range g.Outputs {
		path := e.Abs(output)
		earlier := owned.ContentOf(asidePath(path))
		if earlier == "" {
			continue
		}
		if found := owned.ContentOf(path); e.Record(path).Check(path, found, earlier) != nil {
			kept := fmt.Sprintf("%s.interrupted-%.8s", path, found)
			if err := os.Rename(path, kept); err != nil {
				return err
			}
			e.r.Warn(fmt.Sprintf("generate.%s was interrupted; what it left is now %s", g.Name, e.Shorten(kept)))
		}
	}
	return e.restoreOutputs(g)
}

// keepOutputs puts a generator's results in place: all, or none if one would replace a file that hipbuild did not write.
func (e *execution) keepOutputs(ctx context.Context, g *planner.Generator, results map[string]runner.Artifact) error {
	if e.r.DryRun() {
		return nil
	}
	for i, output := range g.Outputs {
		path := e.Abs(output)
		earlier := owned.ContentOf(asidePath(path))
		switch earlier {
		case owned.Link(wasAbsent):
			continue
		case "": // the result is the cache's
			earlier = owned.ContentOf(path)
		}
		if err := e.Record(path).Check(path, earlier, owned.File(results[strconv.Itoa(i)].Digest)); err != nil {
			return errors.Join(fmt.Errorf("generate.%s: %w", g.Name, err), e.restoreOutputs(g))
		}
	}
	for i, output := range g.Outputs {
		if err := e.r.Write(ctx, results[strconv.Itoa(i)], output); err != nil {
			return errors.Join(err, e.restoreOutputs(g))
		}
		if err := os.Remove(asidePath(e.Abs(output))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
