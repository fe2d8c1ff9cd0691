package jit

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/tune"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

func TestTheDefaultLibraryIsPrivate(t *testing.T) {
	t.Setenv("HIPBUILD_JIT_DIR", "")
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	l, err := DefaultLibrary()
	require.NoError(t, err)
	require.NoError(t, l.open())
	info, err := os.Stat(filepath.Join(os.Getenv("XDG_CACHE_HOME"), "hipbuild-jit"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o700), info.Mode().Perm())
}

func TestPruningTakesTheOldestAndSparesWhatIsInUseOrNotOurs(t *testing.T) {
	l := Library{Dir: t.TempDir(), MaxSize: 300}
	variant := func(i int) string { return fmt.Sprintf("k-%032x.hsaco", i) }
	for name, age := range map[string]time.Duration{
		variant(1): 4 * time.Hour, variant(2): 3 * time.Hour, variant(3): 2 * time.Hour, variant(4): time.Hour,
		variant(2) + lockExtension: 0, variant(2) + compilerExtension: 0, variant(9) + lockExtension: 2 * abandoned,
		privatePrefix + "1": 2 * abandoned, privatePrefix + "cmake": 2 * abandoned, privatePrefix + "2": time.Hour, "thesis.hsaco": 2 * abandoned,
	} {
		path, then := filepath.Join(l.Dir, name), time.Now().Add(-age)
		require.NoError(t, os.WriteFile(path, make([]byte, 100), 0o644))
		require.NoError(t, os.Chtimes(path, then, then))
	}
	left := func() []string {
		names, err := filepath.Glob(l.Dir + "/*")
		require.NoError(t, err)
		for i := range names {
			names[i] = filepath.Base(names[i])
		}
		return names
	}
	_, _, found := l.use(variant(1))
	require.True(t, found)

	pruned, err := l.Prune()
	require.NoError(t, err)
	assert.Equal(t, Pruned{Variants: 1, Freed: 100, Left: 300}, pruned)
	assert.ElementsMatch(t, []string{variant(1), variant(3), variant(4), privatePrefix + "2", privatePrefix + "cmake", "thesis.hsaco"}, left())

	l.MaxSize = 0
	_, err = l.Prune()
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{variant(1), privatePrefix + "2", privatePrefix + "cmake", "thesis.hsaco"}, left())
}

func TestTheKeyHoldsAllThatMatters(t *testing.T) {
	name := func(digest, tile string, d gpu.Device, described bool) string {
		d, err := gpu.Complete(d)
		require.NoError(t, err)
		return newOrder(&Code{Index: &Index{Name: "k", Digest: digest}}, Request{Device: d, Described: described}, tune.Params{"TILE": tile}).name
	}
	usual := gpu.Device{Arch: "gfx942", ComputeUnits: 304, Chiplets: 8}
	base := name("d", "1", usual, false)
	assert.Equal(t, base, name("d", "1", usual, true))
	seen := map[string]bool{base: true}
	for i, other := range []string{
		name("e", "1", usual, false),
		name("d", "2", usual, false),
		name("d", "1", gpu.Device{Arch: "gfx950", ComputeUnits: 304, Chiplets: 8}, false),
		name("d", "1", gpu.Device{Arch: "gfx942", ComputeUnits: 228, Chiplets: 6}, false),
		name("d", "1", gpu.Device{Arch: "gfx942", ComputeUnits: 304, Chiplets: 4}, true),
		name("d", "1", gpu.Device{Arch: "gfx942", ComputeUnits: 304, Chiplets: 8, SharedBytes: 1024}, true),
	} {
		assert.False(t, seen[other], i)
		seen[other] = true
	}
}

func TestARecipeUnpacksInsideItsFolder(t *testing.T) {
	dir := t.TempDir()
	r := &Recipe{Inputs: Inputs{Files: map[string][]byte{"../../lib/a.h": []byte("a"), runner.Build + "/b.h": []byte("b")}}}
	root, buildDir, err := r.unpack(dir)
	require.NoError(t, err)
	assert.FileExists(t, root+"/../../lib/a.h")
	assert.FileExists(t, filepath.Join(dir, "src/lib/a.h"))
	assert.FileExists(t, buildDir+"/b.h")

	r.Files = map[string][]byte{runner.Build + "/../../out.h": nil}
	_, _, err = r.unpack(dir)
	assert.ErrorContains(t, err, "is damaged")
}

func TestAFamilysReachLeavesOutTheChipOfAnother(t *testing.T) {
	for name, want := range map[string]string{"sm_100f": "100-109!101", "sm_86": "86-89", "sm_90a": "90-90"} {
		target, err := gpu.ParseTarget(name)
		require.NoError(t, err)
		assert.Equal(t, want, reach(target))
	}
}
