package runner

import (
	"context"
	"encoding/json"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// A part's record lets a build skip many actions with one look at each file that they consulted.
// It is a group whose members' sets are merged, and of which the build folder keeps the latest alone.
//
// Its fields are its key, a partHead, the merged set, and then the members.

// Part is what a part of a build made.
type Part struct {
	File Artifact
	Note string // the caller's own, kept with File
}

type partHead struct {
	Part
	Shared []SetID // that other parts consult too, so they are not merged
	State  cache.Key
	Cost   time.Duration
}

const partFileName = "file"

// DoNotSkip keeps the enclosing part, or group, from being stored.
func DoNotSkip(ctx context.Context) { groupOf(ctx).addFiles(nil, nil, "it always runs") }

// SkipUnchanged calls body, unless the last call of that name in this build folder had the same key and all that
// its actions consulted is unchanged. They are then reported as hits. Key must hold all that body takes from outside.
func (r *Runner) SkipUnchanged(ctx context.Context, name string, key []string, body func(context.Context) (Part, error)) (Part, error) {
	o := r.options
	if o.DryRun || o.StateDir == "" {
		return body(ctx)
	}
	var variables keyParts
	r.addVariables(&variables, steeringVariables)
	r.addVariables(&variables, toolVariables)
	id := keyOf(append([]string{o.Cache.Identity(), o.Root, o.BuildDir, string(variables.encode())}, key...)...).String()
	file := filepath.Join(o.StateDir, "parts", cache.Sum([]byte(name)).String()[:32])

	head, members := r.findPart(ctx, file, id)
	if head != nil && !r.Auditing() {
		r.Log().Debug("skipping an unchanged part", "part", name)
		found := &hit{outcome: outcome{Members: members}, files: map[string]Artifact{partFileName: head.File}, cost: head.Cost}
		return Part{r.replay(ctx, found, nil).Files[partFileName], head.Note}, nil
	}
	inner := &group{isPart: true}
	made, err := body(withGroup(ctx, inner))
	if err != nil {
		return made, err
	}
	if head != nil && !r.hasDifference(inner.records...) && (head.File.Blob != made.File.Blob || head.Note != made.Note) {
		r.noteMissedChange(name)
	}
	if inner.unrepeatable == "" {
		if err := r.recordPart(ctx, file, id, made, inner); err != nil {
			r.Log().Debug("cannot write the record of a part", "part", name, "error", err)
		}
	}
	return made, nil
}

// findPart returns nil if anything has changed.
func (r *Runner) findPart(ctx context.Context, file, id string) (*partHead, []member) {
	if r.eager { // the cache has lost a file, which may be this one
		return nil, nil
	}
	r.lookups <- struct{}{}
	defer func() { <-r.lookups }()
	var head partHead
	fields := files.ReadFields(file)
	if len(fields) < 3 || fields[0] != id || json.Unmarshal([]byte(fields[1]), &head) != nil || !r.options.Cache.Has(head.File.Blob) {
		return nil, nil
	}
	own, _ := decodeSet([]byte(fields[2])) // it may be empty
	if state, err := r.partState(ctx, own, head.Shared); err != nil || state != head.State {
		return nil, nil
	}
	return &head, decodeMembers(fields[3:])
}

func (r *Runner) partState(ctx context.Context, own Set, shared []SetID) (cache.Key, error) {
	state, _, err := r.resultKey(ctx, r.describe(own).key(), shared, false)
	return state, err
}

func (r *Runner) recordPart(ctx context.Context, file, id string, made Part, g *group) (err error) {
	head := partHead{Part: made, Cost: total(g.records, (*Record).cost)}
	var own Set
	for _, id := range sortedSetIDs(append(r.storeSets(g.known), g.sets...)) {
		set, err := r.loadSet(ctx, id)
		if err != nil {
			return err
		}
		if set.isOfSystem() || len(set.Unlisted) > 0 {
			head.Shared = append(head.Shared, id)
		} else {
			own.add(set)
		}
	}
	if head.State, err = r.partState(ctx, own, head.Shared); err != nil {
		return err
	}
	encoded, _ := json.Marshal(head)
	members := encodeMembers(g.members(map[string]Artifact{partFileName: made.File}))
	return files.WriteFields(file, append([]string{id, string(encoded), string(own.encode())}, members...))
}

// isOfSystem is true of a set of the toolchain's files, though it may search the project's folders for them.
func (s *Set) isOfSystem() bool {
	paths := slices.Concat(s.Read, s.Opened)
	if len(paths) == 0 {
		paths = s.Searched
	}
	return !slices.ContainsFunc(paths, func(path string) bool { return !filepath.IsAbs(path) })
}

func (s *Set) add(other Set) {
	more := other.lists()
	for tag, list := range s.lists() {
		*list = append(*list, *more[tag]...)
	}
}

// Members are not JSON here, which would take longer to read than their files take to check.
const memberFields = 10

func encodeMembers(members []member) (fields []string) {
	for _, m := range members {
		deps := make([]string, len(m.Deps))
		for i, dep := range m.Deps {
			deps[i] = strconv.Itoa(dep)
		}
		fields = append(fields, string(m.Kind), m.Vendor, m.Target, m.Subject, m.Arch, m.Step,
			string(m.ResultKey), m.Output, string(files.EncodeFields(deps)), string(files.EncodeFields(m.Files)))
	}
	return fields
}

func decodeMembers(fields []string) []member {
	members := make([]member, 0, len(fields)/memberFields)
	for f := fields; len(f) >= memberFields; f = f[memberFields:] {
		m := member{Label: Label{Kind(f[0]), f[1], f[2], f[3], f[4], f[5]}, ResultKey: []byte(f[6]), Output: f[7], Files: files.DecodeFields([]byte(f[9]))}
		for _, dep := range files.DecodeFields([]byte(f[8])) {
			at, _ := strconv.Atoi(dep)
			m.Deps = append(m.Deps, at)
		}
		members = append(members, m)
	}
	return members
}
