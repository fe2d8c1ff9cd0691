package planner

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/manifest"
)

// planner holds the state of one call to New.
type planner struct {
	Request
	plan     Plan
	vendors  []gpu.Vendor
	graphs   map[gpu.Vendor]map[string]*node
	makers   map[string]*manifest.Generator // by output
	packages map[string]Package
	added    map[ID]bool // generators have no vendor
	trail    []ID        // what is being added, to show a cycle
}

// New plans the requested targets and all that they need.
func New(request Request) (*Plan, error) {
	p := &planner{
		Request:  request,
		graphs:   map[gpu.Vendor]map[string]*node{},
		makers:   map[string]*manifest.Generator{},
		packages: map[string]Package{},
		added:    map[ID]bool{},
	}
	for _, vendor := range slices.Sorted(maps.Keys(p.Archs)) {
		if len(p.Archs[vendor]) > 0 {
			p.vendors = append(p.vendors, vendor)
			p.graphs[vendor] = newGraph(p.Project, vendor)
		}
	}
	for _, g := range p.Project.Generators {
		for _, output := range g.Outputs {
			p.makers[output] = g
		}
	}
	if err := p.checkProgramNames(); err != nil {
		return nil, err
	}
	for _, name := range p.Targets {
		if err := p.addNamed(name); err != nil {
			return nil, err
		}
	}
	if len(p.Targets) == 0 {
		for _, t := range p.Project.Targets {
			if err := p.addForEachVendor(t.Name); err != nil {
				return nil, err
			}
		}
	}
	return &p.plan, nil
}

// checkProgramNames refuses two programs that differ only in folder or vendor, since both would be bin/NAME.
func (p *planner) checkProgramNames() error {
	owners := map[string]string{}
	for _, t := range p.Project.Targets {
		built := slices.ContainsFunc(p.vendors, func(vendor gpu.Vendor) bool { return t.Builds(string(vendor)) })
		if t.Kind != manifest.Executable || !built {
			continue
		}
		name := path.Base(t.File())
		if owner, taken := owners[name]; taken {
			return t.At.Key("output").Errorf("give one of them another output, or make them one target with `when` tables",
				"%q and %q both write %s", owner, t.Name, path.Join(p.Profile.Name, "bin", name))
		}
		owners[name] = t.Name
	}
	return nil
}

func (p *planner) addNamed(name string) error {
	if g := p.Project.Generator(name); g != nil {
		return p.addGenerator(g)
	}
	t := p.Project.Target(name)
	if t == nil {
		return p.unknownTarget(name)
	}
	if _, err := p.firstVendor(t); err != nil {
		return err
	}
	return p.addForEachVendor(name)
}

func (p *planner) unknownTarget(name string) error {
	var names []string
	for _, t := range p.Project.Targets {
		names = append(names, t.Name)
	}
	for _, g := range p.Project.Generators {
		names = append(names, g.Name)
	}
	if closest := diag.Closest(name, names); closest != "" {
		return diag.Usagef("unknown target %q; did you mean %q?", name, closest)
	}
	return diag.Usagef("unknown target %q; the project has %s", name, strings.Join(names, ", "))
}

// firstVendor returns a vendor of this build that t is built for.
func (p *planner) firstVendor(t *manifest.Target) (*node, error) {
	for _, vendor := range p.vendors {
		if n := p.graphs[vendor][t.Name]; n != nil {
			return n, nil
		}
	}
	return nil, t.At.Key("vendors").Errorf("name such a GPU with --gpus",
		"target %q is built only for %s", t.Name, strings.Join(t.Vendors, " and "))
}

func (p *planner) addForEachVendor(name string) error {
	for _, vendor := range p.vendors {
		if n := p.graphs[vendor][name]; n != nil {
			if err := p.addTarget(n); err != nil {
				return err
			}
		}
	}
	return nil
}

// once runs add the first time that id is asked for. The manifest has refused
// cycles of deps; one through a generated file shows only here.
func (p *planner) once(id ID, at manifest.Place, add func() error) error {
	if start := slices.Index(p.trail, id); start >= 0 {
		var names []string
		for _, step := range p.trail[start:] {
			names = append(names, step.Name)
		}
		return at.Errorf("", "dependency cycle: %s -> %s", strings.Join(names, " -> "), id.Name)
	}
	if p.added[id] {
		return nil
	}
	p.added[id] = true
	p.trail = append(p.trail, id)
	defer func() { p.trail = p.trail[:len(p.trail)-1] }()
	return add()
}

func (p *planner) addTarget(n *node) error {
	return p.once(n.id(), n.At, func() error {
		if n.err != nil {
			return n.err
		}
		for _, dep := range n.deps {
			if err := p.addTarget(dep); err != nil {
				return err
			}
		}
		t := &Target{
			ID: n.id(), Kind: n.Kind, Sealed: n.Sealed, Params: n.Params,
			Test: n.Test, TestArgs: marked(n.lists.TestArgs), project: p.Project.Name,
		}
		if file := n.File(); file != "" {
			t.Output = path.Join(p.vendorDir(n.vendor), file)
		}
		if err := p.findSources(n, t); err != nil || n.Kind == manifest.Headers {
			return err
		}
		if err := p.planCompiles(n, t); err != nil {
			return err
		}
		if err := p.planLink(n, t); err != nil {
			return err
		}
		p.plan.Targets = append(p.plan.Targets, t)
		return nil
	})
}

// findSources lists a target's sources, and adds the generators that they wait for.
func (p *planner) findSources(n *node, t *Target) (err error) {
	if n.Kind != manifest.Headers {
		if t.Sources, err = p.Project.Sources(n.Target, string(n.vendor), p.BuildDir); err != nil {
			return err
		}
	}
	// A library's public headers may include generated ones.
	for _, visible := range n.withLibraries() {
		t.Generators = append(t.Generators, visible.generators...)
	}
	for i, source := range t.Sources {
		if g := p.makers[source.Path]; g != nil { // perhaps one that another generator needs
			t.Generators = append(t.Generators, g.Name)
		}
		t.Sources[i].Path = mark(source.Path)
	}
	slices.Sort(t.Generators)
	t.Generators = slices.Compact(t.Generators)
	for _, name := range t.Generators {
		if err := p.addGenerator(p.Project.Generator(name)); err != nil {
			return err
		}
	}
	return nil
}
