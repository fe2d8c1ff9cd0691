package remote

import (
	"bytes"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hipbuild/hipbuild/cache/internal/store"
)

const (
	// relayLinger bridges the gaps between the launchers of a build.
	relayLinger = 10 * time.Second
	// A header, since the answer to HEAD has no body.
	failureHeader = "Hipbuild-Failure"
	listenerFD    = 3
)

// ServeRelay is the body of the relay's process. It returns once no launcher has been connected for a while.
func ServeRelay(ctx context.Context) error {
	address, err := ParseAddress(os.Getenv(addressVariable))
	if err != nil || address.url == nil {
		return errors.New("only a launcher can start a relay")
	}
	closeInherited()
	file := os.NewFile(listenerFD, "relay")
	listener, err := net.FileListener(file)
	if err != nil {
		return err
	}
	_ = file.Close()
	relay := &relayServer{address: address, settings: os.Getenv(settingsVariable)}
	relay.reset()
	server := &http.Server{Handler: relay}
	stop := func() { _ = server.Close() }
	server.ConnState = whenIdle(stop)
	defer context.AfterFunc(ctx, stop)()
	if err := server.Serve(ownUserOnly{listener}); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// closeInherited lets go of a build tool's pipes and locks, for which it may wait.
// What this process opened itself is marked close-on-exec.
func closeInherited() {
	open, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > listenerFD && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}

// whenIdle returns a ConnState hook that calls stop after relayLinger without a connection.
func whenIdle(stop func()) func(net.Conn, http.ConnState) {
	var mu sync.Mutex
	connections, timer := 0, time.AfterFunc(relayLinger, stop)
	return func(_ net.Conn, state http.ConnState) {
		mu.Lock()
		defer mu.Unlock()
		switch state {
		case http.StateNew:
			connections++
			timer.Stop()
		case http.StateClosed:
			if connections--; connections == 0 {
				timer.Reset(relayLinger)
			}
		}
	}
}

type ownUserOnly struct{ net.Listener }

func (l ownUserOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if local, ok := conn.(*net.UnixConn); err != nil || ok && isOwnUser(local) {
			return conn, err
		}
		_ = conn.Close()
	}
}

type relayServer struct {
	address  Address
	settings string
	upstream atomic.Pointer[exchange]
}

func (s *relayServer) reset() { s.upstream.Store(new(s.address.direct())) }

func (s *relayServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	area, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	id, _ := hex.DecodeString(name)
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRelayedUpload))
	if err != nil || r.Header.Get(settingsHeader) != s.settings || len(id) != len(store.ID{}) || area != string(store.Blobs) && area != string(store.Entries) {
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusMisdirectedRequest)
		return
	}
	var content *io.SectionReader
	if r.Method == http.MethodPut {
		content = io.NewSectionReader(bytes.NewReader(body), 0, int64(len(body)))
	}
	response, err := (*s.upstream.Load())(r.Context(), r.Method, store.Area(area), store.ID(id), content)
	if err != nil {
		s.fail(w, r, err)
		return
	}
	defer response.Body.Close()
	if response.ContentLength >= 0 {
		w.Header().Set("Content-Length", strconv.FormatInt(response.ContentLength, 10))
	}
	if _, err := io.Copy(w, response.Body); err != nil {
		panic(http.ErrAbortHandler) // so that a part does not pass for the whole
	}
}

func (s *relayServer) fail(w http.ResponseWriter, r *http.Request, err error) {
	refusal, refused := errors.AsType[*statusError](err)
	if !refused && errors.Is(err, ErrNotFound) {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	if r.Method == http.MethodGet && r.Context().Err() == nil && !errors.Is(err, ErrNotFound) {
		s.reset() // the user may mend a file of credentials
	}
	described, _ := json.Marshal(relayFailure{refusal, err.Error()})
	w.Header().Set(failureHeader, string(described))
	w.WriteHeader(http.StatusBadGateway)
}
