package integration

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// sumProject is plain C, for tests to which the GPU is beside the point.
const sumProject = `
-- hipbuild.toml --
[project]
name = "sum"
gpus = ["gfx90a"]

[target.terms]
kind = "static"
sources = ["a.c", "b.c"]

[target.sum]
kind = "executable"
sources = ["main.c"]
deps = ["terms"]
-- terms.h --
#define A 40
int a(void), b(void);
-- a.c --
#include "terms.h"
int a(void) { return A; }
-- b.c --
#include "terms.h"
int b(void) { return 2; }
-- main.c --
#include <stdio.h>
#include "terms.h"
int main(void) { printf("%d\n", a() + b()); }
`

const sumProgram = "build/release/amd/bin/sum"

func requireSum(t *testing.T, p *testenv.Project, want int) {
	t.Helper()
	require.Equal(t, fmt.Sprintln(want), p.MustExec(p.Path(sumProgram)).Stdout)
}

// linesAbout returns the lines of a build's output that mention a subject.
func linesAbout(r testenv.Result, subject string) (lines []string) {
	for line := range strings.Lines(r.Stderr) {
		if strings.Contains(line, subject) {
			lines = append(lines, line)
		}
	}
	return lines
}

type cacheStats struct {
	Dir, Remote    string
	Entries, Blobs int
	Bytes          int64
	MaxBytes       int64 `json:"max_bytes"`
	Counters       map[string]int
}

func cacheStatsOf(t *testing.T, p *testenv.Project) (stats cacheStats) {
	require.NoError(t, json.Unmarshal([]byte(p.MustRun("cache", "stats", "--json").Stdout), &stats))
	return stats
}

// rewriteStored changes every file under dir.
func rewriteStored(t *testing.T, dir string, change func([]byte) []byte) {
	changed := 0
	require.NoError(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		changed++
		return os.WriteFile(path, change(content), 0o644)
	}))
	require.Positive(t, changed)
}

func flipABit(content []byte) []byte {
	content[len(content)/2] ^= 1
	return content
}

func TestSixteenBuildsAtOnceDoEachActionOnce(t *testing.T) {
	t.Parallel()
	first := testenv.New(t, sumProject)
	first.MustRun("probe") // which is not an action, and is not shared while it runs
	var reports [16]testenv.Report
	var builds sync.WaitGroup
	for i := range reports {
		p := testenv.New(t, sumProject, testenv.CacheOf(first))
		builds.Go(func() {
			reports[i] = p.Build()
			requireSum(t, p, 42)
		})
	}
	builds.Wait()
	runs := map[string]int{}
	for _, report := range reports {
		for _, action := range report.Ran("compile", "archive", "link") {
			runs[action.Kind]++
		}
	}
	assert.Equal(t, map[string]int{"compile": 3, "archive": 1, "link": 1}, runs)
}

func TestBuildsStayRightWhileOthersTrimAndAreKilled(t *testing.T) {
	t.Parallel()
	first := testenv.New(t, sumProject)
	first.Build()
	random := rand.New(rand.NewPCG(6, 2))
	projects := make([]*testenv.Project, 16)
	var builds sync.WaitGroup
	for i := range projects {
		p := testenv.New(t, sumProject, testenv.CacheOf(first))
		projects[i] = p
		p.Replace("terms.h", "40", fmt.Sprint(i%4))
		killAfter := time.Duration(random.IntN(1500)) * time.Millisecond
		builds.Go(func() {
			if i%3 == 0 {
				victim := p.Command(testenv.Binary(t), "build")
				require.NoError(t, victim.Start())
				defer time.AfterFunc(killAfter, func() { _ = victim.Process.Kill() }).Stop()
				_ = victim.Wait()
			}
			p.Build()
			requireSum(t, p, i%4+2)
		})
	}
	done := make(chan struct{})
	go func() { builds.Wait(); close(done) }()
	for trimming := true; trimming; {
		first.MustRun("cache", "trim", "--max-size", fmt.Sprint(random.IntN(30_000)))
		select {
		case <-done:
			trimming = false
		case <-time.After(200 * time.Millisecond):
		}
	}
	first.MustRun("cache", "verify")
	for i, p := range projects[:4] {
		p.Remove("build")
		p.Build()
		requireSum(t, p, i+2)
	}
}

