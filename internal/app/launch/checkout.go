package launch

import (
	"bytes"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/manifest"
)

// findCheckout knows the folders of the CMake tree that dir lies in. Any folders would give right results; these give hits.
func findCheckout(dir string) runner.Checkout {
	tree, entries := nearestWith(dir, "CMakeCache.txt")
	entry := func(name string) string {
		_, rest, _ := bytes.Cut(entries, []byte("\n"+name+"="))
		value, _, _ := bytes.Cut(rest, []byte("\n"))
		return string(value)
	}
	source := entry("CMAKE_HOME_DIRECTORY:INTERNAL")
	if !filepath.IsAbs(source) {
		return runner.Checkout{}
	}
	if project, _ := nearestWith(source, manifest.FileName); project != "" { // the toolchain files lie there
		source = project
	}
	name := entry("CMAKE_PROJECT_NAME:STATIC") + entry("CMAKE_PROJECT_VERSION:STATIC") + "-" + treeName(source, tree)
	return runner.NewCheckout(name, source, tree)
}

// treeName differs between the trees of one checkout, since their objects may meet in one program.
// A folder on the way may be named after the checkout, as x-trees is beside x.
func treeName(source, tree string) string {
	way, _ := filepath.Rel(source, tree)
	if filepath.IsLocal(way) { // its place is part of each object's path
		return filepath.Base(tree)
	}
	folders := strings.Split(way, "/")
	for i, folder := range folders[:len(folders)-1] {
		if rest, named := strings.CutPrefix(folder, filepath.Base(source)); named && strings.IndexFunc(rest, unicode.IsLetter) != 0 {
			folders[i] = "/" + rest
		}
	}
	return cache.Sum(files.EncodeFields(folders)).String()[:12]
}

// nearestWith reads a file of that name in or above dir, and returns its folder.
func nearestWith(dir, name string) (folder string, content []byte) {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if content, err := files.ReadRegular(filepath.Join(dir, name)); err == nil {
			return dir, content
		}
	}
	return "", nil
}
