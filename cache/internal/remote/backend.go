// Package remote reaches a team's cache, in a folder, over HTTP or in S3, and
// keeps a bad one from holding up a build. It moves bytes and checks none of them.
package remote

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/hipbuild/hipbuild/cache/internal/store"
)

// ErrNotFound means that the remote cache works, and lacks what was asked for.
var ErrNotFound = errors.New("not in the remote cache")

type backend interface {
	get(ctx context.Context, area store.Area, id store.ID) (io.ReadCloser, error)
	// size answers -1 where the file exists and its size is not known.
	size(ctx context.Context, area store.Area, id store.ID) (int64, error)
	put(ctx context.Context, area store.Area, id store.ID, content *io.SectionReader) error
}

// newBackend goes through a relay if it has the command that starts one.
func newBackend(a Address, relay []string) backend {
	switch {
	case a.dir != "":
		return folder{store.Open(a.dir)}
	case relay != nil:
		return throughRelay(a, relay, a.direct())
	}
	return a.direct()
}

func (a Address) direct() exchange {
	if a.url.Scheme == "s3" {
		return newBucket(a.url).exchange
	}
	return newServer(a.url).exchange
}

// folder is laid out as any cache folder, so the cache commands maintain it.
type folder struct{ store *store.Store }

func (f folder) get(ctx context.Context, area store.Area, id store.ID) (io.ReadCloser, error) {
	if _, err := f.size(ctx, area, id); err != nil {
		return nil, err
	}
	file, err := os.Open(f.store.Path(area, id))
	if errors.Is(err, os.ErrNotExist) {
		return nil, ErrNotFound
	}
	return file, err
}

func (f folder) size(_ context.Context, area store.Area, id store.ID) (int64, error) {
	if size, ok := f.store.Use(area, id); ok {
		return size, nil
	}
	if _, err := os.Stat(f.store.Path(area, id)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return 0, err
	}
	return 0, ErrNotFound
}

func (f folder) put(_ context.Context, area store.Area, id store.ID, content *io.SectionReader) error {
	return f.store.Write(area, id, func(w io.Writer) error {
		_, err := io.Copy(w, content)
		return err
	})
}
