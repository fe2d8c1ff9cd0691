package cache

import (
	"os"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
)

// A build's lookups depend on each other, and a build tool starts few at a time. So a
// build from scratch leaves the list of the entries that it used in the remote cache,
// and the next one fetches them all at once. The list changes no result: entries are
// checked and looked up as ever.

const (
	// Fewer than the client allows, so that the build's own lookups need not queue.
	aheadAtOnce = 48
	maxAhead    = 100_000
)

// usage holds the results that were put or found.
type usage struct {
	mu    sync.Mutex
	order []Key
	inner map[Key]bool // true of another's member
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
	}()
	return func() { c.saveList(listKey) }
}

func (c *Cache) saveList(listKey Key) {
	if !c.remote.writable() {
		return
	}
	journal, _ := os.ReadFile(c.options.Journal)
	c.used.addKeys(splitKeys(journal), nil)
	var keys []Key
	for _, key := range c.used.outermost() {
		if result, err := c.readEntry(key); err == nil && result.shareable {
			keys = append(keys, result.Index, key)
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
		_ = c.Put(listKey, Entry{Data: joinKeys(keys)})
	}
}

// writeJournal makes one write, so that those of other processes cannot come between.
func (c *Cache) writeJournal() {
	if c.options.Journal == "" {
		return
	}
	if f, err := os.OpenFile(c.options.Journal, os.O_WRONLY|os.O_APPEND, 0); err == nil {
		_, _ = f.Write(joinKeys(c.used.outermost()))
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
