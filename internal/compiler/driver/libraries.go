package driver

import (
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/binfmt/verify"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/sharedlibs"
)

// WarnOfLibraries warns of each shared library that the file at path loads and
// that lacks code for a GPU named. It is no error, since the nodes may have
// other libraries. Those in buildDir were checked at their links.
func WarnOfLibraries(r *runner.Runner, path, buildDir string, vendor gpu.Vendor, selection gpu.Selection) {
	if r.DryRun() {
		return
	}
	devices := verify.LinkDevices(selection, vendor)
	var targets []string
	for _, device := range devices {
		targets = append(targets, device.Target().String())
	}
	isOwn := func(path string) bool { return strings.HasPrefix(filepath.Clean(path), buildDir+"/") }
	libraries, _ := sharedlibs.Needed(path, sharedlibs.Env{Getenv: r.Files().Getenv}) // an unreadable file has had its warning
	for _, library := range libraries {
		if library.Path == "" || isOwn(library.Path) || verify.IsRuntime(library.Name) {
			continue
		}
		key := append([]string{"verify.Library", library.Path}, targets...)
		warnings, _ := files.Remember(r.Files(), key, func(view *files.View) ([]string, error) {
			view.TouchContent(library.Path) // by its stat: a vendor's library may have gigabytes
			warnings, kpack := verify.Library(library.Path, devices)
			if kpack != nil {
				dependOnArchives(view, kpack)
			}
			return warnings, nil
		})
		for _, warning := range warnings {
			r.Warn(warning)
		}
	}
}

func dependOnArchives(view *files.View, kpack *fatbin.KpackRef) {
	for _, name := range fatbin.KpackVariables {
		view.Getenv(name)
	}
	for _, search := range kpack.SearchPaths {
		fixed, _, _ := strings.Cut(search, fatbin.KpackArchMark)
		view.List(filepath.Dir(fixed))
	}
	for _, archive := range kpack.Archives {
		view.TouchContent(archive)
	}
}
