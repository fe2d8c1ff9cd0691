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

// SearchDir reads a flag at the start of args that names a folder of headers,
// and says how many arguments it took.
func SearchDir(args []string) (dir string, used int) {
	for _, flag := range searchFlags {
		if dir, found := strings.CutPrefix(args[0], flag); found && dir != "" {
			return dir, 1
		} else if found && len(args) > 1 {
			return args[1], 2
		}
	}
	return "", 0
}

// SearchDirs returns the folders that a command searches for headers, each once.
func SearchDirs(args []string) (dirs []string) {
	for i := range args {
		if dir, used := SearchDir(args[i:]); used > 0 && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// Forced returns the headers that a command includes before its source.
func Forced(args []string) (names []string) {
	for i := 0; i < len(args); i++ {
		for _, flag := range []string{"-include", "-imacros", "--include", "--imacros"} {
			name, found := strings.CutPrefix(args[i], flag)
			if found && name == "" && i+1 < len(args) {
				names, i = append(names, args[i+1]), i+1
				break
			}
			if found && name != "" && name[0] != '-' { // as -include-pch and --include-directory have
				names = append(names, strings.TrimPrefix(name, "="))
			}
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
