package cache_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/cache/internal/store"
)

// user is one process's use of a cache.
type user struct {
	*cache.Cache
	t testing.TB

	mu       sync.Mutex
	warnings []string
}

// open gives a remote cache all the time that a loaded test machine may need.
func open(t testing.TB, options cache.Options) *user { return openWithBudget(t, options, time.Minute) }

func openWithBudget(t testing.TB, options cache.Options, budget time.Duration) *user {
	u := &user{t: t}
	if options.Dir == "" {
		options.Dir = t.TempDir()
	}
	options.Warn = func(message string) {
		u.mu.Lock()
		defer u.mu.Unlock()
		u.warnings = append(u.warnings, message)
	}
	var err error
	u.Cache, err = cache.OpenWithBudget(options, budget)
	require.NoError(t, err)
	t.Cleanup(u.close)
	return u
}

func (u *user) close() { require.NoError(u.t, u.Close()) }

func keyOf(name string) cache.Key { return cache.Key(cache.Sum([]byte("key " + name))) }

// put stores an entry with a file for each content.
func (u *user) put(name string, contents ...string) cache.Entry {
	entry := cache.Entry{Data: []byte("about " + name)}
	for i, content := range contents {
		blob, err := u.PutBytes([]byte(content))
		require.NoError(u.t, err)
		entry.Files = append(entry.Files, cache.File{Name: "out" + strings.Repeat("/x", i), Blob: blob, Executable: i == 1})
	}
	require.NoError(u.t, u.Put(keyOf(name), entry))
	return entry
}

func (u *user) hits(name string) bool {
	_, ok := u.Get(keyOf(name))
	return ok
}

func (u *user) read(f cache.File) string {
	content, err := u.ReadBlob(u.t.Context(), f.Blob)
	require.NoError(u.t, err)
	return string(content)
}

func (u *user) stats() cache.Stats {
	stats, err := u.Stats()
	require.NoError(u.t, err)
	return stats
}

func walk(t testing.TB, dir string, visit func(path string, info fs.FileInfo)) {
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && path != dir {
			visit(path, info)
		}
		return err
	}))
}

// age moves every time stamp in dir into the past.
func age(t testing.TB, dir string, by time.Duration) {
	walk(t, dir, func(path string, info fs.FileInfo) {
		require.NoError(t, os.Chtimes(path, time.Time{}, info.ModTime().Add(-by)))
	})
}

func TestAnotherProcessFindsWhatWasPut(t *testing.T) {
	first := open(t, cache.Options{})
	want := first.put("a", "object", "program", "")
	second := open(t, cache.Options{Dir: first.Dir()})
	got, ok := second.Get(keyOf("a"))
	require.True(t, ok)
	assert.Equal(t, want, got)
	assert.Equal(t, "program", second.read(got.Files[1]))
	assert.Empty(t, second.read(got.Files[2]))
	assert.False(t, second.hits("b"))
	assert.DirExists(t, filepath.Join(first.Dir(), "store-v1"), "the layout carries its version")
}

func TestAnUnusedCacheWritesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cache")
	u := open(t, cache.Options{Dir: dir, Remote: filepath.Join(dir, "remote")})
	u.hits("a")
	u.stats()
	_, err := u.Clear()
	require.NoError(t, err)
	u.close()
	assert.NoDirExists(t, dir)
}

func TestChangingACopyLeavesTheCacheAlone(t *testing.T) {
	u, path := open(t, cache.Options{}), filepath.Join(t.TempDir(), "program")
	require.NoError(t, os.WriteFile(path, []byte("with symbols"), 0o644))
	blob, err := u.PutFile(path)
	require.NoError(t, err)
	for range 2 {
		require.NoError(t, os.WriteFile(path, []byte("stripped"), 0o644))
		require.NoError(t, u.CopyBlob(t.Context(), blob, path, 0o700))
	}
	content, _ := os.ReadFile(path)
	assert.Equal(t, "with symbols", string(content))
	info, _ := os.Stat(path)
	assert.Equal(t, fs.FileMode(0o700), info.Mode())
}

