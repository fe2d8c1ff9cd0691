package cache

import (
	"github.com/hipbuild/hipbuild/cache/internal/store"
)

// For the tests, which cannot be in this package: their harness imports it.
var (
	OpenWithBudget = open
	EncodeEntry    = encodeEntry
	DecodeEntry    = decodeEntry
)

func (c *Cache) BlobPath(blob Blob) string { return c.local.Path(store.Blobs, blob.Digest) }
func (c *Cache) EntryPath(key Key) string  { return c.local.Path(store.Entries, key) }

// Unlock does what the death of its process would.
func (s *Scratch) Unlock() { _ = s.lock.Close() }
