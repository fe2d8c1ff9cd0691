package inspect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
)

// group sums the images of one target and format.
type group struct {
	Target     string `json:"target"`
	Format     string `json:"format"`
	Images     int    `json:"images"`
	Size       int64  `json:"size"`
	Kernels    int    `json:"kernels"`
	KernelSize int64  `json:"kernel_size"`
	Spilling   int    `json:"spilling"`

	opaque bool
	rows   []row
}

type row struct {
	fatbin.Kernel
	file string
}

// groups are sorted by target and format.
type groups []*group

func (gs *groups) at(target, format string) *group {
	at, found := slices.BinarySearchFunc(*gs, target, func(g *group, target string) int {
		return cmp.Or(strings.Compare(g.Target, target), strings.Compare(g.Format, format))
	})
	if !found {
		*gs = slices.Insert(*gs, at, &group{Target: target, Format: format})
	}
	return (*gs)[at]
}

// add counts a file's images. It keeps their kernels if keep is not nil, and then hands it each group that grew.
func (gs *groups) add(e entry, keep func(*group)) {
	for _, m := range e.Modules {
		for _, image := range m.Images {
			g := gs.at(image.Target, formatName(image, m.Relocatable))
			g.Images, g.Size, g.opaque = g.Images+1, g.Size+int64(image.Size), g.opaque || image.Opaque
			for _, kernel := range image.Kernels {
				if g.Kernels, g.KernelSize = g.Kernels+1, g.KernelSize+int64(kernel.Size); spills(kernel) {
					g.Spilling++
				}
				if keep != nil {
					g.rows = append(g.rows, row{kernel, e.name})
				}
			}
			if keep != nil {
				keep(g)
			}
		}
	}
}

func (gs groups) sum() (total group) {
	for _, g := range gs {
		total.Size, total.Kernels = total.Size+g.Size, total.Kernels+g.Kernels
	}
	return total
}

func formatName(image fatbin.Image, relocatable bool) string {
	name := map[fatbin.Format]string{
		fatbin.CodeObject: "code object", fatbin.Bitcode: "LLVM bitcode", fatbin.SPIRV: "SPIR-V",
		fatbin.Cubin: "cubin", fatbin.PTX: "PTX", fatbin.LTOIR: "LTO IR", fatbin.Unknown: "unknown",
	}[image.Format]
	if image.Version != "" {
		name += " v" + image.Version
	}
	if image.BuiltFor != "" {
		name += ", built for " + image.BuiltFor
	}
	if relocatable {
		name += ", relocatable"
	}
	return name
}
