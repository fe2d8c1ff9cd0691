package slurm

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// shareProgram copies this program to where the nodes can run it. They may
// lack it, or have another version.
func shareProgram(dir string) (string, error) {
	const self = "/proc/self/exe"
	info, err := os.Stat(self)
	if err != nil {
		return "", err
	}
	program := filepath.Join(dir, fmt.Sprintf("hipbuild-%x-%x", info.Size(), info.ModTime().UnixNano()))
	if copied, err := os.Stat(program); err == nil && copied.Size() == info.Size() {
		return program, nil
	}
	older, _ := fs.Glob(os.DirFS(dir), "hipbuild-*")
	for _, name := range older {
		_ = os.Remove(filepath.Join(dir, name))
	}
	content, err := os.ReadFile(self)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Join(dir, "nodes"), 0o777); err != nil {
		return "", err
	}
	return program, files.WriteAtomic(program, content, 0o755)
}
