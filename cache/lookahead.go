package cache

import (
	"context"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"
)

// A build's lookups depend on each other, and a build tool starts few at a time. So a
// build from scratch leaves the list of the entries that it used in the remote cache,
// and the next one fetches them all at once, with the files that launchers delivered.
// The list changes no result: entries are checked and looked up as ever.

const (
	// Fewer than the client allows, so that the build's own lookups need not queue.
	aheadAtOnce   = 48
	outputsAtOnce = 16
	maxAhead      = 100_000
)

// A record of the journal is one of these bytes, and a key or a digest.
const (
	journalResult     = 'r'
	journalOutput     = 'o'
	journalRecordSize = 1 + len(Key{})
)

// usage holds the results that were put or found.
type usage struct {
	mu    sync.Mutex
	order []Key
	inner map[Key]bool // true of another's member
	// delivered holds the files of entries for this machine alone, which are a launcher's outputs.
	delivered []Digest
}

func (u *usage) addLocal(entry Entry) {
	u.addKeys(entry.Members, nil)
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, f := range entry.Files {
		u.delivered = append(u.delivered, f.Digest)
	}
}

func (u *usage) add(key Key, entry Entry) {
	if !entry.IsIndex {
		u.addKeys([]Key{key}, entry.Members)
	}
}

func (u *usage) addKeys(results, members []Key) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.inner == nil {
		u.inner = map[Key]bool{}
	}
	for _, key := range results {
		if _, known := u.inner[key]; !known {
			u.order, u.inner[key] = append(u.order, key), false
		}
	}
	for _, key := range members {
		u.inner[key] = true
	}
}

// outermost leaves out the members, which a build that hits never looks up.
func (u *usage) outermost() []Key {
	u.mu.Lock()
	defer u.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(u.order), func(key Key) bool { return u.inner[key] })
}

// LookAhead starts to fetch the entries that the last build of this name used. Call
// save after a good build, to leave the list of those that this cache has used, and
// the caches that share its Options.Journal.
func (c *Cache) LookAhead(name string) (save func()) {
	if !c.remote.reachable() {
		return func() {}
	}
	listKey := Key(Sum([]byte("look ahead 1\n" + name)))
	ctx := c.remote.untilClosed
	go func() {
		list, _ := c.remote.fetch(ctx, listKey)
		keys := splitKeys(list.Data)
		var fetches errgroup.Group
		fetches.SetLimit(aheadAtOnce)
		for _, key := range keys[:min(len(keys), maxAhead)] {
			fetches.Go(func() error {
				if ctx.Err() == nil && !c.hasEntry(key) {
					c.remote.fetch(ctx, key)
				}
				return nil
			})
		}
		_ = fetches.Wait()
		fetches.SetLimit(outputsAtOnce)
		for _, f := range list.Files {
			fetches.Go(func() error {
				c.remote.downloadAhead(ctx, f)
				return nil
			})
		}
		_ = fetches.Wait()
	}()
	return func() { c.saveList(listKey) }
}

// downloadAhead holds up Close, like the fetch of an entry, so that no partial file stays.
func (r *remoteCache) downloadAhead(ctx context.Context, f File) {
	r.fetching.RLock()
	defer r.fetching.RUnlock()
	if ctx.Err() == nil {
		r.downloadAll(ctx, []File{f})
	}
}

func (c *Cache) saveList(listKey Key) {
	if !c.remote.writable() {
		return
	}
	journal, _ := os.ReadFile(c.options.Journal)
	delivered := map[Digest]bool{}
	for record := range slices.Chunk(journal, journalRecordSize) {
		if ids := splitKeys(record[1:]); record[0] == journalResult {
			c.used.addKeys(ids, nil)
		} else if ids != nil {
			delivered[Digest(ids[0])] = true
		}
	}
	var keys []Key
	var outputs []File
	for _, key := range c.used.outermost() {
		result, err := c.readEntry(key)
		if err != nil || !result.shareable {
			continue
		}
		keys = append(keys, result.Index, key)
		// The result's other files, such as its list of headers, go into the launcher's other outputs.
		if slices.ContainsFunc(result.Files, func(f File) bool { return delivered[f.Digest] && !f.isEmpty() }) {
			for _, f := range result.Files {
				outputs = append(outputs, File{Name: strconv.Itoa(len(outputs)), Blob: f.Blob})
			}
		}
	}
	keys = slices.DeleteFunc(keys, func(key Key) bool { return key == Key{} })
	known, _ := c.readEntry(listKey)
	listed := map[Key]bool{}
	for _, key := range splitKeys(known.Data) {
		listed[key] = true
	}
	if !slices.ContainsFunc(keys, func(key Key) bool { return !listed[key] }) && known.seenIn == c.remote.id {
		c.Get(listKey) // uploads it if the remote cache has lost it
	} else if len(keys) > 0 {
		_ = c.Put(listKey, Entry{Data: joinKeys(keys), Files: outputs})
	}
}

// writeJournal makes one write, so that those of other processes cannot come between.
func (c *Cache) writeJournal() {
	if c.options.Journal == "" {
		return
	}
	var records []byte
	for _, key := range c.used.outermost() {
		records = append(append(records, journalResult), key[:]...)
	}
	for _, digest := range c.used.delivered {
		records = append(append(records, journalOutput), digest[:]...)
	}
	if f, err := os.OpenFile(c.options.Journal, os.O_WRONLY|os.O_APPEND, 0); err == nil {
		_, _ = f.Write(records)
		_ = f.Close()
	}
}

func joinKeys(keys []Key) (joined []byte) {
	for _, key := range keys {
		joined = append(joined, key[:]...)
	}
	return joined
}

func splitKeys(joined []byte) (keys []Key) {
	for ; len(joined) >= len(Key{}); joined = joined[len(Key{}):] {
		keys = append(keys, Key(joined))
	}
	return keys
}
