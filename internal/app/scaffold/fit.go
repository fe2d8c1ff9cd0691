package scaffold

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/internal/sys/sourcetree"
	"github.com/hipbuild/hipbuild/manifest"
)

// fitSources makes an executable of each main, and a library of what they share.
func (d *draft) fitSources(dir string) error {
	units, err := scan(dir)
	if err != nil || len(units) == 0 {
		return err
	}
	var mains, others []*unit
	for _, u := range units {
		switch {
		case u.language == "" || u.included:
		case mainFunction.MatchString(u.code):
			mains = append(mains, u)
		default:
			others = append(others, u)
		}
	}
	if len(mains)+len(others) == 0 {
		d.targets = []*target{{name: d.name, kind: manifest.Headers, includes: publicFolders(units, []string{"."})}}
		return nil
	}
	own, shared := divide(mains, others)
	f := fitter{units: units, taken: map[string]bool{}, rdc: needsRDC(units)}
	for _, main := range mains {
		t := f.target(programName(main, d.name, len(mains)), manifest.Executable, own[main])
		t.isTest = len(mains) > 1 && testName.MatchString(main.path)
		d.targets = append(d.targets, t)
	}
	if len(shared) > 0 {
		name := d.name
		if len(mains) > 0 {
			name += "-common"
		}
		library := f.target(name, manifest.Static, shared)
		library.includes = publicFolders(units, library.includes)
		for _, t := range d.targets {
			t.deps = []string{library.name}
		}
		d.targets = append([]*target{library}, d.targets...)
	}
	if slices.ContainsFunc(units, func(u *unit) bool { return slices.ContainsFunc(u.foreign, cxx20Header.MatchString) }) {
		d.std = "c++20"
	}
	if exists(dir, "Makefile") || exists(dir, "makefile") || exists(dir, "GNUmakefile") {
		d.notes = append(d.notes, "the Makefile was not read: put its -D flags in `defines` and its -l flags in `libs`")
	}
	d.noteLostHeaders(units)
	return nil
}

func (d *draft) noteLostHeaders(units []*unit) {
	var lost []string
	for _, u := range units {
		lost = append(lost, u.lost...)
	}
	const shown = 5
	if lost = sortedSet(lost); len(lost) > shown {
		lost = append(lost[:shown], "...")
	}
	if len(lost) > 0 {
		d.notes = append(d.notes, "these headers are not in the folder, and may need theirs in `includes`: "+strings.Join(lost, ", "))
	}
}

var (
	testName    = lazyregexp.New(`(?i)(^|[/_-])tests?[/_.-]`)
	cxx20Header = lazyregexp.New(`^(concepts|span|ranges|numbers|bit|compare|format|source_location)$`)
	rocmLibrary = lazyregexp.New(`^(?:\w+/)?((?:hip|roc)(?:blas|blaslt|fft|rand|sparse|solver)|hiprtc|rccl)\.h$`)
)

// divide gives a program the sources of the folder in which it is alone, unless
// that is the top or src, whose sources the other programs are likely to need.
func divide(mains, others []*unit) (own map[*unit][]*unit, shared []*unit) {
	own = map[*unit][]*unit{}
	byFolder := map[string][]*unit{}
	for _, main := range mains {
		own[main] = []*unit{main}
		byFolder[path.Dir(main.path)] = append(byFolder[path.Dir(main.path)], main)
	}
	for _, u := range others {
		dir := path.Dir(u.path)
		for dir != "." && byFolder[dir] == nil {
			dir = path.Dir(dir)
		}
		switch near := byFolder[dir]; {
		case len(mains) == 1:
			own[mains[0]] = append(own[mains[0]], u)
		case len(near) == 1 && dir != "." && dir != "src":
			own[near[0]] = append(own[near[0]], u)
		default:
			shared = append(shared, u)
		}
	}
	return own, shared
}

func programName(main *unit, project string, programs int) string {
	name, _, _ := strings.Cut(path.Base(main.path), ".")
	if name == "main" {
		name = path.Base(path.Dir(main.path))
	}
	if programs == 1 || name == "." || name == "src" {
		return project
	}
	return identifier(name)
}

