// Package sourcetree finds a project's files by pattern.
package sourcetree

import (
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// Tree is a project's folder. It lists each folder once, and is for one goroutine.
type Tree struct {
	root     string
	builds   []fs.FileInfo
	listings map[string][]fs.DirEntry
}

// New returns the tree at root. Wildcards pass over buildDir and root/build, over
// other build trees, and over names that start with a dot.
func New(root, buildDir string) *Tree {
	t := &Tree{root: root, listings: map[string][]fs.DirEntry{}}
	for _, dir := range []string{buildDir, "build"} {
		if info, err := os.Stat(t.Abs(dir)); err == nil && dir != "" {
			t.builds = append(t.builds, info)
		}
	}
	return t
}

// Abs is the absolute form of a path in the project.
func (t *Tree) Abs(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(t.root, name)
}

// IsDir reports whether name is a folder.
func (t *Tree) IsDir(name string) bool {
	info, err := os.Stat(t.Abs(name))
	return err == nil && info.IsDir()
}

// Glob lists the files that match, in no fixed order. A name that exists stands
// for itself, whatever characters it has. Wildcards follow no link to a folder.
func (t *Tree) Glob(pattern string) ([]string, error) {
	if _, err := os.Stat(t.Abs(pattern)); err == nil {
		return []string{pattern}, files.CheckRegular(t.Abs(pattern))
	}
	base, rest := t.split(pattern)
	if !IsPattern(rest) {
		return nil, nil
	}
	alternatives, err := expand(rest)
	if err != nil {
		return nil, err
	}
	found := map[string]bool{}
	for _, alternative := range alternatives {
		top, rest := t.split(base + alternative)
		w := walk{Tree: t, top: path.Clean(top), parts: strings.Split(rest, "/"), seen: map[place]bool{}, found: found}
		if err := w.from(place{w.top, 0}); err != nil {
			return nil, err
		}
	}
	return slices.Collect(maps.Keys(found)), nil
}

// walk matches a pattern without braces. It comes to each place once, however many ** lead there.
type walk struct {
	*Tree
	top   string
	parts []string
	seen  map[place]bool
	found map[string]bool
}

// place is a folder, with the index of the part that its entries are to match.
type place struct {
	dir  string
	part int
}

func (w *walk) from(at place) error {
	if w.seen[at] {
		return nil
	}
	w.seen[at] = true
	entries, err := w.list(at.dir)
	if err != nil || at.dir != w.top && w.isBuildTree(w.Abs(at.dir), entries) {
		return err
	}
	part, isLast := w.parts[at.part], at.part == len(w.parts)-1
	if part == "**" && !isLast {
		err = w.from(place{at.dir, at.part + 1})
	}
	for _, entry := range entries {
		name := entry.Name()
		if err != nil || name[0] == '.' && strings.IndexAny(part, "*?") == 0 || !doublestar.MatchUnvalidated(part, name) {
			continue
		}
		switch name = path.Join(at.dir, name); {
		case entry.IsDir() && part == "**":
			err = w.from(place{name, at.part})
		case entry.IsDir() && !isLast:
			err = w.from(place{name, at.part + 1})
		case isLast && (entry.Type().IsRegular() || w.isFile(name)):
			w.found[name] = true
		}
	}
	return err
}

func (t *Tree) isFile(name string) bool {
	info, err := os.Stat(t.Abs(name))
	return err == nil && info.Mode().IsRegular()
}

// split cuts off the leading folders that need no matching.
func (t *Tree) split(pattern string) (base, rest string) {
	for rest = pattern; ; {
		part, after, found := strings.Cut(rest, "/")
		if !found || IsPattern(part) && !t.IsDir(base+part) {
			return base, rest
		}
		base, rest = base+part+"/", after
	}
}

func (t *Tree) list(dir string) ([]fs.DirEntry, error) {
	entries, listed := t.listings[dir]
	if !listed && t.IsDir(dir) {
		var err error
		if entries, err = os.ReadDir(t.Abs(dir)); err != nil {
			return nil, err
		}
		t.listings[dir] = entries
	}
	return entries, nil
}

func (t *Tree) isBuildTree(dir string, entries []fs.DirEntry) bool {
	for _, mark := range []string{"CMakeCache.txt", "CACHEDIR.TAG", ".hipbuild"} {
		if _, found := slices.BinarySearchFunc(entries, mark, func(e fs.DirEntry, name string) int { return strings.Compare(e.Name(), name) }); found {
			return true
		}
	}
	info, err := os.Stat(dir)
	return err == nil && slices.ContainsFunc(t.builds, func(build fs.FileInfo) bool { return os.SameFile(build, info) })
}
