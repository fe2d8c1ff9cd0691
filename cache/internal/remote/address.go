package remote

import (
	"crypto/sha256"
	"encoding/hex"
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
	case parsed.Scheme != "s3" && !isWeb(parsed):
		return Address{}, errAddress
	case strings.Contains(parsed.EscapedPath()+parsed.RawQuery+parsed.EscapedFragment(), "@"):
		// What was read as the host and the path may be a user and a password.
		return Address{}, errors.New("the remote cache's address has an @ after its host: in a password, write / as %2F, ? as %3F and # as %23; elsewhere, write @ as %40")
	case parsed.Scheme == "s3":
		return Address{url: parsed}, checkBucket(parsed)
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

// ID tells one remote cache from another, and holds no secret.
func (a Address) ID() string {
	place := a.String()
	if a.url != nil && a.url.Scheme == "s3" {
		place += " " + namedEndpoint(a.url.Query())
	}
	digest := sha256.Sum256([]byte(place))
	return hex.EncodeToString(digest[:8])
}

// Tag is an ID that most likely changes with the credentials. Other users can
// read it, so it has too little of their hash to test a guess against.
func (a Address) Tag() string {
	if a.url == nil {
		return a.ID()
	}
	return a.ID() + "-" + a.settings()[:2]
}
