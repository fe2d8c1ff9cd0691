package runner

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// A Set is stored as a blob of paths. Its state, which says what is at each of
// them now, is a second blob, whose digest goes into the result's key.

const (
	setRead      = "r"
	setSearched  = "p"
	setListed    = "l"
	setOpened    = "o"
	setLinks     = "t"
	setPrograms  = "x"
	setUnlisted  = "u"
	setSpelled   = "s"
	setVariables = "v"
	setTimed     = "m"
)

// lists are the set's, by their stored tags.
func (s *Set) lists() map[string]*[]string {
	return map[string]*[]string{
		setRead: &s.Read, setSearched: &s.Searched, setListed: &s.Listed, setOpened: &s.Opened,
		setLinks: &s.Links, setPrograms: &s.Programs, setUnlisted: &s.Unlisted, setSpelled: &s.Spelled,
		setVariables: &s.Variables, setTimed: &s.Timed,
	}
}

func (s *Set) isEmpty() bool {
	for _, list := range s.lists() {
		if len(*list) > 0 {
			return false
		}
	}
	return true
}

func distinct(lists ...[]string) []string {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

func (s *Set) encode() []byte {
	var fields []string
	lists := s.lists()
	for _, tag := range slices.Sorted(maps.Keys(lists)) {
		for _, path := range distinct(*lists[tag]) {
			fields = append(fields, tag+path)
		}
	}
	return files.EncodeFields(fields)
}

func decodeSet(data []byte) (Set, error) {
	var s Set
	lists := s.lists()
	for _, field := range files.DecodeFields(data) {
		list := lists[field[:min(1, len(field))]]
		if list == nil {
			return Set{}, errors.New("not a list of paths")
		}
		*list = append(*list, field[1:])
	}
	if s.isEmpty() {
		return Set{}, errors.New("an empty list of paths")
	}
	return s, nil
}

type setKey cache.Digest

// StoreSet keeps a set that many actions will report, as Consulted.Stored.
func (r *Runner) StoreSet(s Set) SetID {
	data := s.encode()
	id, _ := r.stored.get(setKey(cache.Sum(data)), func() (SetID, error) {
		id, err := r.options.Cache.PutBytes(data)
		r.noteCacheError(err)
		r.sets.getters.Store(id, func() (Set, error) { return s, nil })
		return id, nil
	})
	return id
}

func (r *Runner) storeSets(sets []Set) (ids []SetID) {
	for _, s := range sets {
		if !s.isEmpty() {
			ids = append(ids, r.StoreSet(s))
		}
	}
	return ids
}

func sortedSetIDs(ids []SetID) []SetID {
	return slices.Compact(slices.SortedFunc(slices.Values(ids), func(a, b SetID) int {
		return slices.Compare(a.Digest[:], b.Digest[:])
	}))
}

func (r *Runner) loadSet(ctx context.Context, id SetID) (Set, error) {
	return r.sets.get(id, func() (Set, error) {
		data, err := r.options.Cache.ReadBlob(ctx, id)
		if err != nil {
			return Set{}, err
		}
		return decodeSet(data)
	})
}

// Sets returns what a result depends on.
func (r *Runner) Sets(ctx context.Context, result Result) ([]Set, error) {
	sets := make([]Set, len(result.Sets))
	for i, id := range result.Sets {
		var err error
		if sets[i], err = r.loadSet(ctx, id); err != nil {
			return nil, err
		}
	}
	return sets, nil
}

type stateKey struct {
	set        SetID
	generation int64
	stored     bool
}

// state names what is at a set's paths now. With store, the state is also
// kept, so that a later build can tell which path changed.
func (r *Runner) state(ctx context.Context, id SetID, store bool) (cache.Blob, error) {
	return r.states.get(stateKey{id, r.view.Generation(), store}, func() (cache.Blob, error) {
		s, err := r.loadSet(ctx, id)
		if err != nil {
			return cache.Blob{}, err
		}
		data := r.describe(s).encode()
		if store {
			_, err := r.options.Cache.PutBytes(data)
			r.noteCacheError(err)
		}
		return cache.Blob{Digest: cache.Sum(data), Size: int64(len(data))}, nil
	})
}

// describe leaves out what is absent, which is most of what is searched.
func (r *Runner) describe(s Set) (state keyParts) {
	state = make(keyParts, 0, len(s.Read)+len(s.Opened))
	for _, path := range distinct(s.Read, s.Opened) {
		if digest, err := r.view.Digest(r.Abs(path)); err == nil {
			state.add(setRead, path, string(digest[:]))
		}
	}
	for _, path := range distinct(s.Searched, s.Opened) {
		// A search passes over a folder that has a header's name, and over a program that may not run.
		switch abs := r.Abs(path); {
		case !r.view.Exists(abs):
		case r.view.IsDir(abs):
			state.add(setSearched, path, "folder")
		case r.view.IsExecutable(abs):
			state.add(setSearched, path, "program")
		default:
			state.add(setSearched, path, "file")
		}
	}
	for _, path := range distinct(s.Listed) {
		state.add(setListed, path, cache.Sum(files.EncodeFields(r.view.Names(r.Abs(path), r.namesIn(path, s.Unlisted)...))).String())
	}
	for _, path := range distinct(s.Links) {
		state.add(setLinks, path, r.view.Link(r.Abs(path)))
	}
	for _, path := range distinct(s.Timed) {
		state.add(setTimed, path, r.view.Modified(r.Abs(path)))
	}
	for _, name := range distinct(s.Programs) {
		if path, found := r.view.LookPath(name); found {
			digest, _ := r.view.Digest(path)
			state.add(setPrograms, name, string(digest[:]))
		}
	}
	if len(s.Variables) > 0 {
		for _, variable := range r.view.Variables(distinct(s.Variables)) {
			name, _, _ := strings.Cut(variable, "=")
			state.add(partVariable, name, cache.Sum([]byte(variable)).String())
		}
	}
	for _, mark := range distinct(s.Spelled) {
		state.add(setSpelled, mark, r.Abs(mark))
	}
	return state
}

// namesIn returns the names of those paths that lie directly in a folder.
func (r *Runner) namesIn(dir string, paths []string) (names []string) {
	for _, path := range paths {
		if abs := filepath.Clean(r.Abs(path)); filepath.Dir(abs) == filepath.Clean(r.Abs(dir)) {
			names = append(names, filepath.Base(abs))
		}
	}
	return distinct(names)
}

// changedSince names a path of the set that may have changed after the moment, or "".
func (r *Runner) changedSince(s Set, searches *files.Searches, start files.Moment) string {
	for _, path := range slices.Concat(s.Read, s.Opened) {
		if !r.view.HeldSince(r.Abs(path), start) {
			return path
		}
	}
	return searches.FirstChanged(start)
}

func (r *Runner) searchesOf(s Set) *files.Searches {
	searched := make([]string, len(s.Searched))
	for i, path := range s.Searched {
		searched[i] = r.Abs(path)
	}
	return r.view.Searches(searched)
}

// firstChange is changedSince for all that an action depends on.
func (r *Runner) firstChange(ctx context.Context, known []Set, consulted Consulted, start files.Moment) (string, error) {
	for _, set := range slices.Concat(known, consulted.Sets, consulted.Unkeyed) {
		if path := r.changedSince(set, r.searchesOf(set), start); path != "" {
			return path, nil
		}
	}
	for _, id := range consulted.Stored {
		set, err := r.loadSet(ctx, id)
		if err != nil {
			return "", err
		}
		searches, _ := r.searches.get(stateKey{set: id, generation: r.view.Generation()}, func() (*files.Searches, error) { return r.searchesOf(set), nil })
		if path := r.changedSince(set, searches, start); path != "" {
			return path, nil
		}
	}
	return "", nil
}
