package remote

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hipbuild/hipbuild/cache/internal/store"
)

const (
	parallelFetches = 64
	parallelUploads = 32
	// Uploads end when this many have failed with no success between them.
	maxRefusalsInARow = 8
)

// Trouble is something that went wrong with a remote cache.
type Trouble struct {
	Err     error
	Outcome Outcome
}

// Outcome is what a Trouble means to the user.
type Outcome string

// The outcomes.
const (
	GivenUp      Outcome = "building without it"
	UploadsEnded Outcome = "uploading no more"
	NotUploaded  Outcome = "that result is not shared"
	BuiltHere    Outcome = "building that part here"
)

// Config configures New.
type Config struct {
	Address Address
	Budget  time.Duration
	Relay   []string      // the command that runs ServeRelay, or nil to go direct
	Report  func(Trouble) // called on any goroutine
}

// Client is safe for concurrent use. The first failure of a fetch ends its use of the remote cache.
type Client struct {
	backend  backend
	report   func(Trouble)
	budget   *waitBudget
	fetches  lane
	uploads  lane
	refusals atomic.Int64 // of uploads, in a row
	tooLarge atomic.Int64 // a size that the server refused, or zero
}

// lane is a kind of request, with a limit and a fate of its own.
type lane struct {
	slots      chan struct{}
	alive      context.Context
	stop       context.CancelFunc
	failure    sync.Once
	background bool
	outcome    Outcome // of its end
}

// New makes no request.
func New(config Config) *Client {
	c := &Client{backend: newBackend(config.Address, config.Relay), report: config.Report}
	c.fetches = lane{slots: make(chan struct{}, parallelFetches), outcome: GivenUp}
	c.fetches.alive, c.fetches.stop = context.WithCancel(context.Background())
	c.uploads = lane{slots: make(chan struct{}, parallelUploads), outcome: UploadsEnded, background: true}
	c.uploads.alive, c.uploads.stop = context.WithCancel(c.fetches.alive)
	c.budget = newWaitBudget(config.Budget, func(err error) { c.end(&c.fetches, err) })
	return c
}

// CanFetch is true until a fetch has failed.
func (c *Client) CanFetch() bool { return c.fetches.alive.Err() == nil }

// CanUpload is true until a fetch has failed, or uploads are in vain.
func (c *Client) CanUpload() bool { return c.uploads.alive.Err() == nil }

// Stop ends all requests, in silence.
func (c *Client) Stop() { c.fetches.stop() }

// Distrust reports an answer that proved wrong, and charges the time that it
// took to the budget. Requests go on, so that an upload can mend the damage.
func (c *Client) Distrust(err error, wasted time.Duration) {
	c.report(Trouble{err, BuiltHere})
	c.budget.spend(wasted)
}

// Earn lets the remote cache take as much longer as some work took.
func (c *Client) Earn(work time.Duration) { c.budget.spend(-min(max(work, 0), time.Hour)) }

// AwaitUploads tells the client that the build now waits for uploads.
func (c *Client) AwaitUploads() { c.budget.awaitUploads() }

// Fetch copies at most limit bytes of a file to w. An error of w's is returned
// as a WriteError, and is not held against the remote cache. w is not used
// after Fetch returns.
func (c *Client) Fetch(ctx context.Context, area store.Area, id store.ID, limit int64, w io.Writer) error {
	return c.fetch(ctx, &c.fetches, area, id, limit, w)
}

// Inspect is Fetch for an entry that may need an upload. No build waits for it.
func (c *Client) Inspect(id store.ID, limit int64, w io.Writer) error {
	return c.fetch(context.Background(), &c.uploads, store.Entries, id, limit, w)
}

func (c *Client) fetch(ctx context.Context, l *lane, area store.Area, id store.ID, limit int64, w io.Writer) error {
	sink := &sink{w: w, moved: &c.budget.moved}
	defer sink.close()
	return c.do(ctx, l, func(err error) { c.end(&c.fetches, err) }, func(ctx context.Context) error {
		content, err := c.backend.get(ctx, area, id)
		if err != nil {
			return err
		}
		defer content.Close()
		_, err = io.Copy(sink, io.LimitReader(content, limit))
		return err
	})
}

// Check returns ErrNotFound if a blob needs an upload.
func (c *Client) Check(id store.ID, size int64) error {
	return c.do(context.Background(), &c.uploads, c.refuse, func(ctx context.Context) error {
		found, err := c.backend.size(ctx, store.Blobs, id)
		if status := statusOf(err); err == nil && found >= 0 && found != size || status == http.StatusMethodNotAllowed || status == http.StatusNotImplemented {
			return ErrNotFound
		}
		return err
	})
}

// Upload stores a file.
func (c *Client) Upload(area store.Area, id store.ID, content io.ReaderAt, size int64) error {
	if limit := c.tooLarge.Load(); limit > 0 && size >= limit {
		return &statusError{Method: http.MethodPut, Status: http.StatusRequestEntityTooLarge}
	}
	err := c.do(context.Background(), &c.uploads, c.refuse, func(ctx context.Context) error {
		return c.backend.put(ctx, area, id, io.NewSectionReader(meter{content, &c.budget.moved}, 0, size))
	})
	if err == nil {
		c.refusals.Store(0)
	} else if statusOf(err) == http.StatusRequestEntityTooLarge {
		c.tooLarge.Store(size)
	}
	return err
}

// refuse ends the uploads only if the failure is not about this one file.
func (c *Client) refuse(err error) {
	switch status := statusOf(err); {
	case status == http.StatusUnauthorized, status == http.StatusInsufficientStorage, errors.Is(err, syscall.ECONNREFUSED),
		status != http.StatusRequestEntityTooLarge && c.refusals.Add(1) >= maxRefusalsInARow:
		c.end(&c.uploads, err)
	default:
		c.report(Trouble{err, NotUploaded})
	}
}

// do leaves a request behind when its time is up, as a call into a hung
// network file system cannot be cancelled.
func (c *Client) do(ctx context.Context, l *lane, failed func(error), request func(context.Context) error) error {
	if l.alive.Err() != nil {
		return l.alive.Err()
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
	defer c.budget.begin(l.background)()

	done := make(chan error, 1)
	go func() { done <- request(ctx) }()
	select {
	case err := <-done:
		switch {
		case err == nil || ctx.Err() != nil || errors.As(err, new(WriteError)):
		case !errors.Is(err, ErrNotFound):
			failed(err)
		case statusOf(err) != 0: // a refusal that may be a miss
			c.report(Trouble{err, BuiltHere})
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Client) end(l *lane, err error) {
	l.failure.Do(func() {
		if l.alive.Err() == nil {
			c.report(Trouble{err, l.outcome})
		}
		l.stop()
	})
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
