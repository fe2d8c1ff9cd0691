package cache

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hipbuild/hipbuild/cache/internal/remote"
	"github.com/hipbuild/hipbuild/cache/internal/store"
)

// These bound the files that uploads hold open.
const (
	entriesAtOnce = 32
	blobsAtOnce   = 8 // of one entry
)

// errNotHere means that an entry cannot be uploaded, as its blobs were never fetched or are trimmed.
var errNotHere = errors.New("a blob is in neither cache")

// uploader sends entries to the remote cache, each after its blobs.
type uploader struct {
	*remoteCache
	sending sync.WaitGroup
	senders chan struct{}

	mu      sync.Mutex
	last    map[Key]*upload
	present map[Digest]func() error // uploads a blob once
	fill    fillState
}

// upload is the way of one entry to the remote cache.
type upload struct {
	done  chan struct{}
	err   error
	found bool // it was there already, with its blobs
}

func (u *upload) wait() error {
	<-u.done
	return u.err
}

func newUploader(r *remoteCache) *uploader {
	return &uploader{remoteCache: r, senders: make(chan struct{}, entriesAtOnce), last: map[Key]*upload{}, present: map[Digest]func() error{}}
}

// put uploads a new entry, in place of any other.
func (u *uploader) put(key Key, entry Entry) {
	if entry.Members == nil { // else they have earned it
		u.client.Earn(entry.Cost)
	}
	entry.Files = slices.Clone(entry.Files)
	u.mu.Lock()
	defer u.mu.Unlock()
	uploads := []*upload{u.start(key, entry, true)}
	for _, member := range entry.Members {
		uploads = append(uploads, u.last[member])
	}
	u.noteWhenDone(map[Key]Entry{key: entry}, uploads)
}

// start needs mu. Uploads of one key go in order, and one that has not
// started yields to its successor, so the remote cache ends with the last.
func (u *uploader) start(key Key, entry Entry, replace bool) *upload {
	previous, this := u.last[key], &upload{done: make(chan struct{})}
	if previous != nil && !replace {
		return previous
	}
	u.last[key] = this
	u.sending.Go(func() {
		defer close(this.done)
		if previous != nil {
			<-previous.done
		}
		u.senders <- struct{}{}
		defer func() { <-u.senders }()
		u.mu.Lock()
		superseded := u.last[key] != this
		u.mu.Unlock()
		if !superseded {
			this.found, this.err = u.send(key, entry, replace)
		}
	})
	return this
}

// noteFetched spares an entry that just came from the remote cache the check that it is there.
func (u *uploader) noteFetched(key Key) {
	if u == nil {
		return
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.last[key] == nil {
		u.last[key] = &upload{done: make(chan struct{}), found: true}
		close(u.last[key].done)
	}
}

func (u *uploader) send(key Key, entry Entry, replace bool) (found bool, err error) {
	var work errgroup.Group
	work.SetLimit(blobsAtOnce + 1)
	var theirs *Entry
	if !replace || entry.IsIndex {
		work.Go(func() (err error) {
			theirs, err = u.inspect(key)
			return err
		})
	}
	for _, f := range entry.Files {
		work.Go(func() error {
			if err := u.ensure(f.Blob); !entry.IsIndex || !errors.Is(err, errNotHere) { // readers skip such a list
				return err
			}
			return nil
		})
	}
	if err := work.Wait(); err != nil {
		return false, err
	}
	if theirs != nil && entry.IsIndex {
		entry = mergeIndexes(entry, *theirs, replace)
	}
	if theirs != nil && (!entry.IsIndex && u.holdsBlobsOf(*theirs, entry) || entry.sameAs(*theirs)) {
		return true, nil
	}
	encoded := encodeEntry(key, u.cache.trust.sign(key, entry))
	if err := u.client.Upload(store.Entries, key, bytes.NewReader(encoded), int64(len(encoded))); err != nil {
		return false, err
	}
	u.cache.Count("remote: entries uploaded")
	return false, nil
}

// inspect returns nil if the remote cache has no entry that this cache would accept.
func (u *uploader) inspect(key Key) (*Entry, error) {
	var encoded bytes.Buffer
	if err := u.client.Inspect(key, maxEntrySize, &encoded); errors.Is(err, remote.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if theirs, err := decodeEntry(key, encoded.Bytes()); err == nil && u.cache.trust.verify(key, theirs) == nil {
		return &theirs.Entry, nil
	}
	return nil, nil
}

// holdsBlobsOf asks only about the blobs that ours does not name, as those are there by now.
func (u *uploader) holdsBlobsOf(theirs, ours Entry) bool {
	return !slices.ContainsFunc(theirs.Files, func(f File) bool { return !slices.Contains(ours.Files, f) && u.ensure(f.Blob) != nil })
}

func (u *uploader) ensure(blob Blob) error {
	if blob.isEmpty() {
		return nil
	}
	u.mu.Lock()
	once, ok := u.present[blob.Digest]
	if !ok {
		once = sync.OnceValue(func() error { return u.sendBlob(blob) })
		u.present[blob.Digest] = once
	}
	u.mu.Unlock()
	err := once()
	if errors.Is(err, errNotHere) { // the build may yet make it
		u.forget(blob)
	}
	return err
}

func (u *uploader) forget(blob Blob) {
	if u != nil {
		u.mu.Lock()
		defer u.mu.Unlock()
		delete(u.present, blob.Digest)
	}
}

func (u *uploader) sendBlob(blob Blob) error {
	if !u.isLost(blob) {
		if err := u.client.Check(blob.Digest, blob.Size); !errors.Is(err, remote.ErrNotFound) {
			return err
		}
	}
	// Not every server checks what it is given.
	if !u.cache.intact(blob) {
		return errNotHere
	}
	f, err := os.Open(u.cache.local.Path(store.Blobs, blob.Digest))
	if err != nil {
		return errNotHere
	}
	defer f.Close()
	if err := u.client.Upload(store.Blobs, blob.Digest, f, blob.Size); err != nil {
		return err
	}
	u.cache.count("remote: bytes uploaded", blob.Size)
	u.lost.Delete(blob.Digest)
	u.mu.Lock()
	defer u.mu.Unlock()
	u.fill.sent = append(u.fill.sent, blob.Digest)
	return nil
}

// noteWhenDone records in each entry that the remote cache has it and all that it leads to.
func (u *uploader) noteWhenDone(entries map[Key]Entry, uploads []*upload) {
	u.sending.Go(func() {
		for _, upload := range uploads {
			if upload != nil && upload.wait() != nil && !errors.Is(upload.err, errNotHere) {
				return
			}
		}
		for key, entry := range entries {
			u.cache.rewriteEntry(key, func(stored *storedEntry) bool {
				stored.seenIn, stored.seenAt = u.id, time.Now()
				return stored.sameAs(entry)
			})
		}
	})
}

func (u *uploader) finish() {
	u.sending.Wait()
	u.noteSamples()
}
