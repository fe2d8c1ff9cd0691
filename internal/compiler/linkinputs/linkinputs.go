// Package linkinputs works out what a link depended on: the libraries and
// scripts that it read, and the places where a new one would take their place.
package linkinputs

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// Consulted reads the file that the linker wrote for --dependency-file, which
// must lie in the action's private folder: files there are inputs, and left out.
// The link ran in the project's folder, with args.
func Consulted(r *runner.Runner, depfile string, args []string) (runner.Consulted, error) {
	data, err := os.ReadFile(depfile)
	if err != nil {
		return runner.Consulted{}, err
	}
	dirs, names := Searches(args)
	var candidates []string
	for _, name := range names {
		candidates = append(candidates, FileNames(name)...)
	}
	read := prerequisites(r, string(data))
	if len(read) == 0 {
		return runner.Consulted{Unrepeatable: "the linker did not list what it read"}, nil
	}
	var set runner.Set
	for _, path := range read {
		if strings.HasPrefix(path, filepath.Dir(depfile)+"/") {
			continue
		}
		set.Read = append(set.Read, r.Portable(path))
		members, err := thinMembers(r, path)
		if err != nil {
			return runner.Consulted{Unrepeatable: "an unreadable thin archive"}, nil //nolint:nilerr // the link itself is good
		}
		set.Read = append(set.Read, members...)
		// A linker script may have asked for it, by its name or by -l.
		base := filepath.Base(path)
		if candidates = append(candidates, base); strings.HasSuffix(base, ".a") || strings.HasSuffix(base, ".so") {
			stem := strings.TrimSuffix(base, filepath.Ext(base))
			candidates = append(candidates, stem+".so", stem+".a")
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(candidates))) {
		for _, dir := range dirs {
			set.Searched = append(set.Searched, r.Portable(includes.Join(dir, name)))
		}
	}
	return runner.Consulted{Sets: []runner.Set{set}}, nil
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
