package runner

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/process/observe"
)

// Abandoned is the error of an action that failed where its caller has another way to the result.
type Abandoned struct {
	Label
	Cause string // the tool's words, or the error
}

func (a *Abandoned) Error() string {
	return string(a.Kind) + " of " + a.Subject + " failed: " + a.Cause
}

// Unwrap makes it give way to any real failure beside it.
func (a *Abandoned) Unwrap() error { return ErrSkipped }

type fallbackKey struct{}

// WithFallback returns a context in which an error that takesOver accepts is
// neither shown nor halts the build. An action then ends with *Abandoned.
func WithFallback(ctx context.Context, takesOver func(error) bool) context.Context {
	return context.WithValue(ctx, fallbackKey{}, takesOver)
}

func hasFallback(ctx context.Context, err error) bool {
	takesOver, _ := ctx.Value(fallbackKey{}).(func(error) bool)
	if takesOver == nil || ctx.Err() != nil || errors.Is(err, observe.ErrPipe) {
		return false
	}
	return errors.As(err, new(*Abandoned)) || !errors.Is(err, ErrSkipped) && !errors.Is(err, cache.ErrMissing) && takesOver(err)
}

func (c *call) abandon(err error) error {
	cause := err.Error()
	if words := strings.TrimSpace(c.record.Output); words != "" && errors.As(err, new(*Failure)) {
		cause = words
	}
	c.record.Status, c.record.Output = Ran, ""
	return &Abandoned{Label: c.Label, Cause: cause}
}

// Say shows a tool's words that were kept as data, as if an action of that label had said them.
func (r *Runner) Say(ctx context.Context, label Label, words string) {
	r.finish(ctx, &Record{Label: label, Status: Cached, Output: words})
}

// WarnRarely is Warn for what every command of another tool's build would repeat.
func (r *Runner) WarnRarely(ctx context.Context, message string) {
	if r.options.StateDir != "" {
		r.Warn(message)
	} else if IsNews(ctx, r.options.Cache, message) {
		r.options.Observer.Warn(message)
	}
}

// IsNews reports whether no process with this cache has asked about the message within an hour.
func IsNews(ctx context.Context, c *cache.Cache, message string) bool {
	key := keyOf("said", message)
	unlock, _ := c.Lock(ctx, key)
	defer unlock()
	var said time.Time
	if entry, found := c.Get(key); found && said.UnmarshalText(entry.Data) == nil && time.Since(said).Abs() < time.Hour {
		return false
	}
	now, _ := time.Now().MarshalText()
	_ = c.PutLocal(key, cache.Entry{Data: now}) // then it is said again
	return true
}

// Count adds one to a counter of `cache stats`.
func (r *Runner) Count(name string) {
	if !r.options.DryRun {
		r.options.Cache.Count(name)
	}
}

// WholePass is the Step of a device pass that could not be split into front end and back end.
const WholePass = "whole"
