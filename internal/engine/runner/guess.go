package runner

import (
	"context"
	"sync"
)

// Guess is work that began on inputs which may prove wrong. Until it is confirmed,
// nobody hears of its actions and their failure stops nothing. What it stores is
// sound either way, since keys hold the inputs that were used.
type Guess struct {
	wanted context.Context //nolint:containedctx // ends with the guess
	cancel context.CancelFunc
	done   chan struct{}
	result Result
	err    error

	mu        sync.Mutex
	confirmed bool
	held      []func()
}

type guessKey struct{}

// Guess starts work. The caller must end it with Confirm or Drop.
func (r *Runner) Guess(ctx context.Context, work func(context.Context) (Result, error)) *Guess {
	g := &Guess{done: make(chan struct{})}
	ctx = context.WithValue(ctx, guessKey{}, g)
	g.wanted, g.cancel = context.WithCancel(ctx)
	go func() {
		defer close(g.done)
		g.result, g.err = work(ctx)
	}()
	return g
}

// Confirm makes the work a part of the build, and waits for it.
func (g *Guess) Confirm() (Result, error) {
	defer g.cancel()
	g.mu.Lock()
	g.confirmed = true
	for _, effect := range g.held {
		effect()
	}
	g.mu.Unlock()
	<-g.done
	return g.result, g.err
}

// Drop ends the work. After Confirm it does nothing.
func (g *Guess) Drop() {
	g.cancel()
	<-g.done
}

func guessOf(ctx context.Context) *Guess {
	g, _ := ctx.Value(guessKey{}).(*Guess)
	return g
}

// whileWanted is the context for waits and commands, which end when a guess is
// dropped. Its lookups go on, since other actions share their answers.
func whileWanted(ctx context.Context) context.Context {
	if g := guessOf(ctx); g != nil {
		return g.wanted
	}
	return ctx
}

// whenSure has an effect now, or once the enclosing guess is confirmed.
func whenSure(ctx context.Context, effect func()) {
	if g := guessOf(ctx); g != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		if !g.confirmed {
			g.held = append(g.held, effect)
			return
		}
	}
	effect()
}
