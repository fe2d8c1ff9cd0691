package cache_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/cache"
)

func newKey(t *testing.T) (secret string, public []string) {
	secret, key, err := cache.GenerateKey("ci-1")
	require.NoError(t, err)
	return secret, []string{key}
}

func publishSigned(t *testing.T, remote, secret, name, content string) {
	ci := open(t, cache.Options{Remote: remote, SigningKey: secret})
	ci.put(name, content)
	ci.close()
	require.Empty(t, ci.warnings)
}

func TestOnlyWhatATrustedKeySignedIsAHit(t *testing.T) {
	remote := t.TempDir()
	secret, public := newKey(t)
	otherSecret, _ := newKey(t)
	publishSigned(t, remote, secret, "signed", "object")
	publishSigned(t, remote, otherSecret, "same name, other key", "poison")
	poison := publish(t, remote, "unsigned", "poison").Files[0].Blob
	misses := []string{"same name, other key", "unsigned", "moved"}

	server := open(t, cache.Options{Dir: remote})
	forge := func(from, to string, change func(*cache.Entry)) {
		genuine, err := os.ReadFile(server.EntryPath(keyOf(from)))
		require.NoError(t, err)
		server.put(to)
		require.NoError(t, os.WriteFile(server.EntryPath(keyOf(to)), cache.Rewrite(keyOf(from), keyOf(to), genuine, change), 0o666))
	}
	forge("signed", "moved", func(*cache.Entry) {})
	for name, change := range map[string]func(*cache.Entry){
		"blob":    func(e *cache.Entry) { e.Files[0].Blob = poison },
		"name":    func(e *cache.Entry) { e.Files[0].Name = "other" },
		"mode":    func(e *cache.Entry) { e.Files[0].Executable = true },
		"data":    func(e *cache.Entry) { e.Data = nil },
		"members": func(e *cache.Entry) { e.Members = []cache.Key{keyOf("unsigned")} },
	} {
		publishSigned(t, remote, secret, name, "object")
		forge(name, name, change)
		misses = append(misses, name)
	}

	options := cache.Options{Dir: t.TempDir(), Remote: remote, TrustedKeys: public, RemoteBackoff: time.Hour}
	var warnings []string
	for _, name := range append(misses, "signed") {
		assert.True(t, open(t, cache.Options{Remote: remote}).hitsRemotely(name), "%s, without keys", name)
		launcher := open(t, options)
		assert.Equal(t, name == "signed", launcher.hitsRemotely(name), name)
		assert.Equal(t, name == "signed", launcher.hits(name), name)
		warnings = append(warnings, launcher.warnings...)
	}
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "not signed by a trusted key")
}

func TestNothingGetsInThroughTheCacheFolder(t *testing.T) {
	remote := t.TempDir()
	secret, public := newKey(t)
	stolenSecret, stolen := newKey(t)
	publishSigned(t, remote, stolenSecret, "fetched", "poison")
	for _, earlier := range [][]string{nil, append(stolen, public...)} {
		careless := open(t, cache.Options{Remote: remote, TrustedKeys: earlier})
		require.True(t, careless.hitsRemotely("fetched"))
		careless.put("made of it", "poisoned program")
		for _, later := range []cache.Options{{TrustedKeys: public}, {SigningKey: secret}} {
			later.Dir, later.Remote = careless.Dir(), remote
			u := open(t, later)
			assert.False(t, u.hits("fetched") || u.hits("made of it") || u.hitsRemotely("fetched"))
			assert.NotEqual(t, careless.Identity(), u.Identity())
		}
	}
}

func TestASignerReplacesWhatIsNotSignedAndAReaderUploadsNothing(t *testing.T) {
	remote := t.TempDir()
	secret, public := newKey(t)
	offline := open(t, cache.Options{SigningKey: secret})
	offline.put("a", "object")
	publish(t, remote, "a", "poison")
	ci := open(t, cache.Options{Dir: offline.Dir(), Remote: remote, SigningKey: secret})
	require.True(t, ci.hits("a"))
	ci.close()

	reader := open(t, cache.Options{Remote: remote, TrustedKeys: public})
	reader.put("a", "mine")
	reader.close()
	entry, found := reader.GetRemote(t.Context(), keyOf("a"))
	require.True(t, found)
	assert.Equal(t, "object", reader.read(entry.Files[0]))
	_, damaged, err := reader.Verify(t.Context())
	require.NoError(t, err)
	assert.Zero(t, damaged)
}

func TestABadKeyIsRefusedWithoutBeingQuoted(t *testing.T) {
	secret, public := newKey(t)
	_, encoded, _ := strings.Cut(secret, ":")
	for _, options := range []cache.Options{
		{TrustedKeys: []string{secret}}, {TrustedKeys: []string{""}}, {TrustedKeys: []string{public[0][:20]}},
		{SigningKey: public[0]}, {SigningKey: encoded}, {SigningKey: secret[:len(secret)-4]},
	} {
		options.Dir = t.TempDir()
		_, err := cache.Open(options)
		require.Error(t, err)
		assert.NotContains(t, err.Error(), encoded[:10])
	}
}
