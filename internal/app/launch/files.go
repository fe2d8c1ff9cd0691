package launch

import (
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// checkFiles leaves missing inputs and odd outputs to the compiler, whose words for them are expected.
func (l *launcher) checkFiles() error {
	outputs := l.command.outputs()
	for _, input := range l.command.inputs() {
		info, err := os.Stat(input)
		if err != nil || !info.Mode().IsRegular() {
			return cmdline.CannotSplit(cmdline.NoInput, input)
		}
		for _, output := range outputs {
			if other, err := os.Stat(output); err == nil && os.SameFile(info, other) {
				return cmdline.CannotSplit(cmdline.BadArguments, output+" is input and output")
			}
		}
	}
	for _, output := range l.command.outputs() {
		outputs = append(outputs, l.command.line.SideFiles(output)...)
	}
	if path := l.command.depfile.path; path != "" {
		outputs = append(outputs, path)
	}
	for _, path := range outputs {
		if err := checkOutput(path); err != nil {
			return err
		}
	}
	return nil
}

func checkOutput(path string) error {
	dir, _ := filepath.Split(path)
	info, err := os.Lstat(path)
	if _, dirErr := os.Stat(dir + "."); path == "-" || dirErr != nil || err == nil && !info.Mode().IsRegular() {
		return cmdline.CannotSplit(cmdline.OddOutput, path)
	}
	return nil
}

// deliver puts each depfile first: an object must never be newer than its list of headers.
func (l *launcher) deliver(r *runner.Runner, products []product) {
	for _, p := range products {
		if p.depfile.wanted || p.depfile.ofLink {
			read := make([]string, len(p.read))
			for i, path := range p.read {
				// To make, two spellings are two files; a build tool keeps to one kind.
				if read[i] = r.Abs(path); !filepath.IsAbs(p.first) {
					read[i] = r.Portable(read[i])
				}
			}
			if p.depfile.userOnly {
				read = withoutSystemHeaders(read, l.line, p.systemDirs)
			}
			path, text := p.depfile.format(p.path, p.first, read)
			r.Deliver(r.Bytes(text), path)
		}
		for _, path := range slices.Sorted(maps.Keys(p.sideFiles)) {
			if file := p.sideFiles[path]; file.Size > 0 || filepath.Ext(path) == ".su" { // which is empty for a source without functions
				r.Deliver(file, path)
			}
		}
		if !p.depfile.alone {
			r.Deliver(p.file, p.path)
		}
	}
}
