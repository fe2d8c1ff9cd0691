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
	_, known := view.memo.digest(path, statOf(path))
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
	assert.True(t, view.AppearedSince(dir+"/new", start))
	assert.False(t, view.AppearedSince(dir+"/kept", start))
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
