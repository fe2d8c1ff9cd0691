package includes

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// Dir is a folder that includes are searched in.
type Dir struct {
	Path string // absolute
	// Foreign marks a folder that belongs to the machine, not to the project.
	Foreign bool
}

// File is a file that was reached.
type File struct {
	Path    string // absolute and clean
	Name    string // as it was first asked for
	Foreign bool
	Text    []byte
	Names   []string // of the files that it names
}

// Scanner finds the files that sources can include under any setting of their macros. A
// compiler tells what one compile read; this tells what another might.
// Set the exported fields, then call Follow.
type Scanner struct {
	View *files.View
	Dirs []Dir
	// Skip, if set, is asked of each include before it is searched for in a folder.
	Skip func(dir Dir, name string) bool
	// Avoid is a folder that a computed include does not search, such as the build folder.
	Avoid string

	Files []File // in the order that they were reached
	seen  map[string]bool
}

var headerExtensions = strings.Fields(".h .hh .hpp .hxx .cuh .inc .inl .ipp .tpp .tcc .def .hip .cu")

// Follow adds every file that name can mean when a file in from includes it,
// and all that those can include.
func (s *Scanner) Follow(from Dir, name string) error {
	if filepath.IsAbs(name) {
		return s.add(File{Path: filepath.Clean(name), Name: filepath.Base(name), Foreign: true})
	}
	for _, dir := range append([]Dir{from}, s.Dirs...) {
		if s.Skip != nil && s.Skip(dir, name) {
			continue
		}
		if err := s.add(File{Path: filepath.Join(dir.Path, name), Name: name, Foreign: dir.Foreign}); err != nil {
			return err
		}
	}
	return nil
}

// FollowAll adds every header under dir, and all that those can include.
func (s *Scanner) FollowAll(dir string) error { return s.addHeadersUnder(dir, 0) }

func (s *Scanner) add(file File) (err error) {
	if !s.firstVisit(file.Path, file.Foreign) || !s.View.Exists(file.Path) || s.View.IsDir(file.Path) {
		return nil
	}
	if file.Text, err = s.View.ReadFile(file.Path); err != nil {
		return err
	}
	found := scan(file.Text)
	for _, header := range found.named {
		file.Names = append(file.Names, header.Name)
	}
	file.Names = append(file.Names, found.assembled...)
	s.Files = append(s.Files, file)
	here := Dir{Path: filepath.Dir(file.Path), Foreign: file.Foreign}
	for _, name := range file.Names {
		if err := s.Follow(here, name); err != nil {
			return err
		}
	}
	// `#include MACRO` can mean any header of the project's folders.
	if !file.Foreign && found.includesByMacro {
		for _, dir := range append([]Dir{here}, s.Dirs...) {
			if !dir.Foreign && err == nil {
				err = s.addHeadersUnder(dir.Path, 0)
			}
		}
	}
	return err
}

func (s *Scanner) addHeadersUnder(dir string, depth int) (err error) {
	const deepest = 16 // ends a loop of symbolic links
	if depth > deepest || !s.firstVisit(dir+"/", false) {
		return nil
	}
	for _, name := range s.View.List(dir) {
		path := filepath.Join(dir, name)
		switch {
		case err != nil || strings.HasPrefix(name, ".") || path == s.Avoid:
		case slices.Contains(headerExtensions, filepath.Ext(name)):
			err = s.add(File{Path: path, Name: name})
		case s.View.IsDir(path):
			err = s.addHeadersUnder(path, depth+1)
		}
	}
	return err
}

// firstVisit counts a file twice that is reached both ways, since only the project's files travel.
func (s *Scanner) firstVisit(path string, foreign bool) bool {
	if foreign {
		path = "\x00" + path
	}
	if s.seen == nil {
		s.seen = map[string]bool{}
	}
	first := !s.seen[path]
	s.seen[path] = true
	return first
}
