// Package buffered copies through buffers that are used again. A build hashes
// many small files, and io.Copy would allocate 32 KiB for each.
package buffered

import (
	"io"
	"sync"
)

type buffer [64 << 10]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// Copy is io.Copy.
func Copy(dst io.Writer, src io.Reader) (int64, error) {
	b := buffers.Get().(*buffer)
	defer buffers.Put(b)
	// Hidden behind a plain Reader, a file cannot bring a buffer of its own.
	return io.CopyBuffer(dst, struct{ io.Reader }{src}, b[:])
}
