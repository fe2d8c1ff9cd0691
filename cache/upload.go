package cache

import (
	"bytes"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/hipbuild/hipbuild/cache/internal/store"
)

// These bound the files that uploads hold open.
const (
	entriesAtOnce = 16
	blobsAtOnce   = 8 // of one entry
)

type upload struct {
	encoded []byte
	files   []File
}

// share starts an upload. Those of one key go in order, and one that has not
// started yields to its successor, so the remote cache ends with the last.
func (t *team) share(key Key, u upload) {
	if !t.reachable() || t.cache.options.RemoteReadOnly || !t.client.CanUpload() {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	_, busy := t.waiting[key]
	t.waiting[key] = &u
	if !busy {
		t.sending.Go(func() {
			t.senders <- struct{}{}
			defer func() { <-t.senders }()
			for u := t.next(key); u != nil; u = t.next(key) {
				t.send(key, u)
			}
		})
	}
}

func (t *team) next(key Key) *upload {
	t.mu.Lock()
	defer t.mu.Unlock()
	u := t.waiting[key]
	if t.waiting[key] = nil; u == nil {
		delete(t.waiting, key)
	}
	return u
}

// send uploads the entry only once all its blobs are there.
func (t *team) send(key Key, u *upload) {
	var blobs errgroup.Group
	blobs.SetLimit(blobsAtOnce)
	for _, f := range u.files {
		blobs.Go(func() error {
			if f.isEmpty() || t.ensure(f.Blob) {
				return nil
			}
			return ErrMissing
		})
	}
	if blobs.Wait() == nil && t.client.Upload(store.Entries, key, bytes.NewReader(u.encoded), int64(len(u.encoded))) == nil {
		t.cache.Count("remote: entries uploaded")
	}
}

func (t *team) ensure(blob Blob) bool {
	t.mu.Lock()
	once, ok := t.present[blob.Digest]
	if !ok {
		once = sync.OnceValue(func() bool { return t.sendBlob(blob) })
		t.present[blob.Digest] = once
	}
	t.mu.Unlock()
	return once()
}

func (t *team) sendBlob(blob Blob) bool {
	if !t.isLost(blob) && t.client.Has(blob.Digest, blob.Size) {
		return true
	}
	// Not every server checks what it is given.
	if !t.client.CanUpload() || !t.cache.intact(blob) {
		return false
	}
	f, err := os.Open(t.cache.local.Path(store.Blobs, blob.Digest))
	if err != nil {
		return false
	}
	defer f.Close()
	if t.client.Upload(store.Blobs, blob.Digest, f, blob.Size) != nil {
		return false
	}
	t.cache.count("remote: bytes uploaded", blob.Size)
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.lost, blob.Digest)
	return true
}

func (t *team) finish() {
	if t != nil {
		t.client.AwaitUploads()
		t.sending.Wait()
	}
}
