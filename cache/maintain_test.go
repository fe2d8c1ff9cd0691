package cache_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/cache"
)

func large(name string) string { return name + strings.Repeat(".", 10_000) }

func TestTrimRemovesTheLeastRecentlyUsed(t *testing.T) {
	u := open(t, cache.Options{})
	for _, name := range []string{"oldest but used", "old", "new"} {
		u.put(name, large(name))
		age(t, u.Dir(), time.Minute)
	}
	require.True(t, u.hits("oldest but used"))
	removed, err := u.Trim(25_000)
	require.NoError(t, err)
	assert.Equal(t, 1, removed.Blobs)
	assert.True(t, u.hits("oldest but used"))
	assert.False(t, u.hits("old"))
	assert.True(t, u.hits("new"))
}

func TestManySmallProcessesStayWithinTheLimit(t *testing.T) {
	options := cache.Options{Dir: t.TempDir(), MaxSize: 50_000}
	for i := range 12 {
		u, name := open(t, options), strconv.Itoa(i)
		u.put(name, large(name))
		u.close()
		assert.LessOrEqual(t, u.stats().Bytes, options.MaxSize)
		assert.GreaterOrEqual(t, u.stats().Blobs, min(i+1, 4))
		assert.True(t, u.hits(name))
		age(t, options.Dir, time.Minute)
	}
}

func TestClearTakesOnlyWhatIsOursAndAbandoned(t *testing.T) {
	u := open(t, cache.Options{})
	u.put("a", "object")
	u.Count("miss")
	u.close()
	create := func(names ...string) {
		for _, name := range names {
			require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(u.Dir(), name)), 0o777))
			require.NoError(t, os.WriteFile(filepath.Join(u.Dir(), name), nil, 0o666))
		}
	}
	scratch := func(killed bool) string {
		made, err := cache.NewScratch(u.ScratchDir())
		require.NoError(t, err)
		t.Cleanup(made.Remove)
		if killed {
			made.Unlock()
		}
		return filepath.Join("tmp", filepath.Base(made.Dir), "file")
	}
	abandoned := []string{"store-v1/partial/" + rand.Text(), "store-v1/locks/" + keyOf("a").String(), scratch(true)}
	foreign := []string{
		"thesis.tex", "tmp/notes", "tmp/hipbuild-notes.txt", "tmp/hipbuild-run-1/lock", "tmp/hipbuild-failed-copy/file",
		"store-v2/cas/x", "store-v1/cas/README", "store-v1/partial/notes", "store-v1/locks/notes",
	}
	live := []string{scratch(false), "store-v1/partial/" + rand.Text()}
	require.NoError(t, os.CopyFS(filepath.Join(u.Dir(), "tmp/hipbuild-failed-copy"), os.DirFS(filepath.Join(u.Dir(), abandoned[2], ".."))))
	create(slices.Concat(abandoned, foreign, live[:1])...)
	age(t, u.Dir(), 48*time.Hour)
	create(live[1])

	removed, err := u.Clear()
	require.NoError(t, err)
	assert.Equal(t, []int{1, 1}, []int{removed.Entries, removed.Blobs})
	assert.Equal(t, cache.Stats{MaxBytes: cache.DefaultMaxSize, Counters: map[string]int64{}}, u.stats())
	for _, name := range abandoned {
		assert.NoFileExists(t, filepath.Join(u.Dir(), name))
	}
	for _, name := range append(foreign, live...) {
		assert.FileExists(t, filepath.Join(u.Dir(), name))
	}
}

func TestVerifyRemovesJustTheDamage(t *testing.T) {
	u := open(t, cache.Options{})
	u.put("sound", "sound")
	blob := u.put("a", "object").Files[0].Blob
	require.NoError(t, os.WriteFile(u.BlobPath(blob), []byte("OBJECT"), 0o644))
	require.NoError(t, os.WriteFile(u.EntryPath(keyOf("a")), []byte("torn"), 0o644))
	for _, want := range []cache.Amount{{Entries: 1, Blobs: 1, Bytes: 10}, {}} {
		sound, damaged, err := u.Verify(t.Context())
		require.NoError(t, err)
		assert.Equal(t, want, damaged)
		assert.Equal(t, u.stats().Amount, sound)
	}
	assert.True(t, u.hits("sound"))
}

func TestAKeptFolderReplacesOnlyOurOwn(t *testing.T) {
	parent := t.TempDir()
	keep := func(name, file string) string {
		made, err := cache.NewScratch(parent)
		require.NoError(t, err)
		defer made.Remove()
		require.NoError(t, os.MkdirAll(filepath.Join(made.Dir, "work", file), 0o777))
		return made.Keep(filepath.Join(made.Dir, "work"), name)
	}
	assert.Equal(t, keep("ours", "first"), keep("ours", "second"))
	assert.NoDirExists(t, filepath.Join(parent, "ours", "first"))
	require.NoError(t, os.MkdirAll(filepath.Join(parent, "theirs", "notes"), 0o777))
	assert.DirExists(t, filepath.Join(keep("theirs", "third"), "third"))
	assert.DirExists(t, filepath.Join(parent, "theirs", "notes"))
}

// testdata/released was written by this package as it was first released.
func TestAFolderOfTheFirstReleaseOpensVerifiesAndTrims(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/released")))
	u := open(t, cache.Options{Dir: dir})
	before := u.stats()
	entry, found := u.Get(keyOf("a"))
	require.True(t, found)
	assert.Equal(t, "object\n", u.read(entry.Files[0]))
	assert.Positive(t, before.Counters["miss"])
	sound, damaged, err := u.Verify(t.Context())
	require.NoError(t, err)
	assert.Equal(t, before.Amount, sound)
	assert.Zero(t, damaged)
	removed, err := u.Trim(0)
	require.NoError(t, err)
	assert.Equal(t, before.Amount, removed)
}
