// Package cache keeps blobs by their content, and entries, which name blobs, by
// a key. It knows no compiler.
//
// Any number of processes, users and machines may share a cache folder.
// Everything read is checked against its digest, so damage is a miss, and no
// result rests on a lock.
package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hipbuild/hipbuild/cache/internal/remote"
	"github.com/hipbuild/hipbuild/cache/internal/store"
)

// ErrMissing means that a blob is gone or damaged. From then on Get and
// GetRemote check the content of every blob of an entry before they return
// it, so a caller that starts over meets no second damaged one.
var ErrMissing = errors.New("a blob is missing from the cache")

// File is a named blob. Name is a relative path that stays inside its folder.
type File struct {
	Name string
	Blob
	Executable bool
}

// Entry is what a key stands for. It is found only while its Files can be had.
type Entry struct {
	Files []File
	Data  []byte
}

// DefaultMaxSize is the size limit of a cache folder, unless Options sets one.
const DefaultMaxSize = 20 << 30

// Options configures Open.
type Options struct {
	Dir     string // DefaultDir if empty
	MaxSize int64  // in bytes; DefaultMaxSize if zero

	Remote         string // a folder, or an http or https address
	RemoteReadOnly bool   // upload nothing
	// RemoteBackoff is for builds made of many short processes. After the remote
	// cache fails, all that set this leave it alone for so long, in silence.
	RemoteBackoff time.Duration

	// Warn hears once of an unwritable folder and once of a failing remote
	// cache, on any goroutine, until Close returns.
	Warn func(string)
}

// Cache is safe for concurrent use.
type Cache struct {
	options Options
	local   *store.Store
	team    *team // nil without a remote cache

	added      atomic.Int64 // bytes written
	wary       atomic.Bool  // a blob went missing
	unwritable sync.Once

	mu       sync.Mutex
	counters map[string]int64
}

// DefaultDir returns hipbuild's folder in the user's cache folder.
func DefaultDir() (string, error) {
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("no folder for the cache (%w): set HIPBUILD_CACHE_DIR", err)
	}
	return filepath.Join(dir, "hipbuild"), nil
}

// Open writes nothing and makes no request; it fails only for bad options.
func Open(options Options) (*Cache, error) { return open(options, remote.Budget) }

func open(options Options, remoteBudget time.Duration) (*Cache, error) {
	var err error
	if options.Dir == "" {
		if options.Dir, err = DefaultDir(); err != nil {
			return nil, err
		}
	}
	if options.Dir, err = filepath.Abs(options.Dir); err != nil {
		return nil, err
	}
	if options.MaxSize < 0 {
		return nil, errors.New("the cache's size limit is negative")
	}
	options.MaxSize = cmp.Or(options.MaxSize, DefaultMaxSize)
	if options.Warn == nil {
		options.Warn = func(string) {}
	}
	c := &Cache{options: options, local: store.Open(options.Dir), counters: map[string]int64{}}
	if options.Remote != "" {
		if c.team, err = newTeam(c, remoteBudget); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Dir returns the cache folder.
func (c *Cache) Dir() string { return c.options.Dir }

// Get looks for an entry in the cache folder. Its blobs are there too, or are
// expected in the remote cache.
func (c *Cache) Get(key Key) (Entry, bool) {
	entry, err := c.readEntry(key)
	if err != nil || !c.available(context.Background(), entry) {
		return Entry{}, false
	}
	c.local.Use(store.Entries, key)
	return entry, true
}

func (c *Cache) readEntry(key Key) (Entry, error) {
	data, err := os.ReadFile(c.local.Path(store.Entries, key))
	if err != nil {
		return Entry{}, err
	}
	return decodeEntry(key, data)
}

func (c *Cache) available(ctx context.Context, entry Entry) bool {
	for _, f := range entry.Files {
		if c.wary.Load() {
			if !c.intact(f.Blob) && c.deliver(ctx, f.Blob, discard) != nil {
				return false
			}
		} else if !c.has(f.Blob) && !c.team.mayHave(f.Blob) {
			return false
		}
	}
	return true
}

// GetRemote looks for an entry in the remote cache. Its blobs are fetched when
// they are read. The entry is kept in the cache folder, unless Get finds one.
func (c *Cache) GetRemote(ctx context.Context, key Key) (Entry, bool) {
	entry, ok := c.team.fetchEntry(ctx, key)
	if !ok || !c.available(ctx, entry) {
		return Entry{}, false
	}
	if _, ok := c.Get(key); !ok {
		_ = c.writeBytes(store.Entries, key, encodeEntry(key, entry)) // warns; the entry is good regardless
	}
	return entry, true
}

// Put stores an entry, in place of any earlier one, and starts its upload. Put
// its blobs first.
func (c *Cache) Put(key Key, entry Entry) error {
	if err := entry.validate(); err != nil {
		return err
	}
	encoded := encodeEntry(key, entry)
	c.team.share(key, upload{encoded, slices.Clone(entry.Files)})
	return c.writeBytes(store.Entries, key, encoded)
}

// PutLocal is Put for an entry that means nothing on another machine.
func (c *Cache) PutLocal(key Key, entry Entry) error {
	if err := entry.validate(); err != nil {
		return err
	}
	return c.writeBytes(store.Entries, key, encodeEntry(key, entry))
}

// Lock waits for any other process that works on key. If waited is set, look
// the key up again. Where locks do not work it returns at once.
func (c *Cache) Lock(ctx context.Context, key Key) (release func(), waited bool) {
	return c.local.Lock(ctx, key.String(), store.Patience)
}

// Count adds one to a counter of Stats.
func (c *Cache) Count(name string) { c.count(name, 1) }

func (c *Cache) count(name string, amount int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counters[name] += amount
}

// Close finishes the uploads, saves the counters and trims the folder if it
// has outgrown its limit. It writes nothing if nothing was stored or counted.
// Trouble with the folder is no reason to fail a build, so it only warns.
func (c *Cache) Close() error {
	c.team.finish()
	c.mu.Lock()
	counters, added := c.counters, c.added.Swap(0)
	c.counters = map[string]int64{}
	c.mu.Unlock()
	if len(counters) == 0 && added == 0 {
		return nil
	}
	var due bool
	err := c.local.UpdateLedger(func(ledger *store.Ledger) {
		for name, amount := range counters {
			ledger.Counters[name] += amount
		}
		ledger.Size += added
		due = added > 0 && c.trimIsDue(ledger)
	})
	if err == nil && due {
		err = c.autoTrim()
	}
	if err != nil && added > 0 {
		c.warnUnwritable(err)
	}
	return nil
}
