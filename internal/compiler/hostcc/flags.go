package hostcc

import (
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

func isNative(flag string) bool {
	return strings.HasPrefix(flag, "-m") && strings.HasSuffix(flag, "=native")
}

// steeringFlags picks the flags that change which programs run or where they search.
func steeringFlags(args []string) (flags []string) {
	for i, arg := range args {
		switch {
		case slices.Contains([]string{"-B", "--sysroot", "-isysroot", "-target", "-specs"}, arg) && i+1 < len(args):
			flags = append(flags, arg, args[i+1])
		case isNative(arg), arg == "-m32", hasAnyPrefix(arg,
			"-B", "--sysroot=", "-isysroot", "--target=", "-specs=", "--specs=", "-nostdinc", "-stdlib=", "--gcc-", "-fuse-ld="):
			flags = append(flags, arg)
		}
	}
	return flags
}

// Unmodelled returns the first flag by which a command reads or writes files
// that its action would not know of, or "".
func Unmodelled(args []string) string {
	for _, arg := range args {
		if strings.HasPrefix(arg, "-Wl,") && (strings.Contains(arg, ",-Map") || strings.Contains(arg, ",--Map")) ||
			strings.HasPrefix(arg, "-Wa,-a") && strings.Contains(arg, "=") ||
			strings.HasPrefix(arg, "-fopt-info") && strings.Contains(arg, "=") ||
			hasAnyPrefix(arg,
				"-save-temps", "--save-temps", "--coverage", "-coverage", "-ftest-coverage", "-fprofile-", "-fauto-profile",
				"-fbranch-probabilities", "-gsplit-dwarf", "-fstack-usage", "-fcallgraph-info", "-fdump-", "-ftime-trace",
				"-fsave-optimization-record", "-fmodules", "-aux-info", "-Map", "-MD", "-MMD", "-MF", "-Wp,-M") {
			return arg
		}
	}
	return ""
}

// filesNamedBy lists files that a compiler reads and leaves out of its depfile.
func filesNamedBy(args []string) (paths []string) {
	for _, arg := range args {
		if strings.HasPrefix(arg, "@") && !hasAnyPrefix(arg, runner.Work, runner.Root, runner.Build, "@"+runner.Work) {
			paths = append(paths, arg[1:])
		} else if hasAnyPrefix(arg, "-fplugin=", "-fpass-plugin=", "-specs=", "--specs=", "-fsanitize-ignorelist=") {
			if _, path, _ := strings.Cut(arg, "="); strings.Contains(path, "/") {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// DebugInfo reports whether a command asks for debug information.
func DebugInfo(args []string) (on bool) {
	for _, arg := range args {
		if strings.HasPrefix(arg, "-g") && !strings.HasPrefix(arg, "-gno-") {
			on = arg != "-g0"
		}
	}
	return on
}

// PortableFlags keep the project's and the build's folder out of what is compiled.
func PortableFlags() []string {
	return []string{"-ffile-prefix-map=" + runner.Root + "=.", "-ffile-prefix-map=" + runner.Build + "=build"}
}

// PrefixMaps returns the pairs of -ffile-prefix-map, in the order that they are tried.
func PrefixMaps(args []string) (maps [][2]string) {
	for _, arg := range slices.Backward(args) {
		if pair, ok := strings.CutPrefix(arg, "-ffile-prefix-map="); ok {
			if at := strings.LastIndex(pair, "="); at > 0 {
				maps = append(maps, [2]string{pair[:at], pair[at+1:]})
			}
		}
	}
	return maps
}

// FolderSalt names the folders that a command's output would show, and whose marks hide them from its key.
func (h *Host) FolderSalt(args []string) (salt []string) {
	maps := PrefixMaps(args)
	for _, mark := range []string{runner.Root, runner.Build} {
		shown := mark == runner.Root && DebugInfo(args) ||
			slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, mark) })
		if shown && !slices.ContainsFunc(maps, func(pair [2]string) bool { return strings.TrimSuffix(pair[0], "/") == mark }) {
			salt = append(salt, "folder "+h.r.Abs(mark))
		}
	}
	return salt
}
