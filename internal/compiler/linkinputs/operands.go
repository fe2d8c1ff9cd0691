package linkinputs

import (
	"debug/elf"
	"path/filepath"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// Operands names a library on disk to a linker. A shared one without a soname
// is searched for, since the linker would write its path into the output.
func Operands(r *runner.Runner, path string) []string {
	if file, err := elf.Open(r.Abs(path)); err == nil {
		defer func() { _ = file.Close() }()
		if sonames, _ := file.DynString(elf.DT_SONAME); file.Type == elf.ET_DYN && len(sonames) == 0 {
			return []string{"-L" + filepath.Dir(path), "-l:" + filepath.Base(path)}
		}
	}
	return []string{path}
}
