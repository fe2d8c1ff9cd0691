package cache_test

import (
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/testenv"
)

func (u *user) list(content string) []cache.Blob {
	blob, err := u.PutBytes([]byte(content))
	require.NoError(u.t, err)
	return []cache.Blob{blob}
}

func TestAHitIsUploadedWithAllThatItLeadsTo(t *testing.T) {
	offline := open(t, cache.Options{})
	offline.put("member", "object")
	require.NoError(t, offline.AddToIndex(keyOf("index"), offline.list("headers")))
	require.NoError(t, offline.Put(keyOf("group"), cache.Entry{Index: keyOf("index"), Members: []cache.Key{keyOf("member"), keyOf("group"), keyOf("trimmed")}}))
	offline.put("unused", "unused")
	outer := open(t, cache.Options{Dir: offline.Dir()})
	require.NoError(t, outer.Put(keyOf("outer"), cache.Entry{Members: []cache.Key{keyOf("group")}}))
	require.NoError(t, outer.PutLocal(keyOf("private"), cache.Entry{Data: []byte("inodes")}))

	nginx := testenv.StartNginx(t, "")
	launch := func() []string {
		u := open(t, cache.Options{Dir: offline.Dir(), Remote: nginx.URL, RemoteBackoff: time.Minute})
		require.True(t, u.hits("private"))
		u.close()
		require.Empty(t, u.warnings)
		return nginx.Requests()
	}
	launch()
	assert.Equal(t, []string{"GET /ac/" + keyOf("outer").String() + " 200"}, launch(), "one sample")
	assert.Empty(t, launch())

	laptop := open(t, cache.Options{Remote: nginx.URL})
	for name, want := range map[string]bool{"outer": true, "group": true, "member": true, "index": true, "private": false, "unused": false} {
		assert.Equal(t, want, laptop.hitsRemotely(name), name)
	}
}

func TestARemoteThatLostItsFilesIsFilledAgain(t *testing.T) {
	for _, lost := range []string{"ac", "cas"} {
		nginx, dir := testenv.StartNginx(t, ""), t.TempDir()
		const results = 40
		build := func(each func(u *user, name string)) {
			u := open(t, cache.Options{Dir: dir, Remote: nginx.URL})
			for i := range results {
				each(u, strconv.Itoa(i))
			}
			u.close()
		}
		hit := func(u *user, name string) { require.True(t, u.hits(name)) }
		build(func(u *user, name string) { u.put(name, name) })
		nginx.Requests()
		build(hit)
		assert.Less(t, len(nginx.Requests()), results, "only samples are asked about")
		require.NoError(t, os.RemoveAll(filepath.Join(nginx.Dir, lost)))
		build(hit)
		restored, _ := os.ReadDir(filepath.Join(nginx.Dir, lost))
		assert.Len(t, restored, results, lost)
	}
}

func TestAnUploadAddsToTheRemoteIndex(t *testing.T) {
	remote := t.TempDir()
	var want [][]cache.Blob
	for _, machine := range []string{"first", "second"} {
		u := open(t, cache.Options{Remote: remote})
		want = append([][]cache.Blob{u.list(machine)}, want...)
		require.NoError(t, u.AddToIndex(keyOf("index"), want[0]))
		u.close()
	}
	laptop := open(t, cache.Options{Remote: remote})
	index, _ := laptop.GetRemote(t.Context(), keyOf("index"))
	assert.Equal(t, want, index.Lists())
	assert.Equal(t, 2, laptop.stats().Blobs, "its blobs come with it")

	require.NoError(t, os.Remove(open(t, cache.Options{Dir: remote}).BlobPath(want[1][0])))
	index, _ = open(t, cache.Options{Remote: remote}).GetRemote(t.Context(), keyOf("index"))
	assert.Equal(t, want[:1], index.Lists(), "an evicted list hides no other")
}

