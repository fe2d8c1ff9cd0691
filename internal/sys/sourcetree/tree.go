// Package sourcetree finds a project's files by pattern.
package sourcetree

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxBranches bounds the {a,b} groups and the ** of one pattern, each of which multiplies its cost.
const maxBranches = 8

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

// IsPattern reports whether s has wildcards.
func IsPattern(s string) bool { return strings.ContainsAny(s, "*?[{") }

// Match reports whether a path is the pattern itself or matches it.
func Match(pattern, name string) bool {
	if pattern == name || !IsPattern(pattern) || check(pattern) != nil {
		return pattern == name
	}
	return doublestar.MatchUnvalidated(pattern, name)
}

func check(pattern string) error {
	if strings.Count(pattern, "{")+strings.Count(pattern, "**") > maxBranches {
		return fmt.Errorf("a pattern may have at most %d of { and ** together", maxBranches)
	}
	if !doublestar.ValidatePattern(pattern) {
		return errors.New("a [ or { of the pattern is not closed")
	}
	return nil
}

// Glob lists the files that match, in no fixed order. A name that exists stands
// for itself, whatever characters it has. ** does not follow links to folders.
func (t *Tree) Glob(pattern string) ([]string, error) {
	if _, err := os.Stat(t.Abs(pattern)); err == nil {
		return []string{pattern}, nil
	}
	base, rest := t.split(pattern)
	if !IsPattern(rest) {
		return nil, nil
	}
	if err := check(rest); err != nil {
		return nil, err
	}
	var files []string
	err := doublestar.GlobWalk(view{t, t.Abs(base)}, rest, func(name string, entry fs.DirEntry) error {
		if file := path.Join(base, name); entry.Type().IsRegular() || t.isFile(file) {
			files = append(files, file)
		}
		return nil
	}, doublestar.WithFilesOnly(), doublestar.WithNoFollow(), doublestar.WithNoHidden(), doublestar.WithFailOnIOErrors())
	return files, err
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

// view is the part of a tree below one folder, without its build trees.
type view struct {
	*Tree
	base string
}

func (v view) Open(name string) (fs.File, error) { return os.Open(filepath.Join(v.base, name)) }

func (v view) Stat(name string) (fs.FileInfo, error) {
	info, err := os.Stat(filepath.Join(v.base, name))
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		err = fs.ErrNotExist // also where a file stands in place of a folder
	}
	return info, err
}

func (v view) ReadDir(name string) ([]fs.DirEntry, error) {
	dir := filepath.Join(v.base, name)
	entries, listed := v.listings[dir]
	if !listed {
		var err error
		if entries, err = os.ReadDir(dir); err != nil {
			return nil, err
		}
		v.listings[dir] = entries
	}
	if name != "." && v.isBuildTree(dir, entries) {
		return nil, nil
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
