package cache

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hipbuild/hipbuild/cache/internal/remote"
	"github.com/hipbuild/hipbuild/cache/internal/store"
)

// A remote cache that still hangs after a rest gets twice the rest, up to this many times the first.
const maxRestFactor = 16

// health warns of a remote cache's trouble, and spares the other short processes of a build the same.
type health struct {
	cache   *Cache
	address remote.Address
	backoff time.Duration
	tag     func() string
	ledger  func() store.Ledger // as this process first saw it
	warned  sync.Once
}

func newHealth(c *Cache, address remote.Address) *health {
	return &health{cache: c, address: address, backoff: c.options.RemoteBackoff, tag: sync.OnceValue(address.Tag), ledger: sync.OnceValue(c.local.Ledger)}
}

// within also holds for a time a little ahead: machines that share a folder have clocks of their own.
func within(span time.Duration, of time.Time) bool { return time.Since(of).Abs() < span }

func (h *health) resting() bool {
	if h.backoff == 0 {
		return false
	}
	state := h.ledger().Remotes[h.tag()]
	return within(state.Rest, state.Failed)
}

func (h *health) uploadsResting() bool {
	return h.backoff > 0 && within(h.backoff, h.ledger().Remotes[h.tag()].UploadsFailed)
}

func (h *health) report(trouble remote.Trouble) {
	known := false
	note := func() {
		if h.backoff > 0 {
			h.update(h.tag(), func(state *store.RemoteState) { known = h.note(state, trouble) })
		}
	}
	first := false
	h.warned.Do(func() {
		first = true
		h.cache.Count("remote: failures")
		if note(); !known {
			h.cache.options.Warn(fmt.Sprintf("remote cache %s: %v; %s", h.address, trouble.Err, trouble.Outcome))
		}
	})
	if !first && (trouble.Outcome == remote.GivenUp || trouble.Outcome == remote.UploadsEnded) {
		note()
	}
}

// note tells whether the user has just heard of this remote cache.
func (h *health) note(state *store.RemoteState, trouble remote.Trouble) (known bool) {
	failedLately := within(state.Rest+h.backoff, state.Failed)
	known, state.Warned = within(h.backoff, state.Warned), time.Now()
	switch {
	case trouble.Outcome == remote.UploadsEnded:
		state.UploadsFailed = time.Now()
	case trouble.Outcome != remote.GivenUp || within(state.Rest, state.Failed):
	case failedLately && errors.Is(trouble.Err, remote.ErrSlow):
		state.Failed, state.Rest = time.Now(), min(2*state.Rest, maxRestFactor*h.backoff)
	default:
		state.Failed, state.Rest = time.Now(), h.backoff
	}
	return known
}

func (h *health) update(name string, change func(*store.RemoteState)) {
	_ = h.cache.local.UpdateLedger(func(ledger *store.Ledger) {
		state := ledger.Remotes[name]
		change(&state)
		ledger.Remotes[name] = state
	})
}
