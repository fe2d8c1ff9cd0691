package cache_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/testenv"
)

func (u *user) hitsRemotely(name string) bool {
	_, ok := u.GetRemote(u.t.Context(), keyOf(name))
	return ok
}

func publish(t *testing.T, remote, name string, contents ...string) cache.Entry {
	ci := open(t, cache.Options{Remote: remote})
	entry := ci.put(name, contents...)
	ci.close()
	require.Empty(t, ci.warnings)
	return entry
}

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func TestALaptopFetchesOnlyWhatItReads(t *testing.T) {
	remotes := map[string]string{"nginx": testenv.StartNginx(t, "").URL + "/team/", "folder": t.TempDir(), "file URL": "file://" + t.TempDir()}
	for name, remote := range remotes {
		t.Run(name, func(t *testing.T) {
			want := publish(t, remote, "a", "unwanted", "program", "")
			laptop := open(t, cache.Options{Remote: remote})
			assert.False(t, laptop.hits("a"))
			assert.False(t, laptop.hitsRemotely("b"))
			got, ok := laptop.GetRemote(t.Context(), keyOf("a"))
			require.True(t, ok)
			assert.Equal(t, want, got)
			assert.Equal(t, "program", laptop.read(got.Files[1]))
			assert.Equal(t, 1, laptop.stats().Blobs)
			assert.True(t, laptop.hits("a"))
			assert.False(t, open(t, cache.Options{Dir: laptop.Dir()}).hits("a"), "offline, a blob cannot be had")
			assert.Empty(t, laptop.warnings)
		})
	}
}

func TestBlobsGoUpOnceAndBeforeTheirEntry(t *testing.T) {
	nginx := testenv.StartNginx(t, "")
	blob := "/cas/" + cache.Sum([]byte("object")).String()
	publish(t, nginx.URL, "a", "object", "object", "")
	assert.Equal(t, []string{"HEAD " + blob + " 404", "PUT " + blob + " 201", "PUT /ac/" + keyOf("a").String() + " 201"}, nginx.Requests())
	publish(t, nginx.URL, "b", "object")
	assert.Equal(t, []string{"HEAD " + blob + " 200", "PUT /ac/" + keyOf("b").String() + " 201"}, nginx.Requests())

	untrusted := open(t, cache.Options{Remote: nginx.URL, RemoteReadOnly: true})
	untrusted.put("c", "poison")
	assert.True(t, untrusted.hitsRemotely("a"))
	untrusted.close()
	assert.Equal(t, []string{"GET /ac/" + keyOf("a").String() + " 200"}, nginx.Requests())
}

func TestTheLastPutOfAKeyWinsAndAFetchDoesNotUndoIt(t *testing.T) {
	remote := t.TempDir()
	ci := open(t, cache.Options{Remote: remote})
	for i := range 50 {
		ci.put("list", strconv.Itoa(i))
	}
	ci.close()
	laptop := open(t, cache.Options{Remote: remote, RemoteReadOnly: true})
	laptop.put("list", "mine")
	theirs, _ := laptop.GetRemote(t.Context(), keyOf("list"))
	assert.Equal(t, "49", laptop.read(theirs.Files[0]))
	mine, _ := laptop.Get(keyOf("list"))
	assert.Equal(t, "mine", laptop.read(mine.Files[0]))
}

func TestAnUnwritableFolderStillGetsRemoteHits(t *testing.T) {
	remote := t.TempDir()
	entry := publish(t, remote, "a", "object")
	laptop := open(t, cache.Options{Dir: "/dev/null/cache", Remote: remote})
	assert.True(t, laptop.hitsRemotely("a"))
	assert.Equal(t, "object", laptop.read(entry.Files[0]))
}

func TestWrongOrEvictedBlobsAreMissesAndGetMended(t *testing.T) {
	nginx := testenv.StartNginx(t, "")
	wrong, evicted := publish(t, nginx.URL, "wrong", "object").Files[0], publish(t, nginx.URL, "evicted", "gone").Files[0]
	publish(t, nginx.URL, "sound", "sound")
	require.NoError(t, os.WriteFile(filepath.Join(nginx.Dir, "cas", wrong.Digest.String()), []byte("OBJECT"), 0o644))
	require.NoError(t, os.Remove(filepath.Join(nginx.Dir, "cas", evicted.Digest.String())))

	laptop := open(t, cache.Options{Remote: nginx.URL})
	require.True(t, laptop.hitsRemotely("wrong"))
	_, err := laptop.ReadBlob(t.Context(), wrong.Blob)
	require.ErrorIs(t, err, cache.ErrMissing)
	assert.Zero(t, laptop.stats().Blobs)
	assert.False(t, laptop.hits("wrong") || laptop.hitsRemotely("wrong") || laptop.hitsRemotely("evicted"))
	assert.True(t, laptop.hitsRemotely("sound"))
	laptop.put("wrong", "object")
	laptop.close()
	require.Len(t, laptop.warnings, 1)
	assert.Contains(t, laptop.warnings[0], "does not match its digest")
	assert.Equal(t, "object", open(t, cache.Options{Remote: nginx.URL}).read(wrong))
}

