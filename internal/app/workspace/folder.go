package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/owned"
)

const (
	// StateFolder, in a build folder, is hipbuild's alone.
	StateFolder         = ".hipbuild"
	CompileCommandsFile = "compile_commands.json"
	// RecordFile names a record of written files.
	RecordFile = "written"
	// generatedFolder holds the record of what generators wrote into the project. It lies
	// there, since those files outlive `rm -r build` and serve every build folder.
	generatedFolder = ".hipbuild-generated"
	ignoreAll       = "*\n"
	lockPoll        = 50 * time.Millisecond
)

// folder is a build folder, with the records of what was written in it and in its project.
type folder struct {
	dir, root        string
	built, generated *owned.Record
}

func newFolder(root, dir string) *folder {
	return &folder{
		dir: dir, root: root,
		built:     owned.Open(dir, filepath.Join(dir, StateFolder, RecordFile)),
		generated: owned.Open(root, filepath.Join(root, generatedFolder, RecordFile)),
	}
}

// Lock makes the build folder and keeps other builds out of it until release. Whatever writes there holds it.
func (w *Workspace) Lock(ctx context.Context) (release func(), err error) {
	w.folder = newFolder(w.Project.Dir, w.BuildDir)
	if release, err = w.folder.lock(ctx, w.Progress.Note); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(profileState(w.BuildDir, w.Profile.Name), 0o777); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

func profileState(dir, profile string) string {
	return filepath.Join(dir, StateFolder, "profiles", profile)
}

func (f *folder) lock(ctx context.Context, note func(string)) (release func(), err error) {
	for {
		if err := f.create(); err != nil {
			return nil, fmt.Errorf("cannot make the build folder: %w", err)
		}
		lock := flock.New(filepath.Join(f.dir, StateFolder, "lock"), flock.SetPermissions(0o666))
		locked, err := lock.TryLock()
		if locked || err != nil { // some file systems have no locks; every write is atomic even so
			release = func() { _ = lock.Unlock() }
			if err := f.startRecord(); err != nil {
				release()
				return nil, err
			}
			return release, nil
		}
		if note != nil {
			note("waiting for another hipbuild to finish in " + f.dir)
			note = nil
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(lockPoll):
		}
	}
}

func (f *folder) create() error {
	state := filepath.Join(f.dir, StateFolder)
	if _, err := os.Stat(state); err == nil {
		return nil
	}
	earlier, _ := os.ReadDir(f.dir)
	if err := os.MkdirAll(state, 0o777); err != nil || len(earlier) > 0 {
		return err
	}
	return hideFromGit(f.built, f.dir)
}

func hideFromGit(record *owned.Record, dir string) error {
	return record.WriteFile(filepath.Join(dir, ".gitignore"), []byte(ignoreAll), 0o666)
}

// Record returns the record that answers for a path in the build folder or the project.
func (w *Workspace) Record(path string) *owned.Record {
	if strings.HasPrefix(filepath.Clean(path), w.BuildDir+"/") {
		return w.folder.built
	}
	return w.folder.generated
}

func (w *Workspace) claimOutput(path string, content cache.Digest) error {
	if w.folder == nil || strings.HasPrefix(path, filepath.Join(w.BuildDir, StateFolder)+"/") {
		return nil
	}
	record := w.Record(path)
	if err := record.ClaimOutput(path, owned.File(content)); err != nil || record == w.folder.built {
		return err
	}
	return hideFromGit(record, filepath.Join(w.Project.Dir, generatedFolder))
}

// Symlink makes path, in the build folder, a relative link to file.
func (w *Workspace) Symlink(file, path string) error {
	target, err := filepath.Rel(filepath.Dir(path), file)
	if err != nil {
		return err
	}
	return w.folder.built.Symlink(target, path)
}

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
