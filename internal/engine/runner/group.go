package runner

import (
	"context"
	"slices"
	"sync"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/sched"
)

// group gathers what the actions inside a group were and depended on. A nil group gathers nothing.
type group struct {
	mu           sync.Mutex
	records      []*Record
	known        []Set
	sets         []SetID
	unrepeatable string
	isPart       bool // see SkipUnchanged
}

// member is a Record as a group's entry stores it.
type member struct {
	Label
	ResultKey []byte   `json:",omitempty"`
	Output    string   `json:",omitempty"`
	Deps      []int    `json:",omitempty"` // earlier members
	Files     []string `json:",omitempty"` // the group's outputs that it made
}

// toolVariables choose the tools.
var toolVariables = []string{"PATH", "LD_LIBRARY_PATH"}

type groupKey struct{}

func withGroup(ctx context.Context, g *group) context.Context {
	return context.WithValue(ctx, groupKey{}, g)
}

func groupOf(ctx context.Context) *group {
	g, _ := ctx.Value(groupKey{}).(*group)
	return g
}

// Outside returns a context whose actions belong to no group: for work that
// many groups share, and that their keys already cover.
func Outside(ctx context.Context) context.Context { return withGroup(ctx, nil) }

func (g *group) addRecord(record *Record) {
	if g != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.records = append(g.records, record)
	}
}

func (g *group) addFiles(known []Set, sets []SetID, unrepeatable string) {
	if g != nil {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.known, g.sets = append(g.known, known...), append(g.sets, sets...)
		g.unrepeatable = max(g.unrepeatable, unrepeatable)
	}
}

// Depend makes the enclosing group depend on files that its code looked at by itself.
func Depend(ctx context.Context, set Set) { groupOf(ctx).addFiles([]Set{set}, nil, "") }

// Group caches a whole pipeline of actions under one lookup, which spares a hit
// the lookups of its members, and a remote hit their intermediate files. Key
// and inputs must hold all that body takes from outside; the files that its
// actions read are added. Result.Sets also names the tools that ran.
func (r *Runner) Group(ctx context.Context, label Label, key []string, inputs []Artifact,
	body func(context.Context) (map[string]Artifact, error),
) (Result, error) {
	if r.options.DryRun {
		made, err := body(ctx)
		return Result{Files: made}, err
	}
	b := keyParts{{partSelf, label.ID(), ""}}
	for _, field := range slices.Concat(key, r.SpelledFolders(key)) {
		b.add(partSetting, field, "")
	}
	for _, input := range inputs {
		b.add(partInput, "", input.Digest.String())
	}
	r.addVariables(&b, steeringVariables)
	r.addVariables(&b, toolVariables)
	// A group explains nothing itself, so its entry holds the hash alone.
	b = keyParts{{partSelf, "group", cache.Sum(b.encode()).String()}}
	q := request{key: b.key(), discovers: true}
	found := r.lookup(ctx, q, true)
	if found != nil && (!r.Auditing() || found.Members == nil) {
		return r.replay(ctx, found, inputs), nil
	}
	if outer := groupOf(ctx); readsSource(label.Kind) && (outer == nil || outer.isPart) {
		_, release, err := r.openGroups().Acquire(ctx, sched.Request{Priority: r.history.longestTail(label)})
		if err != nil {
			return Result{}, err
		}
		defer release()
	}
	inner := &group{}
	made, err := body(withGroup(ctx, inner))
	if err != nil {
		return Result{}, err
	}
	if found != nil && !r.hasDifference(inner.records...) {
		r.Compare(label, "the cache", found.files, made)
	}
	result := Result{Files: made, Sets: sortedSetIDs(append(r.storeSets(inner.known), inner.sets...))}
	for _, record := range inner.records {
		groupOf(ctx).addRecord(record)
	}
	groupOf(ctx).addFiles(nil, result.Sets, inner.unrepeatable)
	if inner.unrepeatable == "" {
		r.store(ctx, q, result, outcome{Parts: b.encode(), Members: inner.members(made)}, total(inner.records, (*Record).cost))
	}
	return result, nil
}

func (g *group) members(made map[string]Artifact) []member {
	members := make([]member, len(g.records))
	position := map[*Record]int{}
	for i, record := range g.records {
		members[i] = member{Label: record.Label, ResultKey: record.resultKey[:], Output: record.Output}
		for _, dep := range record.Deps {
			if at, inside := position[dep]; inside {
				members[i].Deps = append(members[i].Deps, at)
			}
		}
		position[record] = i
	}
	for name, file := range made {
		if at, inside := position[file.producer]; inside {
			members[at].Files = append(members[at].Files, name)
			slices.Sort(members[at].Files)
		}
	}
	return members
}

// replay reports a hit's members as if each had been looked up, warnings included.
func (r *Runner) replay(ctx context.Context, found *hit, inputs []Artifact) Result {
	outside := make([]Input, len(inputs))
	for i, input := range inputs {
		outside[i].File = input
	}
	before := producers(outside)
	records := make([]*Record, len(found.Members))
	for i, m := range found.Members {
		record := &Record{Label: m.Label, Status: Cached, Output: m.Output}
		if i == len(records)-1 {
			record.Saved = found.cost
		}
		copy(record.resultKey[:], m.ResultKey)
		for _, at := range m.Deps {
			if 0 <= at && at < i {
				record.Deps = append(record.Deps, records[at])
			}
		}
		if record.Deps == nil {
			record.Deps = before
		}
		for _, name := range m.Files {
			if file, ok := found.files[name]; ok {
				file.producer = record
				found.files[name] = file
			}
		}
		records[i] = record
		r.options.Cache.Count("hit")
		r.finish(ctx, record)
	}
	groupOf(ctx).addFiles(nil, found.sets, "")
	return Result{Files: found.files, Sets: found.sets}
}
