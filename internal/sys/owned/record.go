// Package owned keeps a record of the files that hipbuild wrote, so that it
// removes or overwrites no others.
package owned

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

const (
	heading = "hipbuild written 1\n"
	// remembered is how many contents a path keeps: version control may bring an earlier one back.
	remembered = 8
)

// Content identifies what a file holds, or where a link leads.
type Content string

// Unknown is the content of a file that an earlier release may have written without a record.
const Unknown Content = "unknown"

const linkPrefix = "link:"

// File is the content of a regular file with this digest.
func File(digest cache.Digest) Content { return Content(digest.String()) }

// Link is the content of a symbolic link.
func Link(target string) Content { return linkPrefix + File(cache.Sum([]byte(target))) }

// ContentOf is empty if nothing is at path. What it cannot read matches no record.
func ContentOf(path string) Content {
	if _, err := os.Lstat(path); err != nil {
		return ""
	}
	if target, err := os.Readlink(path); err == nil {
		return Link(target)
	}
	if digest, err := files.Open("").Digest(path); err == nil {
		return File(digest)
	}
	return "unreadable"
}

// Record lists what was written below one folder, by paths that move with it. Each
// line is appended before its file is written, so a kill leaves no file unaccounted
// for. It is safe for concurrent use, and reads nothing until it is asked.
type Record struct {
	root, file string

	mu      sync.Mutex
	written map[string][]Content // oldest first
	lines   int
}

// Open returns the record in file of what lies below root. Paths are absolute.
func Open(root, file string) *Record { return &Record{root: root, file: file} }

// Exists reports whether the record has been started.
func (r *Record) Exists() bool {
	_, err := os.Lstat(r.file)
	return err == nil
}

func (r *Record) lock() (unlock func()) {
	r.mu.Lock()
	if r.written == nil {
		r.written = map[string][]Content{}
		data, _ := files.ReadRegular(r.file)
		for line := range strings.Lines(string(data)) {
			content, quoted, _ := strings.Cut(strings.TrimSpace(line), " ")
			if name, err := strconv.Unquote(quoted); err == nil && filepath.IsLocal(name) {
				r.remember(name, Content(content))
			}
		}
	}
	return r.mu.Unlock
}

func (r *Record) remember(name string, content Content) {
	contents := append(slices.DeleteFunc(r.written[name], func(c Content) bool { return c == content }), content)
	r.written[name] = contents[max(0, len(contents)-remembered):]
	r.lines++
}

func (r *Record) name(path string) string {
	name, _ := filepath.Rel(r.root, path)
	return name
}

func (r *Record) contents(path string) []Content {
	defer r.lock()()
	return slices.Clone(r.written[r.name(path)])
}

// Wrote reports whether this content was written at path.
func (r *Record) Wrote(path string, content Content) bool {
	return slices.Contains(r.contents(path), content)
}

// Paths lists the recorded paths below dir, sorted.
func (r *Record) Paths(dir string) (paths []string) {
	defer r.lock()()
	for _, name := range slices.Sorted(maps.Keys(r.written)) {
		if path := filepath.Join(r.root, name); strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/") {
			paths = append(paths, path)
		}
	}
	return paths
}

// Note records that content is about to be written at path.
func (r *Record) Note(path string, content Content) error {
	defer r.lock()()
	name := r.name(path)
	if contents := r.written[name]; len(contents) > 0 && contents[len(contents)-1] == content {
		return nil
	}
	r.remember(name, content)
	file, err := os.OpenFile(r.file, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return r.save()
	}
	_, err = fmt.Fprintf(file, "%s %q\n", content, name)
	if err = errors.Join(err, file.Close()); err == nil && r.lines > 2*remembered*len(r.written) {
		return r.save()
	}
	return err
}

// Start makes the record's file, if there is none.
func (r *Record) Start() error {
	if r.Exists() {
		return nil
	}
	defer r.lock()()
	return r.save()
}

func (r *Record) save() error {
	text := []byte(heading)
	r.lines = 0
	for _, name := range slices.Sorted(maps.Keys(r.written)) {
		for _, content := range r.written[name] {
			text = fmt.Appendf(text, "%s %q\n", content, name)
			r.lines++
		}
	}
	return files.WriteAtomic(r.file, text, 0o666)
}

// Inherit records the files at and below path as ones that an earlier release may
// have written. They can be overwritten, as that release would have, and not removed.
func (r *Record) Inherit(path string) error {
	return filepath.WalkDir(path, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil
		}
		return r.Note(path, Unknown)
	})
}
