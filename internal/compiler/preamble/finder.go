package preamble

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// Search is where a compile looks for headers.
type Search struct {
	Project []string // the folders of -I
	Others  []string
}

// SearchOf reads the folders from a command line.
func SearchOf(line cmdline.Line) (search Search) {
	for _, dir := range line.With(cmdline.HeaderDir) {
		if dir.Name == "-I" && !slices.Contains(search.Project, dir.Value) {
			search.Project = append(search.Project, dir.Value)
		} else if dir.Name != "-I" && !slices.Contains(search.Others, dir.Value) {
			search.Others = append(search.Others, dir.Value)
		}
	}
	return search
}

// Finder chooses preambles during one build. It is safe for concurrent use.
type Finder struct {
	view *files.View
	abs  func(path string) string

	files  sync.Map // content digest to *file
	counts sync.Map // folder and search to a func() *neighbours
}

// NewFinder returns a finder. abs turns a path as the compiler gets it into one to open.
func NewFinder(view *files.View, abs func(string) string) *Finder {
	return &Finder{view: view, abs: abs}
}

func (f *Finder) exists(path string) bool { return f.view.Exists(f.abs(path)) }

// load returns the text that the build's keys know the file by, or nil.
func (f *Finder) load(path string) *file {
	digest, err := f.view.Digest(f.abs(path))
	if err != nil {
		return nil
	}
	known, ok := f.files.Load(digest)
	if !ok {
		text, err := os.ReadFile(f.abs(path))
		if err != nil || cache.Sum(text) != digest {
			return nil
		}
		known, _ = f.files.LoadOrStore(digest, parse(text))
	}
	return known.(*file)
}

// neighbours is a sample of the sources in one folder.
type neighbours struct {
	names []string
	share map[cache.Digest]int // how many of them have a cut
}

// sampled is enough neighbours to tell what most of them share. Each launcher reads them anew.
const sampled = 24

// Choose returns the preamble that spares this source and those beside it the most work, or nil.
// The choice changes no result, so it may follow from files that are not being built. A source that is
// built for many values of some macros is its own neighbour, up to the first step that may need one.
func (f *Finder) Choose(source string, search Search, varying ...string) *Preamble {
	cuts := f.cutsOf(source, search)
	if cuts == nil {
		return nil
	}
	if len(varying) > 0 {
		return beforeUseOf(varying, cuts).preamble()
	}
	near := f.neighboursOf(source, search)
	self := 0
	if slices.Contains(near.names, filepath.Base(source)) {
		self = 1
	}
	others := func(c cut) int { return near.share[c.identity] - self }
	if len(near.names) == self {
		return cuts[len(cuts)-1].preamble() // a source that is alone takes all that it can, for its next edit
	}
	// Each further snapshot parses everything again and takes memory, so a little more text is not worth many sharers.
	spared := func(c cut) int { return others(c) * c.bytes }
	most := 1
	for _, c := range cuts[1:] {
		most = max(most, spared(c))
	}
	for _, c := range slices.Backward(cuts[1:]) {
		if 4*spared(c) >= 3*most {
			return c.preamble()
		}
	}
	return cuts[0].preamble() // still the compiler's own headers, and the forced ones
}

// beforeUseOf guesses that only angled includes, of libraries, have no use for the macros.
func beforeUseOf(macros []string, cuts []cut) (last cut) {
	mayUse := func(step Step) bool {
		return strings.Contains(step.Text, `"`) || slices.ContainsFunc(macros, func(name string) bool { return strings.Contains(step.Text, name) })
	}
	for _, c := range cuts {
		if !slices.ContainsFunc(c.steps, mayUse) {
			last = c
		}
	}
	return last
}

func (f *Finder) neighboursOf(source string, search Search) *neighbours {
	dir, ending := strings.TrimSuffix(source, filepath.Base(source)), filepath.Ext(source)
	key := string(files.EncodeFields(slices.Concat([]string{dir, ending}, search.Project, search.Others)))
	get, _ := f.counts.LoadOrStore(key, sync.OnceValue(func() *neighbours {
		// Through a view of their own, or the build would come to depend on them.
		aside := NewFinder(files.Open(""), f.abs)
		names := slices.DeleteFunc(aside.view.List(f.abs(includes.DirOf(source))), func(name string) bool { return filepath.Ext(name) != ending })
		near := &neighbours{share: map[cache.Digest]int{}}
		for i := range min(sampled, len(names)) {
			name := names[i*len(names)/min(sampled, len(names))]
			near.names = append(near.names, name)
			counted := map[cache.Digest]bool{}
			for _, c := range aside.cutsOf(dir+name, search) {
				if !counted[c.identity] {
					counted[c.identity] = true
					near.share[c.identity]++
				}
			}
		}
		return near
	}))
	return get.(func() *neighbours)()
}
