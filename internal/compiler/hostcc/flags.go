package hostcc

import (
	"bytes"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// steeringFlags picks the flags that change which programs run or where they search.
func steeringFlags(line cmdline.Line) []string {
	return slices.DeleteFunc(slices.Clone(line), func(a cmdline.Arg) bool { return !a.Is(cmdline.Steers) && !a.IsNative() }).Words()
}

// mayHideASearch is true of each family of flags that could add a folder of headers, or
// another program, of which the tracker does not know. Being wrong here costs only time.
func mayHideASearch(arg string) bool {
	startsWith := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(arg, prefix) })
	}
	if startsWith("-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros") {
		return strings.ContainsAny(arg, "=$") // relative to the sysroot
	}
	return !startsWith(runner.Work, runner.Root, runner.Build) &&
		startsWith("@", "=", "$", "--", "-i", "-B", "-F", "-X", "-Wp,", "-specs", "-wrapper", "-remap", "-fplugin", "-fmodule")
}

// VetNative refuses to store what a response file, a script or the like may have tuned for this machine's CPU.
func VetNative(text []byte) (unrepeatable string) {
	for _, flag := range []string{"-march=native", "-mtune=native", "-mcpu=native"} {
		if bytes.Contains(text, []byte(flag)) {
			return flag + " in a file"
		}
	}
	return ""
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
		shown := mark == runner.Root && cmdline.GCC.Parse(args).DebugInfo() ||
			slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, mark) })
		if shown && !slices.ContainsFunc(maps, func(pair [2]string) bool { return strings.TrimSuffix(pair[0], "/") == mark }) {
			salt = append(salt, "folder "+h.r.Abs(mark))
		}
	}
	return salt
}
