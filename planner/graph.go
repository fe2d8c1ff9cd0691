package planner

import (
	"slices"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/manifest"
)

// node is a target as one vendor sees it.
type node struct {
	*manifest.Target
	vendor     gpu.Vendor
	lists      manifest.Lists
	err        error // of reading lists; it matters only if the target is built
	deps       []*node
	generators []string
	mode       mode
}

// mode holds the settings that objects must share to be linked together.
type mode struct {
	rdc, deviceLTO, hostLTO, thinLTO, legacy bool
}

func (n *node) id() ID { return ID{Name: n.Name, Vendor: n.vendor} }

func (n *node) isLibrary() bool {
	return n.Kind == manifest.Static || n.Kind == manifest.Shared || n.Kind == manifest.Headers
}

// isOpen reports whether a library leaves its linking to those who use it.
func (n *node) isOpen() bool {
	return n.Kind == manifest.Headers || n.Kind == manifest.Static && !n.Sealed
}

// newGraph covers the whole project, so that a target's settings do not
// depend on which others are being built.
func newGraph(project *manifest.Project, vendor gpu.Vendor) map[string]*node {
	graph := map[string]*node{}
	var nodes []*node
	for _, t := range project.Targets {
		if t.Builds(string(vendor)) {
			n := &node{Target: t, vendor: vendor}
			n.lists, n.err = t.For(string(vendor))
			n.mode = mode{t.RDC, t.LTO.Device, t.LTO.Host, t.ThinLTO, t.Legacy && vendor == gpu.AMD}
			graph[t.Name] = n
			nodes = append(nodes, n)
		}
	}
	for _, n := range nodes {
		for _, name := range n.lists.Deps {
			if dep := graph[name]; dep != nil {
				n.deps = append(n.deps, dep)
			} else if project.Generator(name) != nil {
				n.generators = append(n.generators, name)
			}
		}
	}
	spreadModes(nodes)
	return graph
}

// spreadModes carries an archive's mode to those who link it. The legacy
// driver also spreads back down, since the two drivers' RDC objects do not mix.
func spreadModes(nodes []*node) {
	for changed := true; changed; {
		changed = false
		for _, n := range nodes {
			for _, dep := range n.deps {
				if !dep.isOpen() {
					continue
				}
				before := [2]mode{n.mode, dep.mode}
				n.mode.inherit(dep.mode)
				dep.mode.legacy = dep.mode.legacy || dep.mode.rdc && n.mode.legacy
				changed = changed || before != [2]mode{n.mode, dep.mode}
			}
		}
	}
}

func (m *mode) inherit(from mode) {
	m.rdc = m.rdc || from.rdc
	m.deviceLTO = m.deviceLTO || from.deviceLTO
	m.hostLTO = m.hostLTO || from.hostLTO
	m.thinLTO = m.thinLTO || from.thinLTO
	m.legacy = m.legacy || from.legacy
}

// withLibraries returns n and every library below it.
func (n *node) withLibraries() []*node {
	return n.walk(func(dep *node) bool { return dep.isLibrary() })
}

// linked returns n and the libraries that its link reads. An RDC archive ends
// in the shared or sealed library that links it: a second copy would register
// its kernels and device variables twice.
func (n *node) linked() []*node {
	ownDeviceCode := n.walk(func(dep *node) bool { return dep.isOpen() })
	return n.walk(func(dep *node) bool {
		if dep.isOpen() && dep.mode.rdc {
			return slices.Contains(ownDeviceCode, dep)
		}
		return dep.isLibrary()
	})
}

// walk returns n and what it reaches through the nodes that follow accepts: each
// once, before all that it depends on, and otherwise in the manifest's order.
func (n *node) walk(follow func(dep *node) bool) []*node {
	var order []*node
	seen := map[*node]bool{}
	var visit func(*node)
	visit = func(from *node) {
		seen[from] = true
		for _, dep := range slices.Backward(from.deps) {
			if !seen[dep] && follow(dep) {
				visit(dep)
			}
		}
		order = append(order, from)
	}
	visit(n)
	slices.Reverse(order)
	return order
}
