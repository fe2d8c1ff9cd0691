package integration

import (
	"bytes"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

const scaleProject = `
-- hipbuild.toml --
[project]
name = "scale"

[target.scale]
kind = "executable"
sources = ["scale.hip"]
-- scale.hip --
#include <hip/hip_runtime.h>
__global__ void scale(float *x) { x[threadIdx.x] *= 2; }
int main() {}
`

func remoteCache(address string) testenv.Option {
	return testenv.Env("HIPBUILD_REMOTE_CACHE=" + address)
}

func TestALaptopBuildingOneArchHitsWhatCIBuiltForFive(t *testing.T) {
	t.Parallel()
	const program = "build/release/amd/bin/scale"
	nginx := testenv.StartNginx(t, "")
	ci := testenv.New(t, scaleProject, remoteCache(nginx.URL))
	ci.Build("--gpus", "gfx906,gfx908,gfx90a,gfx942,gfx1100")
	nginx.Requests()

	laptop := testenv.New(t, scaleProject, remoteCache(nginx.URL), testenv.Folder("elsewhere"), testenv.Env("HIPBUILD_REMOTE_CACHE_READ_ONLY=1"))
	report := laptop.Build("--gpus", "gfx90a")
	assert.NotEmpty(t, report.Ran("link"))
	for _, action := range report.Ran() {
		assert.Empty(t, action.Arch, "%s ran", action.Kind)
	}
	assert.Equal(t, testenv.Code{"gfx90a": testenv.MachineCode(t, ci.Path(program))["gfx90a"]}, testenv.MachineCode(t, laptop.Path(program)))
	for _, request := range nginx.Requests() {
		assert.True(t, strings.HasPrefix(request, "GET "), "a read-only build sent %s", request)
	}
}

func TestAHitFetchesOutputsButNoObjects(t *testing.T) {
	t.Parallel()
	nginx := testenv.StartNginx(t, "")
	testenv.New(t, sumProject, remoteCache(nginx.URL)).Build()
	nginx.Requests()
	laptop := testenv.New(t, sumProject, remoteCache(nginx.URL))
	assert.Empty(t, laptop.Build().Ran("compile", "archive", "link"))
	requireSum(t, laptop, 42)
	var fetched []string
	for _, request := range nginx.Requests() {
		if fields := strings.Fields(request); fields[0] == "GET" && strings.HasPrefix(fields[1], "/cas/") {
			content, err := os.ReadFile(filepath.Join(nginx.Dir, fields[1]))
			require.NoError(t, err)
			if bytes.HasPrefix(content, []byte("\x7fELF")) {
				fetched = append(fetched, string(content))
			}
		}
	}
	require.Len(t, fetched, 1)
	assert.True(t, fetched[0] == laptop.Read(sumProgram))
}

func TestAManifestNamesASharedFolder(t *testing.T) {
	t.Parallel()
	table := "[cache]\nremote = '" + t.TempDir() + "'\n"
	for _, compiles := range []int{3, 0} {
		p := testenv.New(t, sumProject)
		p.Write("hipbuild.toml", p.Read("hipbuild.toml")+table)
		assert.Len(t, p.Build().Ran("compile"), compiles)
		requireSum(t, p, 42)
	}
}

func TestHTTPSWithAPasswordThatNoOutputShows(t *testing.T) {
	t.Parallel()
	behind, err := url.Parse(testenv.StartNginx(t, `if ($http_authorization != "Basic Y2k6aHVudGVyMg==") { return 401; }`).URL)
	require.NoError(t, err)
	server := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(behind))
	defer server.Close()
	for _, compiles := range []int{3, 0} {
		p := testenv.New(t, sumProject, remoteCache(strings.Replace(server.URL, "//", "//ci:hunter2@", 1)), testenv.Env("HIPBUILD_LOG=trace", "SSL_CERT_FILE=ca.pem"))
		p.Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
		report := p.Build("-v", "--trace", "build/trace.json", "--report", "build/report.html")
		assert.Len(t, report.Ran("compile"), compiles)
		assert.NotContains(t, report.Output()+p.MustRun("cache", "stats").Output(), "hunter2")
		assert.Empty(t, p.Exec("grep", "-rl", "hunter2", "build", p.Cache, filepath.Join(p.Dir, "hipbuild.toml")).Stdout)
	}
}

func TestABadServerCostsOneWarningAndNeverTheBuild(t *testing.T) {
	t.Parallel()
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))
	defer silent.Close()
	lying := testenv.StartNginx(t, "")
	testenv.New(t, sumProject, remoteCache(lying.URL)).Build()
	rewriteStored(t, filepath.Join(lying.Dir, "cas"), func(content []byte) []byte {
		return bytes.ReplaceAll(content, []byte("%d\n"), []byte("%x\n"))
	})
	full := testenv.StartNginx(t, "if ($request_method = PUT) { return 507; }")
	for address, warning := range map[string]string{silent.URL: "too slow", lying.URL: "does not match its digest", full.URL: "507"} {
		p := testenv.New(t, sumProject, remoteCache(address))
		report := p.Build()
		requireSum(t, p, 42)
		warnings := linesAbout(report.Result, "remote cache")
		require.Len(t, warnings, 1, report.Stderr)
		assert.Contains(t, warnings[0], warning)
	}
}
