package manifest

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/sourcetree"
)

// Source is a file to compile.
type Source struct {
	Path     string
	Language string // "c", "c++" or "hip"
}

// Sources expands a target's patterns for a vendor, sorted, without entering buildDir.
// The outputs of generators match whether or not they exist yet.
func (p *Project) Sources(t *Target, vendor, buildDir string) ([]Source, error) {
	lists, err := t.For(vendor)
	if err != nil {
		return nil, err
	}
	f := p.newFinder(buildDir)
	found := map[string]string{} // the pattern that found each file
	for _, pattern := range lists.Sources {
		files, err := f.sources(pattern, t.At.Key("sources").Item(pattern))
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			found[file] = pattern
		}
	}
	for _, pattern := range lists.Exclude {
		if _, err := f.find(pattern, t.At.Key("exclude").Item(pattern), sourcetree.IsPattern(pattern)); err != nil {
			return nil, err
		}
		matches := matcher(pattern)
		maps.DeleteFunc(found, func(file, _ string) bool { return matches(file) || strings.HasPrefix(file, pattern+"/") })
	}
	if len(found) == 0 && len(lists.Sources) > 0 {
		return nil, t.At.Key("sources").Errorf("check exclude, and that not only headers are listed", "no source of %q is left to compile", t.Name)
	}

	var needed map[string]bool
	sources := make([]Source, 0, len(found))
	for _, file := range slices.Sorted(maps.Keys(found)) {
		if g := f.generated[file]; g != nil {
			if needed == nil {
				needed = p.reachable(t.Name, vendor, map[string]bool{})
			}
			if !needed[g.Name] {
				return nil, t.At.Key("sources").Item(found[file]).Errorf(fmt.Sprintf("add %q to deps, or exclude the file", g.Name),
					"%s is made by the generator %q, which %q does not depend on", file, g.Name, t.Name)
			}
		}
		language := sourcetree.Language(file)
		if t.HIP && language == sourcetree.CXX {
			language = sourcetree.HIP
		}
		sources = append(sources, Source{Path: file, Language: language})
	}
	return sources, nil
}

// Inputs expands a generator's input patterns likewise. Its own outputs are left out.
func (p *Project) Inputs(g *Generator, buildDir string) ([]string, error) {
	if g.Err != nil {
		return nil, g.Err
	}
	f := p.newFinder(buildDir)
	var inputs []string
	for _, pattern := range g.Inputs {
		at := g.At.Key("inputs").Item(pattern)
		if f.tree.IsDir(pattern) {
			pattern += "/**"
		}
		files, err := f.find(pattern, at, false)
		if err != nil {
			return nil, err
		}
		inputs = append(inputs, files...)
	}
	inputs = slices.DeleteFunc(inputs, func(file string) bool { return f.generated[file] == g })
	slices.Sort(inputs)
	return slices.Compact(inputs), nil
}

// reachable adds to seen everything that a target or generator depends on.
func (p *Project) reachable(name, vendor string, seen map[string]bool) map[string]bool {
	if seen[name] {
		return seen
	}
	seen[name] = true
	var deps []string
	if t := p.Target(name); t != nil {
		lists, _ := t.For(vendor) // its error is raised when that target is planned
		deps = lists.Deps
	} else {
		deps = p.Generator(name).Deps
	}
	for _, dep := range deps {
		p.reachable(dep, vendor, seen)
	}
	return seen
}

func matcher(pattern string) func(file string) bool {
	pattern, patternInBuild := strings.CutPrefix(pattern, BuildDir+"/")
	matches := sourcetree.Matcher(pattern)
	return func(file string) bool {
		file, fileInBuild := strings.CutPrefix(file, BuildDir+"/")
		return patternInBuild == fileInBuild && matches(file)
	}
}

// finder matches patterns against the disk and against what generators will write.
type finder struct {
	tree      *sourcetree.Tree
	generated map[string]*Generator
}

func (p *Project) newFinder(buildDir string) finder {
	f := finder{tree: sourcetree.New(p.Dir, buildDir), generated: map[string]*Generator{}}
	for _, g := range p.Generators {
		for _, output := range g.Outputs {
			f.generated[output] = g
		}
	}
	return f
}

// find lists what a pattern matches. A pattern without wildcards may name a folder.
func (f finder) find(pattern string, at Place, mayBeEmpty bool) ([]string, error) {
	var files []string
	inBuild := strings.HasPrefix(pattern, BuildDir)
	if !inBuild {
		var err error
		if files, err = f.tree.Glob(pattern); err != nil {
			return nil, at.Errorf("", "%q: %v", pattern, err)
		}
	}
	matches := matcher(pattern)
	for output := range f.generated {
		if matches(output) {
			files = append(files, output)
		}
	}
	switch {
	case len(files) > 0 || mayBeEmpty:
		return files, nil
	case inBuild:
		return nil, at.Errorf(suggest(pattern, slices.Sorted(maps.Keys(f.generated))), "no generator has an output that matches %q", pattern)
	case sourcetree.IsPattern(pattern):
		return nil, at.Errorf(f.hint(pattern), "the pattern %q matches nothing", pattern)
	}
	return nil, at.Errorf(f.hint(pattern), "%q matches nothing: there is no such file", pattern)
}

func (f finder) sources(pattern string, at Place) ([]string, error) {
	if f.tree.IsDir(pattern) {
		return nil, at.Errorf(fmt.Sprintf("write a pattern, such as %q", path.Join(pattern, "**/*.hip")), "%q is a folder", pattern)
	}
	files, err := f.find(pattern, at, false)
	if err != nil {
		return nil, err
	}
	slices.Sort(files)
	first := files[0]
	files = slices.DeleteFunc(files, func(file string) bool { return sourcetree.Language(file) == "" })
	// Lists brought over from CMake name headers too.
	if len(files) == 0 && !sourcetree.IsHeader(first) {
		return nil, at.Errorf("sources end in .hip, .cu, .c, .cc, .cpp or .cxx; objects and archives go in libs", "%s is not a source that hipbuild compiles", first)
	}
	return files, nil
}

// hint looks for a pattern close to this one that does match.
func (f finder) hint(pattern string) string {
	dir, base := path.Split(pattern)
	stem := strings.TrimSuffix(pattern, path.Ext(pattern))
	for _, candidate := range []string{f.respell(pattern), stem + ".hip", stem + ".cpp", stem + ".cu", dir + "**/" + base} {
		if files, _ := f.tree.Glob(candidate); len(files) > 0 {
			if !sourcetree.IsPattern(pattern) {
				candidate = slices.Min(files)
			}
			return fmt.Sprintf("did you mean %q?", candidate)
		}
	}
	if strings.ContainsFunc(pattern, isSeparator) {
		return "give each file or pattern an item of its own"
	}
	return "paths are relative to the manifest's folder"
}

// respell replaces each plain part of a pattern by the closest name in its folder.
func (f finder) respell(pattern string) string {
	parts := strings.Split(pattern, "/")
	for i, part := range parts {
		if sourcetree.IsPattern(part) {
			break
		}
		entries, _ := os.ReadDir(f.tree.Abs(strings.Join(parts[:i], "/")))
		var names []string
		for _, entry := range entries {
			names = append(names, entry.Name())
		}
		if closest := diag.Closest(part, names); closest != "" && part != ".." && part != "" && !slices.Contains(names, part) {
			parts[i] = closest
		}
	}
	return strings.Join(parts, "/")
}
