package cache

import (
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const (
	// scratchMark is the file that makes a folder ours to remove. It holds the
	// folder's name, so a copy under another name is the user's. A running build locks it.
	scratchMark = ".hipbuild-scratch"
	// A free lock alone proves little on a network file system, so age counts too.
	scratchLifetime = time.Hour
)

// Scratch is a temporary folder. If its process is killed, a later NewScratch
// beside it removes it, as does a trim of the cache whose ScratchDir holds it.
type Scratch struct {
	Dir  string
	lock *flock.Flock
}

// ScratchDir is the place for the Scratch of a build that has no build folder.
func (c *Cache) ScratchDir() string { return filepath.Join(c.Dir(), "tmp") }

// NewScratch makes a folder in parent.
func NewScratch(parent string) (*Scratch, error) {
	if err := os.MkdirAll(parent, 0o777); err != nil {
		return nil, err
	}
	sweepScratch(parent)
	dir, err := os.MkdirTemp(parent, "hipbuild-run-")
	if err != nil {
		return nil, err
	}
	s := &Scratch{Dir: dir, lock: flock.New(filepath.Join(dir, scratchMark))}
	if err := markScratch(dir); err != nil {
		s.Remove()
		return nil, err
	}
	_, _ = s.lock.TryLock()
	return s, nil
}

// Keep moves a folder from inside s to beside it, where it lasts an hour or
// more, and returns its new path. It replaces what was last kept under name.
func (s *Scratch) Keep(dir, name string) string {
	kept := filepath.Join(filepath.Dir(s.Dir), name)
	if isScratch(kept) {
		_ = os.RemoveAll(kept)
	} else if _, err := os.Lstat(kept); err == nil {
		kept += "-" + filepath.Base(s.Dir)
	}
	if os.Rename(dir, kept) == nil {
		_ = markScratch(kept)
	}
	return kept
}

// Remove deletes the folder.
func (s *Scratch) Remove() {
	_ = s.lock.Close()
	_ = os.RemoveAll(s.Dir)
}

func markScratch(dir string) error {
	return os.WriteFile(filepath.Join(dir, scratchMark), []byte(filepath.Base(dir)), 0o666)
}

func isScratch(dir string) bool {
	mark := filepath.Join(dir, scratchMark)
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return false
	}
	if info, err := os.Lstat(mark); err != nil || !info.Mode().IsRegular() {
		return false
	}
	name, _ := os.ReadFile(mark)
	return string(name) == filepath.Base(dir)
}

func sweepScratch(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		dir := filepath.Join(parent, entry.Name())
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < scratchLifetime || !isScratch(dir) {
			continue
		}
		lock := flock.New(filepath.Join(dir, scratchMark))
		if free, _ := lock.TryLock(); free {
			_ = os.RemoveAll(dir)
		}
		_ = lock.Close()
	}
}
