package lower

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/binfmt/onefile"
)

// part is a file that the HIP runtime loads code from: the file named, or one packed in it.
type part struct {
	name string
	data *[]byte
}

// partsOf returns the file itself, or the AMD files of a one-file program with its programs.
func partsOf(name string, data *[]byte) (parts []part, programs []onefile.Program, err error) {
	if programs, err = onefile.Read(*data); programs == nil {
		return []part{{name, data}}, nil, err
	}
	for _, program := range programs {
		for i, file := range program.Files {
			// Its code objects stay as their index describes them.
			if program.Vendor == gpu.AMD && fatbin.IsELF(file.Data) {
				parts = append(parts, part{program.Describe(name, file.Path), &program.Files[i].Data})
			}
		}
	}
	return parts, programs, nil
}

// withCode returns data, which it overwrites, with the code that lookUp has for
// each bundle's SPIR-V and missing targets.
func withCode(name string, data []byte, gpus gpu.Selection, lookUp func(spirv []byte, target string) ([]byte, error)) ([]byte, error) {
	parts, programs, err := partsOf(name, &data)
	if err != nil {
		return nil, err
	}
	var added []string
	for _, p := range parts {
		lacks := false
		if err := fatbin.EachBundle(*p.data, func(b fatbin.Bundle) error {
			lacks = lacks || missingTargets(b, gpus) != nil
			return nil
		}); err != nil {
			return nil, err
		}
		if !lacks {
			continue
		}
		var failures error
		*p.data, err = fatbin.ChangeBundles(*p.data, func(b *fatbin.Bundle) bool {
			missing := missingTargets(*b, gpus)
			for _, target := range missing {
				code, err := lookUp(spirvOf(*b), target)
				b.Entries, failures = append(b.Entries, fatbin.CodeObjectEntry(target, code)), errors.Join(failures, err)
			}
			added = append(added, missing...)
			return missing != nil
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.name, err)
		}
		if failures != nil {
			return nil, failures
		}
	}
	if programs == nil {
		return data, nil
	}
	for i, program := range programs {
		if program.Vendor == gpu.AMD {
			programs[i].Archs = slices.Compact(slices.Sorted(slices.Values(append(added, program.Archs...))))
		}
	}
	return onefile.Repack(data, programs)
}
