package launch

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/includes"
)

// depfile is a command's request for a list of the files that it reads.
type depfile struct {
	wanted   bool // by -MD or -MMD
	ofLink   bool // wanted by the linker's --dependency-file
	userOnly bool
	phony    bool
	path     string
	targets  []string // as make is to read them
}

func (d *depfile) take(option []string, value string) {
	switch name := option[0]; {
	case name == "-MD" || name == "-MMD":
		d.wanted, d.userOnly = true, name == "-MMD"
	case name == "-MP":
		d.phony = true
	case strings.HasPrefix(name, "-MF"):
		d.path = value
	case strings.HasPrefix(name, "-MT"):
		d.targets = append(d.targets, value)
	case strings.HasPrefix(name, "-MQ"):
		d.targets = append(d.targets, includes.EscapeForMake(value))
	case strings.HasPrefix(name, "-Wp,"):
		d.wanted, d.userOnly, d.path = true, strings.HasPrefix(name, "-Wp,-MMD"), value
	default:
		d.ofLink, d.phony, d.path = true, true, value
	}
}

// format lists first, then the rest of what the command read, each once.
func (d *depfile) format(output, first string, read []string) (path string, text []byte) {
	read = slices.Compact(slices.Sorted(slices.Values(read)))
	read = slices.DeleteFunc(read, func(path string) bool { return filepath.Clean(path) == filepath.Clean(first) })
	target := cmp.Or(strings.Join(d.targets, " "), includes.EscapeForMake(output))
	text = includes.FormatDepfile(target, append([]string{first}, read...), d.phony)
	return cmp.Or(d.path, withoutExtension(output)+".d"), text
}

// withoutSystemHeaders serves -MMD. A header stays unless it surely is the
// system's, since one too many costs nothing and one too few a stale object.
func withoutSystemHeaders(read, args, toolchainDirs []string) []string {
	system := append([]string{"/usr/include", "/usr/local/include", "/usr/lib"}, toolchainDirs...)
	var user []string
	for i, arg := range args {
		for name, list := range map[string]*[]string{"-isystem": &system, "-I": &user, "-iquote": &user} {
			if strings.HasPrefix(arg, name) {
				*list = append(*list, includes.SearchDirs(args[i:min(i+2, len(args))])[0])
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(read), func(path string) bool {
		path = filepath.Clean(path)
		return filepath.IsAbs(path) && nearest(path, system) > 0 && nearest(path, system) >= nearest(path, user)
	})
}

// nearest is the length of the longest of dirs that holds path, or 0.
func nearest(path string, dirs []string) (length int) {
	for _, dir := range dirs {
		if dir = filepath.Clean(dir); strings.HasPrefix(path, dir+"/") {
			length = max(length, len(dir))
		}
	}
	return length
}
