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
// would poll the controller, and knows which nodes are usable.
//
// Slurm places the steps for as long as it can. It cannot where other steps
// hold the CPUs, or once a node is out: 22.05 then miscounts the job's free
// CPUs, and a step can wait for ever. From then on the pool pins each step to
// the emptiest node, overlapping whatever Slurm thinks is there.
type pool struct {
	allocation  *allocation
	slurmPlaces context.Context // ends when pinning starts
	pin         context.CancelFunc

	mu      sync.Mutex
	changed chan struct{} // closed and replaced
	busy    int
	load    map[string]int // of each usable node
}

func newPool(a *allocation) *pool {
	p := &pool{allocation: a, changed: make(chan struct{}), load: map[string]int{}}
	p.slurmPlaces, p.pin = context.WithCancel(context.Background())
	for _, node := range a.nodes {
		p.load[node] = 0
	}
	if a.occupied {
		p.pin()
	}
	return p
}

// seat is a step's place. Its node is empty until Slurm has chosen one.
type seat struct{ node string }

// take waits for a CPU.
func (p *pool) take(ctx context.Context) (*seat, error) {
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
			return nil, ctx.Err()
		}
	}
	if len(p.load) == 0 {
		return nil, errNoNodes
	}
	s := &seat{}
	if p.slurmPlaces.Err() != nil {
		s.node = slices.MinFunc(slices.Sorted(maps.Keys(p.load)), func(a, b string) int { return p.load[a] - p.load[b] })
	}
	p.busy++
	p.count(s.node, 1)
	return s, nil
}

// settle notes where Slurm has put a step.
func (p *pool) settle(s *seat, node string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.node == "" {
		s.node = node
		p.count(node, 1)
	}
}

func (p *pool) release(s *seat) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.busy--
	p.count(s.node, -1)
	p.wake()
}

func (p *pool) count(node string, steps int) {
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
	before := len(p.load)
	for _, node := range nodes {
		delete(p.load, node)
	}
	p.pin()
	p.wake()
	return len(p.load) < before, len(p.load)
}