func TestADamagedCacheGivesARightBuildAndHeals(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, sumProject)
	p.Build()
	want := p.Read(sumProgram)
	halve := func(content []byte) []byte { return content[:len(content)/2] }
	flipPrograms := func(content []byte) []byte { // leaves the lookup intact, so the damage shows late
		if bytes.HasPrefix(content, []byte("\x7fELF")) || bytes.HasPrefix(content, []byte("!<arch>")) {
			return flipABit(content)
		}
		return content
	}
	for _, damage := range []struct {
		area   string
		change func([]byte) []byte
	}{{"cas", flipPrograms}, {"cas", flipABit}, {"cas", halve}, {"ac", flipABit}, {"ac", halve}} {
		rewriteStored(t, filepath.Join(p.Cache, "store-v1", damage.area), damage.change)
		p.Remove("build")
		assert.NotEmpty(t, p.Build().Ran())
		require.True(t, want == p.Read(sumProgram), "the program differs")
		p.Remove("build")
		assert.Empty(t, p.Build().Ran())
	}
}

// afterMounting runs a script in a mount namespace of its own.
func afterMounting(p *testenv.Project, script string) testenv.Result {
	return p.Exec("unshare", "--map-root-user", "--mount", "sh", "-ec", script)
}

func TestAReadOnlyCacheGivesItsHitsAndOneWarning(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, sumProject)
	p.Build()
	p.Remove("build")
	p.Replace("b.c", "2", "3")
	r := afterMounting(p, `mount --bind -o ro "$HIPBUILD_CACHE_DIR" "$HIPBUILD_CACHE_DIR"; hipbuild build --json`)
	require.Zero(t, r.Exit, r.Stderr)
	requireSum(t, p, 43)
	var report testenv.Report
	require.NoError(t, json.Unmarshal([]byte(r.Stdout), &report))
	assert.Len(t, report.Ran("compile"), 1)
	assert.Len(t, linesAbout(r, "read-only file system"), 1, r.Stderr)
}

func TestAFullDiskCostsAWarningOrAClearError(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, sumProject)
	p.Build()
	// Not every kernel enforces the size of a tmpfs, so make sure that this one fills.
	const fill = `mount -t tmpfs -o size=1m tmpfs "$dir"; cp -a "$from"/. "$dir"; ! head -c 2000000 /dev/zero >"$dir/filler" 2>/dev/null || exit 9; `

	p.Replace("b.c", "2", "3")
	p.Env = append(p.Env, "from="+p.Cache, "dir="+t.TempDir())
	r := afterMounting(p, fill+`HIPBUILD_CACHE_DIR=$dir hipbuild build; rm "$dir/filler"; HIPBUILD_CACHE_DIR=$dir hipbuild cache verify`)
	require.Zero(t, r.Exit, r.Stderr)
	requireSum(t, p, 43)
	assert.Len(t, linesAbout(r, "no space left on device"), 1, r.Stderr)

	p.Replace("b.c", "3", "4")
	p.Env = append(p.Env, "from="+t.TempDir(), "dir="+p.Path("build"))
	r = afterMounting(p, fill+`hipbuild build || echo "status $?"; rm "$dir/filler"; hipbuild build 2>/dev/null >&2; `+sumProgram)
	assert.Equal(t, "status 1\n44\n", r.Stdout, r.Stderr)
	assert.Contains(t, strings.ToLower(r.Stderr), "no space left on device")
}

