package cache

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/hipbuild/hipbuild/cache/internal/store"
)

// PutBytes stores data. The Blob is right even if storing fails.
func (c *Cache) PutBytes(data []byte) (Blob, error) {
	blob := blobOf(data)
	if c.intact(blob) {
		return blob, nil
	}
	return blob, c.writeBytes(store.Blobs, blob.Digest, data)
}

// PutFile stores a copy of a file. The Blob is right even if storing fails,
// and zero if the file cannot be read.
func (c *Cache) PutFile(path string) (Blob, error) {
	f, err := os.Open(path)
	if err != nil {
		return Blob{}, err
	}
	defer f.Close()
	blob, err := CopyAndSum(io.Discard, f)
	if err != nil {
		return Blob{}, err
	}
	if c.intact(blob) {
		return blob, nil
	}
	return blob, c.write(store.Blobs, blob.Digest, blob.Size, func(w io.Writer) error {
		if _, err := f.Seek(0, io.SeekStart); err != nil {
			return err
		}
		_, err := io.Copy(w, f) // a reflink, where the file system has them
		return err
	})
}

// ReadBlob returns a blob's content, or ErrMissing.
func (c *Cache) ReadBlob(ctx context.Context, blob Blob) ([]byte, error) {
	var content bytes.Buffer
	err := c.deliver(ctx, blob, func() (io.Writer, error) {
		content.Reset()
		return &content, nil
	})
	if err != nil {
		return nil, err
	}
	return content.Bytes(), nil
}

// CopyBlob replaces path by a copy of the blob in one step, or returns
// ErrMissing. It is never a hard link, through which the cache could be changed.
func (c *Cache) CopyBlob(ctx context.Context, blob Blob, path string, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	partial := filepath.Join(filepath.Dir(path), ".hipbuild-"+rand.Text())
	f, err := os.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, mode)
	if err != nil {
		return err
	}
	used := false
	err = c.deliver(ctx, blob, func() (io.Writer, error) {
		if used {
			return f, f.Truncate(0)
		}
		used = true // and not truncated: ext4 flushes such a file when it is closed
		return f, nil
	})
	if closeErr := f.Close(); err == nil {
		err = closeErr
	}
	if err == nil {
		err = os.Rename(partial, path)
	}
	if err != nil {
		_ = os.Remove(partial)
	}
	return err
}

// deliver writes a blob to the writer that restart returns, emptied.
func (c *Cache) deliver(ctx context.Context, blob Blob, restart func() (io.Writer, error)) error {
	from := func(source func(io.Writer, Blob) error) error {
		w, err := restart()
		if err != nil {
			return err
		}
		return source(w, blob)
	}
	err := from(c.copyLocal)
	if errors.Is(err, ErrMissing) && c.remote.mayHave(blob) {
		if err = c.remote.download(ctx, blob); err == nil {
			err = from(c.copyLocal)
		}
		if err != nil && c.remote.mayHave(blob) { // the folder is what failed
			err = from(func(w io.Writer, blob Blob) error { return c.remote.fetchBlob(ctx, w, blob) })
		}
	}
	if errors.Is(err, ErrMissing) {
		c.checkBlobs.Store(true)
	}
	return err
}

func discard() (io.Writer, error) { return io.Discard, nil }

// Has tells whether a blob seems to be in the cache folder, and marks it as used.
func (c *Cache) Has(blob Blob) bool {
	size, ok := c.local.Use(store.Blobs, blob.Digest)
	return ok && size == blob.Size || blob.isEmpty()
}

func (c *Cache) intact(blob Blob) bool { return c.Has(blob) && c.copyLocal(io.Discard, blob) == nil }

// copyLocal removes a blob that it finds damaged. Any error but ErrMissing is w's.
func (c *Cache) copyLocal(w io.Writer, blob Blob) error {
	if blob.isEmpty() {
		return nil
	}
	f, err := os.Open(c.local.Path(store.Blobs, blob.Digest))
	if err != nil {
		return fmt.Errorf("%w: %v", ErrMissing, err) // not to be taken for a missing file of the caller's
	}
	defer f.Close()
	got, err := CopyAndSum(w, endOnError{f})
	if err != nil || got == blob {
		return err
	}
	if got.Digest != blob.Digest {
		_ = c.local.Remove(store.Blobs, blob.Digest)
	}
	return fmt.Errorf("%w: %s is damaged", ErrMissing, f.Name())
}

// endOnError makes an unreadable file look like a truncated one.
type endOnError struct{ r io.Reader }

func (e endOnError) Read(p []byte) (int, error) {
	n, err := e.r.Read(p)
	if err != nil {
		err = io.EOF
	}
	return n, err
}

func (c *Cache) writeBytes(area store.Area, id store.ID, data []byte) error {
	return c.write(area, id, int64(len(data)), func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

func (c *Cache) write(area store.Area, id store.ID, size int64, fill func(io.Writer) error) error {
	err := c.local.Write(area, id, fill)
	switch {
	case err == nil:
		c.added.Add(size)
	case !errors.Is(err, ErrMissing) && !errors.Is(err, context.Canceled):
		c.warnUnwritable(err)
	}
	return err
}

func (c *Cache) warnUnwritable(err error) {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno // without the name of a temporary file
	}
	c.unwritable.Do(func() {
		c.options.Warn(fmt.Sprintf("cannot write to the cache in %s: %v; new results are not kept", c.Dir(), err))
	})
}
