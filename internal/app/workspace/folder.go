package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/hipbuild/hipbuild/internal/sys/files"
)

const (
	StateFolder         = ".hipbuild"
	CompileCommandsFile = "compile_commands.json"
	// ownedMark is in the state folder of a build folder that held nothing before hipbuild came.
	ownedMark = "owned"
	lockPoll  = 50 * time.Millisecond
)

// physicalPath makes path absolute and resolves the links in the part of it that exists.
func physicalPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		resolved, err = physicalPath(filepath.Dir(path))
		resolved = filepath.Join(resolved, filepath.Base(path))
	}
	return resolved, err
}

// claimFolder makes the build folder and keeps other builds out of it until release.
func claimFolder(ctx context.Context, dir string, note func(string)) (release func(), err error) {
	for {
		if err := createFolder(dir); err != nil {
			return nil, fmt.Errorf("cannot make the build folder: %w", err)
		}
		lock := flock.New(filepath.Join(dir, StateFolder, "lock"), flock.SetPermissions(0o666))
		locked, err := lock.TryLock()
		if locked || err != nil { // some file systems have no locks; every write is atomic even so
			return func() { _ = lock.Unlock() }, nil
		}
		if note != nil {
			note("waiting for another hipbuild to finish in " + dir)
			note = nil
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(lockPoll):
		}
	}
}

func createFolder(dir string) error {
	state := filepath.Join(dir, StateFolder)
	if _, err := os.Stat(state); err == nil {
		return nil
	}
	earlier, _ := os.ReadDir(dir)
	if err := os.MkdirAll(state, 0o777); err != nil || len(earlier) > 0 {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(state, ownedMark), nil, 0o666),
		os.WriteFile(filepath.Join(dir, ".gitignore"), []byte("*\n"), 0o666),
	)
}

// Symlink makes path a relative link to file, unless it is one already.
func Symlink(file, path string) error {
	target, err := filepath.Rel(filepath.Dir(path), file)
	if err != nil {
		return err
	}
	if current, _ := os.Readlink(path); current == target {
		return nil
	}
	return files.Replace(path, func(temp string) error { return os.Symlink(target, temp) })
}

// Lock makes the build folder and keeps other builds out of it until release.
func (w *Workspace) Lock(ctx context.Context) (release func(), err error) {
	if release, err = claimFolder(ctx, w.BuildDir, w.Progress.Note); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(profileState(w.BuildDir, w.Profile.Name), 0o777); err != nil {
		release()
		return nil, err
	}
	return release, nil
}
