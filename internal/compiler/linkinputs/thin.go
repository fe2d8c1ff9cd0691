package linkinputs

import (
	"io"
	"os"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// thinMembers returns the files that a thin archive names. They can change
// while it stays the same, and neither lld nor GNU ld lists them.
func thinMembers(r *runner.Runner, path string) (members []string, err error) {
	if !isThin(r.Abs(path)) {
		return nil, nil
	}
	data, err := os.ReadFile(r.Abs(path))
	if err != nil {
		return nil, err
	}
	_, err = fatbin.ArchiveMembers(data, func(name string) ([]byte, error) {
		members = append(members, r.Portable(includes.Join(includes.DirOf(path), name)))
		return nil, nil
	})
	return members, err
}

func isThin(path string) bool {
	const magic = "!<thin>\n"
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	start := make([]byte, len(magic))
	_, err = io.ReadFull(file, start)
	return err == nil && string(start) == magic
}
