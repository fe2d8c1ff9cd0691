package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hipbuild/hipbuild/cache/internal/store"
)

const (
	parallelFetches = 32
	parallelUploads = 8
)

// Client is safe for concurrent use. The first failure of a fetch ends its use
// of the remote cache; that of an upload ends the uploads.
type Client struct {
	address  Address
	backend  backend
	warn     func(string)
	warned   sync.Once
	patience *patience
	fetches  lane
	uploads  lane
}

// lane is a kind of request, with a limit and a fate of its own.
type lane struct {
	slots      chan struct{}
	alive      context.Context
	stop       context.CancelCauseFunc
	background bool
	outcome    string // what its failure means to the user
}

// New makes no request. warn is called at most once.
func New(text string, budget time.Duration, warn func(string)) (*Client, error) {
	address, err := ParseAddress(text)
	if err != nil {
		return nil, err
	}
	c := &Client{address: address, backend: newBackend(address), warn: warn}
	c.fetches = lane{slots: make(chan struct{}, parallelFetches), outcome: "building without it"}
	c.fetches.alive, c.fetches.stop = context.WithCancelCause(context.Background())
	c.uploads = lane{slots: make(chan struct{}, parallelUploads), outcome: "uploading no more", background: true}
	c.uploads.alive, c.uploads.stop = context.WithCancelCause(c.fetches.alive)
	c.patience = &patience{left: budget, requests: map[*request]struct{}{}, exhausted: func() {
		c.fail(&c.fetches, fmt.Errorf("too slow: it has held up the build for %v", budget))
	}}
	return c, nil
}

// String names the remote cache, without credentials.
func (c *Client) String() string { return c.address.String() }

// CanFetch is true until a fetch has failed.
func (c *Client) CanFetch() bool { return c.fetches.alive.Err() == nil }

// CanUpload is true until anything has failed.
func (c *Client) CanUpload() bool { return c.uploads.alive.Err() == nil }

// Distrust reports an answer that proved wrong, and charges the time that it
// took to the budget. Requests go on, so that an upload can mend the damage.
func (c *Client) Distrust(err error, wasted time.Duration) {
	c.report(err, "building that part here")
	c.patience.waste(wasted)
}

// AwaitUploads tells the client that the build now waits for uploads.
func (c *Client) AwaitUploads() { c.patience.awaitUploads() }

// Fetch copies at most limit bytes of a file to w. An error of w's is returned
// as a WriteError, and is not held against the remote cache. w is not used
// after Fetch returns.
func (c *Client) Fetch(ctx context.Context, area store.Area, id store.ID, limit int64, w io.Writer) error {
	sink := &sink{w: w, moved: &c.patience.moved}
	defer sink.close()
	return c.do(ctx, &c.fetches, func(ctx context.Context) error {
		content, err := c.backend.get(ctx, area, id)
		if err != nil {
			return err
		}
		defer content.Close()
		_, err = io.Copy(sink, io.LimitReader(content, limit))
		return err
	})
}

// Has tells whether a blob needs no upload.
func (c *Client) Has(id store.ID, size int64) bool {
	return nil == c.do(context.Background(), &c.uploads, func(ctx context.Context) error {
		found, err := c.backend.size(ctx, store.Blobs, id)
		if err == nil && found >= 0 && found != size {
			return ErrNotFound
		}
		return err
	})
}

// Upload stores a file.
func (c *Client) Upload(area store.Area, id store.ID, content io.ReaderAt, size int64) error {
	return c.do(context.Background(), &c.uploads, func(ctx context.Context) error {
		return c.backend.put(ctx, area, id, io.NewSectionReader(meter{content, &c.patience.moved}, 0, size))
	})
}

// do leaves a request behind when its time is up, as a call into a hung
// network file system cannot be cancelled.
func (c *Client) do(ctx context.Context, l *lane, request func(context.Context) error) error {
	if l.alive.Err() != nil {
		return context.Cause(l.alive)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.alive, cancel)()
	select {
	case l.slots <- struct{}{}:
		defer func() { <-l.slots }()
	case <-ctx.Done():
		return ctx.Err()
	}
	defer c.patience.begin(l.background)()

	done := make(chan error, 1)
	go func() { done <- request(ctx) }()
	select {
	case err := <-done:
		if err != nil && ctx.Err() == nil && !errors.Is(err, ErrNotFound) && !errors.As(err, new(WriteError)) {
			c.fail(l, err)
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Client) fail(l *lane, err error) {
	c.report(err, l.outcome)
	l.stop(err)
}

func (c *Client) report(err error, outcome string) {
	c.warned.Do(func() { c.warn(fmt.Sprintf("remote cache %s: %v; %s", c, err, outcome)) })
}

// WriteError is a failure on this side of a fetch, such as a full disk.
type WriteError struct{ error }

// Unwrap returns the writer's error.
func (e WriteError) Unwrap() error { return e.error }

// sink meters a fetch, and shields its writer from a request left behind.
type sink struct {
	mu    sync.Mutex
	w     io.Writer
	moved *atomic.Int64
}

func (s *sink) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.w == nil {
		return 0, WriteError{io.ErrClosedPipe}
	}
	s.moved.Add(int64(len(p)))
	n, err := s.w.Write(p)
	if err != nil {
		return n, WriteError{err}
	}
	return n, nil
}

func (s *sink) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.w = nil
}

type meter struct {
	content io.ReaderAt
	moved   *atomic.Int64
}

func (m meter) ReadAt(p []byte, offset int64) (int, error) {
	n, err := m.content.ReadAt(p, offset)
	m.moved.Add(int64(n))
	return n, err
}
