package remote

import (
	"sync"
	"sync/atomic"
	"time"
)

// A remote cache may hold a build up for Budget in all. The clock runs while
// the build waits for a request that takes longer than promptAnswer, and data
// moves slower than usefulRate. So many quick requests and large transfers
// are free, while silence and trickles are not.
const (
	Budget       = 3500 * time.Millisecond
	promptAnswer = 150 * time.Millisecond
	usefulRate   = 512 << 10 // bytes a second, over all transfers
	tick         = 50 * time.Millisecond
)

// patience keeps that clock.
type patience struct {
	exhausted func()
	moved     atomic.Int64 // bytes since the last tick

	mu       sync.Mutex
	left     time.Duration
	requests map[*request]struct{}
	unpaid   time.Duration // such ticks in a row that are not charged yet
	closing  bool          // the build now waits for uploads too
	ticking  bool
}

type request struct {
	background bool
	awaited    time.Duration // ticks of waiting for it with little data moving
}

// begin notes a request, until end is called.
func (p *patience) begin(background bool) (end func()) {
	r := &request{background: background}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests[r] = struct{}{}
	if !p.ticking {
		p.ticking = true
		p.moved.Store(0)
		go p.watch()
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.requests, r)
	}
}

func (p *patience) waste(d time.Duration) {
	p.mu.Lock()
	p.left -= d
	spent := p.left <= 0
	p.mu.Unlock()
	if spent {
		p.exhausted()
	}
}

func (p *patience) awaitUploads() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closing = true
}

// watch counts ticks rather than reading the clock, so that the time for which
// this process was stopped or starved is not held against the server.
func (p *patience) watch() {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for range ticker.C {
		idle, spent := p.charge()
		if spent {
			p.exhausted()
		}
		if idle || spent {
			return
		}
	}
}

func (p *patience) charge() (idle, spent bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.requests) == 0 {
		p.ticking = false
		return true, false
	}
	if float64(p.moved.Swap(0)) >= usefulRate*tick.Seconds() {
		return false, false
	}
	var longest time.Duration
	for r := range p.requests {
		if p.closing || !r.background {
			r.awaited += tick
			longest = max(longest, r.awaited)
		}
	}
	// A request that turns out late is charged from its start.
	if p.unpaid = min(p.unpaid+tick, longest); longest > promptAnswer {
		p.left, p.unpaid = p.left-p.unpaid, 0
	}
	return false, p.left <= 0
}
