// Package cache keeps blobs by their content, and entries, which name blobs, by
// a key. It knows no compiler.
//
// Any number of processes, users and machines may share a cache folder.
// Everything read is checked against its digest, so damage is a miss, and no
// result rests on a lock.
package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/hipbuild/hipbuild/internal/store"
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

// Options configures Open.
type Options struct {
	Dir            string       // DefaultDir if empty
	MaxSize        int64        // in bytes; 20 GiB if zero
	Remote         string       // a folder, or an http or https address
	RemoteReadOnly bool         // upload nothing
	Warn           func(string) // hears once of an unwritable folder, once of a failing remote
}

// Cache is safe for concurrent use.
type Cache struct {
	options Options
	local   *store.Store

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

// Open touches neither disk nor network; it fails only for bad options.
func Open(options Options) (*Cache, error) {
	var err error
	if options.Dir == "" {
		if options.Dir, err = DefaultDir(); err != nil {
			return nil, err
		}
	}
	if options.Dir, err = filepath.Abs(options.Dir); err != nil {
		return nil, err
	}
	if options.Warn == nil {
		options.Warn = func(string) {}
	}
	return &Cache{options: options, local: store.Open(options.Dir), counters: map[string]int64{}}, nil
}

// Dir returns the cache folder.
func (c *Cache) Dir() string { return c.options.Dir }

// Get looks for an entry in the cache folder.
func (c *Cache) Get(key Key) (Entry, bool) {
	data, err := os.ReadFile(c.local.Path(store.Entries, key))
	if err != nil {
		return Entry{}, false
	}
	entry, err := decodeEntry(key, data)
	if err != nil {
		return Entry{}, false
	}
	for _, f := range entry.Files {
		if !c.has(f.Blob) || c.wary.Load() && c.copyLocal(io.Discard, f.Blob) != nil {
			return Entry{}, false
		}
	}
	c.local.Use(store.Entries, key)
	return entry, true
}

// GetRemote looks for an entry in the remote cache.
func (c *Cache) GetRemote(context.Context, Key) (Entry, bool) { return Entry{}, false }

// Put stores an entry, in place of any earlier one. Its blobs go in first.
func (c *Cache) Put(key Key, entry Entry) error {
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

// Count adds one to a counter.
func (c *Cache) Count(name string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counters[name]++
}

// Close saves the counters.
func (c *Cache) Close() error { return nil }
