// Package sched decides when an action may start: the most urgent first, as
// cores and memory allow, and in step with other processes of the same build.
package sched

import (
	"cmp"
	"container/heap"
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"
)

// Options configures a Scheduler. The zero value fits this machine.
type Options struct {
	Jobs   int   // 0: what make's jobserver grants, or else the cores
	Memory int64 // bytes; 0: most of the cgroup's or the machine's
	// SharedDir is where processes count each other's actions, to stay within
	// the cores and the memory together.
	SharedDir   string
	NoJobserver bool
}

// Request describes an action that wants to start.
type Request struct {
	Priority time.Duration // the work that waits behind it, its own included
	Memory   int64         // its expected peak
	Alone    bool          // nothing else may run beside it
	// Unlisted keeps it out of SharedDir's count, for a command whose children may wait for room there.
	Unlisted bool
}

// ErrClosed is the error of a request that Close cut short.
var ErrClosed = errors.New("the scheduler is closed")

// pollInterval is how often a waiting scheduler asks other processes for room.
// Polling leaves no read in flight that could take a token after Close.
const pollInterval = 10 * time.Millisecond

// A pool is capacity shared with other processes. Calls never wait for room,
// and are made under the scheduler's lock.
type pool interface {
	take(slot int, r Request) bool
	give(slot int)
	close()
}

// Scheduler admits actions. It is safe for concurrent use.
type Scheduler struct {
	// Limits are read on first need: a build of cache hits never asks.
	setUp  func()
	jobs   int
	memory int64
	pools  []pool

	mu       sync.Mutex
	waiting  queue
	arrivals int
	busy     []bool // by slot
	running  int
	reserved int64
	alone    bool
	polling  bool
	closed   bool
}

// New returns a scheduler. Close it on every way out, or make loses tokens.
func New(o Options) *Scheduler {
	s := &Scheduler{jobs: o.Jobs, memory: o.Memory}
	s.setUp = sync.OnceFunc(func() { s.configure(o) })
	return s
}

func (s *Scheduler) configure(o Options) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memory <= 0 {
		s.memory = UsableMemory()
	}
	if s.jobs <= 0 && !o.NoJobserver && !s.closed {
		if server := joinJobserver(os.Getenv("MAKEFLAGS")); server != nil {
			s.jobs = server.jobs
			s.pools = append(s.pools, server)
		}
	}
	if s.jobs <= 0 {
		s.jobs = Cores()
	}
	if o.SharedDir != "" && !s.closed {
		if table := openTable(o.SharedDir, cmp.Or(max(o.Jobs, 0), Cores()), s.memory); table != nil {
			s.pools = slices.Insert(s.pools, 0, pool(table))
		}
	}
}

// Jobs is the most actions that run at once.
func (s *Scheduler) Jobs() int {
	s.setUp()
	return s.jobs
}

// Acquire blocks until the action may start, and returns the lowest free slot.
// An action that needs more memory than there is runs once nothing else does.
// Calling release again does nothing.
func (s *Scheduler) Acquire(ctx context.Context, r Request) (slot int, release func(), err error) {
	if err := ctx.Err(); err != nil {
		return 0, nil, err
	}
	s.setUp()
	w := &waiter{Request: r, slot: -1, done: make(chan struct{})}
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return 0, nil, ErrClosed
	}
	s.arrivals++
	w.arrival = s.arrivals
	heap.Push(&s.waiting, w)
	if w.index == 0 {
		s.dispatch()
	}
	s.mu.Unlock()

	select {
	case <-w.done:
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		s.leave(w)
		return 0, nil, err
	}
	if w.slot < 0 {
		return 0, nil, ErrClosed
	}
	return w.slot, sync.OnceFunc(func() { s.leave(w) }), nil
}

// leave takes w out of the queue or out of its slot.
func (s *Scheduler) leave(w *waiter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return
	case w.slot < 0:
		heap.Remove(&s.waiting, w.index)
	default:
		s.busy[w.slot] = false
		s.running--
		s.reserved -= w.Memory
		s.alone = false
		for _, p := range s.pools {
			p.give(w.slot)
		}
	}
	s.dispatch()
}

// dispatch admits waiters in order. None overtakes, or small actions would starve a large one.
func (s *Scheduler) dispatch() {
	for len(s.waiting) > 0 && s.fits(s.waiting[0].Request) {
		w := s.waiting[0]
		slot := slices.Index(s.busy, false)
		if slot < 0 {
			slot, s.busy = len(s.busy), append(s.busy, false)
		}
		if !s.takeFromPools(slot, w.Request) {
			s.pollLater()
			return
		}
		heap.Pop(&s.waiting)
		s.busy[slot], w.slot = true, slot
		s.running++
		s.reserved += w.Memory
		s.alone = w.Alone
		close(w.done)
	}
}

func (s *Scheduler) fits(r Request) bool {
	return s.running == 0 || !s.alone && !r.Alone && s.running < s.jobs && s.reserved+r.Memory <= s.memory
}

func (s *Scheduler) takeFromPools(slot int, r Request) bool {
	for i, p := range s.pools {
		if !p.take(slot, r) {
			for _, taken := range s.pools[:i] {
				taken.give(slot)
			}
			return false
		}
	}
	return true
}

func (s *Scheduler) pollLater() {
	if s.polling {
		return
	}
	s.polling = true
	time.AfterFunc(pollInterval, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.polling = false
		s.dispatch()
	})
}

// Close fails all waiters and returns every token, those of running actions too.
func (s *Scheduler) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	for _, w := range s.waiting {
		close(w.done)
	}
	for _, p := range s.pools {
		p.close()
	}
	s.waiting, s.pools = nil, nil
}
