package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/hipbuild/hipbuild/cache"
)

// scratch is one build's temporary folder, made when first needed.
type scratch struct {
	parents []string // to try in order
	once    sync.Once
	made    atomic.Pointer[cache.Scratch]
	err     error
	folders atomic.Int64
}

func newScratch(o Options) *scratch {
	fallback := filepath.Join(os.TempDir(), "hipbuild-"+strconv.Itoa(os.Getuid()))
	if o.ScratchDir != "" {
		return &scratch{parents: []string{o.ScratchDir}}
	}
	if o.StateDir != "" && !o.DryRun {
		return &scratch{parents: []string{filepath.Join(o.StateDir, "tmp")}}
	}
	return &scratch{parents: []string{o.Cache.ScratchDir(), fallback}}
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
	return s.made.Load().Dir, nil
}

func (s *scratch) createIn(parent string) error {
	made, err := cache.NewScratch(parent)
	if err != nil {
		return err
	}
	s.made.Store(made)
	return os.Mkdir(filepath.Join(made.Dir, "blobs"), 0o777)
}

func (s *scratch) blobs() (string, error) {
	dir, err := s.root()
	return filepath.Join(dir, "blobs"), err
}

func (s *scratch) holds(blob string) bool {
	made := s.made.Load()
	if made == nil {
		return false
	}
	_, err := os.Stat(filepath.Join(made.Dir, "blobs", blob))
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
	return s.made.Load().Keep(work, "hipbuild-failed-"+cache.Sum([]byte(id)).String()[:8])
}

func (s *scratch) remove() {
	if made := s.made.Load(); made != nil {
		made.Remove()
	}
}
