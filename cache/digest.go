package cache

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"io"

	"github.com/hipbuild/hipbuild/internal/buffered"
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

// copyAndSum copies src to dst and names what went through.
func copyAndSum(dst io.Writer, src io.Reader) (Blob, error) {
	sum := newCountingHash()
	_, err := buffered.Copy(io.MultiWriter(sum, dst), src)
	return sum.blob(), err
}
