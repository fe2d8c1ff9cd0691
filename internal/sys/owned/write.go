package owned

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// ForeignError refuses to overwrite a file.
type ForeignError struct {
	Path   string
	Edited bool // hipbuild wrote it once
}

func (e *ForeignError) Error() string {
	if e.Edited {
		return fmt.Sprintf("%s has changed since hipbuild wrote it, and may hold edits; move it away or remove it", e.Path)
	}
	return fmt.Sprintf("%s is in the way, and hipbuild has no record of writing it; move it away or remove it", e.Path)
}

// Check refuses to replace found by next at path, unless nothing would be lost.
func (r *Record) Check(path string, found, next Content) error {
	contents := r.contents(path)
	if found == "" || found == next || slices.Contains(contents, found) || slices.Equal(contents, []Content{Unknown}) {
		return nil
	}
	return &ForeignError{Path: path, Edited: len(contents) > 0}
}

// Claim checks and notes a file that is about to be written.
func (r *Record) Claim(path string, next Content) error {
	if err := r.Check(path, ContentOf(path), next); err != nil {
		return err
	}
	return r.Note(path, next)
}

// ClaimOutput is Claim for what a compiler makes. People strip and patch such
// files, and expect the next build to make them again, so those are not read.
func (r *Record) ClaimOutput(path string, next Content) error {
	contents := r.contents(path)
	info, err := os.Lstat(path)
	if err == nil && info.Mode().IsRegular() && len(contents) > 0 && !strings.HasPrefix(string(contents[len(contents)-1]), linkPrefix) {
		return r.Note(path, next)
	}
	return r.Claim(path, next)
}

// WriteFile leaves a file alone that has this content, so that nothing is rebuilt for it.
func (r *Record) WriteFile(path string, data []byte, mode fs.FileMode) error {
	found, next := ContentOf(path), File(cache.Sum(data))
	if err := r.Check(path, found, next); err != nil {
		return err
	}
	if err := r.Note(path, next); err != nil || found == next {
		return err
	}
	return files.WriteAtomic(path, data, mode)
}

// Symlink makes path a link to target, unless it is one already.
func (r *Record) Symlink(target, path string) error {
	if current, _ := os.Readlink(path); current == target {
		return r.Note(path, Link(target))
	}
	if err := r.ClaimOutput(path, Link(target)); err != nil {
		return err
	}
	return files.Replace(path, func(temp string) error { return os.Symlink(target, temp) })
}

// Remove removes each path that still holds what was written there, and the folders
// that this leaves empty. When nothing is left to record, the record goes too.
func (r *Record) Remove(paths ...string) error {
	var errs []error
	for _, path := range paths {
		if r.Wrote(path, ContentOf(path)) {
			errs = append(errs, os.Remove(path))
		}
		RemoveEmpty(filepath.Dir(path), r.root)
	}
	defer r.lock()()
	for _, path := range paths {
		if _, err := os.Lstat(path); err != nil {
			delete(r.written, r.name(path))
		}
	}
	if len(r.written) > 0 {
		errs = append(errs, r.save())
	} else if err := os.Remove(r.file); !errors.Is(err, fs.ErrNotExist) {
		errs = append(errs, err)
		RemoveEmpty(filepath.Dir(r.file), r.root)
	}
	return errors.Join(errs...)
}

// RemoveAll is Remove for all that the record lists.
func (r *Record) RemoveAll() error { return r.Remove(r.Paths(r.root)...) }

// RemoveEmpty removes dir and its parents below top, while they are empty. It removes no link.
func RemoveEmpty(dir, top string) {
	for ; strings.HasPrefix(dir, top+"/"); dir = filepath.Dir(dir) {
		if err := syscall.Rmdir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return
		}
	}
}

// WriteReport writes a file that the user named, which no record outlasts: so an
// earlier one is known by mark, near its start. It writes in place, since the path
// may be a pipe or /dev/stdout.
func WriteReport(path string, data []byte, mark string) error {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 && !isOwnOutput(info) {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		if start, _ := io.ReadAll(io.LimitReader(file, 1024)); !bytes.Contains(start, []byte(mark)) {
			return fmt.Errorf("%s holds something other than an earlier report of this kind; name another file, or remove it", path)
		}
	}
	return os.WriteFile(path, data, 0o666)
}

func isOwnOutput(info fs.FileInfo) bool {
	return slices.ContainsFunc([]*os.File{os.Stdout, os.Stderr}, func(stream *os.File) bool {
		other, err := stream.Stat()
		return err == nil && os.SameFile(info, other)
	})
}
