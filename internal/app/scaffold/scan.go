package scaffold

import (
	"os"
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/internal/sys/sourcetree"
)

// These patterns guess: a wrong guess costs the user one edit of the manifest.
var (
	mainFunction     = lazyregexp.New(`(?m)^\s*(?:(?:extern\s+"C"\s+)?(?:int|auto)\s+)?main\s*\([^;{]*\{`)
	deviceCode       = lazyregexp.New(`__(global|device|constant)__|<<<[^<]|hipLaunchKernelGGL`)
	deviceDeclared   = lazyregexp.New(`__device__[^;{}()#=]*?\b(\w+)\s*\([^;{}]*\)\s*;`)
	deviceDefined    = lazyregexp.New(`__device__[^;{}()#=]*?\b(\w+)\s*\([^;{}]*\)\s*(?:const\s*)?\{`)
	externalVariable = lazyregexp.New(`\bextern\s+__(device|constant)__[^;(]*;|__(device|constant)__\s+extern\b[^;(]*;`)
	openMP           = lazyregexp.New(`#\s*pragma\s+omp\b`)
)

// unit is a source or header, with what its text shows.
type unit struct {
	path     string
	language string // empty for a header
	code     string // without comments
	reads    []*unit
	folders  []string // include folders that its #include lines need
	foreign  []string // the headers that it includes from outside the project
	lost     []string // those of them that it names in quotes, as a project does its own
	included bool
}

// scan reads a folder's sources and headers, sorted by path.
func scan(dir string) ([]*unit, error) {
	tree := sourcetree.New(dir, "")
	paths, err := tree.Glob("**/*")
	if err != nil {
		return nil, err
	}
	slices.Sort(paths)
	var units []*unit
	byBase := map[string][]*unit{}
	for _, name := range paths {
		language := sourcetree.Language(name)
		if language == "" && !sourcetree.IsHeader(name) || !isWritable(name) {
			continue
		}
		data, err := os.ReadFile(tree.Abs(name))
		if err != nil {
			return nil, err
		}
		u := &unit{path: name, language: language, code: includes.WithoutComments(data)}
		units, byBase[path.Base(name)] = append(units, u), append(byBase[path.Base(name)], u)
	}
	for _, u := range units {
		for _, line := range includes.Lines([]byte(u.code)) {
			if header, literal := includes.ParseHeader(line.Text); line.Directive == "include" && literal {
				u.resolve(path.Clean(header.Name), header.Quoted, byBase[path.Base(header.Name)])
			}
		}
	}
	return units, nil
}

// isWritable reports whether a manifest can spell this path.
func isWritable(name string) bool {
	return utf8.ValidString(name) && !strings.Contains(name, `\`) && !strings.ContainsFunc(name, unicode.IsControl)
}

// resolve follows an #include to the candidate beside the file, or else to the nearest that fits.
func (u *unit) resolve(name string, quoted bool, candidates []*unit) {
	var best *unit
	for _, c := range candidates {
		if quoted && c.path == path.Join(path.Dir(u.path), name) {
			u.reads, c.included = append(u.reads, c), true
			return
		}
		fits := c != u && strings.HasSuffix("/"+c.path, "/"+name)
		if fits && (best == nil || sharedPrefix(c.path, u.path) > sharedPrefix(best.path, u.path)) {
			best = c
		}
	}
	if best == nil {
		u.foreign = append(u.foreign, name)
		if quoted && !strings.HasPrefix(name, "hip/") {
			u.lost = append(u.lost, name)
		}
		return
	}
	u.reads, best.included = append(u.reads, best), true
	u.folders = append(u.folders, path.Clean(strings.TrimSuffix(best.path, name)))
}

func sharedPrefix(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}

// closure lists the units and all that they include.
func closure(units ...*unit) []*unit {
	all, seen := slices.Clone(units), map[*unit]bool{}
	for _, u := range units {
		seen[u] = true
	}
	for i := 0; i < len(all); i++ {
		for _, read := range all[i].reads {
			if !seen[read] {
				all, seen[read] = append(all, read), true
			}
		}
	}
	return all
}

func anyMatches(pattern *lazyregexp.Regexp, units []*unit) bool {
	return slices.ContainsFunc(units, func(u *unit) bool { return pattern.MatchString(u.code) })
}

// needsRDC reports whether a device variable is extern, or a source defines a
// device function that another file declares.
func needsRDC(units []*unit) bool {
	definedIn := map[string]*unit{}
	for _, u := range units {
		if u.language != "" && !u.included {
			for _, match := range deviceDefined.FindAllStringSubmatch(u.code, -1) {
				definedIn[match[1]] = u
			}
		}
	}
	for _, u := range units {
		for _, match := range deviceDeclared.FindAllStringSubmatch(u.code, -1) {
			if home := definedIn[match[1]]; home != nil && home != u {
				return true
			}
		}
	}
	return anyMatches(externalVariable, units)
}
