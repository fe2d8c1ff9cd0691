package runner

import (
	"crypto/sha256"
	"hash/crc32"
	"io"
	"os"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// linkToCache makes path lead to the cache's own file, if that is sound and there is no private copy anyway.
func (r *Runner) linkToCache(a Artifact, path string) bool {
	// Another node may not see the cache.
	if r.options.Remote != nil || r.scratch.holds(a.Digest.String()) {
		return false
	}
	cached, present := r.options.Cache.LocalPath(a.Digest)
	if !present {
		return false
	}
	intact, _ := r.intact.get(a.Blob, func() (bool, error) { return r.isIntact(cached, a.Digest), nil })
	return intact && os.Symlink(cached, path) == nil
}

// isIntact hashes a file once for all launchers. After that a checksum finds damage at a fraction of the cost.
func (r *Runner) isIntact(path string, digest cache.Digest) bool {
	want, err := files.Remember(r.view, []string{"checksum", digest.String()}, func(*files.View) (uint32, error) {
		hash := sha256.New()
		sum, err := checksumOf(path, hash)
		if err == nil && cache.Digest(hash.Sum(nil)) != digest {
			err = cache.ErrMissing
		}
		return sum, err
	})
	if err != nil {
		return false
	}
	sum, err := checksumOf(path, io.Discard)
	return err == nil && sum == want
}

// checksumOf also copies the file's content to w.
func checksumOf(path string, w io.Writer) (uint32, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	sum := crc32.NewIEEE()
	_, err = io.Copy(io.MultiWriter(sum, w), file)
	return sum.Sum32(), err
}
