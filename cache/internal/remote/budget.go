package remote

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// A remote cache may hold a build up for Budget, and beyond that for as long as
// the work took that it spared or was sent. The clock runs while the build waits
// for an answer that takes longer than promptAnswer, and data moves slower than
// usefulRate. So distance and large transfers are free.
//
// Whatever it has earned, no request may go on for Budget below trickleRate.
const (
	Budget       = 3500 * time.Millisecond
	promptAnswer = 300 * time.Millisecond
	usefulRate   = 512 << 10 // bytes a second, over all transfers
	trickleRate  = 16 << 10
	tick         = 50 * time.Millisecond
)

// ErrSlow is why a remote cache that hangs, or is slower than building, is given up.
var ErrSlow = errors.New("too slow")

// waitBudget keeps that clock.
type waitBudget struct {
	limit     time.Duration
	exhausted func(error)
	moved     atomic.Int64 // bytes since the last tick

	mu       sync.Mutex
	spent    time.Duration // less what was earned
	requests map[*request]struct{}
	unpaid   time.Duration // ticks of waiting in a row that are not charged yet
	closing  bool          // the build now waits for uploads too
	ticking  bool
}

type request struct {
	background bool
	awaited    time.Duration // ticks of waiting for it below usefulRate
	stalled    time.Duration // such ticks in a row below trickleRate
}

func newWaitBudget(limit time.Duration, exhausted func(error)) *waitBudget {
	return &waitBudget{limit: limit, exhausted: exhausted, requests: map[*request]struct{}{}}
}

// begin notes a request, until end is called.
func (b *waitBudget) begin(background bool) (end func()) {
	r := &request{background: background}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests[r] = struct{}{}
	if !b.ticking {
		b.ticking = true
		b.moved.Store(0)
		go b.watch()
	}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.requests, r)
	}
}

// spend takes a negative time for what was earned.
func (b *waitBudget) spend(d time.Duration) {
	b.mu.Lock()
	b.spent += d
	err := b.overdrawn()
	b.mu.Unlock()
	if err != nil {
		b.exhausted(err)
	}
}

func (b *waitBudget) overdrawn() error {
	if b.spent < b.limit {
		return nil
	}
	return fmt.Errorf("%w: it has cost %v more than building would", ErrSlow, b.limit)
}

func (b *waitBudget) awaitUploads() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closing = true
}

// watch counts ticks rather than reading the clock, so that the time for which
// this process was stopped or starved is not held against the server.
func (b *waitBudget) watch() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for range ticker.C {
		idle, err := b.charge()
		if err != nil {
			b.exhausted(err)
		}
		if idle || err != nil {
			return
		}
	}
}

func (b *waitBudget) charge() (idle bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.requests) == 0 {
		b.ticking = false
		return true, nil
	}
	rate := float64(b.moved.Swap(0)) / tick.Seconds()
	var longest time.Duration
	for r := range b.requests {
		if r.background && !b.closing {
			continue
		}
		if r.stalled += tick; rate >= trickleRate {
			r.stalled = 0
		}
		if r.stalled >= b.limit {
			return false, fmt.Errorf("%w: no answer in %v", ErrSlow, b.limit)
		}
		if rate < usefulRate {
			r.awaited += tick
			longest = max(longest, r.awaited)
		}
	}
	// A request that turns out late is charged from its start.
	if b.unpaid = min(b.unpaid+tick, longest); longest > promptAnswer {
		b.spent, b.unpaid = b.spent+b.unpaid, 0
	}
	return false, b.overdrawn()
}
