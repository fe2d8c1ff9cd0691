package slurm

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
)

var errNoNodes = errors.New("no usable node is left")

// pool keeps the steps within the allocation's CPUs, as every srun beyond them
// would poll the controller, and knows which nodes are out.
type pool struct {
	allocation *allocation

	mu      sync.Mutex
	changed chan struct{} // closed and replaced
	busy    int
	load    map[string]int // of each usable node; counted only where steps are pinned
	banned  []string
}

func newPool(a *allocation) *pool {
	p := &pool{allocation: a, changed: make(chan struct{}), load: map[string]int{}}
	for _, node := range a.nodes {
		p.load[node] = 0
	}
	return p
}

// placement is all that Slurm is told about where a step should run.
type placement struct {
	on    string // if set, run there, beside whatever else does
	avoid []string
}

// take waits for a CPU.
func (p *pool) take(ctx context.Context) (where placement, release func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.load) > 0 && p.busy >= max(1, p.allocation.cpus*len(p.load)/len(p.allocation.nodes)) {
		changed := p.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		p.mu.Lock()
		if ctx.Err() != nil {
			return where, nil, ctx.Err()
		}
	}
	if len(p.load) == 0 {
		return where, nil, errNoNodes
	}
	if p.allocation.occupied { // Slurm does not count overlapping steps, so it cannot spread them
		where.on = slices.MinFunc(slices.Sorted(maps.Keys(p.load)), func(a, b string) int { return p.load[a] - p.load[b] })
	} else {
		where.avoid = slices.Clone(p.banned)
	}
	p.count(where.on, 1)
	return where, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.count(where.on, -1)
		p.wake()
	}, nil
}

func (p *pool) count(node string, steps int) {
	p.busy += steps
	if _, usable := p.load[node]; usable {
		p.load[node] += steps
	}
}

func (p *pool) wake() {
	close(p.changed)
	p.changed = make(chan struct{})
}

// ban takes nodes out, and says whether any was still in and how many are left.
func (p *pool) ban(nodes ...string) (news bool, left int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, node := range nodes {
		if _, usable := p.load[node]; usable {
			delete(p.load, node)
			p.banned, news = append(p.banned, node), true
		}
	}
	p.wake()
	return news, len(p.load)
}
