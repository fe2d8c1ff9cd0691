package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	roundTrip     = 200 * time.Millisecond
	kokkosSources = 12
)

// distance compares a cold build with a fresh checkout whose results are all in a remote cache far away.
func (b *bench) distance() {
	enter := strings.Fields(b.system)
	if b.system == "" {
		enter = []string{absolute("scripts/enter.sh"), "debian-sid"}
	}
	p := kokkosProject(b.kokkosHeaders("HIP"), kokkosSources)
	fmt.Printf("\n%d Kokkos sources for two archs, with a remote cache %v away. One cold build, and the median of %d fresh checkouts with an empty cache folder.\n\n",
		kokkosSources, roundTrip, b.runs)
	fmt.Println("| Through | Cold, no remote | From the remote | Share |\n|---|---|---|---|")
	for _, through := range []tool{withManifest, withLaunch} {
		c := &contender{bench: b, tool: through, project: p, dir: b.newFolder()}
		hipbuild := func(remote string, args ...string) string {
			words := slices.Concat(enter, []string{"env", "HIPBUILD_CACHE_DIR=" + c.cache, "HIPBUILD_REMOTE_CACHE=" + remote, "HIPBUILD_SNAPSHOT_IDLE=0",
				"HIPBUILD_GPUS=" + strings.Join(p.gpus, ","), b.hipbuild}, args)
			cmd := exec.Command(words[0], words[1:]...)
			cmd.Dir = c.dir
			return must(cmd)
		}
		buildAnew := func(remote string) time.Duration {
			check(os.RemoveAll(c.dir))
			for name, content := range p.files {
				c.write(name, content)
			}
			if !c.manifest {
				c.write("hipbuild.toml", "[project]\nname = 'bench'\n[cmake]\n")
			}
			c.write("hipbuild.toml", read(c.dir+"/hipbuild.toml")+"[toolchain.amd]\ncompiler = 'clang++-21'\n")
			start := time.Now()
			hipbuild(remote, "build", fmt.Sprint("-j", b.jobs))
			return time.Since(start)
		}

		c.emptyCache()
		cold := buildAnew("")
		log.Printf("distance: %s: cold: %s", c.name, seconds(cold))
		server := newDistantServer()
		buildAnew(server.URL) // fills it from local hits
		fetched := &result{contender: c}
		for range b.runs {
			c.emptyCache()
			server.CloseClientConnections()
			fetched.times = append(fetched.times, buildAnew(server.URL))
			var stats struct{ Counters map[string]int }
			check(json.Unmarshal([]byte(hipbuild("", "cache", "stats", "--json")), &stats))
			if stats.Counters["miss"] > 0 || stats.Counters["hit"] < kokkosSources {
				log.Panicf("not every result came from the remote cache: %v", stats.Counters)
			}
		}
		server.Close()
		fmt.Printf("| %s | %s | %s | %.3f |\n", map[bool]string{true: "Manifest", false: "CMake, configure included"}[c.manifest],
			seconds(cold), seconds(fetched.median()), fetched.median().Seconds()/cold.Seconds())
	}
}

type handshakeKey struct{}

// newDistantServer takes a round trip for each request, and two more for each connection, as TCP and TLS do.
func newDistantServer() *httptest.Server {
	var files sync.Map
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Context().Value(handshakeKey{}).(*sync.Once).Do(func() { time.Sleep(2 * roundTrip) })
		time.Sleep(roundTrip)
		if r.Method == http.MethodPut {
			if content, err := io.ReadAll(r.Body); err == nil {
				files.Store(r.URL.Path, content)
			}
		} else if content, found := files.Load(r.URL.Path); found {
			http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content.([]byte)))
		} else {
			http.NotFound(w, r)
		}
	}))
	server.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
		return context.WithValue(ctx, handshakeKey{}, new(sync.Once))
	}
	server.Start()
	return server
}