func publicFolders(units []*unit, otherwise []string) []string {
	if !slices.ContainsFunc(units, func(u *unit) bool { return strings.HasPrefix(u.path, "include/") }) {
		return otherwise
	}
	return append([]string{"include"}, slices.DeleteFunc(otherwise, func(dir string) bool { return dir == "include" || dir == "." })...)
}

type fitter struct {
	units []*unit
	taken map[string]bool
	rdc   bool
}

func (f fitter) target(name string, kind manifest.Kind, sources []*unit) *target {
	t := &target{name: name, kind: kind, sources: f.patterns(sources), rdc: f.rdc}
	for n := 2; f.taken[t.name]; n++ {
		t.name = fmt.Sprintf("%s-%d", name, n)
	}
	f.taken[t.name] = true
	all := closure(sources...)
	t.openmp = anyMatches(openMP, all)
	t.hip = hasKernelsInCXX(sources)
	for _, u := range all {
		t.includes = append(t.includes, u.folders...)
		for _, header := range u.foreign {
			if library := rocmLibrary.FindStringSubmatch(header); library != nil {
				t.libs = append(t.libs, library[1])
			} else if header == "mpi.h" {
				t.packages = []string{"mpi"}
			}
		}
	}
	t.includes, t.libs = sortedSet(t.includes), sortedSet(t.libs)
	return t
}

func hasKernelsInCXX(sources []*unit) bool {
	cxx := slices.DeleteFunc(slices.Clone(sources), func(u *unit) bool { return u.language != sourcetree.CXX })
	return anyMatches(deviceCode, closure(cxx...))
}

func sortedSet(items []string) []string { return slices.Compact(slices.Sorted(slices.Values(items))) }

// patterns names sources by a wildcard wherever that matches these and no others.
func (f fitter) patterns(sources []*unit) []string {
	wildcard := func(u *unit) string { return path.Join(path.Dir(u.path), "*"+path.Ext(u.path)) }
	all, mine := map[string]int{}, map[string][]string{}
	for _, u := range f.units {
		all[wildcard(u)]++
	}
	for _, u := range sources {
		mine[wildcard(u)] = append(mine[wildcard(u)], u.path)
	}
	var patterns []string
	for _, pattern := range slices.Sorted(maps.Keys(mine)) {
		if files := mine[pattern]; len(files) > 1 && len(files) == all[pattern] {
			patterns = append(patterns, pattern)
		} else {
			patterns = append(patterns, files...)
		}
	}
	return sortedSet(patterns)
}

var (
	cmakeComment  = lazyregexp.New(`(?m)#.*$`)
	cmakeProject  = lazyregexp.New(`(?i)\bproject\s*\(\s*"?([\w.+-]+)`)
	cmakeKnowsGPU = lazyregexp.New(`(?i:project|enable_language)\s*\([^)]*\s(HIP|CUDA)\b|(?i:enable_language)\s*\(\s*(HIP|\$)|\bLANGUAGE\s+(HIP|\$)|hip::device`)
	cmakeKnowsRDC = lazyregexp.New(`-fgpu-rdc|-rdc=true|CUDA_SEPARABLE_COMPILATION`)
)

// fitCMake tells the projects that expect hipcc as their C++ compiler from the rest.
func (d *draft) fitCMake(dir string) error {
	tree := sourcetree.New(dir, "")
	paths, err := tree.Glob("**/{CMakeLists.txt,*.cmake}")
	if err != nil {
		return err
	}
	var all strings.Builder
	for _, name := range paths {
		data, err := os.ReadFile(tree.Abs(name))
		if err != nil {
			return err
		}
		text := cmakeComment.ReplaceAllString(string(data), "")
		if project := cmakeProject.FindStringSubmatch(text); project != nil && name == "CMakeLists.txt" {
			d.name = identifier(project[1])
		}
		all.WriteString(text)
	}
	d.cmake = &cmakeTable{}
	if known, err := d.fitKnownProjects(all.String()); known || err != nil {
		return err
	}
	units, err := scan(dir)
	if err != nil {
		return err
	}
	d.cmake.rdc = !cmakeKnowsRDC.MatchString(all.String()) && needsRDC(units)
	if !cmakeKnowsGPU.MatchString(all.String()) && hasKernelsInCXX(units) {
		d.cmake.cxx = "hip"
	}
	return nil
}
