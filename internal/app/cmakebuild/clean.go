package cmakebuild

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/internal/sys/owned"
)

const (
	cacheFile = "CMakeCache.txt"
	// preloadFile is the toolchain file's way to act before a project's first line.
	preloadFile = "PreLoad.cmake"
	// privateFolder is CMake's alone, in each folder of a tree.
	privateFolder = "CMakeFiles"
)

// cmakeFile matches what CMake, ctest and the build tool write beside a privateFolder.
var cmakeFile = lazyregexp.New(`^(CMakeCache\.txt|cmake_install\.cmake|CTestTestfile\.cmake|install_manifest\.txt|` +
	`compile_commands\.json|Makefile|build(-\w+)?\.ninja|\.ninja_(log|deps))$`)

// isOurs reports whether a tree was configured through hipbuild, even if that failed before project().
func isOurs(cache map[string]string) bool {
	return cache[profileVariable] != "" || cache["HIPBUILD_VENDOR"] != ""
}

// CleanTree removes from a tree of hipbuild's the files of CMake, and those that the
// build tool lists as its outputs. People run programs there, so all else stays.
func CleanTree(dir string) error {
	// A renamed copy is the user's, and so is the tree of a preset that inherits from ours.
	cache := (&Tree{Dir: dir}).cache()
	if _, profile, _ := strings.Cut(filepath.Base(dir), "-"); !isOurs(cache) || profile != cmp.Or(cache[profileVariable], profile) {
		return nil
	}
	var made, private []string
	for _, line := range lines(filepath.Join(dir, ".ninja_log")) {
		if fields := strings.Split(line, "\t"); len(fields) == 5 {
			made = append(made, filepath.Join(dir, strings.TrimPrefix(fields[3], dir)))
		}
	}
	walkTree(dir, func(path string) {
		if cmakeFile.MatchString(filepath.Base(path)) && exists(filepath.Join(filepath.Dir(path), privateFolder)) {
			made = append(made, path)
		}
	}, func(path string) {
		private, made = append(private, path), append(made, makeOutputs(path)...)
	})
	if preload := filepath.Join(dir, preloadFile); strings.HasPrefix(lines(preload)[0], "# Written by hipbuild") {
		made = append(made, preload)
	}
	var errs []error
	for _, path := range append(private, filepath.Join(dir, "Testing", "Temporary")) {
		errs = append(errs, os.RemoveAll(path))
		owned.RemoveEmpty(filepath.Dir(path), dir)
	}
	for _, path := range made {
		if info, err := os.Lstat(path); err == nil && !info.IsDir() && strings.HasPrefix(path, dir+"/") {
			errs = append(errs, os.Remove(path))
			owned.RemoveEmpty(filepath.Dir(path), dir)
		}
	}
	return errors.Join(errs...)
}

// makeOutputs reads the scripts that `make clean` runs.
func makeOutputs(private string) (paths []string) {
	for _, target := range files.Open("").List(private) {
		for _, line := range lines(filepath.Join(private, target, "cmake_clean.cmake")) {
			if name, err := strconv.Unquote(strings.TrimSpace(line)); err == nil && !filepath.IsAbs(name) {
				paths = append(paths, filepath.Join(filepath.Dir(private), name))
			}
		}
	}
	return paths
}

func lines(path string) []string {
	data, _ := files.ReadRegular(path)
	return strings.Split(string(data), "\n")
}

// walkTree visits each privateFolder, and each file outside them.
func walkTree(dir string, file, private func(path string)) {
	_ = filepath.WalkDir(dir+"/", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case !entry.IsDir():
			file(path)
		case entry.Name() == privateFolder:
			private(path)
			return fs.SkipDir
		}
		return nil
	})
}

// recordChanges records what configure adds to the tree, which no build tool lists.
func (t *Tree) recordChanges(configure func() error) error {
	others := map[string]bool{}
	walkTree(t.Dir, func(path string) { others[path] = true }, func(string) {})
	for _, path := range t.record.Paths(t.Dir) {
		others[path] = !t.record.Wrote(path, owned.ContentOf(path))
	}
	errs := []error{configure()}
	walkTree(t.Dir, func(path string) {
		if !others[path] && !cmakeFile.MatchString(filepath.Base(path)) {
			errs = append(errs, t.record.Note(path, owned.ContentOf(path)))
		}
	}, func(string) {})
	return errors.Join(errs...)
}
