package remote

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/xml"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	sigv4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/hipbuild/hipbuild/cache/internal/store"
)

// s3Attempts is the number that AWS's own clients make.
const s3Attempts = 3

// bucket keeps files as S3 objects. AWS's SDK signs the requests and fetches
// credentials. Its service clients and its config package are left out, as they
// compile dozens of patterns at each start of the program, which a launcher would pay for.
type bucket struct {
	name, prefix string
	settings     func() (*awsSettings, error)
	signer       *sigv4.Signer
	movedTo      atomic.Pointer[string] // the region that the server named
}

func checkBucket(address *url.URL) error {
	switch {
	case address.User != nil:
		return errors.New("an s3:// address holds no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE")
	case !isName(address.Host, "._-"):
		return errors.New("an s3:// address is s3://BUCKET/PREFIX; name a server with ?endpoint=URL")
	}
	query, err := url.ParseQuery(address.RawQuery)
	for name := range query {
		if name != "region" && name != "endpoint" {
			err = errors.ErrUnsupported
		}
	}
	if err != nil {
		return errors.New("an s3:// address takes only the settings region and endpoint")
	}
	return checkPlace(query.Get("region"), query.Get("endpoint"))
}

// checkPlace allows either to be empty.
func checkPlace(region, endpoint string) error {
	if region != "" && !isName(region, "_-") {
		return errors.New("the S3 region must be a name such as eu-west-1")
	}
	if parsed, err := url.Parse(endpoint); endpoint != "" && (err != nil || !isWeb(parsed) || strings.Contains(endpoint, "@")) {
		return errors.New("the S3 endpoint must be https://HOST or http://HOST")
	}
	return nil
}

// isName is true of a short text of ASCII letters, digits and the given marks.
func isName(text, marks string) bool {
	return text != "" && len(text) < 256 && !strings.ContainsFunc(text, func(c rune) bool {
		return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"+marks, c)
	})
}

func newBucket(address *url.URL) *bucket {
	return &bucket{
		name: address.Host, prefix: address.Path,
		settings: sync.OnceValues(func() (*awsSettings, error) { return loadAWSSettings(address.Query()) }),
		signer:   sigv4.NewSigner(func(o *sigv4.SignerOptions) { o.DisableURIPathEscaping = true }),
	}
}

// locate names the bucket in the host on AWS, and in the path elsewhere, where it would need DNS entries.
func (b *bucket) locate(endpoint, region string, area store.Area, id store.ID) *url.URL {
	base, _ := url.Parse(cmp.Or(endpoint, awsEndpoint("s3", region)))
	base.Path = "/" + base.Path
	if endpoint == "" && isName(b.name, "-") && b.name == strings.ToLower(b.name) { // a dot would not match the certificate
		base.Host = b.name + "." + base.Host
	} else {
		base = base.JoinPath(b.name)
	}
	target := fileURL(base.JoinPath(httpbinding.EscapePath(b.prefix, false)), area, id)
	target.RawPath = httpbinding.EscapePath(target.Path, false) // signatures are over this one spelling
	return target
}

func (b *bucket) exchange(ctx context.Context, method string, area store.Area, id store.ID, content *io.SectionReader) (*http.Response, error) {
	settings, err := b.settings()
	if err != nil {
		return nil, err
	}
	for attempt := 0; ; attempt++ {
		region := *cmp.Or(b.movedTo.Load(), &settings.region)
		response, err := b.send(ctx, settings, region, method, area, id, content)
		if err != nil || response.StatusCode/100 == 2 {
			return response, err
		}
		var page struct{ Code, Region string }
		_ = xml.NewDecoder(io.LimitReader(response.Body, errorPageLimit)).Decode(&page)
		discard(response)
		refusal := &statusError{Method: method, Status: response.StatusCode}
		if isName(page.Code, "") {
			refusal.Reason = page.Code
		}
		again := attempt+1 < s3Attempts
		switch actual := cmp.Or(page.Region, response.Header.Get("X-Amz-Bucket-Region")); {
		case refusal.Status == http.StatusNotFound && content == nil && page.Code != "NoSuchBucket":
			return nil, ErrNotFound
		case again && actual != region && isName(actual, "_-"):
			b.movedTo.Store(&actual)
		case again && (page.Code == "ExpiredToken" || page.Code == "TokenRefreshRequired"):
			settings.credentials.Invalidate()
		case again && (refusal.Status/100 == 5 && refusal.Status != http.StatusInsufficientStorage || refusal.Status == http.StatusTooManyRequests):
			pause(ctx, attempt)
		case refusal.Status == http.StatusForbidden && method == http.MethodHead: // has no page; the PUT will
			return nil, ErrNotFound
		case page.Code == "AccessDenied" && method == http.MethodGet:
			refusal.Miss, refusal.Reason = true, "AccessDenied: it takes credentials with s3:GetObject and s3:ListBucket"
			return nil, refusal
		default:
			return nil, refusal
		}
	}
}

func (b *bucket) send(ctx context.Context, settings *awsSettings, region, method string, area store.Area, id store.ID, content *io.SectionReader) (*http.Response, error) {
	keys, err := settings.credentials.Retrieve(ctx)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // without the cache's preamble
	}
	request, err := newRequest(ctx, method, b.locate(settings.endpoint, region, area, id), content)
	if err != nil {
		return nil, err
	}
	if keys.HasKeys() {
		if err := b.sign(request, keys, region, area, id, content); err != nil {
			return nil, err
		}
	}
	return roundTrip(settings.transport, request)
}

func (b *bucket) sign(request *http.Request, keys aws.Credentials, region string, area store.Area, id store.ID, content *io.SectionReader) error {
	digest := id[:] // a blob is named by its SHA-256
	if content == nil || area != store.Blobs {
		hash := sha256.New()
		if content != nil {
			if _, err := io.Copy(hash, io.NewSectionReader(content, 0, content.Size())); err != nil {
				return err
			}
		}
		digest = hash.Sum(nil)
	}
	request.Header.Set("X-Amz-Content-Sha256", hex.EncodeToString(digest))
	return b.signer.SignHTTP(request.Context(), keys, request, hex.EncodeToString(digest), "s3", region, time.Now())
}
