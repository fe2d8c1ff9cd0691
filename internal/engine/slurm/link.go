package slurm

import (
	"context"
	"encoding/gob"
	"io"
	"sync"
	"time"
)

// A link carries many calls at once over one stream: from a launcher to the
// build, and from the build to a worker. Unlike net/rpc's, a call can be
// cancelled. It speaks gob, since JSON would change arguments that are not UTF-8.

type envelope[T any] struct {
	Call   uint64 // zero for a heartbeat
	Cancel bool
	Body   T
}

// heartbeat is how often the answering end shows that it is alive.
const heartbeat = time.Second

// caller is the end of a link that asks Qs and gets As.
type caller[Q, A any] struct {
	outgoing chan envelope[Q]
	broken   chan struct{}
	err      error // why, once broken

	mu      sync.Mutex
	calls   uint64
	pending map[uint64]chan A
}

// newCaller's link lasts until the stream ends.
func newCaller[Q, A any](stream io.ReadWriter) *caller[Q, A] {
	c := &caller[Q, A]{outgoing: make(chan envelope[Q]), broken: make(chan struct{}), pending: map[uint64]chan A{}}
	go c.write(gob.NewEncoder(stream))
	go c.read(gob.NewDecoder(stream))
	return c
}

func (c *caller[Q, A]) write(encoder *gob.Encoder) {
	for {
		select {
		case e := <-c.outgoing:
			_ = encoder.Encode(e) // the reader hears of a broken stream too
		case <-c.broken:
			return
		}
	}
}

func (c *caller[Q, A]) read(decoder *gob.Decoder) {
	defer close(c.broken)
	for {
		var e envelope[A]
		if c.err = decoder.Decode(&e); c.err != nil {
			return
		}
		if waiter := c.forget(e.Call); waiter != nil {
			waiter <- e.Body
		}
	}
}

func (c *caller[Q, A]) forget(call uint64) chan A {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.pending, call)
	return c.pending[call]
}

// call returns the answer, and a function that ends a handler which goes on after answering.
func (c *caller[Q, A]) call(ctx context.Context, question Q) (answer A, cancel func(), err error) {
	waiter := make(chan A, 1)
	c.mu.Lock()
	c.calls++
	call := c.calls
	c.pending[call] = waiter
	c.mu.Unlock()
	defer c.forget(call)

	cancel = func() { go c.send(context.Background(), envelope[Q]{Call: call, Cancel: true}) }
	c.send(ctx, envelope[Q]{Call: call, Body: question})
	select {
	case answer = <-waiter:
		return answer, cancel, nil
	case <-c.broken:
		return answer, nil, c.err
	case <-ctx.Done():
		cancel()
		return answer, nil, ctx.Err()
	}
}

func (c *caller[Q, A]) send(ctx context.Context, e envelope[Q]) {
	select {
	case c.outgoing <- e:
	case <-c.broken:
	case <-ctx.Done():
	}
}

// answerer is the other end of a link.
type answerer[Q, A any] struct {
	// handle replies at most once. Its context ends when the call is cancelled, or the link breaks.
	handle func(ctx context.Context, question Q, reply func(A))

	mu      sync.Mutex
	encoder *gob.Encoder
	cancels sync.Map // by call
}

func newAnswerer[Q, A any](out io.Writer, handle func(context.Context, Q, func(A))) *answerer[Q, A] {
	return &answerer[Q, A]{handle: handle, encoder: gob.NewEncoder(out)}
}

// serve answers calls until in or ctx ends, and then waits for its handlers.
func (a *answerer[Q, A]) serve(ctx context.Context, in io.Reader) {
	var handlers sync.WaitGroup
	defer handlers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	incoming := make(chan envelope[Q])
	go func() {
		defer stop()
		for decoder := gob.NewDecoder(in); ctx.Err() == nil; {
			var e envelope[Q]
			if decoder.Decode(&e) != nil {
				return
			}
			select {
			case incoming <- e:
			case <-ctx.Done():
			}
		}
	}()
	for {
		select {
		case e := <-incoming:
			a.dispatch(ctx, e, &handlers)
		case <-ctx.Done():
			return
		}
	}
}

func (a *answerer[Q, A]) dispatch(ctx context.Context, e envelope[Q], handlers *sync.WaitGroup) {
	if e.Cancel {
		if cancel, running := a.cancels.Load(e.Call); running {
			cancel.(context.CancelFunc)()
		}
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	a.cancels.Store(e.Call, cancel)
	handlers.Go(func() {
		defer cancel()
		defer a.cancels.Delete(e.Call)
		a.handle(ctx, e.Body, func(answer A) {
			if ctx.Err() == nil { // what a cancelled handler found is worthless
				a.send(envelope[A]{Call: e.Call, Body: answer})
			}
		})
	})
}

func (a *answerer[Q, A]) send(e envelope[A]) {
	a.mu.Lock()
	defer a.mu.Unlock()
	_ = a.encoder.Encode(e) // the reader hears of a broken stream too
}

// beat sends heartbeats until ctx ends.
func (a *answerer[Q, A]) beat(ctx context.Context) {
	for {
		select {
		case <-time.After(heartbeat):
			a.send(envelope[A]{})
		case <-ctx.Done():
			return
		}
	}
}
