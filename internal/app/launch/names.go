package launch

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// Where no launcher can be named, a folder of links to hipbuild under compilers'
// names goes first on PATH. Called by such a name, it launches the next compiler of that name.

// namesParent holds the folders of links, inside hipbuild's own folder for this user.
const namesParent = "compilers"

// IsCompilerName reports whether hipbuild stands in for a program of that name, such as g++-12.
func IsCompilerName(name string) bool {
	if stem := strings.TrimRight(name, ".0123456789"); stem != name {
		name = strings.TrimSuffix(stem, "-")
	}
	return slices.Contains([]string{"cc", "c++", "gcc", "g++", "clang", "clang++", "amdclang", "amdclang++", "hipcc", "nvcc"}, name)
}

func isNamesFolder(dir string) bool {
	return strings.HasSuffix(filepath.Dir(filepath.Clean(dir)), "/hipbuild/"+namesParent)
}

// LeavePath takes the folders of links off this process's PATH, so that neither
// hipbuild nor what it starts, such as another compiler cache, comes back to them.
func LeavePath() {
	if dirs := filepath.SplitList(os.Getenv("PATH")); slices.ContainsFunc(dirs, isNamesFolder) {
		_ = os.Setenv("PATH", strings.Join(slices.DeleteFunc(dirs, isNamesFolder), ":")) // it was a valid value
	}
}

// Behind returns the compiler that a link of that name stands for. It passes over
// compiler caches, which would look for the compiler on PATH in their turn.
func Behind(name string) (string, error) {
	self, _ := os.Executable()
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		path, err := exec.LookPath(filepath.Clean(dir) + "/" + name)
		if err != nil {
			continue
		}
		target, _ := filepath.EvalSymlinks(path)
		if target != self && !slices.Contains([]string{"hipbuild", "ccache", "sccache"}, filepath.Base(target)) {
			return path, nil
		}
	}
	return "", fmt.Errorf("no %s is on PATH, other than links to compiler caches", name)
}

// withoutLink serves a build tool that found its compiler among the links, and was given a launcher too.
func withoutLink(args []string) []string {
	if isNamesFolder(filepath.Dir(args[0])) {
		if path, err := Behind(filepath.Base(args[0])); err == nil {
			return append([]string{path}, args[1:]...)
		}
	}
	return args
}

// NamesFolder returns a folder with a link for each compiler on PATH. It has no others, since configure scripts would try them.
func NamesFolder() (string, error) {
	var names []string
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if name := entry.Name(); IsCompilerName(name) && !slices.Contains(names, name) {
				if _, err := Behind(name); err == nil {
					names = append(names, name)
				}
			}
		}
	}
	return linkNames(slices.Sorted(slices.Values(names))...)
}

// linkNames names the folder by its content, so that none ever changes under a running build.
func linkNames(names ...string) (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	prefixes := toolchain.Prefixes(files.Open(""))
	if prefixes == "" {
		return "", errors.New("set HOME or XDG_DATA_HOME to a folder that can hold links to hipbuild")
	}
	dir := filepath.Join(filepath.Dir(prefixes), namesParent, cache.Sum(files.EncodeFields(append([]string{self}, names...))).String()[:12])
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	for _, name := range names {
		if err := os.Symlink(self, filepath.Join(dir, name)); err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	return dir, nil
}

// rewritesForNVCC knows the scripts that make an nvcc command of their own of a host compiler's.
func rewritesForNVCC(program string) bool {
	name := filepath.Base(program)
	return strings.Contains(name, "nvcc_wrapper") || name == "kokkos_launch_compiler"
}

// standInForNVCC sets this process's variables so that the nvcc which such a
// script runs is a launcher. Nothing need then be known of what the script does.
func standInForNVCC(o Options) error {
	dir, err := linkNames("nvcc")
	if err != nil {
		return err
	}
	// nvcc_wrapper prefers this toolkit to PATH.
	if root := os.Getenv("CUDA_ROOT"); root != "" {
		if _, err := exec.LookPath(root + "/bin/nvcc"); err != nil {
			return err
		}
		dir, err = dir+":"+root+"/bin", os.Unsetenv("CUDA_ROOT")
	}
	if o.Audit {
		err = errors.Join(err, os.Setenv(runner.AuditVariable, "1"))
	}
	if o.Explain {
		err = errors.Join(err, os.Setenv(ExplainVariable, "1"))
	}
	return errors.Join(err, os.Setenv(BaseDirVariable, o.BaseDir), os.Setenv("PATH", dir+":"+os.Getenv("PATH")))
}
