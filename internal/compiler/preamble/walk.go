package preamble

import (
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// file is what a walk needs of a source or header.
type file struct {
	text []byte
	// asSource and asHeader are its leading directives, in steps. A header's come after its guard.
	asSource, asHeader [][]includes.Placed
	guard              string
	guarded            bool
}

func parse(text []byte) *file {
	leading := includes.Leading(text)
	guard, once, opening := includes.Guard(text)
	return &file{text, inSteps(leading), inSteps(leading[min(opening, len(leading)):]), guard, once || guard != ""}
}

// inSteps groups directives as far as each means the same in another file of the same folder.
func inSteps(directives []includes.Placed) (steps [][]includes.Placed) {
	depth, start := 0, 0
	for i, d := range directives {
		if depth += d.Nesting(); !isMovable(d) || depth < 0 || depth == 0 && strings.HasPrefix(d.Directive, "el") {
			break
		}
		if depth == 0 {
			steps, start = append(steps, directives[start:i+1]), i+1
		}
	}
	return steps
}

func isMovable(d includes.Placed) bool {
	switch d.Directive {
	case "include":
		header, literal := includes.ParseHeader(d.Text)
		return literal && len(d.Text) == len(header.Name)+2
	case "define", "undef", "ifdef", "ifndef", "else", "endif":
		return true
	case "if", "elif":
		return !strings.Contains(d.Text, "__LINE__") && !strings.Contains(d.Text, "__FILE") && !strings.Contains(d.Text, "__has_include_next")
	}
	return false
}

// cut is a place at which a preamble can end.
type cut struct {
	identity cache.Digest // of the steps
	steps    []Step
	open     []position
	included []uint64 // the inodes of the headers that the steps name
	repeated []string // as in Preamble
	bytes    int      // a guess at how much a compiler has read by then
}

// What the compiler's own headers count for, and one that the walk does not enter: a standard one, or another library's.
const compilerBytes, standardBytes, libraryBytes = 1 << 20, 100 << 10, 2 << 20

var standardHeader = lazyregexp.New(`^<(sys/)?[a-z_]+(\.h)?>$`)

// position is which steps of a file are taken.
type position struct {
	path  string
	file  *file
	taken [][]includes.Placed
	// defined is as in Opened.
	defined []string
}

// maxEntered bounds the work for one source.
const maxEntered = 48

type walk struct {
	*Finder
	search  Search
	dir     string // the source's
	entered []*file
	cuts    []cut
	bytes   int
	outside []string // the includes that were not entered
}

// cutsOf lists a source's cuts in the order in which a compiler would pass them. The first has no step.
func (f *Finder) cutsOf(source string, search Search) []cut {
	main := f.load(source)
	if main == nil {
		return nil
	}
	w := &walk{Finder: f, search: search, dir: includes.DirOf(source), entered: []*file{main}, bytes: compilerBytes}
	start := cut{open: []position{{path: source, file: main}}, bytes: compilerBytes}
	w.cuts = []cut{start}
	w.enter(start, main.asSource, nil)
	return w.cuts
}

func (w *walk) enter(at cut, steps [][]includes.Placed, from []Place) {
	last := len(at.open) - 1
	here := at.open[last]
	for _, directives := range steps {
		path, header := w.resolve(here.path, directives)
		var inode uint64
		if header != nil {
			inode = w.view.Inode(w.abs(path))
		}
		// Where each header includes one config.h first, sources would else differ in how often they do.
		if header != nil && header.guarded && slices.Contains(at.included, inode) {
			if header.guard != "" && !slices.Contains(at.repeated, header.guard) {
				at.repeated = append(slices.Clone(at.repeated), header.guard)
			}
			continue
		}
		// A header without a guard may be read again, and must then be whole.
		stays := last > 0 && !here.file.guarded
		if header != nil && !slices.Contains(w.entered, header) && len(w.entered) < maxEntered {
			w.entered = append(w.entered, header)
			inside := at
			inside.open = append(slices.Clone(at.open), position{path: path, file: header})
			w.enter(inside, header.asHeader, append(slices.Clone(from), Place{here.path, directives[0].Number}))
			w.bytes += len(header.text)
		} else if !slices.Contains(w.entered, header) {
			w.passOver(directives)
		}
		if stays && (header == nil || !header.guarded) {
			return
		}
		if here.taken = append(slices.Clone(here.taken), directives); stays && header.guard != "" {
			here.defined = append(slices.Clone(here.defined), header.guard)
		}
		step := w.stepOf(here.path, directives, from)
		at = cut{
			identity: cache.Sum(append(at.identity[:], step.identity()...)),
			steps:    append(slices.Clone(at.steps), step),
			open:     append(slices.Clone(at.open[:last]), here),
			included: append(slices.Clone(at.included), inode), repeated: at.repeated, bytes: w.bytes,
		}
		w.cuts = append(w.cuts, at)
	}
}

func (w *walk) passOver(directives []includes.Placed) {
	for _, d := range directives {
		if d.Directive == "include" && !slices.Contains(w.outside, d.Text) {
			w.outside = append(w.outside, d.Text)
			w.bytes += map[bool]int{true: standardBytes, false: libraryBytes}[standardHeader.MatchString(d.Text)]
		}
	}
}

func (w *walk) stepOf(path string, directives []includes.Placed, from []Place) Step {
	step := Step{Dir: w.dir, IncludedFrom: from, File: path}
	for _, d := range directives {
		step.Text, step.Lines = step.Text+"#"+d.Directive+" "+d.Text+"\n", append(step.Lines, d.Number)
		if d.Directive != "define" && strings.Contains(d.Text, `"`) || strings.Contains(d.Text, "__has_include") {
			step.Dir = includes.DirOf(path)
		}
	}
	return step
}

// resolve finds the header that a step includes, if it is one of the project's and the order of the search cannot matter.
func (w *walk) resolve(includer string, directives []includes.Placed) (string, *file) {
	if len(directives) != 1 || directives[0].Directive != "include" {
		return "", nil
	}
	header, _ := includes.ParseHeader(directives[0].Text)
	if strings.HasPrefix(header.Name, "/") {
		return header.Name, w.load(header.Name)
	}
	if beside := includes.DirOf(includer) + "/" + header.Name; header.Quoted && w.exists(beside) {
		return beside, w.load(beside)
	}
	var found []string
	for i, dir := range slices.Concat(w.search.Project, w.search.Others) {
		if path := strings.TrimRight(dir, "/") + "/" + header.Name; w.exists(path) {
			if i >= len(w.search.Project) {
				return "", nil
			}
			found = append(found, path)
		} else if i == len(w.search.Project)-1 && found == nil {
			break
		}
	}
	if len(found) != 1 {
		return "", nil
	}
	return found[0], w.load(found[0])
}

func (c cut) preamble() *Preamble {
	p := &Preamble{Steps: c.steps, Repeated: c.repeated}
	for i, at := range c.open {
		opened := Opened{Path: at.path, Text: at.file.text, Defined: at.defined}
		if i == 0 || at.file.guarded {
			opened.Rest = blanked(at.file.text, slices.Concat(at.taken...))
		}
		if i > 0 {
			opened.Guard = at.file.guard
		}
		p.Open = append(p.Open, opened)
	}
	return p
}
