package planner

import (
	"os"
	"path"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/manifest"
)

func (p *planner) addGenerator(spec *manifest.Generator) error {
	return p.once(ID{Name: spec.Name}, spec.At, func() error {
		if spec.Err != nil {
			return spec.Err
		}
		inputs, err := p.Project.Inputs(spec, p.BuildDir)
		if err != nil {
			return err
		}
		inputs = append(inputs, p.filesNamedBy(spec)...)
		slices.Sort(inputs)
		g := &Generator{
			Name: spec.Name, Always: spec.Always,
			Command: marked(spec.Command), Inputs: marked(slices.Compact(inputs)), Outputs: marked(spec.Outputs),
		}
		deps := slices.Clone(spec.Deps)
		for _, input := range inputs {
			if maker := p.makers[input]; maker != nil && maker != spec {
				deps = append(deps, maker.Name)
			}
		}
		for _, name := range firstOfEach(deps) {
			if err := p.addGeneratorDep(g, name); err != nil {
				return err
			}
		}
		for i, word := range g.Command {
			g.Command[i] = manifest.AfterTargets(word)
		}
		p.plan.Generators = append(p.plan.Generators, g)
		return nil
	})
}

func (p *planner) addGeneratorDep(g *Generator, name string) error {
	if other := p.Project.Generator(name); other != nil {
		g.After = append(g.After, name)
		return p.addGenerator(other)
	}
	// It runs on this machine, where either vendor's build of it will do.
	tool, err := p.firstVendor(p.Project.Target(name))
	if err != nil {
		return err
	}
	g.Tools = append(g.Tools, tool.id())
	for i, word := range g.Command {
		g.Command[i] = strings.ReplaceAll(word, "${target:"+name+"}", path.Join(p.vendorDir(tool.vendor), tool.File()))
	}
	return p.addTarget(tool)
}

// filesNamedBy returns the arguments that are files, such as a script. They
// count as inputs, since forgetting to list one would give stale outputs.
func (p *planner) filesNamedBy(spec *manifest.Generator) []string {
	var files []string
	for _, word := range spec.Command[1:] {
		file := path.Clean(word)
		if maker := p.makers[file]; maker != nil {
			if maker != spec {
				files = append(files, file)
			}
		} else if info, err := os.Stat(p.abs(file)); err == nil && info.Mode().IsRegular() && !path.IsAbs(file) {
			files = append(files, file)
		}
	}
	return files
}
