package cache

import (
	"errors"
	"slices"
	"time"

	"github.com/hipbuild/hipbuild/cache/internal/store"
)

// A hit in the cache folder is uploaded if the remote cache lacks it. To ask about
// every hit would cost round trips, so an entry notes when it was last seen there.
// A few noted entries are asked about all the same: if one is gone, all notes are void.
const (
	noteLifetime = 24 * time.Hour
	maxSamples   = 16
	// sampleInterval is for short processes, each of which would wait for a sample.
	sampleInterval = 10 * time.Second
)

// fillState is guarded by the uploader's mutex.
type fillState struct {
	samples   int
	skipped   []Key    // hits whose notes were believed
	sent      []Digest // blobs that the remote cache lacked
	lostFiles time.Time
}

// offer takes a hit in the cache folder.
func (u *uploader) offer(key Key, hit storedEntry) {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case u.last[key] != nil:
	case !u.believes(hit):
		u.sending.Go(func() { u.share(key) })
	default:
		u.fill.skipped = append(u.fill.skipped, key)
		if u.fill.samples < maxSamples && (u.health.backoff == 0 || !within(sampleInterval, u.health.ledger().Remotes[u.id].Sampled)) {
			u.fill.samples++
			u.sending.Go(func() { u.sample(key, hit) })
		}
	}
}

// believes needs mu.
func (u *uploader) believes(e storedEntry) bool {
	return e.seenIn == u.id && within(noteLifetime, e.seenAt) &&
		e.seenAt.After(u.fill.lostFiles) && e.seenAt.After(u.health.ledger().Remotes[u.id].LostFiles)
}

// share uploads what the remote cache lacks of an entry, its index and its members.
func (u *uploader) share(key Key) {
	entries := map[Key]Entry{}
	var uploads []*upload
	for queue := []Key{key}; len(queue) > 0; queue = queue[1:] {
		key := queue[0]
		if _, seen := entries[key]; seen || key == (Key{}) {
			continue
		}
		u.senders <- struct{}{} // a large build has thousands of hits at once
		stored, err := u.cache.readEntry(key)
		<-u.senders
		u.mu.Lock()
		if err == nil && !u.believes(stored) {
			entries[key] = stored.Entry
			queue = append(append(queue, stored.Index), stored.Members...)
			if stored.shareable {
				u.client.Earn(stored.Cost)
				uploads = append(uploads, u.start(key, stored.Entry, false))
			}
		}
		u.mu.Unlock()
	}
	u.noteWhenDone(entries, uploads)
}

func (u *uploader) sample(key Key, hit storedEntry) {
	if !hit.shareable && len(hit.Members) > 0 {
		key = hit.Members[0]
		hit, _ = u.cache.readEntry(key)
	}
	if !hit.shareable {
		return
	}
	u.mu.Lock()
	upload := u.start(key, hit.Entry, false)
	u.mu.Unlock()
	if err := upload.wait(); err != nil && !errors.Is(err, errNotHere) {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	lostBlob := slices.ContainsFunc(hit.Files, func(f File) bool { return slices.Contains(u.fill.sent, f.Digest) })
	if upload.found && !lostBlob || !u.fill.lostFiles.IsZero() {
		return
	}
	u.fill.lostFiles = time.Now()
	for _, key := range u.fill.skipped {
		u.sending.Go(func() { u.share(key) })
	}
}

// noteSamples tells other processes what the samples showed.
func (u *uploader) noteSamples() {
	u.mu.Lock()
	fill := u.fill
	u.fill.samples = 0
	u.mu.Unlock()
	if fill.samples == 0 {
		return
	}
	u.health.update(u.id, func(state *store.RemoteState) {
		if u.health.backoff > 0 {
			state.Sampled = time.Now()
		}
		if fill.lostFiles.After(state.LostFiles) {
			state.LostFiles = fill.lostFiles
		}
	})
}
