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
	reached    map[*search][]*node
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
			n := &node{Target: t, vendor: vendor, reached: map[*search][]*node{}}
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
	// A pass goes all the way up the graph, or all the way down.
	for changed := true; changed; slices.Reverse(nodes) {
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

// search is a walk of which only some nodes matter.
type search struct{ follow, keep func(*node) bool }

var (
	publicSettings = &search{(*node).isLibrary, func(n *node) bool {
		l := n.lists
		return len(l.PublicIncludes)+len(l.PublicDefines)+len(l.PublicFlags)+len(l.Packages)+len(n.generators) > 0
	}}
	// Header-only code is compiled by its users.
	openMPCode  = &search{func(n *node) bool { return n.Kind == manifest.Headers }, func(n *node) bool { return n.OpenMP }}
	codeObjects = &search{func(n *node) bool { return n.Kind != manifest.Executable }, func(n *node) bool { return n.Kind == manifest.CodeObject }}
)

// reach returns those of walk's nodes that s keeps. It builds on each dependency's
// answer, so that a long chain is not walked again from each of its links.
func (n *node) reach(s *search) []*node {
	found, known := n.reached[s]
	if known {
		return found
	}
	if s.keep(n) {
		found = append(found, n)
	}
	sources := 0
	for _, dep := range n.deps {
		if s.follow(dep) {
			found, sources = append(found, dep.reach(s)...), sources+1
		}
	}
	if sources > 1 {
		found = lastOfEach(found)
	}
	n.reached[s] = found
	return found
}

// withLibraries returns those among n and the libraries below it that hand anything to a compile.
func (n *node) withLibraries() []*node { return n.reach(publicSettings) }

// linked returns n and the libraries that its link reads. An RDC archive ends
// in the shared or sealed library that links it: a second copy would register
// its kernels and device variables twice.
func (n *node) linked() []*node {
	ownDeviceCode := map[*node]bool{}
	for _, dep := range n.walk((*node).isOpen) {
		ownDeviceCode[dep] = true
	}
	return n.walk(func(dep *node) bool {
		if dep.isOpen() && dep.mode.rdc {
			return ownDeviceCode[dep]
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
