package manifest

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/manifest/internal/tomldoc"
)

var cacheEntry = lazyregexp.New(`^[^-=:\s][^=:\s]*(:[A-Za-z]+)?=`)

// Options returns the cache variables for one vendor's build tree, each as
// NAME=VALUE or NAME:TYPE=VALUE. archs are that vendor's target IDs, and
// ${archs} becomes archList.
func (c *CMake) Options(vendor string, archs []string, archList string) ([]string, error) {
	targets := make([]gpu.Target, len(archs))
	for i, arch := range archs {
		var err error
		if targets[i], err = gpu.ParseTarget(arch); err != nil {
			return nil, diag.Usage(err)
		}
	}
	var options []string
	for _, clause := range c.options {
		if !clause.holdsFor(gpu.Vendor(vendor), targets...) {
			continue
		}
		if clause.err != nil {
			return nil, clause.err
		}
		for _, option := range clause.value {
			options = append(options, Fill(option, "${"+archsPlaceholder+"}", archList))
		}
	}
	return options, nil
}

func (r *reader) readCMake(n *tomldoc.Node) *CMake {
	if n == nil {
		return nil
	}
	c := &CMake{
		At:      r.place(n),
		Source:  cmp.Or(r.absolute(n.Field("source")), r.dir),
		RDC:     r.boolean(n.Field("rdc")),
		LTO:     r.lto(n.Field("lto")),
		CXX:     r.choice(n.Field("cxx")),
		options: readClauses(r, n, condition{}, r.readCacheEntries),
	}
	c.Source = strings.TrimSuffix(c.Source, "/CMakeLists.txt")
	if _, err := os.Stat(filepath.Join(c.Source, "CMakeLists.txt")); err != nil {
		r.fail(c.At.Key("source").node, "set source to the folder that holds it", "there is no CMakeLists.txt in %s", c.Source)
	}
	return c
}

func (r *reader) readCacheEntries(table *tomldoc.Node, _ condition) []string {
	n := table.Field("options")
	var entries []string
	for _, option := range r.list(n, archsPlaceholder, buildPlaceholder) {
		if option == "-D" {
			continue
		}
		entry := strings.TrimPrefix(option, "-D")
		if !cacheEntry.MatchString(entry) && r.unset == nil {
			r.fail(r.place(n).Item(option).node, `write "-DNAME=VALUE"; CMAKE_GENERATOR in the environment chooses the generator`,
				"%q does not set a cache variable", option)
		}
		entries = append(entries, entry)
	}
	return entries
}
