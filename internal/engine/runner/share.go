package runner

import (
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// A command that spells out a checkout's folders has keys of that checkout alone. If its outputs do not
// show those folders, they are also offered under a key with marks. That is no proof: code may have taken
// the length or a hash of its path. So the first other checkout that wants an offer has to test it, and
// stores its verdict for the rest. A build that no other checkout repeats never pays for a test.

// Sharing says how other checkouts may take a result.
type Sharing struct {
	Label
	// Key is as a Group's, with Checkout.Mark applied where a path reaches no output by itself.
	Key []string
	// List names the file, if any, that lists paths as files.EncodeFields does. It comes back sorted, and with marks.
	List string
	// Fits says whether an output may be offered, though it does not spell a folder.
	Fits func(content []byte) bool
	// Tests leave ObjectionName empty if the result cannot depend on the folders.
	Tests []*Action
}

// ObjectionName is the output of a Sharing's test.
const ObjectionName = "objection"

// originName is the file of an offer that tells whose it is.
const originName = "offered by"

// Share calls body, unless another checkout has a result that is right here too. With a nil s it only calls body.
func (r *Runner) Share(ctx context.Context, s *Sharing, body func(context.Context) (map[string]Artifact, error)) (map[string]Artifact, error) {
	key := r.sharedKey(s)
	if key == nil {
		return body(ctx)
	}
	q := request{key: key.key(), discovers: true}
	origin := cache.Sum(files.EncodeFields(r.Checkout().Folders))
	found := r.lookup(ctx, q, true)
	var holds bool
	if found != nil {
		holds = found.files[originName].Digest != cache.Sum(origin[:]) && r.holdsHere(ctx, s, found)
		delete(found.files, originName)
	}
	if holds && !r.Auditing() {
		return r.replay(ctx, r.movedHere(found), nil).Files, nil
	}
	inner := &group{}
	made, err := body(withGroup(ctx, inner))
	for _, record := range inner.records {
		groupOf(ctx).addRecord(record)
	}
	groupOf(ctx).addFiles(inner.known, inner.sets, inner.unrepeatable)
	if list, listed := made[s.List]; listed && err == nil {
		made[s.List], err = r.markList(ctx, list)
	}
	if err != nil || inner.unrepeatable != "" || len(made) == 0 {
		return made, err
	}
	if holds {
		r.Compare(s.Label, "another checkout", found.files, made)
	}
	if found == nil || r.hasDifference() {
		if result, data, ok := r.offerOf(ctx, s, made, inner); ok {
			result.Files[originName], data.Parts = r.Bytes(origin[:]), key.encode()
			r.store(ctx, q, result, data, total(inner.records, (*Record).cost))
		}
	}
	return made, nil
}

// sharedKey is nil if anything in it still spells a folder. The files that it leads to would be taken for each checkout's own.
func (r *Runner) sharedKey(s *Sharing) keyParts {
	c := r.Checkout()
	if s == nil || c.Folders == nil || r.options.DryRun {
		return nil
	}
	fields := append([]string{c.Name, c.Mark(r.Root())}, s.Key...)
	for _, name := range append([]string{"LD_LIBRARY_PATH"}, steeringVariables...) {
		if value, set := r.view.LookupEnv(name); set {
			fields = append(fields, name+"="+value)
		}
	}
	if c.showsInAny(fields) {
		return nil
	}
	return keyParts{{partSelf, "offer", cache.Sum(files.EncodeFields(fields)).String()}}
}

// holdsHere runs the tests, unless some checkout has.
func (r *Runner) holdsHere(ctx context.Context, s *Sharing, found *hit) bool {
	if len(s.Tests) == 0 {
		return true
	}
	key := keyParts{{partSelf, "verdict", found.key.String()}}
	q := request{key: key.key(), outputs: []string{ObjectionName}}
	if verdict := r.lookup(ctx, q, true); verdict != nil && !r.Auditing() {
		return verdict.files[ObjectionName].Size == 0
	}
	tested, objection := &group{}, Artifact{}
	for _, test := range s.Tests {
		test.Optional, test.Outputs = true, []string{ObjectionName}
		test.Discover = func(string) (Consulted, error) { return Consulted{Stored: found.sets}, nil }
		result, _ := r.Run(withGroup(ctx, tested), test) // the real command will report an error
		var answered bool
		if objection, answered = result.Files[ObjectionName]; !answered || tested.unrepeatable != "" {
			return false
		} else if objection.Size > 0 {
			break
		}
	}
	r.store(ctx, q, Result{Files: map[string]Artifact{ObjectionName: objection}}, outcome{Parts: key.encode()}, 0)
	return objection.Size == 0
}

func (r *Runner) movedHere(found *hit) *hit {
	for i := range found.Members {
		m := &found.Members[i]
		m.Target, m.Subject, m.Output = r.marks.Replace(m.Target), r.marks.Replace(m.Subject), r.marks.Replace(m.Output)
		m.ResultKey = nil // the other checkout's action would explain nothing here
	}
	return found
}

// offerOf puts marks into all that a result says of paths. It fails if a folder would still show.
func (r *Runner) offerOf(ctx context.Context, s *Sharing, made map[string]Artifact, g *group) (result Result, data outcome, ok bool) {
	c := r.Checkout()
	result.Files = maps.Clone(made)
	for name, file := range made {
		content, err := r.Read(ctx, file)
		if err != nil || c.ShowsIn(content) || name != s.List && s.Fits != nil && !s.Fits(content) {
			return result, data, false
		}
	}
	data.Members = g.members(made)
	for i := range data.Members {
		m := &data.Members[i]
		if m.Target, m.Subject, m.Output = c.Mark(m.Target), c.Mark(m.Subject), c.markWords(m.Output); c.ShowsIn([]byte(m.Output)) {
			return result, data, false
		}
	}
	sets, err := r.Sets(ctx, Result{Sets: sortedSetIDs(g.sets)})
	sets = append(sets, g.known...)
	aliases, leadsBack := r.aliasesIn(sets)
	if sets = append(sets, Set{Opened: aliases}); err != nil || leadsBack {
		return result, data, false
	}
	for i := range sets {
		for _, list := range sets[i].lists() {
			*list = c.markAll(*list)
		}
	}
	result.Sets = sortedSetIDs(r.storeSets(sets))
	return result, data, true
}

// markList gives a list the bytes that it has in every checkout.
func (r *Runner) markList(ctx context.Context, list Artifact) (Artifact, error) {
	paths, err := r.Read(ctx, list)
	return r.Bytes(files.EncodeFields(distinct(r.Checkout().markAll(files.DecodeFields(paths))))), err
}

func (c Checkout) markAll(paths []string) []string {
	marked := make([]string, len(paths))
	for i, path := range paths {
		marked[i] = c.Mark(path)
	}
	return marked
}

// aliasesIn returns the searched paths that lead to a file which was reported by another, as GCC reports real paths. In a copy
// of the checkout they may lead elsewhere. It also tells whether a copy might read files that marks cannot name: this
// checkout's, if a file spells a folder as an #include may, or those that a link or ".." reaches outside it.
func (r *Runner) aliasesIn(sets []Set) (aliases []string, leadsBack bool) {
	c := r.Checkout()
	isOwn := func(path string) bool { return !filepath.IsAbs(c.Mark(path)) }
	read, reported := map[uint64][]string{}, map[string]bool{}
	for _, set := range sets {
		for _, path := range slices.Concat(set.Read, set.Opened) {
			if reported[path] {
				continue
			}
			text, inode := []byte(path), r.view.Inode(r.Abs(path))
			if reported[path], read[inode] = true, append(read[inode], path); isOwn(path) {
				text, _ = files.ReadRegular(r.Abs(path))
			}
			if c.ShowsIn(text) {
				return nil, true
			}
		}
	}
	for _, set := range sets {
		for _, path := range set.Searched {
			if !isOwn(path) || reported[path] || !r.view.Exists(r.Abs(path)) {
				continue
			}
			if names := read[r.view.Inode(r.Abs(path))]; slices.ContainsFunc(names, isOwn) {
				aliases = append(aliases, path)
			} else if names != nil {
				return nil, true
			}
		}
	}
	return aliases, false
}
