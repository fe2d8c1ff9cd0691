// Package inspect describes the device code in a file.
package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/binfmt/onefile"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

const reportVersion = 1

// Report describes a file, or each of the files in a one-file program.
type Report struct {
	Version int     `json:"version"`
	Files   []Entry `json:"files"`
}

// Entry is one file's device code.
type Entry struct {
	Name string `json:"name"`
	*fatbin.File
}

// Files reads the files at paths.
func Files(paths ...string) (*Report, error) {
	report := &Report{Version: reportVersion}
	for _, path := range paths {
		before := len(report.Files)
		if err := fatbin.WithMapped(path, func(data []byte) error { return report.addPacked(path, data) }); err != nil {
			return nil, err
		}
		if len(report.Files) == before {
			file, err := fatbin.Open(path)
			if err != nil {
				return nil, err
			}
			report.Files = append(report.Files, Entry{path, file})
		}
	}
	return report, nil
}

func (r *Report) addPacked(path string, data []byte) error {
	programs, err := onefile.Read(data)
	for _, program := range programs {
		for i, packed := range program.Files {
			file, err := fatbin.Read(packed.Data, nil)
			if i > 0 && errors.Is(err, fatbin.ErrUnknownFormat) {
				continue // such as the index of its code objects
			}
			if err != nil {
				return fmt.Errorf("%s/%s: %w", program.Vendor, packed.Path, err)
			}
			r.Files = append(r.Files, Entry{program.Describe(path, packed.Path), file})
		}
	}
	return err
}

// Style chooses what the text shows.
type Style struct {
	Summary bool // leave out the kernels
	Mangled bool // show symbol names
}

// WriteText prints each file's containers, its code by target, and its kernels.
func (r *Report) WriteText(w io.Writer, style Style) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for i, entry := range r.Files {
		if i > 0 {
			fmt.Fprintln(table)
		}
		entry.write(table, style)
	}
	return table.Flush()
}

func (e Entry) write(w io.Writer, style Style) {
	if len(e.Modules) == 0 {
		fmt.Fprintf(w, "%s: %s without device code\n", e.Name, e.Kind)
		return
	}
	fmt.Fprintf(w, "%s: %s\n", e.Name, e.Kind)
	writeContainers(w, e.Modules)
	groups := groupImages(e.Modules)
	fmt.Fprintln(w, "\n  TARGET\tFORMAT\tIMAGES\tSIZE\tKERNELS")
	for _, g := range groups {
		kernels := fmt.Sprint(len(g.kernels))
		if g.opaque {
			kernels = "unknown"
		}
		fmt.Fprintf(w, "  %s\t%s\t%d\t%s\t%s\n", g.target, g.format, g.images, diag.FormatSize(g.size), kernels)
	}
	for _, g := range groups {
		if !style.Summary && len(g.kernels) > 0 {
			g.writeKernels(w, style)
		}
	}
}

func writeContainers(w io.Writer, modules []fatbin.Module) {
	var names []string
	counts, sizes := map[string]int{}, map[string]int64{}
	for _, m := range modules {
		name := containerName(m)
		if counts[name]++; counts[name] == 1 {
			names = append(names, name)
		}
		sizes[name] += int64(m.Size)
	}
	for _, name := range names {
		fmt.Fprintf(w, "  %d x %s, %s\n", counts[name], name, diag.FormatSize(sizes[name]))
	}
}

func containerName(m fatbin.Module) string {
	name := map[fatbin.Container]string{
		fatbin.OffloadBundle: "offload bundle", fatbin.OffloadBinary: "offload binary",
		fatbin.NVIDIAFatbin: "NVIDIA fat binary", fatbin.Bare: "bare image",
	}[m.Container]
	switch {
	case m.Compression != "":
		name += fmt.Sprintf(" (compressed v%d, %s)", m.Version, m.Compression)
	case m.Version != 0:
		name += fmt.Sprintf(" v%d", m.Version)
	}
	return name
}

// group sums the images of one target and format.
type group struct {
	target, format string
	images         int
	size           int64
	opaque         bool
	kernels        []fatbin.Kernel
}

func groupImages(modules []fatbin.Module) []*group {
	var groups []*group
	for _, m := range modules {
		for _, image := range m.Images {
			format := formatName(image, m.Relocatable)
			at := slices.IndexFunc(groups, func(g *group) bool { return g.target == image.Target && g.format == format })
			if at < 0 {
				at, groups = len(groups), append(groups, &group{target: image.Target, format: format})
			}
			g := groups[at]
			g.images, g.size, g.opaque = g.images+1, g.size+int64(image.Size), g.opaque || image.Opaque
			g.kernels = append(g.kernels, image.Kernels...)
		}
	}
	slices.SortFunc(groups, func(a, b *group) int {
		return cmp.Or(strings.Compare(a.target, b.target), strings.Compare(a.format, b.format))
	})
	return groups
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

func (g *group) writeKernels(w io.Writer, style Style) {
	fmt.Fprintf(w, "\n  %s, %s:\n", g.target, g.format)
	if slices.ContainsFunc(g.kernels, func(k fatbin.Kernel) bool { return k.Resources != nil }) {
		fmt.Fprintln(w, "    VGPRS\tAGPRS\tSGPRS\tLDS\tSCRATCH\tVGPR SPILLS\tSGPR SPILLS\tWAVE\tKERNEL")
	}
	for _, kernel := range g.kernels {
		name := kernel.Name
		if !style.Mangled {
			name = fatbin.Demangle(name)
		}
		if r := kernel.Resources; r != nil {
			name = fmt.Sprintf("%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%s",
				r.VGPRs, r.AGPRs, r.SGPRs, r.LDSBytes, r.ScratchBytes, r.VGPRSpills, r.SGPRSpills, r.WaveSize, name)
		}
		fmt.Fprintf(w, "    %s\n", name)
	}
}
