package runner

import (
	"context"
	"slices"
	"sync"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/sched"
)

// trail gathers what the actions inside a group were and depended on. A nil trail gathers nothing.
type trail struct {
	mu           sync.Mutex
	records      []*Record
	known        []Set
	sets         []SetID
	unrepeatable string
}

// trailStep is a Record as a group's entry stores it.
type trailStep struct {
	Label
	Evidence []byte
	Output   string   `json:",omitempty"`
	Deps     []int    `json:",omitempty"` // earlier steps
	Files    []string `json:",omitempty"` // the group's outputs that it made
}

type trailKey struct{}

func withTrail(ctx context.Context, t *trail) context.Context {
	return context.WithValue(ctx, trailKey{}, t)
}

func trailOf(ctx context.Context) *trail {
	t, _ := ctx.Value(trailKey{}).(*trail)
	return t
}

// Outside returns a context whose actions belong to no group: for work that
// many groups share, and that their keys already cover.
func Outside(ctx context.Context) context.Context { return withTrail(ctx, nil) }

func (t *trail) addRecord(record *Record) {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.records = append(t.records, record)
	}
}

func (t *trail) addFiles(known []Set, sets []SetID, unrepeatable string) {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.known, t.sets = append(t.known, known...), append(t.sets, sets...)
		t.unrepeatable = max(t.unrepeatable, unrepeatable)
	}
}

// Depend makes the enclosing group depend on files that its code looked at by itself.
func Depend(ctx context.Context, set Set) { trailOf(ctx).addFiles([]Set{set}, nil, "") }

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
	b := basis{{partSelf, label.ID(), r.self()}}
	for _, field := range slices.Concat(key, r.SpelledFolders(key)) {
		b.add(partSetting, field, "")
	}
	for _, input := range inputs {
		b.add(partInput, "", input.Digest.String())
	}
	r.addVariables(&b, steeringVariables)
	r.addVariables(&b, []string{"PATH", "LD_LIBRARY_PATH"}) // they choose the tools
	// A group explains nothing itself, so its entry holds the hash alone.
	b = basis{{partSelf, "group", cache.Sum(b.encode()).String()}}
	q := request{key: b.key(), discovers: true}
	if found := r.lookup(ctx, q, true); found != nil {
		return r.replay(ctx, found, inputs), nil
	}
	if readsSource(label.Kind) && trailOf(ctx) == nil {
		_, release, err := r.openGroups().Acquire(ctx, sched.Request{Priority: r.history.longestTail(label)})
		if err != nil {
			return Result{}, err
		}
		defer release()
	}
	inner := &trail{}
	made, err := body(withTrail(ctx, inner))
	if err != nil {
		return Result{}, err
	}
	result := Result{Files: made, Sets: sortedSetIDs(append(r.storeSets(inner.known), inner.sets...))}
	for _, record := range inner.records {
		trailOf(ctx).addRecord(record)
	}
	trailOf(ctx).addFiles(nil, result.Sets, inner.unrepeatable)
	if inner.unrepeatable == "" {
		r.store(ctx, q, result, outcome{Basis: b.encode(), Trail: inner.steps(made)})
	}
	return result, nil
}

func (t *trail) steps(made map[string]Artifact) []trailStep {
	steps := make([]trailStep, len(t.records))
	position := map[*Record]int{}
	for i, record := range t.records {
		steps[i] = trailStep{Label: record.Label, Evidence: record.evidence[:], Output: record.Output}
		for _, dep := range record.Deps {
			if at, inside := position[dep]; inside {
				steps[i].Deps = append(steps[i].Deps, at)
			}
		}
		position[record] = i
	}
	for name, file := range made {
		if at, inside := position[file.producer]; inside {
			steps[at].Files = append(steps[at].Files, name)
			slices.Sort(steps[at].Files)
		}
	}
	return steps
}

// replay reports a hit's members as if each had been looked up, warnings included.
func (r *Runner) replay(ctx context.Context, found *hit, inputs []Artifact) Result {
	outside := make([]Input, len(inputs))
	for i, input := range inputs {
		outside[i].File = input
	}
	before := producers(outside)
	records := make([]*Record, len(found.Trail))
	for i, step := range found.Trail {
		record := &Record{Label: step.Label, Status: Cached, Output: step.Output}
		copy(record.evidence[:], step.Evidence)
		for _, at := range step.Deps {
			if 0 <= at && at < i {
				record.Deps = append(record.Deps, records[at])
			}
		}
		if record.Deps == nil {
			record.Deps = before
		}
		for _, name := range step.Files {
			if file, ok := found.files[name]; ok {
				file.producer = record
				found.files[name] = file
			}
		}
		records[i] = record
		r.options.Cache.Count("hit")
		r.finish(ctx, record)
	}
	trailOf(ctx).addFiles(nil, found.sets, "")
	return Result{Files: found.files, Sets: found.sets}
}
