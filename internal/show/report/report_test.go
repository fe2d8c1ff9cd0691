package report

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// records makes a build in which each source has one pass per arch, then a link.
func records(sources, cores int) []*runner.Record {
	free := make([]time.Duration, cores)
	link := &runner.Record{Label: runner.Label{Kind: runner.Link, Subject: "app"}, Status: runner.Ran, Duration: time.Second}
	origin := time.Unix(1, 0)
	for i := range sources {
		for j, arch := range []string{"", "gfx90a", "gfx942"} {
			slot := len(link.Deps) % cores
			r := &runner.Record{
				Label:  runner.Label{Kind: runner.Compile, Vendor: "amd", Subject: fmt.Sprintf("src/s%d.hip", i), Arch: arch},
				Status: runner.Ran, Start: origin.Add(free[slot]), Duration: time.Duration(1+i%7+j) * time.Second,
			}
			free[slot] += r.Duration
			if end := origin.Add(free[slot]); end.After(link.Start) {
				link.Start = end
			}
			link.Deps = append(link.Deps, r)
		}
	}
	return append(link.Deps, link)
}

func render(t *testing.T, b Build) string {
	t.Helper()
	var out strings.Builder
	require.NoError(t, Write(&out, b))
	assert.NotContains(t, out.String(), "ZgotmplZ") // what html/template writes for a value that it refuses
	return out.String()
}

func TestFigures(t *testing.T) {
	hit := &runner.Record{Label: runner.Label{Kind: runner.Compile, Subject: "old.hip"}, Status: runner.Cached, Duration: time.Hour}
	page := render(t, Build{Records: append(records(2, 2), hit)})
	for _, want := range []string{
		"Elapsed</dt><dd>9.0 s", "Work, all cores</dt><dd>16.0 s", "Critical path</dt><dd>5.0 s",
		"Actions run</dt><dd>7<", "Cache hits</dt><dd>1<", "core 2<", "compile src/s1.hip (gfx942)",
	} {
		assert.Contains(t, page, want)
	}
	_, slowest, _ := strings.Cut(page, "Slowest sources")
	assert.Regexp(t, `(?s)s1\.hip.*9\.0 s.*s0\.hip.*6\.0 s`, slowest)
	assert.NotContains(t, page, "old.hip")
}

func TestNamesStayText(t *testing.T) {
	const name = `"><script>alert(1)</script>`
	all := records(1, 1)
	for _, r := range all {
		r.Subject, r.Target, r.Arch, r.Node = name, name, name, name
	}
	page := render(t, Build{Project: name, Profile: name, Records: all, Binaries: []string{name}})
	assert.NotContains(t, page, "<script")
	assert.Contains(t, page, "&lt;script&gt;")
}

func TestEmptyBuild(t *testing.T) {
	assert.Contains(t, render(t, Build{}), "Nothing had to run")
}

func TestALargeBuildGivesASmallPage(t *testing.T) {
	page := render(t, Build{Records: records(20_000, 64)})
	assert.Less(t, len(page), 2<<20)
	assert.Contains(t, page, "Actions run</dt><dd>60001<")
}

func TestSpillsOfRealCode(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs real tools")
	}
	dir := t.TempDir()
	source := `template <int N> __attribute__((global, amdgpu_num_vgpr(16))) void hungry(volatile float* p) {
  float v[N];
  _Pragma("unroll") for (int i = 0; i < N; i++) v[i] = p[i];
  _Pragma("unroll") for (int i = 0; i < N; i++) p[i] = v[N - 1 - i];
}
template __attribute__((global)) void hungry<64>(volatile float*);
__attribute__((global)) void modest(float* p) { *p = 1; }
`
	require.NoError(t, os.WriteFile(filepath.Join(dir, "k.hip"), []byte(source), 0o644))
	compile := exec.Command("clang++-19", "-O3", "-nogpuinc", "-nogpulib", "--offload-arch=gfx1030", "--cuda-device-only", "-c", "k.hip", "-o", "k.co")
	compile.Dir = dir
	out, err := compile.CombinedOutput()
	require.NoError(t, err, string(out))

	page := render(t, Build{Binaries: []string{filepath.Join(dir, "k.co")}})
	assert.Contains(t, page, "1 of 2 AMD kernels spill")
	assert.Contains(t, page, "hungry&lt;64&gt;")
	assert.NotContains(t, page, "modest")
	assert.Regexp(t, `k\.co<td>gfx1030<td>code-object<td class="n">2<td class="n">[\d.]+ KiB`, page)
}
