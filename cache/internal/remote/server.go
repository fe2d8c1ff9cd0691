package remote

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"github.com/bgentry/go-netrc/netrc"

	"github.com/hipbuild/hipbuild/cache/internal/store"
)

// errorPageLimit is how much of an unwanted body is read to keep its connection.
const errorPageLimit = 64 << 10

// server speaks Bazel's HTTP cache protocol.
type server struct {
	base        url.URL // without credentials
	client      *http.Client
	credentials func() credentials
}

func newServer(address *url.URL) *server {
	base := *address
	base.User = nil
	return &server{
		base: base,
		client: &http.Client{Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			ForceAttemptHTTP2:   true,
			MaxIdleConnsPerHost: parallelFetches + parallelUploads,
		}},
		credentials: sync.OnceValue(func() credentials { return findCredentials(address) }),
	}
}

func (s *server) get(ctx context.Context, area store.Area, id store.ID) (io.ReadCloser, error) {
	response, err := s.request(ctx, http.MethodGet, area, id, nil)
	if err != nil {
		return nil, err
	}
	return response.Body, nil
}

func (s *server) size(ctx context.Context, area store.Area, id store.ID) (int64, error) {
	response, err := s.request(ctx, http.MethodHead, area, id, nil)
	if err != nil {
		return 0, err
	}
	discard(response)
	return response.ContentLength, nil
}

func (s *server) put(ctx context.Context, area store.Area, id store.ID, content *io.SectionReader) error {
	response, err := s.request(ctx, http.MethodPut, area, id, content)
	if err == nil {
		discard(response)
	}
	return err
}

func (s *server) request(ctx context.Context, method string, area store.Area, id store.ID, content *io.SectionReader) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.base.JoinPath(string(area), hex.EncodeToString(id[:])).String(), nil)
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
		// Lets net/http repeat the request when the server closed an idle connection.
		request.Header["Idempotency-Key"] = nil
	}
	s.credentials().sign(request)
	response, err := s.client.Do(request)
	if err != nil {
		return nil, withoutURL(err)
	}
	if response.StatusCode/100 == 2 {
		return response, nil
	}
	discard(response)
	if response.StatusCode == http.StatusNotFound && content == nil {
		return nil, ErrNotFound
	}
	// The server's own words are left out: they could echo credentials.
	return nil, fmt.Errorf("%s answered %d %s", method, response.StatusCode, http.StatusText(response.StatusCode))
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

type credentials struct{ token, user, password string }

// findCredentials looks in the environment, then the address, then netrc.
func findCredentials(address *url.URL) credentials {
	found := credentials{
		token:    os.Getenv("HIPBUILD_REMOTE_CACHE_TOKEN"),
		user:     os.Getenv("HIPBUILD_REMOTE_CACHE_USER"),
		password: os.Getenv("HIPBUILD_REMOTE_CACHE_PASSWORD"),
	}
	if found.token != "" || found.user != "" {
		return found
	}
	if address.User != nil {
		password, _ := address.User.Password()
		return credentials{user: address.User.Username(), password: password}
	}
	path := os.Getenv("NETRC")
	if home, err := os.UserHomeDir(); path == "" && err == nil {
		path = filepath.Join(home, ".netrc")
	}
	// A "default" entry is not used: a manifest could have it sent anywhere.
	if machine, err := netrc.FindMachine(path, address.Hostname()); err == nil && machine != nil && !machine.IsDefault() {
		return credentials{user: machine.Login, password: machine.Password}
	}
	return credentials{}
}

func (c credentials) sign(request *http.Request) {
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	} else if c.user != "" {
		request.SetBasicAuth(c.user, c.password)
	}
}
