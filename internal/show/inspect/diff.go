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

// diff is how two files' kernels differ.
type diff struct {
	Version        int      `json:"version"`
	Same           bool     `json:"same"`
	Unchanged      int      `json:"unchanged"`
	AddedTargets   []string `json:"added_targets,omitempty"`
	RemovedTargets []string `json:"removed_targets,omitempty"`
	Changes        []change `json:"changes"`
}

// change is a kernel that differs. Old is nil for one that was added, and New for one that was removed.
type change struct {
	Target string         `json:"target"`
	Old    *fatbin.Kernel `json:"old,omitempty"`
	New    *fatbin.Kernel `json:"new,omitempty"`
}

func (c change) kernel() *fatbin.Kernel { return cmp.Or(c.New, c.Old) }

func (c change) growth(f figure) int64 {
	if c.Old == nil || c.New == nil {
		return 0
	}
	return int64(f.read(*c.New) - f.read(*c.Old))
}

// side holds kernels by target, and by a name that is the same in every build.
type side map[string]map[string]*fatbin.Kernel

// Diff shows the kernels that differ between two files or folders. As diff(1),
// it leads to exit status 1 if there are any, and 2 if it cannot tell.
func Diff(ctx context.Context, w io.Writer, oldPath, newPath string, o Options) error {
	onlySpills := o.Spills
	o.Spills = false // a kernel that has stopped spilling is a change, not a removal
	q, err := newQuery(o)
	if err != nil {
		return err
	}
	var sides [2]side
	for i, path := range []string{oldPath, newPath} {
		if sides[i], err = q.readSide(ctx, path); err != nil {
			return diag.Usage(err)
		}
	}
	if len(sides[0])+len(sides[1]) == 0 {
		return diag.Usagef("neither %s nor %s holds such device code, so there is nothing to compare", oldPath, newPath)
	}
	d := compareSides(sides[0], sides[1])
	d.Changes = slices.DeleteFunc(d.Changes, func(c change) bool {
		return onlySpills && (c.Old == nil || !spills(*c.Old)) && (c.New == nil || !spills(*c.New)) ||
			o.Worse && !slices.ContainsFunc(figures, func(f figure) bool { return c.growth(f) > 0 && (q.order == nil || f.key == q.order.key) })
	})
	if o.Worse {
		d.AddedTargets = nil
	}
	if q.order != nil {
		slices.SortStableFunc(d.Changes, func(a, b change) int { return cmp.Compare(b.growth(*q.order), a.growth(*q.order)) })
	}
	if d.Same = len(d.Changes)+len(d.AddedTargets)+len(d.RemovedTargets) == 0; o.JSON {
		err = writeDocument(w, d)
	} else {
		err = withTable(w, func(table io.Writer) { d.write(table, q) })
	}
	if err == nil && !d.Same {
		return diag.Exit(1)
	}
	return err
}

func (q *query) readSide(ctx context.Context, path string) (side, error) {
	s := side{}
	return s, eachEntry(ctx, []string{path}, func(e entry) error {
		q.narrow(e.File)
		for _, m := range e.Modules {
			for _, image := range m.Images {
				if s[image.Target] == nil {
					s[image.Target] = map[string]*fatbin.Kernel{}
				}
				for i, kernel := range image.Kernels {
					name := fatbin.WithoutUnit(kernel.Name)
					s[image.Target][name] = larger(s[image.Target][name], &image.Kernels[i])
				}
			}
		}
		return nil
	})
}

// larger merges two modules' kernels of one name, as static kernels and templates are, by the larger of each figure.
func larger(a, b *fatbin.Kernel) *fatbin.Kernel {
	if a == nil {
		return b
	}
	if a.Size = max(a.Size, b.Size); a.Resources == nil || b.Resources == nil {
		a.Resources = cmp.Or(a.Resources, b.Resources)
		return a
	}
	x, y := a.Resources, b.Resources
	x.VGPRs, x.AGPRs, x.SGPRs = max(x.VGPRs, y.VGPRs), max(x.AGPRs, y.AGPRs), max(x.SGPRs, y.SGPRs)
	x.LDSBytes, x.ScratchBytes = max(x.LDSBytes, y.LDSBytes), max(x.ScratchBytes, y.ScratchBytes)
	x.VGPRSpills, x.SGPRSpills = max(x.VGPRSpills, y.VGPRSpills), max(x.SGPRSpills, y.SGPRSpills)
	return a
}

func keysOfBoth[V any](a, b map[string]V) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}

func compareSides(before, after side) *diff {
	d := &diff{Version: reportVersion, Changes: []change{}}
	for _, target := range keysOfBoth(before, after) {
		switch {
		case before[target] == nil:
			d.AddedTargets = append(d.AddedTargets, target)
		case after[target] == nil:
			d.RemovedTargets = append(d.RemovedTargets, target)
		default:
			for _, name := range keysOfBoth(before[target], after[target]) {
				c := change{target, before[target][name], after[target][name]}
				if c.Old == nil || c.New == nil || c.describe() != "" {
					d.Changes = append(d.Changes, c)
				} else {
					d.Unchanged++
				}
			}
		}
	}
	return d
}

func (c change) describe() string {
	switch {
	case c.Old == nil:
		return "added"
	case c.New == nil:
		return "removed"
	}
	var parts []string
	for _, f := range figures {
		if c.growth(f) != 0 {
			parts = append(parts, fmt.Sprintf("%s %d -> %d", f.key, f.read(*c.Old), f.read(*c.New)))
		}
	}
	return strings.Join(parts, ", ")
}

func (d *diff) write(w io.Writer, q *query) {
	for _, target := range d.RemovedTargets {
		fmt.Fprintf(w, "%s: target removed\n", target)
	}
	for _, target := range d.AddedTargets {
		fmt.Fprintf(w, "%s: target added\n", target)
	}
	shown := len(d.Changes)
	switch {
	case q.Summary:
		shown = 0
	case q.Top > 0:
		shown = min(shown, q.Top)
	case shown > manyKernels && !q.Kernels:
		shown = fewKernels
	}
	for _, c := range d.Changes[:shown] {
		fmt.Fprintf(w, "%s: %s\n    %s\n", c.Target, q.display(c.kernel().Name), c.describe())
	}
	if rest := len(d.Changes) - shown; rest > 0 && !q.Summary {
		fmt.Fprintf(w, "and %d more; see --top and --kernels\n", rest)
	}
	var added, removed int
	for _, c := range d.Changes {
		if c.Old == nil {
			added++
		} else if c.New == nil {
			removed++
		}
	}
	fmt.Fprintf(w, "Kernels: %d changed, %d added, %d removed, %d the same\n", len(d.Changes)-added-removed, added, removed, d.Unchanged)
}