func TestARefusedBlobCostsOnlyItsOwnEntry(t *testing.T) {
	refused := strings.Repeat("x", 5000)
	for _, status := range []int{400, 403, 413, 500} {
		nginx := testenv.StartNginx(t, "if ($http_content_length = 5000) { return "+strconv.Itoa(status)+"; }")
		ci := open(t, cache.Options{Remote: nginx.URL})
		ci.put("refused", refused)
		ci.close()
		ci.put("later", "object")
		ci.close()
		require.Len(t, ci.warnings, 1)
		assert.Contains(t, ci.warnings[0], "PUT answered "+strconv.Itoa(status))
		laptop := open(t, cache.Options{Remote: nginx.URL})
		assert.False(t, laptop.hitsRemotely("refused"))
		assert.True(t, laptop.hitsRemotely("later"))
	}
}

func TestRefusedUploadsDoNotCostOtherLaunchersTheirHits(t *testing.T) {
	nginx := testenv.StartNginx(t, "")
	publish(t, nginx.URL, "a", "object")
	options := cache.Options{Dir: t.TempDir(), RemoteBackoff: time.Hour, Remote: before(t, nginx.URL, func(w http.ResponseWriter, r *http.Request) bool {
		if r.Method == http.MethodPut {
			w.WriteHeader(http.StatusUnauthorized)
		}
		return r.Method == http.MethodPut
	})}
	first := open(t, options)
	first.put("b", "new")
	first.close()
	assert.Len(t, first.warnings, 1)
	assert.True(t, open(t, options).hitsRemotely("a"))
}

func TestARedirectKeepsTheMethodAndDropsTheCredentials(t *testing.T) {
	for _, status := range []int{301, 302, 303, 307, 308} {
		nginx := testenv.StartNginx(t, "if ($http_authorization) { return 400; }")
		front := serve(t, func(w http.ResponseWriter, r *http.Request) {
			assert.NotEmpty(t, r.Header.Get("Authorization"))
			http.Redirect(w, r, nginx.URL+r.URL.Path, status)
		})
		ci := open(t, cache.Options{Remote: strings.Replace(front, "//", "//ci:secret@", 1)})
		ci.put("a", "object")
		ci.close()
		uploaded := status != http.StatusSeeOther
		assert.Equal(t, uploaded, ci.hitsRemotely("a"), status)
		assert.Equal(t, uploaded, len(ci.warnings) == 0, status)
	}
	loop := open(t, cache.Options{Remote: serve(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.URL.Path, http.StatusFound) })})
	assert.False(t, loop.hitsRemotely("a"))
	assert.Contains(t, strings.Join(loop.warnings, ""), "too many redirects")
}

func TestAServerThatMakesNoFoldersByItself(t *testing.T) {
	nginx := testenv.StartNginx(t, "location /dav/ { dav_methods PUT MKCOL; create_full_put_path off; }")
	require.NoError(t, os.MkdirAll(filepath.Join(nginx.Dir, "dav"), 0o777))
	// nginx answers 500 where WebDAV prescribes 409.
	strict := before(t, nginx.URL, func(w http.ResponseWriter, r *http.Request) bool {
		_, err := os.Stat(filepath.Join(nginx.Dir, path.Dir(path.Clean(r.URL.Path))))
		if err == nil || r.Method != http.MethodPut {
			return false
		}
		w.WriteHeader(http.StatusConflict)
		return true
	})
	for _, address := range []string{nginx.URL + "/dav/team/hip", strict + "/dav/other team/hip/"} {
		ci := open(t, cache.Options{Remote: address})
		var puts sync.WaitGroup
		for i := range 20 {
			puts.Go(func() { ci.put(strconv.Itoa(i), strconv.Itoa(i)) })
		}
		puts.Wait()
		ci.close()
		assert.Empty(t, ci.warnings)
		assert.EqualValues(t, 20, ci.stats().Counters["remote: entries uploaded"])
	}
}
