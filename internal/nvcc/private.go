package nvcc

import (
	"bytes"
	"context"
	"debug/elf"
	"os"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/internal/driver"
	"github.com/hipbuild/hipbuild/internal/runner"
)

// keepModulesPrivate hides the symbols by which a device link's object takes
// its modules from archives. Else a shared library that links the same archive
// answers for them: the program's modules never register, and its first launch
// fails with "invalid resource handle".
func (d *Driver) keepModulesPrivate(ctx context.Context, l driver.Link, linked runner.Artifact) (runner.Artifact, error) {
	const input = "device-link.o"
	return d.runForResult(ctx, &runner.Action{
		Label:  runner.Label{Kind: runner.Bundle, Vendor: vendor, Target: l.Target, Subject: l.Name, Step: "private"},
		Inputs: []runner.Input{{Name: input, File: linked}},
		Salt:   []string{"hide modules"},
		Func: func(_ context.Context, work string) error {
			object, err := os.ReadFile(filepath.Join(work, input))
			if err != nil {
				return err
			}
			if err := hideSymbols(object, "__fatbinwrap"); err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(work, resultName), object, 0o666)
		},
	})
}

// hideSymbols changes an object in place. GNU objcopy cannot set a symbol's visibility.
func hideSymbols(object []byte, prefix string) error {
	file, err := elf.NewFile(bytes.NewReader(object))
	if err != nil {
		return err
	}
	symbols, err := file.Symbols()
	if err != nil {
		return err
	}
	const visibilityField = 5 // of Elf64_Sym
	table := object[file.SectionByType(elf.SHT_SYMTAB).Offset:]
	for i, symbol := range symbols {
		if strings.HasPrefix(symbol.Name, prefix) {
			table[(i+1)*elf.Sym64Size+visibilityField] = byte(elf.STV_HIDDEN) // Symbols leaves out the first entry
		}
	}
	return nil
}
