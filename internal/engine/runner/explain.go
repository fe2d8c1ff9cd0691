package runner

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/hipbuild/hipbuild/cache"
)

const maxReasons = 8

// explain compares a miss with the entry that this action last had in this build folder.
func (r *Runner) explain(ctx context.Context, c *call) []string {
	if c.Uncached {
		return []string{"it is never cached"}
	}
	resultKey := r.history.load()[c.ID()].ResultKey
	if resultKey == (cache.Key{}) {
		return []string{"it has no earlier result in this build folder"}
	}
	var last outcome
	entry, ok := r.options.Cache.Get(resultKey)
	if !ok || json.Unmarshal(entry.Data, &last) != nil {
		return []string{"its last result is no longer in the cache"}
	}
	reasons := differences(decodeParts(last.Parts), c.parts)
	for i, id := range last.Sets[:min(len(last.Sets), len(last.States))] {
		if now, err := r.state(ctx, id, false); err != nil || now == last.States[i] {
			continue
		}
		set, _ := r.loadSet(ctx, id)
		if then, err := r.options.Cache.ReadBlob(ctx, last.States[i]); err == nil {
			reasons = append(reasons, differences(decodeParts(then), r.describe(set))...)
		} else {
			reasons = append(reasons, "a file that it read changed")
		}
	}
	reasons = slices.Compact(slices.Sorted(slices.Values(r.Expand(reasons))))
	switch {
	case len(reasons) > maxReasons:
		return append(reasons[:maxReasons], fmt.Sprintf("and %d more", len(reasons)-maxReasons))
	case len(reasons) > 0:
		return reasons
	case keyOf(string(last.Parts)) != c.key:
		return []string{"the order of its arguments or inputs changed"}
	}
	return []string{"its last result is no longer in the cache"}
}

func differences(then, now keyParts) (reasons []string) {
	index := func(b keyParts) map[part]string {
		values := make(map[part]string, len(b))
		for _, p := range b {
			values[part{kind: p.kind, name: p.name}] = p.value
		}
		return values
	}
	before, after := index(then), index(now)
	for p, value := range after {
		if old, existed := before[p]; !existed {
			reasons = append(reasons, p.describe()+" is new")
		} else if old != value {
			reasons = append(reasons, p.describe()+" changed")
		}
	}
	for p := range before {
		if _, exists := after[p]; !exists {
			reasons = append(reasons, p.describe()+" is gone")
		}
	}
	return reasons
}

func (p part) describe() string {
	switch p.kind {
	case partFile, setRead, setSearched:
		return p.name
	case setLinks:
		return "the link " + p.name
	case setTimed:
		return "the time of " + p.name
	case setPrograms:
		return "the program " + p.name
	case setSpelled:
		return "the place of " + p.name
	case setListed:
		return "the folder " + p.name
	case partEnvironment:
		return "the environment"
	case partSelf:
		return "the version of hipbuild"
	}
	return p.kind + " " + p.name
}
