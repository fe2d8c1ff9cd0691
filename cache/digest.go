package cache

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"sync"
)

// Digest is the SHA-256 of some content.
type Digest [32]byte

// Sum returns the digest of data.
func Sum(data []byte) Digest { return sha256.Sum256(data) }

// String returns the digest in hexadecimal.
func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// MarshalText returns the digest in hexadecimal.
func (d Digest) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, d[:]), nil }

// UnmarshalText reads a digest in hexadecimal.
func (d *Digest) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(d)) {
		return fmt.Errorf("a digest has 64 hexadecimal digits, not %d", len(text))
	}
	_, err := hex.Decode(d[:], text)
	return err
}

// Key names an entry. Callers derive it from all that the entry depends on.
type Key [32]byte

// String returns the key in hexadecimal.
func (k Key) String() string { return Digest(k).String() }

// Blob names some content.
type Blob struct {
	Digest Digest
	Size   int64
}

func blobOf(data []byte) Blob { return Blob{Sum(data), int64(len(data))} }

// isEmpty is true of the one blob that is always there without being stored.
func (b Blob) isEmpty() bool { return b.Size == 0 && b.Digest == Sum(nil) }

// countingHash names what is written to it.
type countingHash struct {
	hash.Hash
	size int64
}

func newCountingHash() *countingHash { return &countingHash{Hash: sha256.New()} }

func (h *countingHash) Write(p []byte) (int, error) {
	h.size += int64(len(p))
	return h.Hash.Write(p)
}

func (h *countingHash) blob() Blob { return Blob{Digest(h.Sum(nil)), h.size} }

type copyBuffer [64 << 10]byte

// A build hashes many small files, and io.Copy would allocate a buffer for each.
var copyBuffers = sync.Pool{New: func() any { return new(copyBuffer) }}

// CopyAndSum copies src to dst and names what went through.
func CopyAndSum(dst io.Writer, src io.Reader) (Blob, error) {
	buffer := copyBuffers.Get().(*copyBuffer)
	defer copyBuffers.Put(buffer)
	sum := newCountingHash()
	// Hidden behind a plain Reader, a file cannot bring a buffer of its own.
	_, err := io.CopyBuffer(io.MultiWriter(sum, dst), struct{ io.Reader }{src}, buffer[:])
	return sum.blob(), err
}
