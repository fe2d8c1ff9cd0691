package toolchain

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// dataDir is hipbuild's folder for this user, or "" for a user with no home.
func dataDir(v *files.View) string {
	if dir := v.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "hipbuild")
	}
	if home := v.Getenv("HOME"); filepath.IsAbs(home) {
		return filepath.Join(home, ".local", "share", "hipbuild")
	}
	return ""
}

// Prefixes is the folder under which the set-up installs conda-forge's packages, or "".
func Prefixes(v *files.View) string {
	if dir := dataDir(v); dir != "" {
		return filepath.Join(dir, "toolchains")
	}
	return ""
}

// installSupport writes headers to a folder named by their content, and returns it.
// The folder lies outside the cache, so that all of a user's caches share keys.
func installSupport(v *files.View, name string, tree map[string][]byte) (string, error) {
	names := slices.Sorted(maps.Keys(tree))
	hash := sha256.New()
	for _, file := range names {
		fmt.Fprintf(hash, "%s\x00%d\x00%s", file, len(tree[file]), tree[file])
	}
	name = fmt.Sprintf("%s-%x", name, hash.Sum(nil)[:6])

	dir := filepath.Join(dataDir(v), "support", name)
	err := errors.New("HOME is not set")
	if filepath.IsAbs(dir) {
		err = writeTree(v, dir, tree)
	}
	if err != nil {
		// Containers and batch jobs often have no home that they can write to.
		scratch, scratchErr := privateTempDir()
		dir = filepath.Join(scratch, name)
		if scratchErr != nil || writeTree(v, dir, tree) != nil {
			return "", fmt.Errorf("cannot write HIP's support headers; set XDG_DATA_HOME to a folder of yours: %w", err)
		}
	}
	for _, file := range names {
		v.Exists(filepath.Join(dir, file)) // so that the search runs again if one is deleted
	}
	v.Exists(Prefixes(v)) // its absence may have been noted as that of a parent, which now exists
	return dir, nil
}

// privateTempDir refuses a folder that another user made, or could write headers into.
func privateTempDir() (string, error) {
	dir := filepath.Join(os.TempDir(), "hipbuild-support-"+strconv.Itoa(os.Getuid()))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return "", err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || int(stat.Uid) != os.Getuid() || info.Mode().Perm()&0o022 != 0 {
		return "", fmt.Errorf("%s is not private", dir)
	}
	return dir, nil
}

// writeTree renames each file into place, as another build may be reading the same tree.
func writeTree(v *files.View, dir string, tree map[string][]byte) error {
	for name, content := range tree {
		path := filepath.Join(dir, name)
		if present, err := os.ReadFile(path); err == nil && slices.Equal(present, content) {
			continue
		}
		if err := files.WriteAtomic(path, content, 0o644); err != nil {
			return err
		}
		v.Forget(path)
	}
	return nil
}