func TestDamageIsAMissAndIsMended(t *testing.T) {
	damages := map[string]func([]byte) []byte{
		"emptied":   func([]byte) []byte { return nil },
		"truncated": func(b []byte) []byte { return b[:len(b)-1] },
		"flipped":   func(b []byte) []byte { b[len(b)/2] ^= 1; return b },
	}
	for name, damage := range damages {
		spoil := func(t *testing.T, path string) {
			content, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(path, damage(content), 0o644))
		}
		t.Run("entry "+name, func(t *testing.T) {
			u := open(t, cache.Options{})
			u.put("a", "object")
			spoil(t, u.EntryPath(keyOf("a")))
			assert.False(t, u.hits("a"))
		})
		t.Run("blob "+name, func(t *testing.T) {
			u := open(t, cache.Options{})
			a, b := u.put("a", "object").Files[0], u.put("b", "another").Files[0]
			u.put("c", "sound")
			spoil(t, u.BlobPath(a.Blob))
			spoil(t, u.BlobPath(b.Blob))
			out := t.TempDir()
			require.ErrorIs(t, u.CopyBlob(t.Context(), a.Blob, filepath.Join(out, "o"), 0o644), cache.ErrMissing)
			left, _ := os.ReadDir(out)
			assert.Empty(t, left)
			assert.False(t, u.hits("a"))
			assert.False(t, u.hits("b"), "one restart gets past all damage")
			assert.True(t, u.hits("c"))
			assert.Equal(t, "object", u.read(u.put("a", "object").Files[0]))
		})
		t.Run("put over a blob "+name, func(t *testing.T) {
			u := open(t, cache.Options{})
			spoil(t, u.BlobPath(u.put("a", "object").Files[0].Blob))
			assert.Equal(t, "object", u.read(u.put("b", "object").Files[0]))
		})
	}
}

func TestAnUnwritableFolderWarnsOnceAndStillNamesBlobs(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, []byte("content"), 0o644))
	u := open(t, cache.Options{Dir: filepath.Join(file, "cache")})
	want := cache.Blob{Digest: cache.Sum([]byte("content")), Size: 7}
	blob, err := u.PutBytes([]byte("content"))
	require.Error(t, err)
	assert.Equal(t, want, blob)
	blob, err = u.PutFile(file)
	require.Error(t, err)
	assert.Equal(t, want, blob)
	release, waited := u.Lock(t.Context(), keyOf("a"))
	release()
	assert.False(t, waited)
	u.Count("miss")
	u.close()
	require.Len(t, u.warnings, 1)
	assert.Contains(t, u.warnings[0], "not a directory")
}

func TestAGroupsFolderStaysWritableForTheGroup(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	dir := t.TempDir()
	require.NoError(t, os.Chmod(dir, 0o770|fs.ModeSetgid))
	u := open(t, cache.Options{Dir: dir})
	u.put("a", "object")
	u.close()
	release, _ := u.Lock(t.Context(), keyOf("a"))
	defer release()
	walk(t, dir, func(path string, info fs.FileInfo) {
		want := fs.FileMode(0o660)
		if info.IsDir() {
			want = fs.ModeDir | fs.ModeSetgid | 0o770
		}
		assert.Equal(t, want, info.Mode(), path)
	})
}

func TestThoseWhoWantOneKeyDoItsWorkOnce(t *testing.T) {
	dir := t.TempDir()
	var all sync.WaitGroup
	for range 16 {
		u := open(t, cache.Options{Dir: dir})
		all.Go(func() {
			release, _ := u.Lock(t.Context(), keyOf("a"))
			if u.hits("a") {
				u.Count("hit")
			} else {
				time.Sleep(20 * time.Millisecond)
				u.put("a", "object")
				u.Count("miss")
			}
			release()
			u.close()
		})
	}
	all.Wait()
	assert.Equal(t, map[string]int64{"miss": 1, "hit": 15}, open(t, cache.Options{Dir: dir}).stats().Counters)
}

func TestAStoppedLockHolderIsNotAwaitedForEver(t *testing.T) {
	s := store.Open(t.TempDir())
	release, waited := s.Lock(t.Context(), "a", 0)
	defer release()
	assert.False(t, waited)
	giveUp, waited := s.Lock(t.Context(), "a", 10*time.Millisecond)
	giveUp()
	assert.True(t, waited)
}

func BenchmarkOpenAndHit(b *testing.B) {
	first := open(b, cache.Options{})
	first.put("a", "object", "depfile")
	for b.Loop() {
		c, _ := cache.Open(cache.Options{Dir: first.Dir()})
		if _, ok := c.Get(keyOf("a")); !ok {
			b.Fatal("miss")
		}
		c.Count("hit")
		_ = c.Close()
	}
}
