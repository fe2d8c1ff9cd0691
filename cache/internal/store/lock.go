package store

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
)

const (
	// A holder shows that it is alive by touching its lock file. The kernel
	// frees a dead holder's lock; this is for one that is stopped or cut off.
	heartbeat = 2 * time.Second
	// Patience is how long to wait for a silent holder: several heartbeats.
	Patience = 15 * time.Second

	longestPoll = 100 * time.Millisecond
)

// Lock takes the named lock, across processes. It only ever saves work: where
// locks fail, ctx ends or the holder is silent for patience, it returns
// without the lock. waited says whether someone else held it meanwhile.
func (s *Store) Lock(ctx context.Context, name string, patience time.Duration) (release func(), waited bool) {
	path := filepath.Join(s.dir, lockDir, name)
	lock := flock.New(path, flock.SetPermissions(0o666))
	var lastBeat time.Time
	heard := time.Now()
	for poll := time.Millisecond; ; poll = min(2*poll, longestPoll) {
		var held bool
		err := s.withParent(path, func() (err error) {
			held, err = lock.TryLock()
			return err
		})
		if err != nil {
			return func() {}, waited
		}
		current, err := os.Stat(path)
		if held {
			// The last holder may have unlinked the file that we locked.
			if mine, _ := lock.Stat(); err == nil && mine != nil && os.SameFile(mine, current) {
				s.shareFile(path)
				return hold(lock), waited
			}
			_ = lock.Unlock()
		}
		waited = true
		// Times are compared with each other only: the machines' clocks may differ.
		if err == nil && !current.ModTime().Equal(lastBeat) {
			lastBeat, heard = current.ModTime(), time.Now()
		}
		if time.Since(heard) > patience {
			return func() {}, waited
		}
		select {
		case <-ctx.Done():
			return func() {}, waited
		case <-time.After(poll):
		}
	}
}

func hold(lock *flock.Flock) (release func()) {
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(heartbeat):
				touch(lock.Path())
			}
		}
	}()
	return sync.OnceFunc(func() {
		close(done)
		_ = os.Remove(lock.Path())
		_ = lock.Unlock()
	})
}
