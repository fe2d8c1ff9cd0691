package main

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

type action struct {
	kind     runner.Kind
	arch     string
	duration time.Duration
	heavy    bool
	deps     []int
}

// model is a cluster whose cores are as fast as the traced machine's, with no
// queue, and with a file system that is never the limit.
type model struct {
	clusterCores int // zero keeps everything local
	localCores   int
	overhead     time.Duration
}

// replay starts actions in the order in which they become ready, as a first
// build does: it has no history to tell it which ones are urgent.
func (m model) replay(actions map[int]action) (end time.Duration) {
	dependents, unmet := map[int][]int{}, map[int]int{}
	readyAt := map[int]time.Duration{}
	var ready []int
	for _, id := range slices.Sorted(maps.Keys(actions)) {
		for _, dep := range actions[id].deps {
			dependents[dep] = append(dependents[dep], id)
		}
		if unmet[id] = len(actions[id].deps); unmet[id] == 0 {
			ready = append(ready, id)
		}
	}
	local, cluster := make([]time.Duration, m.localCores), make([]time.Duration, m.clusterCores)
	for len(ready) > 0 {
		id := slices.MinFunc(ready, func(a, b int) int { return cmp.Compare(readyAt[a], readyAt[b]) })
		ready = slices.DeleteFunc(ready, func(other int) bool { return other == id })
		freeAt, cost := local, actions[id].duration
		if actions[id].heavy && len(cluster) > 0 {
			freeAt, cost = cluster, cost+m.overhead
		}
		done := readyAt[id]
		if cost > 0 { // a hit waits for no core
			core := slices.Index(freeAt, slices.Min(freeAt))
			freeAt[core] = max(freeAt[core], done) + cost
			done = freeAt[core]
		}
		end = max(end, done)
		for _, next := range dependents[id] {
			readyAt[next] = max(readyAt[next], done)
			if unmet[next]--; unmet[next] == 0 {
				ready = append(ready, next)
			}
		}
	}
	return end
}
