package remote

import (
	"sync"
	"sync/atomic"
	"time"
)

// A remote cache may hold a build up for Budget in all. The clock runs while
// the build has waited longer than promptAnswer for some request, and data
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
	closing  bool // the build now waits for uploads too
	ticking  bool
}

type request struct {
	started    time.Time
	background bool
}

// begin notes a request, until end is called.
func (p *patience) begin(background bool) (end func()) {
	r := &request{time.Now(), background}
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
	for r := range p.requests {
		if (p.closing || !r.background) && time.Since(r.started) > promptAnswer {
			p.left -= tick
			break
		}
	}
	return false, p.left <= 0
}
