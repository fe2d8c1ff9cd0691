package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

const (
	// manyKernels is the most that are listed unasked. Beyond it, a filter or an order shows fewKernels.
	manyKernels = 500
	fewKernels  = 20
)

// Options chooses the code that is described, and how.
type Options struct {
	Archs  []string // lists of archs, target IDs or products
	Name   string   // a regular expression
	Spills bool     // only kernels that spill
	Sort   string   // one of SortKeys
	Top    int      // at most so many kernels a target; 0 for no limit

	Summary bool // leave out the kernels
	Kernels bool // list them however many there are
	Mangled bool // show symbol names
	Worse   bool // in a diff, only kernels with a figure that grew
	JSON    bool
}

// figure is a number that kernels are compared by.
type figure struct {
	key string
	of  func(size int, r *fatbin.Resources) uint64
}

var figures = []figure{
	{"vgprs", func(_ int, r *fatbin.Resources) uint64 { return r.VGPRs }},
	{"agprs", func(_ int, r *fatbin.Resources) uint64 { return r.AGPRs }},
	{"sgprs", func(_ int, r *fatbin.Resources) uint64 { return r.SGPRs }},
	{"lds", func(_ int, r *fatbin.Resources) uint64 { return r.LDSBytes }},
	{"scratch", func(_ int, r *fatbin.Resources) uint64 { return r.ScratchBytes }},
	{"spills", func(_ int, r *fatbin.Resources) uint64 { return r.VGPRSpills + r.SGPRSpills }},
	{"size", func(size int, _ *fatbin.Resources) uint64 { return uint64(size) }},
}

var noResources fatbin.Resources

func (f figure) read(k fatbin.Kernel) uint64 { return f.of(k.Size, cmp.Or(k.Resources, &noResources)) }

func spills(k fatbin.Kernel) bool {
	return k.Resources != nil && k.Resources.VGPRSpills+k.Resources.SGPRSpills > 0
}

// SortKeys lists what kernels can be sorted by.
func SortKeys() []string {
	keys := []string{"name"}
	for _, f := range figures {
		keys = append(keys, f.key)
	}
	return keys
}

// query is Options, checked.
type query struct {
	Options
	targets []gpu.Target
	name    *regexp.Regexp
	order   *figure // nil for the name
	matches map[string]bool
}

func newQuery(o Options) (*query, error) {
	q := &query{Options: o}
	if o.Top < 0 {
		return nil, diag.Usagef("--top %d: the number of kernels cannot be negative", o.Top)
	}
	for _, name := range gpu.SplitList(strings.Join(o.Archs, ",")) {
		selection, err := gpu.Resolve([]string{name}, nil, nil, nil)
		if err == nil && selection.Targets == nil {
			err = fmt.Errorf("name an arch or a product in place of %q", name)
		}
		if err != nil {
			return nil, diag.Usagef("--arch: %w", err)
		}
		q.targets = append(q.targets, selection.Targets...)
	}
	if o.Name != "" {
		var err error
		if q.name, err = regexp.Compile(o.Name); err != nil {
			bad := &syntax.Error{}
			errors.As(err, &bad)
			return nil, diag.Usagef("--name takes a regular expression, and %q is none: %s; a backslash makes a sign plain", o.Name, bad.Code)
		}
	}
	if at := slices.IndexFunc(figures, func(f figure) bool { return strings.EqualFold(f.key, o.Sort) }); at >= 0 {
		q.order = &figures[at]
	} else if o.Sort != "" && o.Sort != "name" {
		return nil, diag.Usagef("--sort takes one of %s, not %q", strings.Join(SortKeys(), ", "), o.Sort)
	}
	return q, nil
}

func (q *query) filtersKernels() bool { return q.name != nil || q.Spills }

// takesTarget takes gfx90a for gfx90a:xnack- too, but not the other way round.
func (q *query) takesTarget(name string) bool {
	held, _ := gpu.ParseTarget(name)
	return q.targets == nil || slices.ContainsFunc(q.targets, func(t gpu.Target) bool {
		return t.Processor == held.Processor && cmp.Or(t.XNACK, held.XNACK) == held.XNACK && cmp.Or(t.SRAMECC, held.SRAMECC) == held.SRAMECC
	})
}

func (q *query) takesName(symbol string) bool {
	if q.name == nil {
		return true
	}
	match, known := q.matches[symbol]
	if !known {
		match = q.name.MatchString(q.display(symbol)) || symbol == q.Name
		q.matches[symbol] = match
	}
	return match
}

// narrow drops the images and kernels that the filters do not take.
func (q *query) narrow(file *fatbin.File) {
	q.matches = map[string]bool{}
	for i := range file.Modules {
		m := &file.Modules[i]
		m.Images = slices.DeleteFunc(m.Images, func(image fatbin.Image) bool { return !q.takesTarget(image.Target) })
		for j := range m.Images {
			image := &m.Images[j]
			image.Kernels = slices.DeleteFunc(image.Kernels, func(k fatbin.Kernel) bool { return q.Spills && !spills(k) || !q.takesName(k.Name) })
		}
	}
}

// compare puts the largest figure first.
func (q *query) compare(a, b fatbin.Kernel) int {
	if q.order == nil {
		return strings.Compare(a.Name, b.Name)
	}
	return cmp.Or(cmp.Compare(q.order.read(b), q.order.read(a)), strings.Compare(a.Name, b.Name))
}

func (q *query) display(symbol string) string {
	if q.Mangled {
		return symbol
	}
	return fatbin.Demangle(symbol)
}
