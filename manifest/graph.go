package manifest

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// link checks the dependencies and outputs of targets and generators, and orders the targets.
func (p *Project) link() error {
	owners := map[string]Place{}
	for _, t := range p.Targets {
		owners[t.Name] = t.At
	}
	for _, g := range p.Generators {
		if _, taken := owners[g.Name]; taken {
			return g.At.errorAtKey("rename one of them", "%q names both a target and a generator", g.Name)
		}
		owners[g.Name] = g.At
	}
	l := linker{Project: p, owners: owners, edges: map[string][]edge{}}
	for _, t := range p.Targets {
		l.addTarget(t)
	}
	for _, g := range p.Generators {
		l.addGenerator(g)
	}
	if l.err != nil {
		return l.err
	}
	if err := l.sort(); err != nil {
		return err
	}
	return p.checkOutputs()
}

type edge struct {
	to string
	at Place
}

type linker struct {
	*Project
	owners map[string]Place // of every target and generator
	edges  map[string][]edge
	err    error
}

func (l *linker) fail(at Place, hint, format string, args ...any) {
	if l.err == nil {
		l.err = at.Errorf(hint, format, args...)
	}
}

// kindOf checks that a dependency exists, and gives "" for a generator.
func (l *linker) kindOf(e edge) Kind {
	if _, ok := l.owners[e.to]; !ok && l.err == nil {
		hint := suggest(e.to, slices.Sorted(maps.Keys(l.owners)))
		if !strings.HasSuffix(hint, "?") {
			hint += "; a prebuilt library goes in libs"
		}
		l.fail(e.at, hint, "unknown target or generator %q", e.to)
	}
	if t := l.Target(e.to); t != nil {
		return t.Kind
	}
	return ""
}

func (l *linker) addTarget(t *Target) {
	for _, c := range t.clauses {
		for _, name := range c.value.Deps {
			e := edge{name, c.at.Key("deps").Item(name)}
			if l.kindOf(e); !c.off {
				l.edges[t.Name] = append(l.edges[t.Name], e)
			}
		}
	}
	// A benchmark loads the code object, so it is no dependency of it.
	l.programsIn(t.Benchmark, t.At.Key("benchmark"))
}

func (l *linker) addGenerator(g *Generator) {
	var edges []edge
	for _, name := range g.Deps {
		e := edge{name, g.At.Key("deps").Item(name)}
		l.kindOf(e)
		edges = append(edges, e)
	}
	edges = append(edges, l.programsIn(g.Command, g.At.Key("command"))...)
	for _, input := range g.Inputs {
		matches := matcher(input)
		for _, other := range l.Generators {
			if other != g && slices.ContainsFunc(other.Outputs, matches) {
				edges = append(edges, edge{other.Name, g.At.Key("inputs").Item(input)})
			}
		}
	}
	l.edges[g.Name] = edges
	for _, e := range edges {
		g.Deps = append(g.Deps, e.to)
	}
	g.Deps = unique(g.Deps)
}

// programsIn finds each ${target:NAME} of a command.
func (l *linker) programsIn(command []string, at Place) []edge {
	var edges []edge
	for _, arg := range command {
		for _, match := range targetReference.FindAllStringSubmatch(arg, -1) {
			e := edge{match[1], at.Item(arg)}
			if l.kindOf(e) != Executable {
				l.fail(e.at, `name a target with kind = "executable"`, "%q is not a program", e.to)
			}
			edges = append(edges, e)
		}
	}
	return edges
}

func (l *linker) sort() error {
	const open, closed = 1, 2
	var (
		state   = map[string]int{}
		trail   []string
		ordered []*Target
		visit   func(name string)
	)
	visit = func(name string) {
		if state[name] != 0 {
			return
		}
		state[name], trail = open, append(trail, name)
		for _, e := range l.edges[name] {
			if state[e.to] == open && l.err == nil {
				l.fail(e.at, "remove one of these links, or move what they share into a target of its own",
					"dependency cycle: %s", cycle(trail, e.to))
			}
			visit(e.to)
		}
		state[name], trail = closed, trail[:len(trail)-1]
		if t := l.Target(name); t != nil {
			ordered = append(ordered, t)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(l.owners)) {
		visit(name)
	}
	l.Targets = ordered
	return l.err
}

// output is a file that a target or generator writes.
type output struct {
	path, owner string
	at          Place
}

func (p *Project) checkOutputs() error {
	byFolder := map[string][]output{}
	for _, vendor := range vendors() {
		for _, t := range p.Targets {
			if t.File() != "" && t.Builds(vendor) {
				byFolder[vendor] = append(byFolder[vendor], output{t.File(), t.Name, t.At.Key("output")})
			}
		}
	}
	for _, g := range p.Generators {
		for _, file := range g.Outputs {
			byFolder[""] = append(byFolder[""], output{file, g.Name, g.At.Key("outputs").Item(file)})
		}
	}
	for _, folder := range append(vendors(), "") {
		if err := checkClashes(byFolder[folder]); err != nil {
			return err
		}
	}
	return nil
}

func checkClashes(outputs []output) error {
	const hint = "give one of them another output"
	written := map[string]output{}
	for _, o := range outputs {
		if first, taken := written[o.path]; taken {
			at := o.at
			if at.node.Fields != nil { // this one has its default name, so the other chose the clash
				at = first.at
			}
			return at.Errorf(hint, "%q and %q both write %s", first.owner, o.owner, o.path)
		}
		written[o.path] = o
	}
	for _, o := range outputs {
		for dir := path.Dir(o.path); dir != "."; dir = path.Dir(dir) {
			if file, taken := written[dir]; taken {
				return file.at.Errorf(hint, "%q writes the file %s, where %q needs a folder", file.owner, dir, o.owner)
			}
		}
	}
	return nil
}
