package remote

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/bgentry/go-netrc/netrc"
	"golang.org/x/sync/singleflight"

	"github.com/hipbuild/hipbuild/cache/internal/store"
)

const maxRedirects = 5

// server speaks Bazel's HTTP cache protocol, and as much WebDAV as it takes to make folders.
type server struct {
	base        *url.URL // without credentials
	transport   *http.Transport
	credentials func() credentials
	folders     singleflight.Group
}

func newServer(address *url.URL) *server {
	base := *address
	base.User, base.Path = nil, "/"+strings.TrimPrefix(base.Path, "/")
	return &server{base: &base, transport: newTransport(), credentials: sync.OnceValue(func() credentials { return findCredentials(address) })}
}

func (s *server) exchange(ctx context.Context, method string, area store.Area, id store.ID, content *io.SectionReader) (*http.Response, error) {
	target := fileURL(s.base, area, id)
	response, err := s.send(ctx, method, target, content)
	if method != http.MethodPut {
		if statusOf(err) == http.StatusNotFound {
			return nil, ErrNotFound
		}
		return response, err
	}
	switch statusOf(err) {
	// WebDAV prescribes the first for a missing folder. Some servers give the others.
	case http.StatusConflict, http.StatusNotFound, http.StatusForbidden, http.StatusInternalServerError:
		if s.makeFolder(ctx, path.Dir(target.Path)) != nil {
			return nil, err
		}
	case http.StatusLocked: // another build writes the same file
		pause(ctx, 2)
	default:
		return response, err
	}
	return s.send(ctx, method, target, content)
}

// makeFolder makes the folders above dir too, where they are missing.
func (s *server) makeFolder(ctx context.Context, dir string) error {
	_, err, _ := s.folders.Do(dir, func() (any, error) {
		err := s.mkcol(ctx, dir)
		if status := statusOf(err); (status == http.StatusConflict || status == http.StatusNotFound) && path.Dir(dir) != "/" {
			if err = s.makeFolder(ctx, path.Dir(dir)); err == nil {
				err = s.mkcol(ctx, dir)
			}
		}
		return nil, err
	})
	return err
}

func (s *server) mkcol(ctx context.Context, dir string) error {
	target := *s.base
	target.Path, target.RawPath = dir+"/", ""
	response, err := s.send(ctx, "MKCOL", &target, nil)
	if err == nil {
		return response.Body.Close()
	}
	if statusOf(err) == http.StatusMethodNotAllowed { // it exists
		return nil
	}
	return err
}

// send follows redirects with the same method and content.
func (s *server) send(ctx context.Context, method string, target *url.URL, content *io.SectionReader) (*http.Response, error) {
	for range maxRedirects + 1 {
		request, err := newRequest(ctx, method, target, content)
		if err != nil {
			return nil, err
		}
		if s.mayLearnCredentials(target) {
			s.credentials().sign(request)
		}
		response, err := roundTrip(s.transport, request)
		if err != nil || response.StatusCode/100 == 2 {
			return response, err
		}
		discard(response)
		refusal := &statusError{Method: method, Status: response.StatusCode}
		next, err := response.Location()
		switch {
		case response.StatusCode/100 != 3 || err != nil || !isWeb(next):
			return nil, refusal
		case response.StatusCode == http.StatusSeeOther && content != nil: // names a page about the upload
			return nil, refusal
		case target.Scheme == "https" && next.Scheme == "http":
			refusal.Reason = "a redirect from https to http"
			return nil, refusal
		}
		target = next
	}
	return nil, errors.New("too many redirects")
}

// mayLearnCredentials is true of the server that was named, also once it has switched to TLS.
func (s *server) mayLearnCredentials(target *url.URL) bool {
	if s.base.Scheme == "http" && target.Scheme == "https" {
		return strings.EqualFold(target.Hostname(), s.base.Hostname())
	}
	return strings.EqualFold(target.Host, s.base.Host)
}

type credentials struct{ token, user, password string }

// findCredentials looks in the environment, then the address, then netrc.
func findCredentials(address *url.URL) credentials {
	found := credentials{
		token:    strings.TrimSpace(os.Getenv("HIPBUILD_REMOTE_CACHE_TOKEN")),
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
