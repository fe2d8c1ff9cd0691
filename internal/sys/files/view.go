// Package files is a view of the file system and the environment that asks the
// kernel about each path once, and notes every question and its answer. The
// notes let a later process prove, without redoing it, that a computation
// would come out the same.
package files

import (
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hipbuild/hipbuild/cache"
)

// View is safe for concurrent use. Relative paths start at the current folder.
type View struct {
	*disk
	parent *View // hears every question too
	notes  notes
}

// disk is what all views of one process share.
type disk struct {
	memo       *memo
	opened     time.Time
	nodes      sync.Map // path to *node
	generation atomic.Int64
}

// Open returns a view that remembers digests and results under memoDir, or
// nowhere if that is empty.
func Open(memoDir string) *View {
	return &View{disk: &disk{memo: newMemo(memoDir), opened: time.Now()}}
}

// Close saves new digests. Failing to is harmless: they are computed again.
func (v *View) Close() { v.memo.save() }

// Digest hashes a file's content.
func (v *View) Digest(path string) (cache.Digest, error) {
	digest, err := v.node(path).contentDigest(v.memo)
	v.note(askContent, path, digestAnswer(digest, err))
	return digest, err
}

// ReadFile reads a file, and depends on the bytes that it got.
func (v *View) ReadFile(path string) ([]byte, error) {
	data, err := ReadRegular(path)
	v.note(askContent, path, digestAnswer(cache.Sum(data), err))
	return data, err
}

// Size is a file's length, or 0. Nothing comes to depend on it.
func (v *View) Size(path string) int64 { return v.node(path).stat.size }

// Exists reports whether path leads to a file or folder.
func (v *View) Exists(path string) bool { return v.kind(path) != kindAbsent }

// IsDir reports whether path leads to a folder.
func (v *View) IsDir(path string) bool { return v.kind(path) == kindFolder }

// IsExecutable reports whether path leads to a file with an execute bit.
func (v *View) IsExecutable(path string) bool { return v.kind(path) == kindProgram }

func (v *View) kind(path string) string {
	// A header search tries thousands of names in folders that do not exist.
	// One missing folder answers for them all.
	if missing := v.missingFolder(path); missing != "" {
		v.note(askKind, missing, kindAbsent)
		return kindAbsent
	}
	kind := v.node(path).stat.kind()
	v.note(askKind, path, kind)
	return kind
}

// missingFolder returns the topmost folder above path that does not exist, or "".
func (v *View) missingFolder(path string) string {
	dir := parentOf(path)
	if dir == "" {
		return ""
	}
	if known, ok := v.nodes.Load(dir); ok && known.(*node).load().stat.exists() {
		return ""
	}
	if missing := v.missingFolder(dir); missing != "" {
		return missing
	}
	if !v.node(dir).stat.exists() {
		return dir
	}
	return ""
}

// parentOf does not clean the path, since "link/.." is not ".".
func parentOf(path string) string { return path[:max(0, strings.LastIndexByte(path, '/'))] }

// List returns the sorted names in a folder, or nil.
func (v *View) List(dir string) []string {
	names := listNames(dir)
	v.note(askNames, dir, listAnswer(names))
	return names
}

func listNames(dir string) []string {
	folder, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer func() { _ = folder.Close() }()
	names, _ := folder.Readdirnames(-1)
	slices.Sort(names)
	return names
}

// Names is List as this view first saw it. With exceptions, it leaves out those
// names, and the temporary ones under which we write them.
func (v *View) Names(dir string, except ...string) []string {
	n := v.node(dir)
	if n.names.Load() == nil {
		n.names.CompareAndSwap(nil, new(listNames(dir)))
	}
	names := Except(*n.names.Load(), except)
	v.note(askNames, strings.Join(append([]string{dir}, except...), "\x00"), listAnswer(names))
	return names
}

// Except filters a folder's names as Names does.
func Except(names, except []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return len(except) > 0 && (slices.Contains(except, name) || strings.Contains(name, ".hipbuild"))
	})
}

// Link returns where a symbolic link leads, or "" for anything else.
func (v *View) Link(path string) string {
	target := v.node(path).linkTarget()
	v.note(askLink, path, "to "+target)
	return target
}

// Modified returns the time of a file's last change, as text.
func (v *View) Modified(path string) string {
	answer := v.node(path).modified()
	v.note(askTime, path, answer)
	return answer
}

func (n *node) modified() string { return strconv.FormatInt(n.stat.mtime, 10) }

// Inode tells one file from another on this machine, and is 0 for none. Nothing comes to depend on it.
func (v *View) Inode(path string) uint64 { return v.node(path).stat.inode }

// Touch depends on a file by its stat alone: for files too big to hash for the purpose.
func (v *View) Touch(path string) { v.note(askStat, path, statAnswer(v.node(path))) }

// TouchContent is Touch where only the content matters, which then serves while the stat is too new to be trusted.
func (v *View) TouchContent(path string) {
	if statAnswer(v.node(path)) == unreliable {
		_, _ = v.Digest(path)
	} else {
		v.Touch(path)
	}
}

// Getenv reads an environment variable.
func (v *View) Getenv(name string) string {
	value, _ := v.LookupEnv(name)
	return value
}

// LookupEnv reads an environment variable, telling unset from empty.
func (v *View) LookupEnv(name string) (string, bool) {
	v.note(askVariable, name, variableAnswer(name))
	return os.LookupEnv(name)
}

// LookPath finds a program as a shell would, and returns its absolute path.
func (v *View) LookPath(name string) (string, bool) {
	dirs := []string{"."}
	if !strings.Contains(name, "/") {
		dirs = filepath.SplitList(v.Getenv("PATH"))
	}
	for _, dir := range dirs {
		path := name
		if !filepath.IsAbs(name) {
			path, _ = filepath.Abs(filepath.Join(dir, name))
		}
		if v.IsExecutable(path) {
			return path, true
		}
	}
	return "", false
}

// Forget drops what is known of a path that this process has just changed.
func (v *View) Forget(path string) {
	for ; path != ""; path = parentOf(path) {
		v.nodes.Delete(path)
	}
	v.generation.Add(1)
}

// Refresh is Forget, if the path is no longer as this view knows it.
func (v *View) Refresh(path string) {
	current := statOf(path)
	known, ok := v.nodes.Load(path)
	if ok && known.(*node).load().stat != current || !ok && current.exists() && (v.missingFolder(path) != "" || v.isUnlisted(path)) {
		v.Forget(path)
	}
}

func (v *View) isUnlisted(path string) bool {
	folder, known := v.nodes.Load(parentOf(path))
	if !known {
		return false
	}
	names := folder.(*node).names.Load()
	return names != nil && !slices.Contains(*names, filepath.Base(path))
}

// Generation changes with each Forget, for callers that keep answers of their own.
func (v *View) Generation() int64 { return v.generation.Load() }

// WriteAtomic puts data at path by a rename, so that no reader sees a part of it.
func WriteAtomic(path string, data []byte, mode fs.FileMode) error {
	return Replace(path, func(temp string) error { return os.WriteFile(temp, data, mode) })
}

// Replace has fill create a file beside path, and renames it to path.
func Replace(path string, fill func(temp string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	temp := filepath.Join(filepath.Dir(path), ".hipbuild-"+strconv.FormatUint(rand.Uint64(), 36))
	err := fill(temp)
	if err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		_ = os.Remove(temp)
	}
	return err
}

// BuildMark starts a path in the build folder, wherever that is.
const BuildMark = "@BUILD\x00@"
