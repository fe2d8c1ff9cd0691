package includes

import (
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
)

// SearchDir reads a flag at the start of args that names a folder of headers,
// and says how many arguments it took.
func SearchDir(args []string) (dir string, used int) {
	if a := cmdline.GCC.First(args); a.Is(cmdline.HeaderDir) && !a.Is(cmdline.Incomplete) {
		return a.Value, len(a.Text)
	}
	return "", 0
}

// SearchDirs returns the folders that a command searches for headers, each once.
func SearchDirs(args []string) (dirs []string) {
	for _, dir := range cmdline.GCC.Parse(args).Unwrap(cmdline.ToCompiler).Values(cmdline.HeaderDir) {
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// Forced returns the headers that a command includes before its source.
func Forced(args []string) []string {
	return cmdline.GCC.Parse(args).Unwrap(cmdline.ToCompiler).Values(cmdline.ForcedHeader)
}

// Join names a header in a folder as the compiler does: without cleaning, since "link/.." is not ".".
func Join(dir, name string) string {
	if dir = normalDir(dir); strings.HasPrefix(name, "/") || dir == "." {
		return name
	}
	return dir + "/" + name
}

// DirOf is the folder where the search for a file's quoted includes starts.
func DirOf(path string) string {
	if slash := strings.LastIndexByte(path, '/'); slash >= 0 {
		return path[:slash]
	}
	return "."
}

// normalDir drops what compilers drop when they report a path.
func normalDir(dir string) string {
	for strings.HasPrefix(dir, "./") && strings.Trim(dir, "./") != "" {
		dir = strings.TrimLeft(dir[2:], "/")
	}
	return strings.TrimRight(dir, "/")
}
