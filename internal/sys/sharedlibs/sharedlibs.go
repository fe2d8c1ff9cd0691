// Package sharedlibs finds the shared libraries of an ELF file where the GNU
// dynamic loader would, without starting a process.
package sharedlibs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Library is one member of a file's DT_NEEDED closure.
type Library struct {
	Name string // as the file that needs it spells it
	Path string // empty if it was not found
}

// Env answers the questions that a search asks, so that a caller can record
// them. Nil functions ask the operating system.
type Env struct {
	Getenv func(string) string
	Exists func(string) bool
}

// Needed returns the libraries that loading path brings in, in the loader's
// breadth-first order. A file that is not ELF needs none.
//
// Variants in glibc-hwcaps folders are passed over for the baseline library.
func Needed(path string, env Env) ([]Library, error) {
	root, err := readObject(path)
	if errors.Is(err, errNotELF) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	// A program's $ORIGIN comes from /proc/self/exe, so links are resolved.
	// A library's is the folder in which it was found.
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	if root.origin, err = filepath.Abs(filepath.Dir(resolved)); err != nil {
		return nil, err
	}
	return newSearch(env, root).closure(), nil
}

type search struct {
	Env
	root  *object
	cache *loaderCache // read at first use
}

func newSearch(env Env, root *object) *search {
	if env.Getenv == nil {
		env.Getenv = os.Getenv
	}
	if env.Exists == nil {
		env.Exists = func(path string) bool {
			_, err := os.Stat(path)
			return !errors.Is(err, fs.ErrNotExist)
		}
	}
	return &search{Env: env, root: root}
}

func (s *search) closure() []Library {
	var libraries []Library
	loaded := map[string]bool{s.root.soname: true}
	for queue := []*object{s.root}; len(queue) > 0; queue = queue[1:] {
		for _, name := range queue[0].needed {
			if loaded[name] {
				continue
			}
			loaded[name] = true
			library := Library{Name: name}
			if found := s.find(name, queue[0]); found != nil {
				library.Path = found.path
				found.loader, found.origin = queue[0], parent(found.path)
				loaded[found.soname] = true
				queue = append(queue, found)
			}
			libraries = append(libraries, library)
		}
	}
	return libraries
}

// find follows the order that ld.so(8) documents.
func (s *search) find(name string, from *object) *object {
	if strings.Contains(name, "/") {
		return s.open(from.expand(name))
	}
	var dirs []string
	if from.runpath == "" {
		for o := from; o != nil; o = o.loader {
			if o.runpath == "" {
				dirs = append(dirs, o.split(o.rpath)...)
			}
		}
	}
	dirs = append(dirs, s.root.split(strings.ReplaceAll(s.Getenv("LD_LIBRARY_PATH"), ";", ":"))...)
	dirs = append(dirs, from.split(from.runpath)...)
	if found := s.openIn(dirs, name); found != nil || from.noDefaults {
		return found
	}
	if s.cache == nil {
		s.cache = &loaderCache{}
		if s.Exists(loaderCachePath) {
			s.cache.data, _ = os.ReadFile(loaderCachePath) // the loader also does without
		}
	}
	for _, path := range s.cache.lookup(name) {
		if found := s.open(path); found != nil {
			return found
		}
	}
	return s.openIn(s.root.defaultDirs(), name)
}

func (s *search) openIn(dirs []string, name string) *object {
	for _, dir := range dirs {
		if found := s.open(dir + "/" + name); found != nil {
			return found
		}
	}
	return nil
}

// open returns nil for a file that the program could not load, such as
// another machine's library of the same name.
func (s *search) open(path string) *object {
	if !s.Exists(path) {
		return nil
	}
	o, err := readObject(tidy(path))
	if err != nil || o.machine != s.root.machine || o.class != s.root.class {
		return nil
	}
	return o
}

// tidy cleans a path unless a symbolic link before ".." makes that wrong.
func tidy(path string) string {
	clean := filepath.Clean(path)
	if !strings.Contains(path, "..") {
		return clean
	}
	want, wantErr := os.Stat(path)
	got, gotErr := os.Stat(clean)
	if wantErr == nil && gotErr == nil && os.SameFile(want, got) {
		return clean
	}
	if dir, err := filepath.EvalSymlinks(parent(path)); err == nil {
		return filepath.Join(dir, filepath.Base(path))
	}
	return path
}

// parent is filepath.Dir without the cleaning.
func parent(path string) string {
	dir, _ := filepath.Split(path)
	if dir == "" {
		return "."
	}
	return strings.TrimSuffix(dir, "/")
}
