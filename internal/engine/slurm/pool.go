package slurm

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

var errNoNodes = errors.New("no usable node is left")

// pool hands out the CPUs of the usable nodes, to the most urgent job first.
type pool struct {
	mu      sync.Mutex
	nodes   []*node
	waiting []*claim // by falling priority
}

type claim struct {
	priority time.Duration
	portable bool
	granted  chan *node // gets nil if no node can ever serve it
}

// take waits for a CPU. Only a portable job may get one on a node that does not share the build folder.
func (p *pool) take(ctx context.Context, priority time.Duration, portable bool) (*node, error) {
	c := &claim{priority, portable, make(chan *node, 1)}
	p.change(func() {
		at := len(p.waiting)
		for at > 0 && p.waiting[at-1].priority < priority {
			at--
		}
		p.waiting = slices.Insert(p.waiting, at, c)
	})
	select {
	case n := <-c.granted:
		if n == nil {
			return nil, errNoNodes
		}
		return n, nil
	case <-ctx.Done():
	}
	p.change(func() {
		if at := slices.Index(p.waiting, c); at >= 0 {
			p.waiting = slices.Delete(p.waiting, at, at+1)
		} else if n := <-c.granted; n != nil {
			n.busy--
		}
	})
	return nil, ctx.Err()
}

func (p *pool) release(n *node) { p.change(func() { n.busy-- }) }

func (p *pool) add(n *node) { p.change(func() { p.nodes = append(p.nodes, n) }) }

// drop takes out the nodes that match, and says whether any was still in and how many are left.
func (p *pool) drop(matches func(*node) bool) (news bool, left int) {
	p.change(func() {
		before := len(p.nodes)
		p.nodes = slices.DeleteFunc(p.nodes, matches)
		news, left = len(p.nodes) < before, len(p.nodes)
	})
	return news, left
}

// change makes an edit, and then serves the claims that it can.
func (p *pool) change(edit func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit()
	full := map[bool]bool{} // by portability
	p.waiting = slices.DeleteFunc(p.waiting, func(c *claim) bool {
		if full[c.portable] {
			return false
		}
		best, possible := p.emptiest(c.portable)
		if full[c.portable] = best == nil && possible; full[c.portable] {
			return false
		}
		if best != nil {
			best.busy++
		}
		c.granted <- best
		return true
	})
}

// emptiest prefers a node that can run nothing but portable jobs.
func (p *pool) emptiest(portable bool) (best *node, possible bool) {
	for _, n := range p.nodes {
		if !n.shares && !portable {
			continue
		}
		possible = true
		if n.busy < n.cpus && (best == nil || best.shares && !n.shares || best.shares == n.shares && n.busy*best.cpus < best.busy*n.cpus) {
			best = n
		}
	}
	return best, possible
}
