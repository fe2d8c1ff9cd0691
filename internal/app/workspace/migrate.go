package workspace

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/owned"
)

// startRecord gives a build folder its record. One that was made before there were
// records tells what it can: generators left receipts, and the no-op record of each
// profile has the digests of the last build's outputs.
func (f *folder) startRecord() error {
	if f.built.Exists() {
		return nil
	}
	state := filepath.Join(f.dir, StateFolder)
	view := files.Open("")
	var errs []error
	digests := map[owned.Content]bool{}
	for _, profile := range view.List(profileState(f.dir, "")) {
		for _, output := range []string{profile + "/amd", profile + "/nvidia", profile + "/bin", CompileCommandsFile} {
			errs = append(errs, f.built.Inherit(filepath.Join(f.dir, output)))
		}
		for _, field := range files.ReadFields(filepath.Join(profileState(f.dir, profile), "settled")) {
			if len(field) == len(cache.Digest{}) {
				digests[owned.File(cache.Digest([]byte(field)))] = true
			}
		}
	}
	for _, path := range f.built.Paths(f.dir) {
		target, _ := os.Readlink(path)
		inner, _ := filepath.Rel(f.dir, filepath.Join(filepath.Dir(path), target))
		isOwnLink := strings.HasPrefix(inner, "cmake/") || strings.HasPrefix(target, "../") && filepath.IsLocal(inner) && filepath.Base(target) == filepath.Base(path)
		if content := owned.ContentOf(path); digests[content] || isOwnLink {
			errs = append(errs, f.built.Note(path, content))
		}
	}
	if view.Exists(filepath.Join(state, "owned")) {
		errs = append(errs, f.built.Note(filepath.Join(f.dir, ".gitignore"), owned.File(cache.Sum([]byte(ignoreAll)))))
	}
	for _, name := range view.List(filepath.Join(state, "generated")) {
		data, _ := view.ReadFile(filepath.Join(state, "generated", name))
		receipt := files.DecodeFields(data)
		if len(receipt) != 3 || receipt[0] != "generated 1" {
			continue
		}
		if name, inBuild := strings.CutPrefix(receipt[1], "@BUILD@"); inBuild {
			errs = append(errs, f.built.Note(filepath.Join(f.dir, name), owned.Content(receipt[2])))
		} else {
			errs = append(errs, f.generated.Note(filepath.Join(f.root, name), owned.Content(receipt[2])),
				hideFromGit(f.generated, filepath.Join(f.root, generatedFolder)))
		}
	}
	return errors.Join(append(errs, f.built.Start())...)
}
