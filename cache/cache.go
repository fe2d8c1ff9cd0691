// Package cache keeps blobs by their content, and entries, which name blobs, by
// a key. It knows no compiler.
//
// Any number of processes, users and machines may share a cache folder.
// Everything read is checked against its digest, so damage is a miss, and no
// result rests on a lock.
package cache

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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

	// The rest only steers transfers.
	IsIndex bool          // see AddToIndex
	Index   Key           // the index through which this entry is found, if any
	Members []Key         // the entries of the steps that made this one
	Cost    time.Duration // the work that a hit spares
}

func (e Entry) sameAs(other Entry) bool {
	return slices.Equal(e.Files, other.Files) && bytes.Equal(e.Data, other.Data)
}

// DefaultMaxSize is the size limit of a cache folder, unless Options sets one.
const DefaultMaxSize = 20 << 30

// Options configures Open.
type Options struct {
	Dir     string // DefaultDir if empty
	MaxSize int64  // in bytes; DefaultMaxSize if zero

	Remote         string // a folder, or an http, https or s3 address
	RemoteReadOnly bool   // upload nothing
	// RemoteBackoff is for builds made of many short processes. After the remote
	// cache fails, all that set this leave it alone for so long, in silence.
	RemoteBackoff time.Duration
	// Relay is for such builds too: a command that calls ServeRelay. It is started
	// when needed, and keeps the connections to the remote cache for them all.
	Relay []string
	// Journal is a file, which must exist, to which Close adds the keys of the results used. See LookAhead.
	Journal string

	// With either of these, only entries are found that were made here under the
	// same keys, or are signed by one of them. Without SigningKey, nothing is then uploaded.
	TrustedKeys []string
	SigningKey  string

	// Warn hears once of an unwritable folder and once of a failing remote
	// cache, on any goroutine, until Close returns.
	Warn func(string)
}

// Cache is safe for concurrent use.
type Cache struct {
	options Options
	local   *store.Store
	remote  *remoteCache // nil without one
	trust   trust
	used    usage
	// rewriting keeps a note from undoing a Put. A key's first byte chooses the lock.
	rewriting [256]sync.Mutex

	added      atomic.Int64 // bytes written
	checkBlobs atomic.Bool  // a blob went missing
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
	if c.trust, err = newTrust(options.SigningKey, options.TrustedKeys); err != nil {
		return nil, err
	}
	if options.Remote != "" {
		if c.remote, err = newRemoteCache(c, remoteBudget); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// Dir returns the cache folder.
func (c *Cache) Dir() string { return c.options.Dir }

// Identity changes with the trusted keys, and with the remote cache that hits are
// uploaded to and its credentials. A build that would be skipped under one must look
// its results up under another.
func (c *Cache) Identity() string {
	if c.remote == nil || c.remote.uploads == nil {
		return c.trust.id
	}
	return c.trust.id + " " + c.remote.health.tag()
}

// Get looks for an entry in the cache folder. Its blobs are there too, or are
// expected in the remote cache. If that lacks the entry, an upload starts.
func (c *Cache) Get(key Key) (Entry, bool) {
	hit, ok := c.get(key)
	if !ok || hit.IsIndex { // an index goes with the result that it leads to
		return hit.Entry, ok
	}
	if hit.shareable {
		c.used.add(key, hit.Entry)
	} else {
		c.used.addLocal(hit.Entry)
	}
	if c.remote.writable() {
		c.remote.uploads.offer(key, hit)
	}
	return hit.Entry, true
}

func (c *Cache) get(key Key) (storedEntry, bool) {
	stored, err := c.readEntry(key)
	if err != nil || !c.available(context.Background(), stored.Entry) || !c.hasEntry(key) {
		return storedEntry{}, false
	}
	return stored, true
}

// hasEntry marks it as used.
func (c *Cache) hasEntry(key Key) bool {
	_, ok := c.local.Use(store.Entries, c.trust.localKey(key))
	return ok
}

func (c *Cache) readEntry(key Key) (storedEntry, error) {
	return c.readEntryFile(c.trust.localKey(key))
}

func (c *Cache) readEntryFile(name Key) (storedEntry, error) {
	data, err := os.ReadFile(c.local.Path(store.Entries, name))
	if err != nil {
		return storedEntry{}, err
	}
	return decodeEntry(name, data)
}

func (c *Cache) writeEntry(key Key, stored storedEntry) error {
	c.rewriting[key[0]].Lock()
	defer c.rewriting[key[0]].Unlock()
	name := c.trust.localKey(key)
	return c.writeBytes(store.Entries, name, encodeEntry(name, stored))
}

// rewriteEntry stores the change if it returns true. A failure costs a later check and no more.
func (c *Cache) rewriteEntry(key Key, change func(*storedEntry) bool) {
	c.rewriting[key[0]].Lock()
	defer c.rewriting[key[0]].Unlock()
	name := c.trust.localKey(key)
	if stored, err := c.readEntryFile(name); err == nil && change(&stored) {
		_ = c.local.Write(store.Entries, name, func(w io.Writer) error {
			_, err := w.Write(encodeEntry(name, stored))
			return err
		})
	}
}

func (c *Cache) available(ctx context.Context, entry Entry) bool {
	for _, f := range entry.Files {
		if c.checkBlobs.Load() {
			if !c.intact(f.Blob) && c.deliver(ctx, f.Blob, discard) != nil {
				return false
			}
		} else if !c.Has(f.Blob) && !c.remote.mayHave(f.Blob) {
			return false
		}
	}
	return true
}

// Put stores an entry, in place of any earlier one, and starts its upload. Put
// its blobs first.
func (c *Cache) Put(key Key, entry Entry) error {
	if err := entry.validate(); err != nil {
		return err
	}
	c.used.add(key, entry)
	err := c.writeEntry(key, storedEntry{Entry: entry, shareable: true})
	if c.remote.writable() {
		c.remote.uploads.put(key, entry)
	}
	return err
}

// PutLocal is Put for an entry that means nothing on another machine. It stands
// for all the results that this Cache has used so far: they become its Members.
func (c *Cache) PutLocal(key Key, entry Entry) error {
	if err := entry.validate(); err != nil {
		return err
	}
	entry.Members = c.used.outermost()
	c.used.addLocal(entry)
	return c.writeEntry(key, storedEntry{Entry: entry})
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
	c.remote.finish()
	c.writeJournal()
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