func TestAnotherUserHitsAddsAndTrims(t *testing.T) {
	t.Parallel()
	if os.Geteuid() != 0 {
		t.Skip("only root can be two users")
	}
	const group = 60000
	top, err := os.MkdirTemp("", "users") // the test's own folders are private
	require.NoError(t, err)
	defer os.RemoveAll(top)
	require.NoError(t, os.Chmod(top, 0o777))
	source := testenv.New(t, sumProject)
	source.MustExec("cp", testenv.Binary(t), top)
	source.MustExec("install", "-d", "-m", "2770", "-g", fmt.Sprint(group), filepath.Join(top, "cache"))
	source.MustExec("install", "-d", "-m", "1777", filepath.Join(top, "tmp"))
	source.MustExec("cp", "-r", source.Dir, filepath.Join(top, "source"))
	source.MustExec("chmod", "-R", "a+rX", filepath.Join(top, "source"))
	as := func(user uint32, script string) testenv.Result {
		cmd := exec.Command("sh", "-ec", `umask 077; mkdir -p "$HOME"; cd "$HOME"; cp -rn ../source/. .; `+script)
		cmd.Dir = top
		cmd.Env = []string{"PATH=" + top + ":/usr/bin:/bin", fmt.Sprintf("HOME=%s/%d", top, user), "TMPDIR=" + top + "/tmp", "HIPBUILD_CACHE_DIR=" + top + "/cache"}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: user, Gid: user, Groups: []uint32{group}}}
		r := testenv.MustExec(t, cmd)
		assert.Empty(t, linesAbout(r, "cannot write"))
		return r
	}
	as(60001, "hipbuild build")
	var report testenv.Report
	require.NoError(t, json.Unmarshal([]byte(as(60002, "sed -i s/2/3/ b.c; hipbuild build --json").Stdout), &report))
	assert.Len(t, report.Ran("compile"), 1)
	assert.Equal(t, "43\n", as(60002, sumProgram).Stdout)
	assert.Contains(t, as(60002, "hipbuild cache clear; hipbuild cache stats --json").Stdout, `"bytes": 0`)
}

func TestTheCacheCommands(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, sumProject, testenv.Env("HIPBUILD_CACHE_DIR="))
	p.Write("hipbuild.toml", p.Read("hipbuild.toml")+"[cache]\ndir = \"kept\"\nmax-size = \"1MB\"\n")
	p.Build()
	p.Remove("build")
	p.Build()
	stats := cacheStatsOf(t, p)
	assert.Equal(t, p.Path("kept"), stats.Dir)
	assert.EqualValues(t, 1_000_000, stats.MaxBytes)
	assert.Positive(t, stats.Counters["hit"])
	assert.Positive(t, stats.Counters["miss"])
	assert.Contains(t, p.MustRun("cache", "stats").Stdout, "hit rate")

	assert.Contains(t, p.MustRun("cache", "verify").Stdout, "damaged: 0 entries and 0 blobs")
	rewriteStored(t, filepath.Join(stats.Dir, "store-v1", "ac"), flipABit)
	verified := p.Run("cache", "verify")
	assert.Equal(t, 1, verified.Exit)
	assert.Contains(t, verified.Stdout, fmt.Sprintf("damaged: %d entries and 0 blobs", stats.Entries))

	assert.Contains(t, p.MustRun("cache", "trim").Stdout, "removed 0 entries and 0 blobs")
	p.MustRun("cache", "trim", "--max-size", "20kB")
	assert.LessOrEqual(t, cacheStatsOf(t, p).Bytes, int64(20_000))
	p.MustRun("cache", "clear")
	assert.Equal(t, cacheStats{Dir: stats.Dir, MaxBytes: stats.MaxBytes, Counters: map[string]int{}}, cacheStatsOf(t, p))

	p.Env = append(p.Env, "HIPBUILD_CACHE_MAX_SIZE=1kB") // less than any output
	p.Remove("build")
	p.Build()
	requireSum(t, p, 42)
	assert.LessOrEqual(t, cacheStatsOf(t, p).Bytes, int64(1000))

	assert.Equal(t, 2, p.Run("cache", "trim", "--max-size", "-1").Exit)
	for _, variable := range []string{"HIPBUILD_CACHE_MAX_SIZE=lots", "HIPBUILD_CACHE_MAX_SIZE=0", "HIPBUILD_REMOTE_CACHE=grpc://host", "HIPBUILD_REMOTE_CACHE_READ_ONLY=maybe"} {
		assert.Equal(t, 2, p.Exec("env", variable, "hipbuild", "cache", "stats").Exit, variable)
	}
}
