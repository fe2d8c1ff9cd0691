package remote

import (
	"errors"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
)

// No error here quotes an address, since it may hold a password.
var errAddress = errors.New("the remote cache must be https://HOST, http://HOST, s3://BUCKET, file:///PATH or a folder (write ./NAME if its name looks like a host)")

// Address says where a remote cache is.
type Address struct {
	dir string   // absolute, or empty
	url *url.URL // if dir is empty
}

// ParseAddress makes no request, and looks at no file.
func ParseAddress(text string) (Address, error) {
	text = strings.TrimSpace(text)
	if IsFolder(text) {
		dir, err := filepath.Abs(text)
		return Address{dir: dir}, err
	}
	parsed, err := url.Parse(text)
	switch {
	case err != nil:
		return Address{}, errors.New("the remote cache's address is not a valid URL")
	case parsed.Scheme == "file" && parsed.Host == "" && parsed.User == nil && filepath.IsAbs(parsed.Path) && IsFolder(filepath.Clean(parsed.Path)):
		return Address{dir: filepath.Clean(parsed.Path)}, nil
	case !slices.Contains([]string{"http", "https"}, parsed.Scheme) || parsed.Hostname() == "":
		return Address{}, errAddress
	case strings.Contains(parsed.EscapedPath()+parsed.RawQuery+parsed.EscapedFragment(), "@"):
		// What was read as the host and the path may be a user and a password.
		return Address{}, errors.New("the remote cache's address has an @ after its host: in a password, write / as %2F, ? as %3F and # as %23; elsewhere, write @ as %40")
	}
	return Address{url: parsed}, nil
}

// IsFolder tells a path from an address, also from one whose scheme is mistyped or missing.
func IsFolder(text string) bool {
	_, afterColon, _ := strings.Cut(text, ":")
	if strings.Contains(afterColon, "@") || strings.Contains(text, "://") || strings.HasPrefix(text, "//") {
		return false
	}
	first, _, _ := strings.Cut(text, "/")
	if slices.Contains([]string{"", ".", "..", "~"}, first) {
		return true
	}
	return !strings.ContainsAny(text, `:;@?\`) && !strings.Contains(text, "//") && !strings.Contains(first[1:], ".") &&
		!slices.Contains([]string{"http", "https", "s3", "file", "localhost"}, strings.ToLower(first))
}

// String leaves out the credentials and the query, which may hold some.
func (a Address) String() string {
	if a.dir != "" {
		return a.dir
	}
	return (&url.URL{Scheme: a.url.Scheme, Host: a.url.Host, Path: a.url.Path}).String()
}
