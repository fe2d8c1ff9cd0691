package report

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/ianlancetaylor/demangle"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
)

const (
	spillsShown = 100
	// nameBits bounds a demangled name at 2^nameBits bytes.
	nameBits = 11
)

// code is what the outputs hold for the GPUs.
type code struct {
	Sizes      []sizeRow
	Spills     []spillRow
	Spilling   int // kernels, of which Spills holds the worst
	Examined   int // kernels whose resources are known
	Unreadable []string
}

type sizeRow struct {
	File, Arch string
	Format     fatbin.Format
	Kernels    int
	Size       int64
	Share      float64 // percent of the largest
}

type spillRow struct {
	File, Arch, Kernel string
	*fatbin.Resources
}

func readCode(paths []string) code {
	var c code
	for _, path := range paths {
		file, err := fatbin.Open(path)
		if err != nil {
			c.Unreadable = append(c.Unreadable, err.Error())
			continue
		}
		c.add(filepath.Base(path), file)
	}
	var largest int64
	for _, row := range c.Sizes {
		largest = max(largest, row.Size)
	}
	for i := range c.Sizes {
		c.Sizes[i].Share = percent(c.Sizes[i].Size, largest)
	}
	slices.SortStableFunc(c.Sizes, func(a, b sizeRow) int { return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Arch, b.Arch)) })
	slices.SortStableFunc(c.Spills, func(a, b spillRow) int {
		return cmp.Or(cmp.Compare(b.VGPRSpills, a.VGPRSpills), cmp.Compare(b.SGPRSpills, a.SGPRSpills))
	})
	c.Spilling = len(c.Spills)
	c.Spills = c.Spills[:min(c.Spilling, spillsShown)]
	for i := range c.Spills {
		c.Spills[i].Kernel = demangle.Filter(c.Spills[i].Kernel, demangle.MaxLength(nameBits))
	}
	return c
}

func (c *code) add(name string, file *fatbin.File) {
	var rows []sizeRow
	for _, module := range file.Modules {
		for _, image := range module.Images {
			i := slices.IndexFunc(rows, func(r sizeRow) bool { return r.Arch == image.Target && r.Format == image.Format })
			if i < 0 {
				i, rows = len(rows), append(rows, sizeRow{File: name, Arch: image.Target, Format: image.Format})
			}
			rows[i].Size += int64(image.Size)
			rows[i].Kernels += len(image.Kernels)
			for _, kernel := range image.Kernels {
				if kernel.Resources == nil {
					continue
				}
				c.Examined++
				if kernel.Resources.VGPRSpills+kernel.Resources.SGPRSpills > 0 {
					c.Spills = append(c.Spills, spillRow{name, image.Target, kernel.Name, kernel.Resources})
				}
			}
		}
	}
	c.Sizes = append(c.Sizes, rows...)
}
