package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/hipbuild/hipbuild/cache"
)

// scratch is one build's temporary folder, made when first needed.
type scratch struct {
	parents []string // to try in order
	once    sync.Once
	dir     atomic.Pointer[string]
	err     error
	lock    *flock.Flock
	folders atomic.Int64
}

const (
	scratchPrefix = "hipbuild-run-"
	failedPrefix  = "hipbuild-failed-"
)

func newScratch(o Options) *scratch {
	fallback := filepath.Join(os.TempDir(), "hipbuild-"+strconv.Itoa(os.Getuid()))
	if o.StateDir != "" && !o.DryRun {
		return &scratch{parents: []string{filepath.Join(o.StateDir, "tmp")}}
	}
	return &scratch{parents: []string{filepath.Join(o.Cache.Dir(), "tmp"), fallback}}
}

func (s *scratch) root() (string, error) {
	s.once.Do(func() {
		for _, parent := range s.parents {
			if s.err = s.createIn(parent); s.err == nil {
				return
			}
		}
		s.err = fmt.Errorf("cannot make a temporary folder: %w", s.err)
	})
	if s.err != nil {
		return "", s.err
	}
	return *s.dir.Load(), nil
}

func (s *scratch) createIn(parent string) error {
	if err := os.MkdirAll(parent, 0o777); err != nil {
		return err
	}
	sweep(parent)
	dir, err := os.MkdirTemp(parent, scratchPrefix)
	if err != nil {
		return err
	}
	s.lock = flock.New(filepath.Join(dir, "lock"))
	_, _ = s.lock.TryLock()
	s.dir.Store(&dir)
	return os.Mkdir(filepath.Join(dir, "blobs"), 0o777)
}

// sweep removes what killed builds left, and old folders of failed actions. A
// free lock alone proves little on a network file system, so age counts too.
func sweep(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || time.Since(info.ModTime()) < time.Hour {
			continue
		}
		dir := filepath.Join(parent, entry.Name())
		if strings.HasPrefix(entry.Name(), scratchPrefix) || strings.HasPrefix(entry.Name(), failedPrefix) {
			lock := flock.New(filepath.Join(dir, "lock"))
			if free, _ := lock.TryLock(); free {
				_ = os.RemoveAll(dir)
			}
			_ = lock.Close()
		}
	}
}

func (s *scratch) blobs() (string, error) {
	dir, err := s.root()
	return filepath.Join(dir, "blobs"), err
}

func (s *scratch) holds(blob string) bool {
	dir := s.dir.Load()
	if dir == nil {
		return false
	}
	_, err := os.Stat(filepath.Join(*dir, "blobs", blob))
	return err == nil
}

func (s *scratch) newFolder() (string, error) {
	dir, err := s.root()
	if err != nil {
		return "", err
	}
	dir = filepath.Join(dir, strconv.FormatInt(s.folders.Add(1), 10))
	return dir, os.Mkdir(dir, 0o777)
}

// keep moves a failed action's folder to where it outlasts the build.
func (s *scratch) keep(work, id string) string {
	kept := filepath.Join(filepath.Dir(*s.dir.Load()), failedPrefix+cache.Sum([]byte(id)).String()[:8])
	_ = os.RemoveAll(kept)
	_ = os.Rename(work, kept)
	return kept
}

func (s *scratch) remove() {
	if dir := s.dir.Load(); dir != nil {
		_ = s.lock.Close()
		_ = os.RemoveAll(*dir)
	}
}
