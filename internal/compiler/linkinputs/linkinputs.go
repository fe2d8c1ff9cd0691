// Package linkinputs names, finds and lists the libraries of a link.
package linkinputs

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// Listed returns the inputs that the linker named for --dependency-file, in its action's private
// folder, less those in that folder. They are not all that it read: the action must be observed too.
func Listed(r *runner.Runner, depfile string) runner.Consulted {
	data, _ := os.ReadFile(depfile)
	var set runner.Set
	for _, path := range prerequisites(r, string(data)) {
		if !strings.HasPrefix(path, filepath.Dir(depfile)+"/") {
			set.Read = append(set.Read, r.Portable(path))
		}
	}
	return runner.Consulted{Sets: []runner.Set{set}}
}

// prerequisites reads the empty rules after the first one. Only there do all
// linkers put one path a line, which matters since only lld escapes them.
func prerequisites(r *runner.Runner, text string) (paths []string) {
	_, rules, _ := strings.Cut(text, "\n\n")
	for line := range strings.SplitSeq(rules, "\n") {
		path := strings.TrimSuffix(line, ":")
		if unescaped, _ := includes.ParseDepfile([]byte("out: " + path)); len(unescaped) == 1 && unescaped[0] != path {
			if _, err := os.Stat(r.Abs(path)); err != nil {
				path = unescaped[0]
			}
		}
		if path != "" {
			paths = append(paths, path)
		}
	}
	return paths
}

// Searches returns the folders of -L and the names of -l.
func Searches(args []string) (dirs, names []string) {
	line := cmdline.GCC.Parse(args).Unwrap(cmdline.ToLinker)
	return line.Values(cmdline.LibraryDir), line.Values(cmdline.Library)
}

// FileNames returns what -lNAME looks for in each folder, in order.
func FileNames(name string) []string {
	if exact, ok := strings.CutPrefix(name, ":"); ok {
		return []string{exact}
	}
	return []string{"lib" + name + ".so", "lib" + name + ".a"}
}

// IsShared reports whether a file is named like a shared library: libm.so or libm.so.6, and not libfft.solver.a.
func IsShared(path string) bool {
	return strings.HasSuffix(strings.TrimRight(path, ".0123456789"), ".so")
}
