package cache

import (
	"github.com/hipbuild/hipbuild/cache/internal/store"
)

// For the tests, which cannot be in this package: their harness imports it.
var OpenWithBudget = open

func EncodeEntry(key Key, entry Entry) []byte { return encodeEntry(key, storedEntry{Entry: entry}) }

func DecodeEntry(key Key, message []byte) (Entry, error) {
	stored, err := decodeEntry(key, message)
	return stored.Entry, err
}

// Rewrite changes an encoded entry as its server could: with a right checksum and the old signature.
func Rewrite(from, to Key, message []byte, change func(*Entry)) []byte {
	stored, _ := decodeEntry(from, message)
	change(&stored.Entry)
	return encodeEntry(to, stored)
}

func (c *Cache) BlobPath(blob Blob) string { return c.local.Path(store.Blobs, blob.Digest) }
func (c *Cache) EntryPath(key Key) string  { return c.local.Path(store.Entries, key) }

// Unlock does what the death of its process would.
func (s *Scratch) Unlock() { _ = s.lock.Close() }
