package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// ErrDryRun is the error of reading what a dry run did not make.
var ErrDryRun = errors.New("not made in a dry run")

// plannedSize marks an artifact of a dry run.
const plannedSize = -1

// Every artifact that a build makes or uses has one private, checked copy in
// the scratch folder. So a trim or a full cache cannot take away a result, and
// actions get their inputs by a link that no user's tool will ever write through.

func (r *Runner) privatePath(b cache.Blob) (string, error) {
	dir, err := r.scratch.blobs()
	return filepath.Join(dir, b.Digest.String()), err
}

// adopt moves a finished file among the private copies, and offers it to the cache.
func (r *Runner) adopt(path string) (Artifact, error) {
	info, err := os.Stat(path)
	if err != nil {
		return Artifact{}, err
	}
	blob, err := r.options.Cache.PutFile(path)
	if err != nil && blob == (cache.Blob{}) {
		return Artifact{}, err
	}
	r.noteCacheError(err)
	private, err := r.privatePath(blob)
	if err != nil {
		return Artifact{}, err
	}
	// An input that is handed on as an output may be a symbolic link to its private copy.
	if _, err = os.Stat(private); err != nil {
		err = errors.Join(os.Chmod(path, 0o555), os.Rename(path, private))
	}
	return Artifact{Blob: blob, Executable: info.Mode()&0o100 != 0}, err
}

// Bytes makes an artifact of data.
func (r *Runner) Bytes(data []byte) Artifact {
	blob := cache.Blob{Digest: cache.Sum(data), Size: int64(len(data))}
	if _, known := r.inline.LoadOrStore(blob, data); !known && !r.options.DryRun {
		_, err := r.options.Cache.PutBytes(data) // a group may name it as an output
		r.noteCacheError(err)
	}
	return Artifact{Blob: blob}
}

// Import makes an artifact of a file on disk. The file is copied only if an action needs it.
func (r *Runner) Import(ctx context.Context, path string) (Artifact, error) {
	abs := r.Abs(path)
	digest, err := r.view.Digest(abs)
	if err != nil {
		return Artifact{}, err
	}
	blob := cache.Blob{Digest: digest, Size: r.view.Size(abs)}
	r.imported.Store(blob, abs)
	groupOf(ctx).addFiles([]Set{{Read: []string{path}}}, nil, "")
	return Artifact{Blob: blob, Executable: r.view.IsExecutable(abs)}, nil
}

// Path returns a file with the artifact's content, valid until the build ends. It must not be changed.
func (r *Runner) Path(ctx context.Context, a Artifact) (string, error) {
	if a.Size == plannedSize {
		return "", ErrDryRun
	}
	private, err := r.privatePath(a.Blob)
	if err != nil {
		return "", err
	}
	lock, _ := r.fetching.LoadOrStore(a.Blob, new(sync.Mutex))
	lock.(*sync.Mutex).Lock()
	defer lock.(*sync.Mutex).Unlock()
	if _, err := os.Stat(private); err == nil {
		return private, nil
	}
	return private, files.Replace(private, func(temp string) error { return r.fetch(ctx, a.Blob, temp, 0o555) })
}

// fetch writes an artifact that has no private copy to a new file, checking its content.
func (r *Runner) fetch(ctx context.Context, b cache.Blob, path string, mode fs.FileMode) error {
	if data, ok := r.inline.Load(b); ok {
		return os.WriteFile(path, data.([]byte), mode)
	}
	source, ok := r.imported.Load(b)
	if !ok {
		return r.options.Cache.CopyBlob(ctx, b, path, mode)
	}
	if err := copyFile(source.(string), path, mode); err != nil {
		return err
	}
	if digest, err := files.Open("").Digest(path); err != nil || digest != b.Digest {
		return errors.Join(err, fmt.Errorf("%s changed during the build; build again", source))
	}
	return nil
}

// Read returns an artifact's content.
func (r *Runner) Read(ctx context.Context, a Artifact) ([]byte, error) {
	if data, ok := r.inline.Load(a.Blob); ok {
		return data.([]byte), nil
	}
	if _, imported := r.imported.Load(a.Blob); !imported && a.Size != plannedSize && !r.scratch.holds(a.Digest.String()) {
		return r.options.Cache.ReadBlob(ctx, a.Blob)
	}
	path, err := r.Path(ctx, a)
	if err != nil {
		return nil, err
	}
	return os.ReadFile(path)
}

// Write puts an artifact at path, unless it is there already.
func (r *Runner) Write(ctx context.Context, a Artifact, path string) error {
	if r.options.DryRun {
		return nil
	}
	path = r.Abs(path)
	if before := r.options.BeforeWrite; before != nil {
		if err := before(path, a.Digest); err != nil {
			return err
		}
	}
	holds := func(view *files.View) bool {
		if view.Refresh(path); view.Size(path) != a.Size {
			return false
		}
		digest, err := view.Digest(path)
		return err == nil && digest == a.Digest && view.IsExecutable(path) == a.Executable
	}
	// The no-op record must hear of the file as it is left, and not as it was found.
	defer func() {
		if !holds(r.view) {
			r.mustRunAgain.Store(true)
		}
	}()
	if holds(r.options.Files) {
		return nil
	}
	if r.skipped != nil && r.options.StateDir != "" {
		r.noteMissedChange(path)
	}
	mode := modeOf(a.Executable)
	err := files.Replace(path, func(temp string) error {
		if !r.scratch.holds(a.Digest.String()) {
			return r.fetch(ctx, a.Blob, temp, mode)
		}
		private, _ := r.privatePath(a.Blob)
		return copyFile(private, temp, mode)
	})
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

func modeOf(executable bool) fs.FileMode {
	return map[bool]fs.FileMode{false: 0o666, true: 0o777}[executable]
}

func (r *Runner) place(ctx context.Context, inputs []Input, work string) error {
	for _, input := range inputs {
		path := filepath.Join(work, input.Name)
		if dir := filepath.Dir(path); dir != work {
			if err := os.MkdirAll(dir, 0o777); err != nil {
				return err
			}
		}
		private, err := r.Path(ctx, input.File)
		if err != nil {
			return err
		}
		if os.Link(private, path) != nil {
			if err := os.Symlink(private, path); err != nil {
				return err
			}
		}
	}
	return nil
}

// copyFile shares blocks where the file system can.
func copyFile(from, to string, mode fs.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}
