package inspect

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize/english"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

// manyFiles is the most that get a section each, unasked.
const manyFiles = 20

// section is what is kept of one file.
type section struct {
	name, kind string
	containers []string
	groups     groups
}

// listing keeps each file's kernels while all can be listed, and the first few of all files together.
type listing struct {
	*query
	sections []*section
	total    groups
	listsAll bool
}

// List describes each file's containers, its code by target and its kernels, and sums over many files.
func List(ctx context.Context, w io.Writer, paths []string, o Options) error {
	q, err := newQuery(o)
	if err != nil {
		return err
	}
	if o.JSON {
		return q.writeJSON(ctx, w, paths)
	}
	l := &listing{query: q, listsAll: !o.Summary && o.Top == 0}
	if err := eachEntry(ctx, paths, l.add); err != nil {
		return err
	}
	return withTable(w, l.write)
}

func withTable(w io.Writer, write func(table io.Writer)) error {
	buffered := bufio.NewWriter(w)
	table := tabwriter.NewWriter(buffered, 0, 0, 2, ' ', 0)
	write(table)
	return cmp.Or(table.Flush(), buffered.Flush())
}

func (l *listing) sortRows(g *group) {
	slices.SortStableFunc(g.rows, func(a, b row) int { return l.compare(a.Kernel, b.Kernel) })
}

func (l *listing) add(e entry) error {
	s := &section{name: e.name, kind: e.Kind, containers: describeContainers(e.File)}
	l.narrow(e.File)
	l.total.add(e, func(g *group) {
		if limit := cmp.Or(l.Top, fewKernels); len(g.rows)/2 > limit {
			l.sortRows(g)
			g.rows = g.rows[:limit]
		}
	})
	if l.listsAll = l.listsAll && (l.Kernels || l.total.sum().Kernels <= manyKernels); l.listsAll {
		s.groups.add(e, func(*group) {})
	} else {
		s.groups.add(e, nil)
	}
	l.sections = append(l.sections, s)
	return nil
}

func (l *listing) write(w io.Writer) {
	switch {
	case len(l.sections) == 0:
		fmt.Fprintln(w, "No file there holds device code.")
	case len(l.sections) > manyFiles && !l.Kernels:
		l.listsAll = false
		l.writeFileLines(w)
	default:
		for i, s := range l.sections {
			if i > 0 {
				fmt.Fprintln(w)
			}
			l.writeSection(w, s)
		}
	}
	if len(l.sections) > 1 {
		fmt.Fprintf(w, "\nTotal of %d files:\n", len(l.sections))
		writeGroups(w, l.total)
	}
	if count := l.total.sum().Kernels; !l.listsAll && !l.Summary && count > 0 {
		l.writeFirstKernels(w, count)
	}
}

func (l *listing) writeFileLines(w io.Writer) {
	fmt.Fprintln(w, "SIZE\tKERNELS\tTARGETS\tFILE")
	for _, s := range l.sections {
		if sum := s.groups.sum(); len(s.groups) > 0 && (sum.Kernels > 0 || !l.filtersKernels()) {
			targets := s.groups[0].Target
			if len(s.groups) > 1 {
				targets += fmt.Sprintf(" and %d more", len(s.groups)-1)
			}
			fmt.Fprintf(w, "%s\t%d\t%s\t%s\n", diag.FormatSize(sum.Size), sum.Kernels, targets, s.name)
		}
	}
}

func (l *listing) writeSection(w io.Writer, s *section) {
	if len(s.containers) == 0 {
		fmt.Fprintf(w, "%s: %s without device code\n", s.name, s.kind)
		return
	}
	fmt.Fprintf(w, "%s: %s\n  %s\n", s.name, s.kind, strings.Join(s.containers, "\n  "))
	if len(s.groups) == 0 {
		if l.targets != nil {
			fmt.Fprintf(w, "  no code for %s\n", strings.Join(l.Archs, ", "))
		}
		return
	}
	fmt.Fprintln(w)
	writeGroups(w, s.groups)
	for _, g := range s.groups {
		if l.listsAll && len(g.rows) > 0 {
			if l.Sort != "" {
				l.sortRows(g)
			}
			l.writeKernels(w, g, false)
		}
	}
}

