package planner

import (
	"slices"
	"strings"
)

// packagesOf returns the packages that the nodes name, each once, dependents first.
func (p *planner) packagesOf(nodes []*node) ([]Package, error) {
	var names []string
	for _, n := range nodes {
		for _, name := range n.lists.Packages {
			names = append(names, name)
			if _, known := p.packages[name]; known {
				continue
			}
			found, err := p.Package(name)
			if err != nil {
				return nil, n.At.Key("packages").Item(name).Errorf("load its module, or add its folder to PKG_CONFIG_PATH",
					"package %q: %v", name, err)
			}
			p.packages[name] = found
		}
	}
	var packages []Package
	for _, name := range lastOfEach(names) {
		packages = append(packages, p.packages[name])
	}
	return packages, nil
}

// addTo adds the compile flags. They were written for a host compiler, so all
// but folders and macros reach host code alone.
func (k Package) addTo(s *Settings) {
	for words := k.CompileFlags; len(words) > 0; {
		option, value, rest := nextOption(words, "-I", "-isystem", "-D")
		switch option {
		case "-I", "-isystem":
			s.SystemIncludes = append(s.SystemIncludes, value)
		case "-D":
			s.Defines = append(s.Defines, value)
		default:
			s.HostFlags = append(s.HostFlags, value)
		}
		words = rest
	}
}

// addToLink adds the folders and flags, and returns the libraries.
func (k Package) addToLink(link *Link) (libs []string) {
	ordered := slices.ContainsFunc(k.LinkFlags, actsOnNeighbours)
	for words := k.LinkFlags; len(words) > 0; {
		option, value, rest := nextOption(words, "-L", "-l")
		switch {
		case option == "-L":
			link.LibDirs = append(link.LibDirs, value)
		case option == "-l" && !ordered:
			libs = append(libs, value)
		default:
			link.Flags = append(link.Flags, option+value)
		}
		words = rest
	}
	return libs
}

// actsOnNeighbours reports whether a linker flag means something only for the libraries after it.
func actsOnNeighbours(flag string) bool {
	return slices.ContainsFunc([]string{"-group", "-whole-archive", "-as-needed", "-Bstatic", "-push-state"},
		func(part string) bool { return strings.Contains(flag, part) })
}

// nextOption takes one of options with its value, joined or apart, from words.
// Any other word comes back as the value of no option.
func nextOption(words []string, options ...string) (option, value string, rest []string) {
	for _, option := range options {
		if words[0] == option && len(words) > 1 {
			return option, words[1], words[2:]
		}
		if value, ok := strings.CutPrefix(words[0], option); ok {
			return option, value, words[1:]
		}
	}
	return "", words[0], words[1:]
}
