package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/hipbuild/hipbuild/cache/internal/remote"
	"github.com/hipbuild/hipbuild/cache/internal/store"
)

// maxEntrySize bounds what a server can make us hold in memory.
const maxEntrySize = 64 << 20

// team is a cache's dealings with its remote cache. A nil team has nothing.
type team struct {
	cache  *Cache
	client *remote.Client
	// resting is true if another process saw the remote cache fail a moment ago.
	resting   func() bool
	downloads singleflight.Group

	mu      sync.Mutex
	lost    map[Digest]bool        // the remote cache lacks these, or has them wrong
	present map[Digest]func() bool // uploads a blob once, and says if it is there
	waiting map[Key]*upload        // nil while the key's last entry is under way
	sending sync.WaitGroup
	senders chan struct{}
}

func newTeam(c *Cache, budget time.Duration) (t *team, err error) {
	t = &team{cache: c, lost: map[Digest]bool{}, present: map[Digest]func() bool{}, waiting: map[Key]*upload{}}
	t.senders = make(chan struct{}, entriesAtOnce)
	backoff, id := c.options.RemoteBackoff, Sum([]byte(c.options.Remote)).String()
	recent := func(ledger *store.Ledger) bool { return time.Since(ledger.RemoteFailures[id]).Abs() < backoff }
	t.resting = sync.OnceValue(func() bool { return backoff > 0 && recent(new(c.local.Ledger())) })
	t.client, err = remote.New(c.options.Remote, budget, func(message string) {
		c.Count("remote: failures")
		known := false
		if backoff > 0 {
			_ = c.local.UpdateLedger(func(ledger *store.Ledger) {
				known, ledger.RemoteFailures[id] = recent(ledger), time.Now()
			})
		}
		if !known {
			c.options.Warn(message)
		}
	})
	return t, err
}

func (t *team) reachable() bool { return t != nil && t.client.CanFetch() && !t.resting() }

func (t *team) mayHave(blob Blob) bool { return t.reachable() && !t.isLost(blob) }

func (t *team) isLost(blob Blob) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lost[blob.Digest]
}

func (t *team) fetchEntry(ctx context.Context, key Key) (Entry, bool) {
	var encoded bytes.Buffer
	asked := time.Now()
	if !t.reachable() || t.client.Fetch(ctx, store.Entries, key, maxEntrySize, &encoded) != nil {
		return Entry{}, false
	}
	entry, err := decodeEntry(key, encoded.Bytes())
	if err != nil {
		t.client.Distrust(err, time.Since(asked))
		return Entry{}, false
	}
	t.cache.Count("remote: entries fetched")
	return entry, true
}

// download brings a blob into the cache folder.
func (t *team) download(ctx context.Context, blob Blob) error {
	_, err, _ := t.downloads.Do(blob.Digest.String(), func() (any, error) {
		return nil, t.cache.write(store.Blobs, blob.Digest, blob.Size, func(w io.Writer) error {
			return t.fetchBlob(ctx, w, blob)
		})
	})
	return err
}

// fetchBlob fails with ErrMissing, or with w's or ctx's error.
func (t *team) fetchBlob(ctx context.Context, w io.Writer, blob Blob) error {
	hash, asked := newCountingHash(), time.Now()
	err := t.client.Fetch(ctx, store.Blobs, blob.Digest, blob.Size, io.MultiWriter(hash, w))
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.As(err, new(remote.WriteError)):
		return err
	case err == nil && hash.blob() == blob:
		t.cache.count("remote: bytes fetched", blob.Size)
		return nil
	case err == nil:
		t.client.Distrust(errors.New("a blob does not match its digest"), time.Since(asked))
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lost[blob.Digest] = true
	delete(t.present, blob.Digest)
	return fmt.Errorf("%w: %s", ErrMissing, blob.Digest)
}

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
