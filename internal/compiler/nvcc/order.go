package nvcc

import (
	"slices"
	"sync"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// A step asks for a slot only after the one before it has freed its own, and by then a less
// urgent step would have that. So those wait until the more urgent ones run or are done.

type gate struct {
	opened chan struct{}
	open   func()
}

func newGate() gate {
	opened := make(chan struct{})
	return gate{opened, sync.OnceFunc(func() { close(opened) })}
}

// awaitTurn holds a step back, or else has its action tell when it runs.
func (p *pipeline) awaitTurn(st *step, a *runner.Action) {
	ahead := p.aheadOf(st)
	for _, other := range ahead {
		<-p.begun[other].opened
	}
	if ahead == nil && a.Before == nil {
		a.Before = func(string) error { p.begun[st].open(); return nil }
	}
}

// aheadOf follows the longest chain: the host's preprocessing, cudafe++, cicc and ptxas.
// After an edit to host code it ends in the host compile, and only the last device pass is urgent.
func (p *pipeline) aheadOf(st *step) []*step {
	steps := p.jobs.steps
	switch {
	case st.tool == hostCompile && p.jobs.has(embed) && p.earlier() == nil:
		return p.jobs.stepsOf(ptxas)
	case st.tool != preprocess || st == steps[0]:
		return nil
	case p.jobs.lastDevicePass() < 0 || p.jobs.feeds(st, steps[p.jobs.lastDevicePass()]):
		return steps[:1]
	}
	return append(slices.DeleteFunc(p.jobs.stepsOf(cudafe), func(other *step) bool {
		return len(other.inputs) != 1 || !p.jobs.feeds(steps[0], other)
	}), steps[0])
}

func (jobs *jobList) feeds(from, to *step) bool {
	return slices.ContainsFunc(to.inputs, func(input stepInput) bool { return jobs.steps[input.from] == from })
}
