package remote

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hipbuild/hipbuild/cache/internal/store"
)

// A relay is a process that keeps connections and credentials for the launchers of one
// user, which would each spend round trips on handshakes. It moves bytes as the server
// would, and they are checked as ever. Whenever it fails, the launcher goes direct.

const (
	// A larger upload goes direct: the relay would have to hold it, and would hide its progress.
	maxRelayedUpload = 512 << 10

	settingsHeader   = "Hipbuild-Settings"
	addressVariable  = "HIPBUILD_RELAY_ADDRESS"
	settingsVariable = "HIPBUILD_RELAY_SETTINGS"
)

// relayFailure is a backend's error on its way through the relay.
type relayFailure struct {
	Refusal *statusError
	Message string
}

type relayClient struct {
	address   Address
	command   []string
	direct    exchange
	transport *http.Transport
	starting  sync.Mutex
	broken    atomic.Bool
}

func throughRelay(address Address, command []string, direct exchange) exchange {
	r := &relayClient{address: address, command: command, direct: direct}
	r.transport = &http.Transport{DialContext: r.dial, MaxIdleConnsPerHost: parallelFetches + parallelUploads}
	return r.exchange
}

func (r *relayClient) exchange(ctx context.Context, method string, area store.Area, id store.ID, content *io.SectionReader) (*http.Response, error) {
	if r.broken.Load() || content != nil && content.Size() > maxRelayedUpload {
		return r.direct(ctx, method, area, id, content)
	}
	request, err := newRequest(ctx, method, fileURL(&url.URL{Scheme: "http", Host: "relay", Path: "/"}, area, id), content)
	if err != nil {
		return nil, err
	}
	request.Header.Set(settingsHeader, r.address.settings())
	response, err := roundTrip(r.transport, request)
	if err == nil {
		if response.StatusCode == http.StatusOK {
			return response, nil
		}
		discard(response)
		var failure relayFailure
		switch described := json.Unmarshal([]byte(response.Header.Get(failureHeader)), &failure) == nil; {
		case response.StatusCode == http.StatusNotFound:
			return nil, ErrNotFound
		case described && failure.Refusal != nil:
			return nil, failure.Refusal
		case described:
			return nil, errors.New(failure.Message)
		}
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	r.broken.Store(true)
	return r.direct(ctx, method, area, id, content)
}

// dial starts the relay if there is none. Its socket is abstract, so it leaves no file behind.
func (r *relayClient) dial(context.Context, string, string) (net.Conn, error) {
	socket := &net.UnixAddr{Net: "unix", Name: fmt.Sprintf("@hipbuild-relay-%d-%s", os.Geteuid(), r.address.Tag())}
	r.starting.Lock()
	defer r.starting.Unlock()
	conn, err := net.DialUnix("unix", nil, socket)
	if err != nil {
		// Of several launchers, the one that binds the name starts it.
		if err := r.start(socket); err != nil && !errors.Is(err, syscall.EADDRINUSE) {
			return nil, err
		}
		if conn, err = net.DialUnix("unix", nil, socket); err != nil {
			return nil, err
		}
	}
	if !isOwnUser(conn) {
		_ = conn.Close()
		return nil, os.ErrPermission
	}
	return conn, nil
}

func (r *relayClient) start(socket *net.UnixAddr) error {
	listener, err := net.ListenUnix("unix", socket)
	if err != nil {
		return err
	}
	defer listener.Close()
	file, err := listener.File()
	if err != nil {
		return err
	}
	defer file.Close()
	relay := exec.Command(r.command[0], r.command[1:]...)
	relay.Dir, relay.ExtraFiles, relay.SysProcAttr = "/", []*os.File{file}, &syscall.SysProcAttr{Setsid: true}
	relay.Env = slices.Concat(os.Environ(), accessVariables(), []string{addressVariable + "=" + r.address.url.String(), settingsVariable + "=" + r.address.settings()})
	relay.Env = slices.DeleteFunc(relay.Env, func(v string) bool { return strings.HasPrefix(v, "HIPBUILD_REMOTE_CACHE_SIGNING_KEY") })
	if err := relay.Start(); err != nil {
		return err
	}
	go func() { _ = relay.Wait() }()
	return nil
}

// isOwnUser is asked at both ends, as anyone can bind or reach an abstract socket.
func isOwnUser(conn *net.UnixConn) (own bool) {
	raw, err := conn.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		peer, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
		own = err == nil && int(peer.Uid) == os.Geteuid()
	}) == nil && own
}

// accessVariables are those that decide how a server is reached, with their paths made absolute.
func accessVariables() (found []string) {
	for _, setting := range os.Environ() {
		name, value, _ := strings.Cut(setting, "=")
		isPath := slices.Contains([]string{"NETRC", "HOME", "SSL_CERT_FILE", "SSL_CERT_DIR", "AWS_CA_BUNDLE"}, name) ||
			strings.HasPrefix(name, "AWS_") && strings.HasSuffix(name, "_FILE")
		if isPath && value != "" {
			value, _ = filepath.Abs(value)
		}
		if isPath || strings.HasPrefix(name, "AWS_") || strings.HasSuffix(strings.ToUpper(name), "_PROXY") ||
			slices.Contains([]string{"HIPBUILD_REMOTE_CACHE_TOKEN", "HIPBUILD_REMOTE_CACHE_USER", "HIPBUILD_REMOTE_CACHE_PASSWORD"}, name) {
			found = append(found, name+"="+value)
		}
	}
	slices.Sort(found)
	return found
}

// settings differs between launchers that must not share a relay. It is a hash of secrets.
func (a Address) settings() string {
	self, _ := os.Executable()
	digest := sha256.Sum256([]byte(strings.Join(append(accessVariables(), self, a.url.String()), "\x00")))
	return hex.EncodeToString(digest[:])
}
