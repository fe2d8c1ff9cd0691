package runner

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hipbuild/hipbuild/cache"
)

// Lookup has two levels. The key of what is known beforehand leads to its candidates:
// the lists of sets that earlier runs consulted. That key and the present state
// of one candidate's sets lead to the result. An action that discovers nothing
// has one candidate, the empty one, which is not stored.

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
	cost  time.Duration
}

// request is what to look for.
type request struct {
	key       cache.Key
	discovers bool
	outputs   []string // that an entry must have
}

func (r *Runner) lookup(ctx context.Context, q request, alsoRemote bool) *hit {
	if found := r.lookupLocally(ctx, q); found != nil || !alsoRemote {
		return found
	}
	return r.lookupRemotely(ctx, q)
}

type getter func(cache.Key) (cache.Entry, bool)

func (r *Runner) lookupLocally(ctx context.Context, q request) *hit {
	r.lookups <- struct{}{}
	defer func() { <-r.lookups }()
	for _, sets := range q.candidates(r.options.Cache.Get) {
		if found := r.tryCandidate(ctx, q, sets, r.options.Cache.Get); found != nil {
			return found
		}
	}
	return nil
}

// lookupRemotely asks about all candidates at once, and holds no place among the lookups while it waits.
func (r *Runner) lookupRemotely(ctx context.Context, q request) *hit {
	if !r.options.Cache.HasRemote() {
		return nil
	}
	candidates := q.candidates(func(key cache.Key) (cache.Entry, bool) { return r.options.Cache.GetRemote(ctx, key) })
	hits := make([]*hit, len(candidates))
	var tries sync.WaitGroup
	for i, sets := range candidates {
		tries.Go(func() {
			r.lookups <- struct{}{}
			defer func() { <-r.lookups }()
			hits[i] = r.tryCandidate(ctx, q, sets, func(key cache.Key) (cache.Entry, bool) {
				<-r.lookups
				defer func() { r.lookups <- struct{}{} }()
				if entry, ok := r.options.Cache.Get(key); ok { // fetched ahead, meanwhile
					return entry, true
				}
				return r.options.Cache.GetRemote(ctx, key)
			})
		})
	}
	tries.Wait()
	found := cmp.Or(hits...)
	if found != nil && !slices.ContainsFunc(q.candidates(r.options.Cache.Get), func(sets []SetID) bool { return slices.Equal(sets, found.sets) }) {
		r.noteCacheError(r.options.Cache.AddToIndex(q.key, found.sets))
	}
	return found
}

func (q request) candidates(get getter) [][]SetID {
	if !q.discovers {
		return [][]SetID{nil}
	}
	index, _ := get(q.key)
	return index.Lists()
}

func (r *Runner) tryCandidate(ctx context.Context, q request, sets []SetID, get getter) *hit {
	key, _, err := r.resultKey(ctx, q.key, sets, false)
	if err != nil {
		return nil
	}
	entry, ok := get(key)
	if !ok {
		return nil
	}
	found := r.accept(ctx, q, entry)
	if found != nil {
		found.key, found.sets = key, sets
	}
	return found
}

// accept checks an entry, which may come from anywhere.
func (r *Runner) accept(ctx context.Context, q request, entry cache.Entry) *hit {
	found := &hit{files: map[string]Artifact{}, cost: entry.Cost}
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

// store files a result, and returns its key. A cache that cannot take it does not stop the build.
func (r *Runner) store(ctx context.Context, q request, result Result, data outcome, cost time.Duration) cache.Key {
	key, states, err := r.resultKey(ctx, q.key, result.Sets, true)
	if err != nil {
		return cache.Key{}
	}
	data.Sets, data.States = result.Sets, states
	entry := cache.Entry{Cost: cost}
	if q.discovers {
		entry.Index = q.key
	}
	for _, m := range data.Members {
		entry.Members = append(entry.Members, cache.Key(m.ResultKey))
	}
	for _, name := range slices.Sorted(maps.Keys(result.Files)) {
		file := result.Files[name]
		entry.Files = append(entry.Files, cache.File{Name: name, Blob: file.Blob, Executable: file.Executable})
	}
	entry.Data, _ = json.Marshal(data)
	if err = r.options.Cache.Put(key, entry); err == nil && q.discovers {
		err = r.options.Cache.AddToIndex(q.key, result.Sets)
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
