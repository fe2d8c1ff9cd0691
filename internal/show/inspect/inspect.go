// Package inspect describes the device code in files. It holds one file's
// kernels at a time, since a vendor's library has hundreds of thousands.
package inspect

import (
	"context"
	"errors"
	"fmt"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/binfmt/onefile"
)

const reportVersion = 1

// entry is the device code of a file, or of one that is packed in a one-file program.
type entry struct {
	name string
	size int // of the whole file
	*fatbin.File
}

// eachEntry reads the files at paths, and those with device code in the folders among them.
func eachEntry(ctx context.Context, paths []string, visit func(entry) error) error {
	for _, found := range fatbin.Find(paths...) {
		if err := errors.Join(found.Err, ctx.Err()); err != nil {
			return err
		}
		entries, err := readEntries(found.Path)
		if err != nil && !found.Skips(err) {
			return err
		}
		for _, e := range entries {
			// In a folder, a kpack archive's code counts with its library.
			if !found.Named && (len(e.Modules) == 0 || e.Kpack == nil && e.Modules[0].Container == fatbin.Kpack) {
				continue
			}
			if err := visit(e); err != nil {
				return err
			}
		}
	}
	return nil
}

func readEntries(path string) (entries []entry, err error) {
	size := 0
	err = fatbin.WithMapped(path, func(data []byte) (err error) {
		size = len(data)
		entries, err = readPacked(path, data)
		return err
	})
	if err != nil || entries != nil {
		return entries, err
	}
	file, err := fatbin.Open(path)
	if err != nil {
		return nil, err
	}
	return []entry{{path, size, file}}, nil
}

func readPacked(path string, data []byte) (entries []entry, err error) {
	programs, err := onefile.Read(data)
	for _, program := range programs {
		for i, packed := range program.Files {
			file, err := fatbin.Read(packed.Data, nil)
			if i > 0 && errors.Is(err, fatbin.ErrUnknownFormat) {
				continue // such as the index of its code objects
			}
			if err != nil {
				return nil, fmt.Errorf("%s/%s: %w", program.Vendor, packed.Path, err)
			}
			entries = append(entries, entry{program.Describe(path, packed.Path), len(packed.Data), file})
		}
	}
	return entries, err
}
