package remote

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/cache/internal/store"
)

// errorPageLimit is how much of an unwanted body is read to keep its connection.
const errorPageLimit = 64 << 10

// statusError is a server's refusal. Its own words are left out: they could echo credentials.
type statusError struct {
	Method string
	Status int
	Reason string `json:",omitempty"`
	// Miss is set where this is how the server may say that a file is absent.
	Miss bool `json:",omitempty"`
}

func (e *statusError) Error() string {
	text := fmt.Sprintf("%s answered %d %s", e.Method, e.Status, http.StatusText(e.Status))
	if e.Reason != "" {
		text += " (" + e.Reason + ")"
	}
	return text
}

func (e *statusError) Is(target error) bool { return e.Miss && target == ErrNotFound }

// statusOf is zero for an error that is no refusal.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*statusError](err); ok {
		return refusal.Status
	}
	return 0
}

// exchange sends a request for one file, and returns a successful response or an error.
type exchange func(ctx context.Context, method string, area store.Area, id store.ID, content *io.SectionReader) (*http.Response, error)

func (send exchange) get(ctx context.Context, area store.Area, id store.ID) (io.ReadCloser, error) {
	response, err := send(ctx, http.MethodGet, area, id, nil)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

func (send exchange) size(ctx context.Context, area store.Area, id store.ID) (int64, error) {
	response, err := send(ctx, http.MethodHead, area, id, nil)
	if err != nil {
		return 0, err
	}
	discard(response)
	return response.ContentLength, nil
}

func (send exchange) put(ctx context.Context, area store.Area, id store.ID, content *io.SectionReader) error {
	response, err := send(ctx, http.MethodPut, area, id, content)
	if err == nil {
		discard(response)
	}
	return err
}

func newTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: parallelFetches + parallelUploads,
	}
}

func fileURL(base *url.URL, area store.Area, id store.ID) *url.URL {
	return base.JoinPath(string(area), hex.EncodeToString(id[:]))
}

func newRequest(ctx context.Context, method string, target *url.URL, content *io.SectionReader) (*http.Request, error) {
	request, err := http.NewRequestWithContext(ctx, method, target.String(), nil)
	if err != nil {
		return nil, withoutURL(err)
	}
	if content != nil {
		request.ContentLength = content.Size()
		request.GetBody = func() (io.ReadCloser, error) {
			return io.NopCloser(io.NewSectionReader(content, 0, content.Size())), nil
		}
		request.Body, _ = request.GetBody()
		request.Header.Set("Content-Type", "application/octet-stream")
	}
	return request, nil
}

// roundTrip follows no redirect: an http.Client would turn a PUT into a GET.
func roundTrip(transport *http.Transport, request *http.Request) (*http.Response, error) {
	// Lets net/http repeat the request when the server closed an idle connection.
	request.Header["Idempotency-Key"] = nil
	return transport.RoundTrip(request)
}

func discard(response *http.Response) {
	_, _ = io.CopyN(io.Discard, response.Body, errorPageLimit)
	_ = response.Body.Close()
}

// withoutURL drops the address from an error, as its query may be a secret.
func withoutURL(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	}
	return err
}

// pause waits before a request is repeated, longer at each attempt.
func pause(ctx context.Context, attempt int) {
	select {
	case <-ctx.Done():
	case <-time.After(100 * time.Millisecond << attempt):
	}
}

func isWeb(u *url.URL) bool {
	return (u.Scheme == "http" || u.Scheme == "https") && strings.TrimSpace(u.Hostname()) != ""
}
