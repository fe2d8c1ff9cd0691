package integration

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// distantServer answers in rounds: all that arrives within 200 ms of a round's
// first request is answered together. So the rounds count round trips in sequence.
type distantServer struct {
	*httptest.Server

	mu                  sync.Mutex
	round               chan struct{} // nil between rounds
	rounds, connections int
}

func farFrom(t *testing.T, address string) *distantServer {
	behind, err := url.Parse(address)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(behind)
	s := &distantServer{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		<-s.nextRound()
		proxy.ServeHTTP(w, r)
	}))
	s.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if state == http.StateNew {
			s.connections++
		}
	}
	s.Start()
	t.Cleanup(s.Close)
	return s
}

func (s *distantServer) nextRound() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.round == nil {
		s.round = make(chan struct{})
		s.rounds++
		time.AfterFunc(200*time.Millisecond, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			close(s.round)
			s.round = nil
		})
	}
	return s.round
}

func (s *distantServer) counts() (rounds, connections int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rounds, s.connections
}

const chainLength = 14

// chainProject is plain C, by manifest or by CMake. Each source calls the next.
func chainProject(cmake bool) map[string]string {
	manifest := "[project]\nname = 'chain'\ngpus = ['gfx90a']\n"
	files := map[string]string{"main.c": "int f0(void);\nint main(void) { return f0() != " + fmt.Sprint(chainLength) + "; }\n"}
	var sources []string
	for i := range chainLength {
		body := fmt.Sprintf("1 + f%d()", i+1)
		if i == chainLength-1 {
			body = "1"
		}
		sources = append(sources, fmt.Sprintf("f%d.c", i))
		files[fmt.Sprintf("f%d.h", i)] = fmt.Sprintf("int f%d(void);\n", i+1)
		files[sources[i]] = fmt.Sprintf("#include \"f%d.h\"\nint f%[1]d(void) { return %s; }\n", i, body)
	}
	if cmake {
		files["hipbuild.toml"] = manifest + "[cmake]\n"
		files["CMakeLists.txt"] = "cmake_minimum_required(VERSION 3.25)\nproject(chain C)\nadd_executable(chain main.c " + strings.Join(sources, " ") + ")\n"
	} else {
		files["hipbuild.toml"] = manifest + "[target.f]\nkind = 'static'\nsources = ['f*.c']\n[target.chain]\nkind = 'executable'\nsources = ['main.c']\ndeps = ['f']\n"
	}
	return files
}

func TestDistanceCostsRoundTripsAndNoHits(t *testing.T) {
	t.Parallel()
	for name, cmake := range map[string]bool{"manifest": false, "CMake": true} {
		t.Run(name, func(t *testing.T) {
			nginx := testenv.StartNginx(t, "")
			checkOut := func(options ...testenv.Option) *testenv.Project {
				p := testenv.FromMap(t, chainProject(cmake), options...)
				p.Env = append(p.Env, "HIPBUILD_BASE_DIR="+p.Dir)
				return p
			}
			checkOut(remoteCache(nginx.URL)).MustRun("build")
			far := farFrom(t, nginx.URL)
			laptop := checkOut(remoteCache(far.URL), testenv.Folder("elsewhere"), testenv.Env("HIPBUILD_REMOTE_CACHE_READ_ONLY=1"))
			assert.Empty(t, linesAbout(laptop.MustRun("build", "-j1"), "remote cache"))
			rounds, _ := far.counts()
			t.Log(rounds, "rounds")
			assert.Less(t, rounds, chainLength, "no source has a round trip of its own")
			counters := cacheStatsOf(t, laptop).Counters
			assert.Zero(t, counters["miss"])
			assert.Greater(t, counters["hit"], chainLength)
			laptop.MustRun("run", "chain")
		})
	}
}

func TestLaunchersShareConnectionsButNoCredentials(t *testing.T) {
	t.Parallel()
	nginx := testenv.StartNginx(t, `if ($http_authorization != "Bearer right") { return 401; }`)
	compileAll := func(p *testenv.Project, count int) (said string) {
		for i := range count {
			said += p.MustRun("launch", "gcc", "-c", fmt.Sprintf("f%d.c", i)).Stderr
		}
		return said
	}
	const launchers = 6
	token := testenv.Env("HIPBUILD_REMOTE_CACHE_TOKEN=right")
	assert.Empty(t, compileAll(testenv.FromMap(t, chainProject(false), remoteCache(nginx.URL), token), launchers))

	far := farFrom(t, nginx.URL)
	laptop := testenv.FromMap(t, chainProject(false), remoteCache(far.URL), token)
	assert.Empty(t, compileAll(laptop, launchers))
	assert.Zero(t, cacheStatsOf(t, laptop).Counters["miss"])
	_, connections := far.counts()
	assert.Less(t, connections, launchers)

	stranger := testenv.FromMap(t, chainProject(false), remoteCache(far.URL), testenv.Env("HIPBUILD_REMOTE_CACHE_TOKEN=wrong"))
	assert.Equal(t, 1, strings.Count(compileAll(stranger, 2), "401"))
}