// refusingAddress holds a port without listening on it.
func refusingAddress(t *testing.T) string {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	require.NoError(t, syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(fd)
	require.NoError(t, err)
	return fmt.Sprintf("http://127.0.0.1:%d", bound.(*syscall.SockaddrInet4).Port)
}

// The slow servers would take for ever, so these tests end only if the budget works.
func TestABadServerCostsOneWarning(t *testing.T) {
	hang := func(r *http.Request) {
		_, _ = r.Body.Read(make([]byte, 1<<16))
		<-r.Context().Done()
	}
	servers := []struct {
		name, warning string
		handler       http.HandlerFunc
	}{
		{"down", "connection refused; building without it", nil},
		{"broken", "GET answered 500 Internal Server Error", func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }},
		{"lying", "does not match its checksum", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("<html>")) }},
		{"silent", "too slow", func(_ http.ResponseWriter, r *http.Request) { hang(r) }},
		{"trickling", "too slow", func(w http.ResponseWriter, r *http.Request) {
			for r.Context().Err() == nil {
				_, _ = w.Write([]byte{0})
				w.(http.Flusher).Flush()
				time.Sleep(10 * time.Millisecond)
			}
		}},
		{"slow at each miss", "too slow", func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(400 * time.Millisecond)
			w.WriteHeader(http.StatusNotFound)
		}},
		{"silent at uploads", "too slow", func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut {
				hang(r)
			}
			w.WriteHeader(http.StatusNotFound)
		}},
		{"full", "PUT answered 507 Insufficient Storage; uploading no more", func(w http.ResponseWriter, r *http.Request) {
			w.WriteHeader(map[string]int{"PUT": 507, "GET": 404, "HEAD": 404}[r.Method])
		}},
	}
	for _, server := range servers {
		t.Run(server.name, func(t *testing.T) {
			t.Parallel()
			address, budget := refusingAddress(t), time.Minute
			if server.handler != nil {
				address = serve(t, server.handler)
			}
			if server.warning == "too slow" {
				budget = 400 * time.Millisecond
			}
			u := openWithBudget(t, cache.Options{Remote: address}, budget)
			for i := range 20 {
				assert.False(t, u.hitsRemotely(strconv.Itoa(i)))
			}
			u.put("a", "object")
			u.close()
			assert.True(t, u.hits("a"))
			require.Len(t, u.warnings, 1)
			assert.Contains(t, u.warnings[0], server.warning)
		})
	}
}

func TestAHungFolderCostsOneWarning(t *testing.T) {
	remote := t.TempDir()
	publish(t, remote, "a", "object")
	// Opening a file waits for the holder of its lease, as it would for a dead file server.
	held, err := os.Open(open(t, cache.Options{Dir: remote}).EntryPath(keyOf("a")))
	require.NoError(t, err)
	defer held.Close()
	_, _, errno := syscall.Syscall(syscall.SYS_FCNTL, held.Fd(), syscall.F_SETLEASE, syscall.F_WRLCK)
	require.Zero(t, errno)
	u := openWithBudget(t, cache.Options{Remote: remote}, 100*time.Millisecond)
	assert.False(t, u.hitsRemotely("a"))
	require.Len(t, u.warnings, 1)
	assert.Contains(t, u.warnings[0], "too slow")
}

