package includes

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/logic"
)

// Tracker completes dependency files. It scans each file once a build, and is
// safe for concurrent use.
//
// A dependency file lists what was found, and not where the search passed
// first. The tracker looks for every name under every folder, whatever their
// order: that can cost a needless miss, where a model of the order could go stale.
type Tracker struct {
	runner *runner.Runner
	facts  sync.Map // content digest to a func() (*facts, error)
	shared sync.Map // digest of paths and folders to a runner.SetID
}

// NewTracker returns a tracker for one build.
func NewTracker(r *runner.Runner) *Tracker {
	return &Tracker{runner: r}
}

// commandLine is the path of the file that stands for a command's -D flags.
const commandLine = ""

type file struct {
	path string
	*facts
}

func (t *Tracker) load(read []string) ([]file, error) {
	loaded := make([]file, len(read))
	for i, reported := range read {
		path := t.runner.Portable(normalDir(reported))
		digest, err := t.runner.Files().Digest(t.runner.Abs(path))
		if err != nil {
			return nil, err
		}
		get, ok := t.facts.Load(digest)
		if !ok {
			get, _ = t.facts.LoadOrStore(digest, sync.OnceValues(func() (*facts, error) { return t.scan(path) }))
		}
		found, err := get.(func() (*facts, error))()
		if err != nil {
			return nil, err
		}
		loaded[i] = file{path, found}
	}
	return loaded, nil
}

// scan remembers the facts of files outside the project, which every launcher would else scan again.
func (t *Tracker) scan(path string) (*facts, error) {
	view := t.runner.Files()
	if !filepath.IsAbs(path) {
		source, err := view.ReadFile(t.runner.Abs(path))
		return scan(source), err
	}
	encoded, err := view.Derive("includes "+logic.Version(), path, func(source []byte) []byte { return scan(source).encode() })
	return decodeFacts(encoded), err
}

// Consulted takes the files that a compile in the project's folder read, its
// command, and the folders that it searched without being told to. The answer is
// complete, as far as the preprocessor goes, unless inline assembly names a file.
func (t *Tracker) Consulted(read, command []string, builtIn ...string) (runner.Consulted, error) {
	loaded, err := t.load(read)
	if err != nil {
		// A header vanished after the compiler read it. The object is good, but of no known state.
		return runner.Consulted{Unrepeatable: "a file changed during the run"}, nil //nolint:nilerr // see above
	}
	consulted := runner.Consulted{Complete: true}
	s := search{}
	for _, dir := range append(SearchDirs(command), builtIn...) {
		s.dirs = append(s.dirs, t.runner.Portable(normalDir(dir)))
	}
	var system, project []file
	for _, f := range append(loaded, file{commandLine, scanDefines(command)}) {
		s.byMacro = s.byMacro || f.testsByMacro
		if f.includesByMacro || f.testsByMacro {
			s.dirs = append(s.dirs, DirOf(f.path)) // a macro may stand for any quoted name
		}
		consulted.Unrepeatable = cmp.Or(consulted.Unrepeatable, f.unrepeatable)
		consulted.Complete = consulted.Complete && len(f.assembled) == 0 && !f.assemblesByMacro
		if f.usesClock != "" && t.runner.Files().Getenv("SOURCE_DATE_EPOCH") == "" {
			consulted.Unrepeatable = cmp.Or(consulted.Unrepeatable, f.usesClock)
		}
		if filepath.IsAbs(f.path) {
			system = append(system, f)
		} else {
			project = append(project, f)
		}
	}
	s.dirs = slices.Compact(slices.Sorted(slices.Values(s.dirs)))

	own := t.withAliases(s.setOf(project), loaded)
	for _, name := range Forced(command) {
		if !strings.HasPrefix(name, runner.Work) {
			own.Searched = append(own.Searched, t.runner.Portable(name)) // the current folder is searched first
		}
	}
	consulted.Sets = []runner.Set{own}
	if len(system) > 0 {
		consulted.Stored = []runner.SetID{t.sharedSet(s, system)}
	}
	return consulted, nil
}

// sharedSet spares each source the thousands of searches for the toolchain's headers.
func (t *Tracker) sharedSet(s search, system []file) runner.SetID {
	fields := append([]string{strconv.FormatBool(s.byMacro), strconv.Itoa(len(s.dirs))}, s.dirs...)
	for _, f := range system {
		fields = append(fields, f.path)
	}
	key := cache.Sum(files.EncodeFields(fields))
	id, ok := t.shared.Load(key)
	if !ok {
		id, _ = t.shared.LoadOrStore(key, t.runner.StoreSet(t.withAliases(s.setOf(system), system)))
	}
	return id.(runner.SetID)
}

// withAliases counts a searched path as read if it leads to a file that was. GCC
// lists a header by its real path, and a link on the way to it may come to lead elsewhere.
func (t *Tracker) withAliases(set runner.Set, read []file) runner.Set {
	view, inodes := t.runner.Files(), map[uint64]bool{}
	for _, f := range read {
		inodes[view.Inode(t.runner.Abs(f.path))] = f.path != commandLine
	}
	for _, path := range set.Searched {
		if abs := t.runner.Abs(path); !view.Exists(abs) || !inodes[view.Inode(abs)] {
			continue
		}
		linked := false
		for way := path; strings.Trim(way, "./") != ""; way = DirOf(way) {
			if view.Link(t.runner.Abs(way)) != "" {
				set.Links, linked = append(set.Links, way), true
			}
		}
		if linked {
			set.Opened = append(set.Opened, path)
		}
	}
	return set
}

type search struct {
	dirs    []string
	byMacro bool
}

func (s search) headersOf(f file) []Header {
	if s.byMacro {
		return slices.Concat(f.named, f.mentioned)
	}
	return f.named
}

// names are all that the files may have been searched by, or may search for.
func (s search) names(loaded []file) map[string]bool {
	names := map[string]bool{}
	for _, f := range loaded {
		// Its name may have come from a macro, so take it from the path as well.
		for _, dir := range s.dirs {
			if name, inside := strings.CutPrefix(f.path, dir+"/"); inside {
				names[name] = true
			} else if dir == "." && !filepath.IsAbs(f.path) && f.path != commandLine {
				names[f.path] = true
			}
		}
		for _, header := range s.headersOf(f) {
			names[header.Name] = true
		}
	}
	return names
}

func (s search) setOf(loaded []file) runner.Set {
	searched := map[string]bool{}
	for name := range s.names(loaded) {
		for _, dir := range s.dirs {
			searched[Join(dir, name)] = true
		}
	}
	var set runner.Set
	for _, f := range loaded {
		if f.path != commandLine {
			set.Read = append(set.Read, f.path)
		}
		for _, header := range s.headersOf(f) {
			if header.Quoted {
				searched[Join(DirOf(f.path), header.Name)] = true
			}
		}
	}
	for _, path := range set.Read {
		delete(searched, path)
	}
	set.Searched = slices.Collect(maps.Keys(searched))
	return set
}
