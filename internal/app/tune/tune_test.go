package tune

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/manifest"
)

func TestValuesArePlainData(t *testing.T) {
	params, err := ParseParams([]string{"B=1", "T=std::uint8_t", "A=-1.5e+3f", "B=2"})
	require.NoError(t, err)
	assert.Equal(t, "A=-1.5e+3f,B=2,T=std::uint8_t", params.String())
	for _, item := range []string{"A", "A=", "A=1 -O0", "A=1,B=2", "A=$(id)", "A=../x", "A=@file", "A=1\n", "A=" + strings.Repeat("1", 65)} {
		_, err := ParseParams([]string{item})
		assert.Error(t, err, item)
	}
}

func TestCombinationsStartWithTheDefaults(t *testing.T) {
	all, err := Combinations([]manifest.Param{{Name: "A", Values: []string{"2", "1"}}, {Name: "B", Values: []string{"x", "y"}}})
	require.NoError(t, err)
	assert.Equal(t, "[A=2,B=x A=2,B=y A=1,B=x A=1,B=y]", fmt.Sprint(all))
}

func winner(problem, arch, tile string, seconds float64) Winner {
	return Winner{Version: 1, Problem: problem, Arch: arch, ComputeUnits: 104, Chiplets: 1, Params: Params{"TILE": tile}, Seconds: seconds}
}

func load(t *testing.T, path string) []Winner {
	t.Helper()
	winners, err := Load(files.Open(""), path)
	require.NoError(t, err)
	return winners
}

func TestTuningAgainReplacesOnlyItsOwnLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "t.jsonl")
	other, again := winner(`"../x" <y>`, "sm_80", "16", 1), winner("big", "gfx90a", "64", 9)
	for _, w := range []Winner{other, winner("big", "gfx90a", "32", 1), again} {
		require.NoError(t, Record(path, w))
	}
	assert.Equal(t, []Winner{again, other}, load(t, path))
}

func TestJobsThatFinishTogetherLoseNoLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t.jsonl")
	var jobs sync.WaitGroup
	for i := range 12 {
		jobs.Go(func() { assert.NoError(t, Record(path, winner(fmt.Sprint(i), "sm_80", "16", 1))) })
	}
	jobs.Wait()
	assert.Len(t, load(t, path), 12)
}

func TestFilesMergeByConcatenationInEitherOrder(t *testing.T) {
	dir := t.TempDir()
	fast, slow := winner("p", "sm_80", "32", 1), winner("p", "sm_80", "16", 2)
	var texts []string
	for i, w := range []Winner{fast, slow} {
		path := filepath.Join(dir, fmt.Sprint(i))
		require.NoError(t, Record(path, w))
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		texts = append(texts, string(text))
	}
	for _, merged := range []string{texts[0] + texts[1], texts[1] + "\n" + texts[0]} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "merged"), []byte(merged), 0o666))
		assert.Equal(t, []Winner{fast}, load(t, filepath.Join(dir, "merged")))
	}
}

func TestABadLineIsNamedAndTheFileKept(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t.jsonl")
	for line, why := range map[string]string{
		"<<<<<<< HEAD":  "a merge conflict",
		`{"version":2}`: "format 2 is not known",
		`{"version":1,"problem":"p","arch":"gfx90a:xnack-"}`:                `as "gfx90a"`,
		`{"version":1,"problem":"a\nb","arch":"sm_80"}`:                     "bad problem name",
		`{"version":1,"problem":"p","arch":"sm_80","params":{"A":"1 -O0"}}`: "a value is",
	} {
		require.NoError(t, os.WriteFile(path, []byte("\n"+line), 0o666))
		err := Record(path, winner("p", "sm_80", "16", 1))
		require.ErrorContains(t, err, "t.jsonl:2: ")
		assert.ErrorContains(t, err, why)
		text, _ := os.ReadFile(path)
		assert.Equal(t, "\n"+line, string(text))
	}
}

func TestTheTimeIsTheMedianAfterTheWarmUp(t *testing.T) {
	dir := t.TempDir()
	b := Benchmark{Dir: dir, Problem: "$(touch x) y", Warmups: 1, Repeats: 3, Timeout: time.Minute, Command: []string{"sh", "-c",
		`echo "$HIPBUILD_CODE_OBJECT|$HIPBUILD_PROBLEM|$HIPBUILD_PARAM_TILE" >>log; set -- 100 9 1 2; shift $(($(wc -l <log) - 1)); echo checked; echo $1`}}
	seconds, err := b.Time(t.Context(), "a.cubin", Params{"TILE": "32"})
	require.NoError(t, err)
	assert.InDelta(t, 2, seconds, 0)
	log, _ := os.ReadFile(filepath.Join(dir, "log"))
	assert.Equal(t, strings.Repeat("a.cubin|$(touch x) y|32\n", 4), string(log))
}

func TestAVariantThatFailsOrTellsNoTimeIsOut(t *testing.T) {
	for script, why := range map[string]string{
		"echo 0.1; echo wrong sum >&2; exit 3": "failed with status 3: wrong sum",
		"echo 3 ms":                            `not "3 ms"`,
		"echo NaN":                             `not "NaN"`,
		"echo 0":                               `not "0"`,
		"exec sleep 600":                       "timed out",
	} {
		b := Benchmark{Command: []string{"sh", "-c", script}, Repeats: 1, Timeout: time.Minute}
		if why == "timed out" {
			b.Timeout = 10 * time.Millisecond
		}
		_, err := b.Time(t.Context(), "", nil)
		assert.ErrorContains(t, err, why)
	}
}
