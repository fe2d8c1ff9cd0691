package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/hipbuild/hipbuild/cache/internal/remote"
	"github.com/hipbuild/hipbuild/cache/internal/store"
)

// maxEntrySize bounds what a server can make us hold in memory.
const maxEntrySize = 64 << 20

// DescribeRemote checks the address of a remote cache, and returns it without its credentials.
func DescribeRemote(address string) (string, error) {
	parsed, err := remote.ParseAddress(address)
	if err != nil {
		return "", err
	}
	return parsed.String(), nil
}

// IsFolder tells whether the address of a remote cache is a path.
func IsFolder(address string) bool { return remote.IsFolder(address) }

// ServeRelay is what the command in Options.Relay must call. It ends by itself.
func ServeRelay(ctx context.Context) error { return remote.ServeRelay(ctx) }

// remoteCache is a cache's dealings with its remote cache. A nil one has nothing.
type remoteCache struct {
	cache   *Cache
	id      string
	client  *remote.Client
	health  *health
	uploads *uploader // nil if it is read-only

	entries, blobs singleflight.Group
	lost           sync.Map // the Digests that it lacks, or has wrong

	// A fetch of an entry may serve several callers, or none, so it runs until Close.
	// Each holds a read lock.
	fetching    sync.RWMutex
	untilClosed context.Context
	endFetches  context.CancelFunc
}

func newRemoteCache(c *Cache, budget time.Duration) (*remoteCache, error) {
	address, err := remote.ParseAddress(c.options.Remote)
	if err != nil {
		return nil, err
	}
	r := &remoteCache{cache: c, id: address.ID(), health: newHealth(c, address)}
	r.untilClosed, r.endFetches = context.WithCancel(context.Background())
	r.client = remote.New(remote.Config{Address: address, Budget: budget, Relay: c.options.Relay, Report: r.health.report})
	if !c.options.RemoteReadOnly && c.trust.canWrite() {
		r.uploads = newUploader(r)
	}
	return r, nil
}

func (r *remoteCache) reachable() bool { return r != nil && r.client.CanFetch() && !r.health.resting() }

func (r *remoteCache) writable() bool {
	return r != nil && r.uploads != nil && r.client.CanUpload() && !r.health.resting() && !r.health.uploadsResting()
}

func (r *remoteCache) mayHave(blob Blob) bool { return r.reachable() && !r.isLost(blob) }

func (r *remoteCache) isLost(blob Blob) bool {
	_, lost := r.lost.Load(blob.Digest)
	return lost
}

// HasRemote tells whether there is a remote cache that has not been given up.
func (c *Cache) HasRemote() bool { return c.remote.reachable() }

// GetRemote looks for an entry in the remote cache. The blobs of an index come
// with it, and others when they are read. The entry is kept in the cache folder,
// unless Get finds one.
func (c *Cache) GetRemote(ctx context.Context, key Key) (Entry, bool) {
	entry, ok := c.remote.fetch(ctx, key)
	if ok {
		c.used.add(key, entry)
	}
	return entry, ok
}

func (r *remoteCache) fetch(ctx context.Context, key Key) (Entry, bool) {
	if ctx.Err() != nil || !r.reachable() {
		return Entry{}, false
	}
	fetched := r.entries.DoChan(key.String(), func() (any, error) { return r.fetchAndKeep(key) })
	select {
	case result := <-fetched:
		return result.Val.(Entry), result.Err == nil
	case <-ctx.Done():
		return Entry{}, false
	}
}

func (r *remoteCache) fetchAndKeep(key Key) (Entry, error) {
	r.fetching.RLock()
	defer r.fetching.RUnlock()
	c, ctx := r.cache, r.untilClosed
	var encoded bytes.Buffer
	asked := time.Now()
	if err := r.client.Fetch(ctx, store.Entries, key, maxEntrySize, &encoded); err != nil {
		return Entry{}, err
	}
	theirs, err := decodeEntry(key, encoded.Bytes())
	if err != nil {
		r.client.Distrust(err, time.Since(asked))
		return Entry{}, err
	}
	if err := c.trust.verify(key, theirs); err != nil {
		c.Count("remote: entries not trusted")
		r.client.Distrust(err, 0) // a miss like any other
		return Entry{}, err
	}
	c.Count("remote: entries fetched")
	r.client.Earn(theirs.Cost)
	if theirs.IsIndex {
		r.downloadAll(ctx, theirs.Files)
		// A server evicts the blobs of old lists, which must not hide the others.
		theirs.Entry = newIndex(slices.DeleteFunc(theirs.Lists(), func(list []Blob) bool {
			return slices.ContainsFunc(list, func(blob Blob) bool { return r.isLost(blob) && !c.Has(blob) })
		}))
	}
	if !c.available(ctx, theirs.Entry) {
		return Entry{}, ErrMissing
	}
	if _, ok := c.get(key); !ok {
		r.uploads.noteFetched(key)
		_ = c.writeEntry(key, storedEntry{Entry: theirs.Entry, shareable: true, seenIn: r.id, seenAt: time.Now()}) // warns; the entry is good regardless
	}
	return theirs.Entry, nil
}

func (r *remoteCache) downloadAll(ctx context.Context, files []File) {
	var downloads sync.WaitGroup
	for _, f := range files {
		if !r.cache.Has(f.Blob) && r.mayHave(f.Blob) {
			downloads.Go(func() { _ = r.download(ctx, f.Blob) })
		}
	}
	downloads.Wait()
}

// download brings a blob into the cache folder.
func (r *remoteCache) download(ctx context.Context, blob Blob) error {
	_, err, _ := r.blobs.Do(blob.Digest.String(), func() (any, error) {
		return nil, r.cache.write(store.Blobs, blob.Digest, blob.Size, func(w io.Writer) error {
			return r.fetchBlob(ctx, w, blob)
		})
	})
	return err
}

// fetchBlob fails with ErrMissing, or with w's or ctx's error.
func (r *remoteCache) fetchBlob(ctx context.Context, w io.Writer, blob Blob) error {
	hash, asked := newCountingHash(), time.Now()
	err := r.client.Fetch(ctx, store.Blobs, blob.Digest, blob.Size, io.MultiWriter(hash, w))
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.As(err, new(remote.WriteError)):
		return err
	case err == nil && hash.blob() == blob:
		r.cache.count("remote: bytes fetched", blob.Size)
		return nil
	case err == nil:
		r.client.Distrust(errors.New("a blob does not match its digest"), time.Since(asked))
	}
	r.lost.Store(blob.Digest, true)
	r.uploads.forget(blob)
	return fmt.Errorf("%w: %s", ErrMissing, blob.Digest)
}

// StopTransfers leaves the remote cache alone from now on, so that an interrupted build closes at once.
func (c *Cache) StopTransfers() {
	if c.remote != nil {
		c.remote.client.Stop()
	}
}

// finish completes the uploads, and drops the fetches that nobody waits for.
func (r *remoteCache) finish() {
	if r == nil {
		return
	}
	if r.uploads != nil {
		r.client.AwaitUploads()
		r.uploads.finish()
	}
	r.endFetches()
	r.fetching.Lock()
	defer r.fetching.Unlock()
	r.untilClosed, r.endFetches = context.WithCancel(context.Background())
}
