package main

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// widen turns the actions of a build for one arch into those of a build for n.
// Each arch costs what the traced one did, and bundling grows with their number.
func widen(actions map[int]action, n int) (map[int]action, error) {
	archs := map[string]bool{}
	for _, a := range actions {
		if a.arch != "" {
			archs[a.arch] = true
		}
	}
	if len(archs) != 1 {
		return nil, errors.New("-archs needs the trace of a build for one arch of one vendor")
	}
	// The copies of action id are id*n and up.
	wide := map[int]action{}
	for _, id := range slices.Sorted(maps.Keys(actions)) {
		a, copies := actions[id], 1
		if a.arch != "" {
			copies = n
		} else if a.kind == runner.Bundle {
			a.duration *= time.Duration(n)
		}
		for i := range copies {
			clone := a
			clone.deps = nil
			for _, dep := range a.deps {
				switch {
				case actions[dep].arch == "":
					clone.deps = append(clone.deps, dep*n)
				case a.arch != "":
					clone.deps = append(clone.deps, dep*n+i)
				default:
					for each := range n {
						clone.deps = append(clone.deps, dep*n+each)
					}
				}
			}
			wide[id*n+i] = clone
		}
	}
	return wide, nil
}
