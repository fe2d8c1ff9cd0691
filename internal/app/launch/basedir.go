package launch

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// rebase makes the paths of inputs and search folders below base relative to dir.
// Outputs, macros and run paths keep their spelling, since others rely on it.
func rebase(line cmdline.Line, base, dir string) cmdline.Line {
	up, ok := relativeBase(base, dir)
	if !ok {
		return line
	}
	base, line = filepath.Clean(base), slices.Clone(line)
	relative := func(path string) string {
		if rest, inside := strings.CutPrefix(path+"/", dir+"/"); inside {
			return strings.TrimSuffix("./"+rest, "/")
		}
		if rest, inside := strings.CutPrefix(path+"/", base+"/"); inside {
			return strings.TrimSuffix(up+"/"+rest, "/")
		}
		return path
	}
	for i, arg := range line {
		if arg.Is(cmdline.Input | cmdline.HeaderDir | cmdline.LibraryDir | cmdline.ForcedHeader) {
			line[i] = arg.WithValue(relative(arg.Value))
		}
	}
	return line
}

// relativeBase is the way up from dir to base, unless a symbolic link leads it astray.
func relativeBase(base, dir string) (string, bool) {
	if base == "" || !strings.HasPrefix(dir+"/", filepath.Clean(base)+"/") {
		return "", false
	}
	up, _ := filepath.Rel(dir, base)
	want, err := os.Stat(base)
	if err != nil {
		return "", false
	}
	got, err := os.Stat(dir + "/" + up)
	return up, err == nil && os.SameFile(want, got)
}

// folderFlags keep the current folder out of debug information, where checkouts are to share results.
func (l *launcher) folderFlags() []string {
	if _, ok := relativeBase(l.options.BaseDir, l.dir); ok {
		return []string{"-ffile-prefix-map=" + runner.Root + "=."}
	}
	return nil
}

// unit tells an object from every other that a program might hold. Two folders
// may well compile x.hip to x.o with one command, so the folder is part of it.
func (l *launcher) unit(output string) string {
	if !filepath.IsAbs(output) {
		output = filepath.Join(l.dir, output)
	}
	if _, ok := relativeBase(l.options.BaseDir, l.dir); ok {
		return strings.TrimPrefix(output, filepath.Clean(l.options.BaseDir))
	}
	return l.checkout.Relative(output)
}
