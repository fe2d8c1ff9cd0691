package scaffold

import (
	_ "embed" // for the table of projects
	"fmt"
	"regexp"

	"github.com/BurntSushi/toml"

	"github.com/hipbuild/hipbuild/gpu"
)

//go:embed projects.toml
var projectTable string

type knownProject struct {
	Name, Match, CXX string
	AMD, NVIDIA      []string
	Archs            map[string]string
	Installed        bool // whether projects also use it through find_package
}

// whenTable is the options under [cmake.when.NAME].
type whenTable struct {
	name    string
	options []string
}

func (c *cmakeTable) add(when string, options ...string) {
	for i := range c.when {
		if c.when[i].name == when {
			c.when[i].options = append(c.when[i].options, options...)
			return
		}
	}
	c.when = append(c.when, whenTable{when, options})
}

// fitKnownProjects reports whether the text of the CMake files holds or uses a project of the table.
func (d *draft) fitKnownProjects(text string) (known bool, err error) {
	var table struct{ Project []knownProject }
	if _, err := toml.Decode(projectTable, &table); err != nil {
		return false, err
	}
	for _, p := range table.Project {
		switch {
		case regexp.MustCompile(p.Match).MatchString(text):
			d.cmake.add(string(gpu.AMD), p.AMD...)
			d.cmake.add(string(gpu.NVIDIA), p.NVIDIA...)
			d.addArchOptions(p)
		case p.Installed && regexp.MustCompile(`(?i)find_package\s*\(\s*`+p.Name+`\b`).MatchString(text):
			d.notes = append(d.notes, fmt.Sprintf("an installed %s is built for one vendor: name each vendor's with -D%[1]s_ROOT=DIR, "+
				"in the options of [cmake.when.amd] and [cmake.when.nvidia]", p.Name))
		default:
			continue
		}
		if known = true; p.CXX != "" {
			d.cmake.cxx = p.CXX
		}
	}
	return known, nil
}

func (d *draft) addArchOptions(p knownProject) {
	selection, err := gpu.Resolve(d.gpus, nil, nil, nil)
	if err != nil || p.Archs == nil {
		return // with "native", the project finds the GPU itself
	}
	for _, target := range selection.Targets {
		if option := p.Archs[target.Processor]; option != "" {
			d.cmake.add(target.Processor, option)
		} else {
			d.notes = append(d.notes, fmt.Sprintf("add %s's option for %s under [cmake.when.%[2]s]", p.Name, target.Processor))
		}
	}
	for _, vendor := range selection.Vendors() {
		if archs := selection.Archs(vendor); len(archs) > 1 {
			d.notes = append(d.notes, fmt.Sprintf("%s builds for one arch of a vendor at a time: build with --gpus %s --build-dir build-%[2]s, and so on", p.Name, archs[0]))
		}
	}
}
