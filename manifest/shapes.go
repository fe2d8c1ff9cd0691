package manifest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/manifest/internal/tomldoc"
)

// checkShape refuses unknown keys and values of the wrong type, in the order of
// the file, and gives each key its canonical name. where is the node's dotted key.
func (r *reader) checkShape(n *tomldoc.Node, k *key, where string) {
	r.keys[n] = k
	_, isTable := n.Value.(map[string]any)
	_, isList := n.Value.([]any)
	_, isText := n.Value.(string)
	_, isBool := n.Value.(bool)
	whole, isWhole := n.Value.(int64)
	switch k.shape {
	case table, option:
		if isTable && (k.shape == table || k.fields != nil) {
			r.checkTable(n, k, where)
		} else if k.shape == table {
			r.wrongType(n, "a table", tableHint(k, where))
		} else if !isScalar(n) {
			r.wrongType(n, "true, false, a number or a string", "")
		}
	case text, filePath:
		r.expect(isText, n, "a string", "write one value, in quotes")
	case number:
		r.expect(isText || isWhole && whole > 0, n, "a whole number above zero", "")
	case scalar:
		r.expect(isText || isWhole, n, "a string or a whole number", "")
	case boolean:
		r.expect(isBool || isText, n, "true or false", "")
	case choice:
		r.expect(isText || isBool, n, "a string", "choose from "+strings.Join(k.choices, ", "))
	case values:
		for _, item := range itemsOf(n) {
			r.expect(isScalar(item), item, "numbers, strings or booleans", "")
		}
	default:
		r.expect(isList || isText, n, "a list of strings", `write ["...", "..."]`)
		for _, item := range n.Items {
			_, isText := item.Value.(string)
			r.expect(isText, item, "strings", "put each item in quotes")
		}
	}
}

func tableHint(k *key, where string) string {
	if k.each != nil && k.each.shape == table {
		where += ".NAME"
	}
	return "write [" + where + "] on a line of its own"
}

func isScalar(n *tomldoc.Node) bool {
	switch n.Value.(type) {
	case string, bool, int64, float64:
		return true
	}
	return false
}

// itemsOf takes a lone value for a list of one.
func itemsOf(n *tomldoc.Node) []*tomldoc.Node {
	if n == nil {
		return nil
	}
	if _, isList := n.Value.([]any); isList {
		return n.Items
	}
	return []*tomldoc.Node{n}
}

func (r *reader) expect(ok bool, n *tomldoc.Node, want, hint string) {
	if !ok {
		r.wrongType(n, want, hint)
	}
}

func (r *reader) wrongType(n *tomldoc.Node, want, hint string) {
	got := fmt.Sprint(n.Value)
	switch n.Value.(type) {
	case string:
		got = "a string"
	case []any:
		got = "a list"
	case map[string]any:
		got = "a table"
	case []map[string]any:
		got = "an array of tables"
	}
	r.fail(n, hint, "%q takes %s, not %s", n.Name, want, got)
}

func (r *reader) checkTable(n *tomldoc.Node, k *key, where string) {
	fields := make(map[string]*tomldoc.Node, len(n.Fields))
	for _, f := range n.Ordered() {
		inner := k.field(f.Name)
		if inner != nil {
			if first := fields[inner.name]; first != nil {
				r.failAtKey(f, "keep one of the two", "%q repeats %q in another spelling", f.Name, first.Name)
			}
			f.Name = inner.name
		} else if inner = k.each; inner == nil {
			r.unknownKey(f, k, where)
		} else if _, isTable := f.Value.(map[string]any); !isTable && inner.shape == table && inner.field(f.Name) != nil {
			r.failAtKey(f, tableHint(k, where), "[%s] lacks a name, so %q belongs to nothing", where, f.Name)
		} else if k.name == "when" {
			r.arch(f) // a misspelled vendor is the fault, not the keys below it
		}
		if r.err != nil {
			return
		}
		fields[f.Name] = f
		r.checkShape(f, inner, strings.TrimPrefix(where+"."+f.Name, "."))
	}
	n.Fields = fields
	for _, f := range k.fields {
		if f.required && fields[f.name] == nil {
			hint := "add " + f.name + " = ..."
			if f.choices != nil {
				hint += ", one of " + strings.Join(f.choices, ", ")
			}
			r.failAtKey(n, hint, "[%s] has no %q", where, f.name)
		}
	}
}

func (r *reader) unknownKey(n *tomldoc.Node, in *key, where string) {
	name, known := canonicalKey(n.Name), in.fieldNames()
	hint := suggest(name, known)
	if home := r.grammar.home(name); home != "" && diag.Closest(name, known) == "" {
		hint = "it belongs under [" + home + "]"
	}
	if slices.Contains(known, "device-"+name) {
		hint = fmt.Sprintf("an arch has only its device pass: did you mean %q?", "device-"+name)
	} else if usual := otherToolsWord(name); slices.Contains(known, usual) {
		hint = fmt.Sprintf("did you mean %q?", usual)
	}
	if where == "" {
		r.failAtKey(n, hint, "unknown key %q", n.Name)
	}
	r.failAtKey(n, hint, "unknown key %q in [%s]", n.Name, where)
}

// home is the first table just below k that has a key of this name.
func (k *key) home(name string) string {
	for _, f := range k.fields {
		if f.field(name) != nil {
			return f.name
		}
		if f.each != nil && f.each.field(name) != nil {
			return f.name + ".NAME"
		}
	}
	return ""
}

// otherToolsWord translates what users of CMake, Make, Meson, Bazel and Cargo type.
func otherToolsWord(name string) string {
	return map[string]string{
		"type": "kind", "src": "sources", "srcs": "sources", "files": "sources",
		"dependencies": "deps", "depends": "deps", "libraries": "libs", "link-libraries": "libs",
		"include-dirs": "includes", "include-directories": "includes", "definitions": "defines",
		"cxxflags": "flags", "cxx-flags": "flags", "copts": "flags", "hipflags": "gpu-flags", "hip-flags": "gpu-flags",
		"ldflags": "link-flags", "linkopts": "link-flags", "package": "project", "standard": "std",
		"arch": "gpus", "archs": "gpus", "architectures": "gpus", "gpu-targets": "gpus",
		"read-only": "remote-read-only", "trusted-keys": "remote-trusted-keys", "debug": "debug-info", "opt-level": "opt",
	}[name]
}
