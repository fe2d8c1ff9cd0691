package files

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/cache"
)

func write(t *testing.T, path, content string) {
	require.NoError(t, WriteAtomic(path, []byte(content), 0o666))
}

func TestRememberComputesAgainAfterAnyAnswerChanges(t *testing.T) {
	dir, memo, computed := t.TempDir(), t.TempDir(), 0
	ask := func() int {
		value, err := Remember(Open(memo), []string{"key"}, func(v *View) (int, error) {
			_, _ = v.Digest(dir + "/read")
			v.Exists(dir + "/deep/er/absent")
			v.List(dir + "/listed")
			v.Getenv("FILES_TEST")
			computed++
			return computed, nil
		})
		require.NoError(t, err)
		return value
	}
	for i, change := range []func(){
		func() { write(t, dir+"/read", "one") },
		func() { write(t, dir+"/read", "two") },
		func() { write(t, dir+"/deep/er/absent", "") },
		func() { write(t, dir+"/listed/new", "") },
		func() { t.Setenv("FILES_TEST", "") },
	} {
		change()
		assert.Equal(t, i+1, ask())
		assert.Equal(t, i+1, ask(), "remembered")
	}
}

func TestYoungFileIsNotRememberedByItsStat(t *testing.T) {
	path, view := filepath.Join(t.TempDir(), "young"), Open(t.TempDir())
	write(t, path, "one")
	digest, err := view.Digest(path)
	require.NoError(t, err)
	assert.Equal(t, cache.Sum([]byte("one")), digest)
	_, known := view.memo.recall(digestsKind, path, statOf(path).encode())
	assert.Equal(t, statOf(path).settledAt(view.node(path).seenAt), known)
}

func TestFileChangedAfterAMomentHasNotHeld(t *testing.T) {
	dir, view := t.TempDir(), Open("")
	for _, name := range []string{"kept", "hashed", "unseen"} {
		write(t, dir+"/"+name, "one")
	}
	_, _ = view.Digest(dir + "/hashed")
	time.Sleep(30 * time.Millisecond) // more than a tick of the file system's clock
	start := MomentOf(t.TempDir())
	for _, name := range []string{"hashed", "unseen", "new"} {
		write(t, dir+"/"+name, "two")
	}
	assert.True(t, view.HeldSince(dir+"/kept", start))
	assert.False(t, view.HeldSince(dir+"/hashed", start))
	assert.False(t, view.HeldSince(dir+"/unseen", start))
	assert.Equal(t, dir+"/new", view.Searches([]string{dir + "/kept", dir + "/never", dir + "/new"}).FirstChanged(start))
}

func TestNewHardLinkIsNoChangeButAnEditWithItsTimeRestoredIs(t *testing.T) {
	dir, view := t.TempDir(), Open("")
	path := dir + "/library"
	write(t, path, "one")
	before, err := os.Stat(path)
	require.NoError(t, err)
	_, _ = view.Digest(path)
	time.Sleep(30 * time.Millisecond) // more than a tick of the file system's clock
	start := MomentOf(t.TempDir())
	require.NoError(t, os.Link(path, dir+"/link"))
	assert.True(t, view.HeldSince(path, start))

	require.NoError(t, os.WriteFile(path, []byte("two"), 0o666))
	require.NoError(t, os.Chtimes(path, before.ModTime(), before.ModTime()))
	assert.False(t, view.HeldSince(path, start))
	require.NoError(t, os.WriteFile(path, []byte("one"), 0o666))
	assert.False(t, view.HeldSince(path, start), "edited and changed back")
}

func TestPathThatCameOrWentAfterItWasSeenHasChanged(t *testing.T) {
	dir, view := t.TempDir(), Open("")
	write(t, dir+"/goes", "")
	paths := []string{dir + "/goes", dir + "/comes", dir + "/sub/comes"}
	for _, path := range paths {
		view.Exists(path)
	}
	start := MomentOf(t.TempDir())
	require.Empty(t, view.Searches(paths).FirstChanged(start))
	require.NoError(t, os.Remove(paths[0]))
	write(t, paths[1], "")
	write(t, paths[2], "")
	for _, path := range paths {
		assert.Equal(t, path, view.Searches([]string{dir + "/sub/never", path}).FirstChanged(start))
	}
}

func TestTornOrDamagedRecordHasNoFields(t *testing.T) {
	path := filepath.Join(t.TempDir(), "record")
	fields := []string{"a", "", "\x00\n"}
	require.NoError(t, WriteFields(path, fields))
	require.Equal(t, fields, ReadFields(path))
	whole, err := os.ReadFile(path)
	require.NoError(t, err)
	for i := range whole {
		write(t, path, string(whole[:i]))
		assert.Empty(t, ReadFields(path))
		write(t, path, string(whole[:i])+string([]byte{whole[i] ^ 1})+string(whole[i+1:]))
		assert.Empty(t, ReadFields(path))
	}
}

func TestDerivedValueFollowsContentAndKind(t *testing.T) {
	path, memo, computed := filepath.Join(t.TempDir(), "file"), t.TempDir(), 0
	derive := func(kind string) string {
		view := Open(memo)
		defer view.Close()
		value, err := view.Derive(kind, path, func(content []byte) []byte {
			computed++
			return append(content, kind...)
		})
		require.NoError(t, err)
		return string(value)
	}
	write(t, path, "one")
	assert.Equal(t, []string{"one!", "one!", "one?"}, []string{derive("!"), derive("!"), derive("?")})
	assert.Equal(t, 2, computed)
	write(t, path, "two")
	assert.Equal(t, "two!", derive("!"))
}
