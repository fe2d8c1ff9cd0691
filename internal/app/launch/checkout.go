package launch

import (
	"bytes"
	"path/filepath"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/manifest"
)

// findCheckout knows the folders of the CMake tree that dir lies in. Any folders would give right results; these give hits.
func findCheckout(dir string) runner.Checkout {
	tree, cache := nearestWith(dir, "CMakeCache.txt")
	entry := func(name string) string {
		_, rest, _ := bytes.Cut(cache, []byte("\n"+name+"="))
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
	name := entry("CMAKE_PROJECT_NAME:STATIC") + entry("CMAKE_PROJECT_VERSION:STATIC") + "-" + filepath.Base(tree)
	return runner.NewCheckout(name, source, tree)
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
