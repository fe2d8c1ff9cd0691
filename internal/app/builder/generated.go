package builder

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/planner"
)

// asidePath is where an output's earlier content waits while its generator runs.
func asidePath(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".hipbuild-old")
}

// setOutputsAside keeps the outputs of an earlier run from passing for this
// one's. They are not removed yet: a slip in `outputs` may name a source.
func (e *execution) setOutputsAside(g *planner.Generator) error {
	for _, output := range g.Outputs {
		path := e.Abs(output)
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			return fmt.Errorf("the output %s is a folder; list the files in it instead", e.Shorten(path))
		}
		var err error
		if _, absent := os.Lstat(asidePath(path)); absent == nil {
			err = os.Remove(path) // the half-written work of a build that was killed
		} else {
			err = os.Rename(path, asidePath(path))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
	}
	return nil
}

func (e *execution) restoreOutputs(g *planner.Generator) error {
	var errs []error
	for _, output := range g.Outputs {
		if err := os.Rename(asidePath(e.Abs(output)), e.Abs(output)); !errors.Is(err, fs.ErrNotExist) {
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// keepOutput puts an output in place, with the receipt that lets Clean remove it.
func (e *execution) keepOutput(ctx context.Context, file runner.Artifact, output string) error {
	if err := e.r.Write(ctx, file, output); err != nil || e.r.DryRun() {
		return err
	}
	if err := os.Remove(asidePath(e.Abs(output))); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	receipt := files.EncodeFields([]string{workspace.ReceiptVersion, output, file.Digest.String()})
	return e.r.Write(ctx, e.r.Bytes(receipt), filepath.Join(workspace.ReceiptDir(e.BuildDir), cache.Sum([]byte(output)).String()))
}
