package inspect

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

// space is what takes the room in some files.
type space struct {
	Version    int         `json:"version"`
	Files      int         `json:"files"`
	FileSize   int64       `json:"file_size"`
	StoredSize int64       `json:"stored_size"` // of the device code, compressed as it is
	Targets    groups      `json:"targets"`
	Kernels    []*template `json:"kernels"`
}

// template sums a kernel's instances, over all targets.
type template struct {
	Name   string `json:"name"`
	Copies int    `json:"copies"`
	Size   int64  `json:"size"`
}

// Space shows the files' device code by target and by kernel, largest first.
func Space(ctx context.Context, w io.Writer, paths []string, o Options) error {
	q, err := newQuery(o)
	if err != nil {
		return err
	}
	s, byName := space{Version: reportVersion, Targets: groups{}}, map[string]*template{}
	err = eachEntry(ctx, paths, func(e entry) error {
		q.narrow(e.File)
		s.add(e, byName)
		return nil
	})
	if err != nil {
		return err
	}
	slices.SortStableFunc(s.Targets, func(a, b *group) int { return cmp.Compare(b.Size, a.Size) })
	s.Kernels = slices.AppendSeq([]*template{}, maps.Values(byName))
	slices.SortFunc(s.Kernels, func(a, b *template) int { return cmp.Or(cmp.Compare(b.Size, a.Size), strings.Compare(a.Name, b.Name)) })
	if o.Top > 0 || !o.Kernels && !o.JSON {
		s.Kernels = s.Kernels[:min(len(s.Kernels), cmp.Or(o.Top, fewKernels))]
	}
	if o.JSON {
		return writeDocument(w, s)
	}
	return withTable(w, func(table io.Writer) { s.write(table, len(byName)) })
}

func (s *space) add(e entry, byName map[string]*template) {
	s.Files, s.FileSize = s.Files+1, s.FileSize+int64(e.size)
	s.Targets.add(e, nil)
	bySymbol := map[string]*template{}
	for _, m := range e.Modules {
		if s.StoredSize += int64(m.Size); e.Kpack != nil {
			s.FileSize += int64(m.Size)
		}
		for _, image := range m.Images {
			for _, kernel := range image.Kernels {
				if kernel.Size == 0 {
					continue
				}
				t := bySymbol[kernel.Name]
				if t == nil {
					name := fatbin.TemplateName(kernel.Name)
					t = cmp.Or(byName[name], &template{Name: name})
					byName[name], bySymbol[kernel.Name] = t, t
				}
				t.Copies, t.Size = t.Copies+1, t.Size+int64(kernel.Size)
			}
		}
	}
}

func (s *space) write(w io.Writer, templates int) {
	share := func(part, whole int64) string { return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(max(whole, 1))) }
	whole := s.Targets.sum().Size
	fmt.Fprintf(w, "Device code takes %s of %s (%s).\n", diag.FormatSize(s.StoredSize), diag.FormatSize(s.FileSize), share(s.StoredSize, s.FileSize))
	fmt.Fprintln(w, "\n  TARGET\tFORMAT\tEXPANDED\tSHARE\tIN KERNELS\tKERNELS")
	for _, g := range s.Targets {
		fmt.Fprintf(w, "  %s\t%s\t%s\t%s\t%s\t%d\n", g.Target, g.Format, diag.FormatSize(g.Size), share(g.Size, whole), diag.FormatSize(g.KernelSize), g.Kernels)
	}
	if templates == 0 {
		return
	}
	fmt.Fprintln(w, "\n  SIZE\tSHARE\tCOPIES\tKERNEL")
	for _, t := range s.Kernels {
		fmt.Fprintf(w, "  %s\t%s\t%d\t%s\n", diag.FormatSize(t.Size), share(t.Size, whole), t.Copies, t.Name)
	}
	if rest := templates - len(s.Kernels); rest > 0 {
		fmt.Fprintf(w, "  and %d more; see --top and --kernels\n", rest)
	}
}
