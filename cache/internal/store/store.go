// Package store keeps files under 32-byte names in a folder that many users
// and machines share. A file appears by rename or not at all. Nothing is
// synced, so readers must check what they read.
package store

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Version is the layout's. Each version has a subfolder of its own, so that
// two releases can share a cache folder.
const Version = "store-v1"

// Area is a namespace. The names are those of Bazel's cache protocol.
type Area string

// The areas of a store.
const (
	Blobs   Area = "cas"
	Entries Area = "ac"
)

// ID names a file within an area.
type ID = [32]byte

// useResolution spares the file system a write for each of a burst of hits.
const useResolution = time.Second

// Store is safe for concurrent use. Opening one touches nothing.
type Store struct {
	dir    string
	shared func() fs.FileMode
}

// Open returns the store inside the cache folder root.
func Open(root string) *Store {
	return &Store{
		dir:    filepath.Join(root, Version),
		shared: sync.OnceValue(func() fs.FileMode { return sharedMode(root) }),
	}
}

// sharedMode is root's mode if others may write there, else zero. New files
// then follow it rather than the umask, which would lock the others out.
func sharedMode(root string) fs.FileMode {
	info, err := os.Stat(root)
	if err != nil || info.Mode()&0o022 == 0 {
		return 0
	}
	return info.Mode() & (fs.ModePerm | fs.ModeSetgid)
}

// Path says where a file lies, if it exists.
func (s *Store) Path(area Area, id ID) string {
	name := hex.EncodeToString(id[:])
	return s.dir + "/" + string(area) + "/" + name[:2] + "/" + name
}

// Use returns a file's size and marks it as recently used.
func (s *Store) Use(area Area, id ID) (size int64, ok bool) {
	path := s.Path(area, id)
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return 0, false
	}
	if time.Since(info.ModTime()) > useResolution {
		touch(path)
	}
	return info.Size(), true
}

// touch passes no time, since setting one is for the file's owner alone.
func touch(path string) { _ = unix.Utimes(path, nil) }

// Remove deletes a file, which may be gone already.
func (s *Store) Remove(area Area, id ID) error {
	if err := os.Remove(s.Path(area, id)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Write stores what fill writes, unless fill fails.
func (s *Store) Write(area Area, id ID, fill func(io.Writer) error) error {
	return s.replace(s.Path(area, id), fill)
}

func (s *Store) replace(path string, fill func(io.Writer) error) (err error) {
	partial := filepath.Join(s.dir, partialDir, rand.Text())
	var f *os.File
	err = s.withParent(partial, func() (err error) {
		f, err = os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		return err
	})
	if err != nil {
		return err
	}
	s.shareFile(partial)
	err = fill(f)
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = s.withParent(path, func() error { return os.Rename(partial, path) })
	}
	if err != nil {
		_ = os.Remove(partial)
	}
	return err
}

func (s *Store) shareFile(path string) {
	if mode := s.shared(); mode != 0 {
		_ = os.Chmod(path, mode&0o666)
	}
}

// withParent calls create, and again with path's folder made if that was missing.
func (s *Store) withParent(path string, create func() error) error {
	if err := create(); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := s.mkdir(filepath.Dir(path)); err != nil {
		return err
	}
	return create()
}

func (s *Store) mkdir(dir string) error {
	if len(dir) < len(s.dir) {
		return os.MkdirAll(dir, 0o777)
	}
	err := s.withParent(dir, func() error { return os.Mkdir(dir, 0o777) })
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if mode := s.shared(); err == nil && mode != 0 {
		_ = os.Chmod(dir, mode)
	}
	return err
}