func TestShortProcessesShareOneWarning(t *testing.T) {
	var requests atomic.Int64
	options := cache.Options{Dir: t.TempDir(), RemoteBackoff: time.Hour}
	options.Remote = serve(t, func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	var warnings []string
	for range 5 {
		u := open(t, options)
		u.hitsRemotely("a")
		u.put("a", "object")
		u.close()
		warnings = append(warnings, u.warnings...)
	}
	assert.Len(t, warnings, 1)
	assert.EqualValues(t, 1, requests.Load())
}

func TestTransfersRunTogetherAndBehindTheCaller(t *testing.T) {
	var arrived sync.WaitGroup
	arrived.Add(8)
	u := open(t, cache.Options{Remote: serve(t, func(w http.ResponseWriter, r *http.Request) {
		arrived.Done()
		arrived.Wait()
		if r.Method == http.MethodGet {
			w.WriteHeader(http.StatusNotFound)
		}
	})})
	var lookups sync.WaitGroup
	for _, name := range []string{"a", "b", "c", "d"} {
		u.put(name)
		lookups.Go(func() { u.hitsRemotely(name) })
	}
	lookups.Wait()
	u.close()
	assert.EqualValues(t, 4, u.stats().Counters["remote: entries uploaded"])
}

func TestCredentialsAreSentAndNeverShown(t *testing.T) {
	dir := t.TempDir()
	write := func(name, content string) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
		return filepath.Join(dir, name)
	}
	basic := testenv.StartNginx(t, fmt.Sprintf("auth_basic cache; auth_basic_user_file %q;", write("users", "ci:{PLAIN}secret\n"))).URL
	bearer := testenv.StartNginx(t, `if ($http_authorization != "Bearer secret") { return 401; }`).URL
	with := func(userinfo string) string { return strings.Replace(basic, "//", "//"+userinfo+"@", 1) }
	for name, c := range map[string]struct {
		remote   string
		env      []string
		accepted bool
	}{
		"token":           {bearer, []string{"HIPBUILD_REMOTE_CACHE_TOKEN=secret"}, true},
		"password":        {basic, []string{"HIPBUILD_REMOTE_CACHE_USER=ci", "HIPBUILD_REMOTE_CACHE_PASSWORD=secret"}, true},
		"address":         {with("ci:secret"), nil, true},
		"netrc":           {basic, []string{"NETRC=" + write("netrc", "machine other login a password b\nmachine 127.0.0.1 login ci password secret\n")}, true},
		"netrc's default": {basic, []string{"NETRC=" + write("default", "default login ci password secret\n")}, false},
		"wrong password":  {with("ci:secret2") + "/?key=secret", nil, false},
		"no answer":       {strings.Replace(refusingAddress(t), "//", "//secret@", 1) + "/?key=secret", nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			for _, variable := range slices.Concat([]string{"NETRC=/dev/null", "HIPBUILD_REMOTE_CACHE_TOKEN=", "HIPBUILD_REMOTE_CACHE_USER="}, c.env) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			u := open(t, cache.Options{Remote: c.remote})
			u.put(name, "object")
			u.close()
			assert.Equal(t, c.accepted, u.hitsRemotely(name))
			assert.Equal(t, c.accepted, len(u.warnings) == 0)
			assert.NotContains(t, strings.Join(u.warnings, ""), "secret")
		})
	}
}

func TestAnUntrustedCertificateIsRefused(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	u := open(t, cache.Options{Remote: server.URL})
	u.hitsRemotely("a")
	require.Len(t, u.warnings, 1)
	assert.Contains(t, u.warnings[0], "certificate")
}

func TestABadAddressIsRefusedWithoutBeingQuoted(t *testing.T) {
	for _, address := range []string{
		"grpc://ci:secret@host", "http://ci:secret@", "http://ci:secret@host:port", "file://secret/x", "file://ci:secret@/x",
		"ci:secret@host/hip", "https:/ci:secret@host", "https//ci:secret@host", "https:ci:secret@host", "//ci:secret@host", "://secret@host",
		"/ci:secret@host", "secret@host", `"https://ci:secret@host"`, `https:\\secret`, "https;//secret", "https//secret", "s3:secret", "s3/secret",
		"host.example.org/secret", "host:8080/secret", "localhost/secret", "host?key=secret",
		"https://ci:12/secret@host", "https://ci:12?secret@host", "https://secret#@host", "s3://ci:secret@bucket",
		"s3://bucket?key=secret", "s3://secret:9000/x", "s3://bucket?endpoint=secret", "s3://bucket?region=secret/x", "s3:///secret",
	} {
		_, err := cache.Open(cache.Options{Dir: t.TempDir(), Remote: address})
		require.Error(t, err, address)
		assert.NotContains(t, err.Error(), "secret")
	}
}

func TestAnAddressIsShownWithoutItsSecrets(t *testing.T) {
	t.Chdir(t.TempDir())
	here, _ := os.Getwd()
	for address, want := range map[string]string{
		" HTTPS://ci:se%2Fcret@host:8443/hip?key=secret\n": "https://host:8443/hip",
		"https://ci:se@cret@host":                          "https://host",
		"team/cache":                                       here + "/team/cache",
		"./host.example.org":                               here + "/host.example.org",
		"/home/bob@example.org/12:30":                      "/home/bob@example.org/12:30",
		"file:///team/a%20b":                               "/team/a b",
	} {
		got, err := cache.DescribeRemote(address)
		require.NoError(t, err, address)
		assert.Equal(t, want, got)
	}
}

func TestLaunchersGoDirectIfTheirRelayFails(t *testing.T) {
	nginx := testenv.StartNginx(t, "")
	entry := publish(t, nginx.URL, "a", "object")
	for _, relay := range []string{"/no/such/program", "false"} {
		u := open(t, cache.Options{Remote: nginx.URL, Relay: []string{relay}})
		require.True(t, u.hitsRemotely("a"), u.warnings)
		assert.Equal(t, "object", u.read(entry.Files[0]))
		assert.Empty(t, u.warnings)
	}
}
