package runner

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"

	"github.com/hipbuild/hipbuild/cache"
)

// Lookup has two levels. The key of what is known beforehand leads to its candidates:
// the lists of sets that earlier runs consulted. That key and the present state
// of one candidate's sets lead to the result. An action that discovers nothing
// has one candidate, the empty one, which is not stored.

// maxCandidates bounds the cost of a miss.
const maxCandidates = 8

// outcome is the data of a result's entry.
type outcome struct {
	Parts   []byte
	Sets    []SetID
	States  []cache.Blob
	Output  string   `json:",omitempty"`
	Members []member `json:",omitempty"`
}

type hit struct {
	outcome
	key   cache.Key
	files map[string]Artifact
	sets  []SetID
}

// request is what to look for.
type request struct {
	key       cache.Key
	discovers bool
	outputs   []string // that an entry must have
}

type getter func(cache.Key) (cache.Entry, bool)

func (r *Runner) lookup(ctx context.Context, q request, alsoRemote bool) *hit {
	r.lookups <- struct{}{}
	defer func() { <-r.lookups }()
	local := r.options.Cache.Get
	if found := r.lookupIn(ctx, q, local); found != nil || !alsoRemote {
		return found
	}
	remote := func(key cache.Key) (cache.Entry, bool) { return r.options.Cache.GetRemote(ctx, key) }
	found := r.lookupIn(ctx, q, remote)
	if found != nil && q.discovers && !slices.ContainsFunc(readCandidates(local, q.key), sameSets(found.sets)) {
		r.noteCacheError(r.addCandidate(q.key, found.sets))
	}
	return found
}

func (r *Runner) lookupIn(ctx context.Context, q request, get getter) *hit {
	candidates := [][]SetID{nil}
	if q.discovers {
		candidates = readCandidates(get, q.key)
	}
	for _, sets := range candidates {
		key, _, err := r.resultKey(ctx, q.key, sets, false)
		if err != nil {
			continue
		}
		if entry, ok := get(key); ok {
			if found := r.accept(ctx, q, entry); found != nil {
				found.key, found.sets = key, sets
				return found
			}
		}
	}
	return nil
}

// accept checks an entry, which may come from anywhere.
func (r *Runner) accept(ctx context.Context, q request, entry cache.Entry) *hit {
	found := &hit{files: map[string]Artifact{}}
	if json.Unmarshal(entry.Data, &found.outcome) != nil || keyOf(string(found.Parts)) != q.key {
		return nil
	}
	for _, file := range entry.Files {
		found.files[file.Name] = Artifact{Blob: file.Blob, Executable: file.Executable}
	}
	for _, name := range q.outputs {
		if _, ok := found.files[name]; !ok {
			return nil
		}
	}
	if r.eager {
		for _, file := range found.files {
			if _, err := r.Path(ctx, file); err != nil {
				return nil
			}
		}
	}
	return found
}

func (r *Runner) resultKey(ctx context.Context, action cache.Key, sets []SetID, store bool) (cache.Key, []cache.Blob, error) {
	fields := []string{"result", string(action[:])}
	states := make([]cache.Blob, len(sets))
	for i, id := range sets {
		var err error
		if states[i], err = r.state(ctx, id, store); err != nil {
			return cache.Key{}, nil, err
		}
		fields = append(fields, string(id.Digest[:]), string(states[i].Digest[:]))
	}
	return keyOf(fields...), states, nil
}

// A candidates entry names each set once among its files, so that the cache
// keeps and shares them, and lists their positions in its data.
func readCandidates(get getter, key cache.Key) (candidates [][]SetID) {
	entry, ok := get(key)
	var positions [][]int
	if !ok || json.Unmarshal(entry.Data, &positions) != nil {
		return nil
	}
	byName := map[string]SetID{}
	for _, file := range entry.Files {
		byName[file.Name] = file.Blob
	}
	for _, candidate := range positions[:min(len(positions), maxCandidates)] {
		sets := make([]SetID, len(candidate))
		for i, position := range candidate {
			sets[i] = byName[strconv.Itoa(position)]
		}
		candidates = append(candidates, sets)
	}
	return candidates
}

func sameSets(sets []SetID) func([]SetID) bool {
	return func(other []SetID) bool { return slices.Equal(other, sets) }
}

// addCandidate can lose a race with another build, which costs a miss and no more.
func (r *Runner) addCandidate(key cache.Key, sets []SetID) error {
	known := readCandidates(r.options.Cache.Get, key)
	known = slices.DeleteFunc(known, sameSets(sets))
	known = append([][]SetID{sets}, known[:min(len(known), maxCandidates-1)]...)

	var entry cache.Entry
	positionOf := map[SetID]int{}
	positions := make([][]int, len(known))
	for i, candidate := range known {
		for _, id := range candidate {
			if _, listed := positionOf[id]; !listed {
				positionOf[id] = len(entry.Files)
				entry.Files = append(entry.Files, cache.File{Name: strconv.Itoa(len(entry.Files)), Blob: id})
			}
			positions[i] = append(positions[i], positionOf[id])
		}
	}
	entry.Data, _ = json.Marshal(positions)
	return r.options.Cache.Put(key, entry)
}

// store files a result, and returns its key. A cache that cannot take it does not stop the build.
func (r *Runner) store(ctx context.Context, q request, result Result, data outcome) cache.Key {
	key, states, err := r.resultKey(ctx, q.key, result.Sets, true)
	if err != nil {
		return cache.Key{}
	}
	data.Sets, data.States = result.Sets, states
	var entry cache.Entry
	for _, name := range slices.Sorted(maps.Keys(result.Files)) {
		file := result.Files[name]
		entry.Files = append(entry.Files, cache.File{Name: name, Blob: file.Blob, Executable: file.Executable})
	}
	entry.Data, _ = json.Marshal(data)
	if err = r.options.Cache.Put(key, entry); err == nil && q.discovers {
		err = r.addCandidate(q.key, result.Sets)
	}
	r.noteCacheError(err)
	return key
}

// noteCacheError only logs: the cache tells the user itself.
func (r *Runner) noteCacheError(err error) {
	if err != nil {
		r.Log().Debug("not stored", "error", err)
	}
}
