package launch

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
)

// depfile is a command's request for a list of the files that it reads.
type depfile struct {
	wanted   bool // by -MD or -MMD
	ofLink   bool // wanted by the linker's --dependency-file
	alone    bool // by -M: the list is the command's one output
	userOnly bool
	phony    bool
	path     string
	targets  []string // as make is to read them
}

func (d *depfile) take(arg cmdline.Arg) {
	switch arg.Name {
	case "-MD", "-MMD":
		d.wanted, d.userOnly = true, arg.Name == "-MMD"
	case "-MP":
		d.phony = true
	case "-MF":
		d.path = arg.Value
	case "-MT":
		d.targets = append(d.targets, arg.Value)
	case "-MQ":
		d.targets = append(d.targets, includes.EscapeForMake(arg.Value))
	default:
		d.wanted, d.userOnly, d.path = true, arg.Name == "-Wp,-MMD,", arg.Value
	}
}

// takeFromLinker reports whether arg does no more than ask the linker for its list.
func (d *depfile) takeFromLinker(arg cmdline.Arg) bool {
	inner := cmdline.Line{arg}.Unwrap(cmdline.ToLinker)
	if len(inner) != 1 || !inner[0].Is(cmdline.Depfile) || inner[0].Is(cmdline.Incomplete) {
		return false
	}
	d.ofLink, d.phony, d.path = true, true, inner[0].Value
	return true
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
func withoutSystemHeaders(read []string, line cmdline.Line, toolchainDirs []string) []string {
	system := slices.Concat([]string{"/usr/include", "/usr/local/include", "/usr/lib"}, toolchainDirs, line.Values(cmdline.SystemDir))
	user := line.Without(cmdline.SystemDir).Values(cmdline.HeaderDir)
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
