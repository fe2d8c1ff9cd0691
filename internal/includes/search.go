package includes

import (
	"slices"
	"strings"
)

// searchFlags name a folder of headers, in the next argument or joined. Longer names come first.
var searchFlags = []string{
	"-internal-externc-isystem", "-internal-isystem", "-stdlib++-isystem", "-isystem-after", "-isystem", "-cxx-isystem", "-c-isystem",
	"-idirafter", "-iquote", "--embed-dir=", "--include-directory=", "--include-directory", "-I",
}

// SearchDirs returns the folders that a command searches for headers, each once.
func SearchDirs(args []string) (dirs []string) {
	for i := 0; i < len(args); i++ {
		for _, flag := range searchFlags {
			dir, found := strings.CutPrefix(args[i], flag)
			if !found {
				continue
			}
			if dir == "" && i+1 < len(args) {
				i++
				dir = args[i]
			}
			if !slices.Contains(dirs, dir) {
				dirs = append(dirs, dir)
			}
			break
		}
	}
	return dirs
}

// Forced returns the headers that a command includes before its source.
func Forced(args []string) (names []string) {
	for i, arg := range args[:max(0, len(args)-1)] {
		if arg == "-include" || arg == "-imacros" {
			names = append(names, args[i+1])
		}
	}
	return names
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
