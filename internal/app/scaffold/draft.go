package scaffold

import (
	"fmt"
	"strings"

	"github.com/BurntSushi/toml"

	"github.com/hipbuild/hipbuild/manifest"
)

// draft is a manifest to be written.
type draft struct {
	name, std string
	gpus      []string
	targets   []*target
	cmake     *cmakeTable
	notes     []string
}

type cmakeTable struct {
	cxx  string
	rdc  bool
	when []whenTable
}

type target struct {
	name                     string
	kind                     manifest.Kind
	sources, includes        []string
	deps, libs, packages     []string
	hip, rdc, openmp, isTest bool
}

func (d *draft) render() string {
	var w writer
	w.WriteString("[project]\n")
	w.text("name", d.name)
	w.list("gpus", d.gpus)
	w.text("std", d.std)
	if d.cmake != nil {
		w.WriteString("\n[cmake]\n# options = [\"-DNAME=VALUE\"]\n")
		w.text("cxx", d.cmake.cxx)
		w.flag("rdc", d.cmake.rdc)
		for _, when := range d.cmake.when {
			fmt.Fprintf(&w, "\n[cmake.when.%s]\n", when.name)
			fmt.Fprintf(&w, "options = [\"%s\"]\n", strings.Join(when.options, `", "`))
		}
	}
	for _, t := range d.targets {
		fmt.Fprintf(&w, "\n[%s]\n", toml.Key{"target", t.name})
		w.text("kind", string(t.kind))
		if t.hip {
			w.text("language", "hip")
		}
		w.list("sources", t.sources)
		if t.kind == manifest.Executable {
			w.list("includes", t.includes)
		} else {
			w.list("public-includes", t.includes)
		}
		w.list("deps", t.deps)
		w.list("libs", t.libs)
		w.list("packages", t.packages)
		w.flag("rdc", t.rdc)
		w.flag("openmp", t.openmp)
		w.flag("test", t.isTest)
	}
	return w.String()
}

// writer lays keys out as a person would, and leaves out those at their default.
type writer struct{ strings.Builder }

func (w *writer) text(key, value string) {
	if value != "" {
		fmt.Fprintf(w, "%s = %s\n", key, quote(value))
	}
}

func (w *writer) flag(key string, value bool) {
	if value {
		fmt.Fprintf(w, "%s = true\n", key)
	}
}

func (w *writer) list(key string, values []string) {
	var quoted []string
	for _, value := range values {
		quoted = append(quoted, quote(value))
	}
	if line := strings.Join(quoted, ", "); len(line) > 80 {
		fmt.Fprintf(w, "%s = [\n  %s,\n]\n", key, strings.Join(quoted, ",\n  "))
	} else if line != "" {
		fmt.Fprintf(w, "%s = [%s]\n", key, line)
	}
}

// quote uses no backslash, which in a path would separate folders.
func quote(s string) string {
	s = strings.ReplaceAll(s, "${", "$${")
	if strings.Contains(s, `"`) {
		return "'''" + s + "'''"
	}
	return `"` + s + `"`
}