func (l *listing) writeFirstKernels(w io.Writer, count int) {
	if l.Top == 0 && l.Sort == "" && !l.filtersKernels() {
		fmt.Fprintf(w, "\n%d kernels are not listed. Choose some with --name, --spills or --sort, or all with --kernels.\n", count)
		return
	}
	for _, g := range l.total {
		l.sortRows(g)
		if g.rows = g.rows[:min(len(g.rows), cmp.Or(l.Top, fewKernels))]; len(g.rows) > 0 {
			l.writeKernels(w, g, len(l.sections) > 1)
		}
		if rest := g.Kernels - len(g.rows); rest > 0 && l.Top == 0 {
			fmt.Fprintf(w, "    and %d more; see --top and --kernels\n", rest)
		}
	}
}

func writeGroups(w io.Writer, gs groups) {
	fmt.Fprintln(w, "  TARGET\tFORMAT\tIMAGES\tSIZE\tKERNELS\tSPILLING")
	for _, g := range gs {
		kernels, spilling := fmt.Sprint(g.Kernels), fmt.Sprint(g.Spilling)
		if g.opaque {
			kernels = "unknown"
		}
		if !strings.HasPrefix(g.Format, "code object") {
			spilling = "-"
		}
		fmt.Fprintf(w, "  %s\t%s\t%d\t%s\t%s\t%s\n", g.Target, g.Format, g.Images, diag.FormatSize(g.Size), kernels, spilling)
	}
}

func (l *listing) writeKernels(w io.Writer, g *group, withFiles bool) {
	fmt.Fprintf(w, "\n  %s, %s:\n", g.Target, g.Format)
	hasResources := slices.ContainsFunc(g.rows, func(r row) bool { return r.Resources != nil })
	if hasResources {
		fmt.Fprintln(w, "    VGPRS\tAGPRS\tSGPRS\tLDS\tSCRATCH\tVGPR SPILLS\tSGPR SPILLS\tWAVE\tSIZE\tKERNEL")
	} else if g.KernelSize > 0 {
		fmt.Fprintln(w, "    SIZE\tKERNEL")
	}
	for _, kernel := range g.rows {
		line := l.display(kernel.Name)
		if withFiles {
			line += "  in " + kernel.file
		}
		if hasResources || g.KernelSize > 0 {
			line = fmt.Sprintf("%d\t%s", kernel.Size, line)
		}
		if r := cmp.Or(kernel.Resources, &noResources); hasResources {
			line = fmt.Sprintf("%d\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t%s",
				r.VGPRs, r.AGPRs, r.SGPRs, r.LDSBytes, r.ScratchBytes, r.VGPRSpills, r.SGPRSpills, r.WaveSize, line)
		}
		fmt.Fprintf(w, "    %s\n", line)
	}
}

func describeContainers(file *fatbin.File) (lines []string) {
	var names []string
	counts, sizes := map[string]int{}, map[string]int64{}
	for _, m := range file.Modules {
		name := containerName(m)
		if counts[name]++; counts[name] == 1 {
			names = append(names, name)
		}
		sizes[name] += int64(m.Size)
	}
	for _, name := range names {
		lines = append(lines, fmt.Sprintf("%d x %s, %s", counts[name], name, diag.FormatSize(sizes[name])))
	}
	if ref := file.Kpack; ref != nil {
		lines = append(lines, fmt.Sprintf("%s found at %s", english.Plural(len(ref.Archives), "archive", ""), strings.Join(ref.SearchPaths, ", ")))
	}
	return lines
}

func containerName(m fatbin.Module) string {
	name := map[fatbin.Container]string{
		fatbin.OffloadBundle: "offload bundle", fatbin.OffloadBinary: "offload binary",
		fatbin.NVIDIAFatbin: "NVIDIA fat binary", fatbin.Bare: "bare image", fatbin.Kpack: "module in kpack archives",
	}[m.Container]
	switch {
	case m.Compression != "":
		name += fmt.Sprintf(" (compressed v%d, %s)", m.Version, m.Compression)
	case m.Version != 0:
		name += fmt.Sprintf(" v%d", m.Version)
	}
	return name
}
