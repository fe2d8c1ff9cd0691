package manifest

import (
	"maps"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/manifest/internal/tomldoc"
)

// The placeholders, which stay in the text for later stages to fill.
const (
	buildPlaceholder  = "build"
	targetPlaceholder = "target:"
	archsPlaceholder  = "archs"
)

// maxExpanded bounds a string that repeats a long option or variable.
const maxExpanded = 1 << 20

// expand replaces ${env:NAME} and ${option:K} in s, a string of node n. $${ is a plain ${.
func (r *reader) expand(n *tomldoc.Node, s string, placeholders []string) string {
	var out strings.Builder
	var kept []int // where the placeholders start in out
	for {
		before, rest, found := strings.Cut(s, "${")
		if out.Len() > maxExpanded {
			r.fail(n, "", "the string expands to more than the limit of %d MiB", maxExpanded>>20)
			return ""
		}
		out.WriteString(before)
		switch {
		case !found:
			if strings.Contains(out.String(), "\x00") {
				r.fail(n, "", "the string holds a NUL character")
			}
			return withPlainText(out.String(), placeholders, kept)
		case strings.HasSuffix(before, "$"):
			out.WriteString("{")
			s = rest
		default:
			reference, after, closed := strings.Cut(rest, "}")
			if !closed {
				r.fail(n, "close it with }, or write $${ for a plain ${", "${ is never closed")
			}
			value := r.resolve(n, reference, placeholders)
			if !strings.HasPrefix(reference, "env:") && !strings.HasPrefix(reference, "option:") {
				kept = append(kept, out.Len())
			}
			out.WriteString(value)
			s = after
		}
	}
}

// plain follows the $ of text that only looks like a placeholder, until Fill.
const plain = "\x00"

func withPlainText(s string, placeholders []string, kept []int) string {
	var out strings.Builder
	for at := range len(s) {
		out.WriteByte(s[at])
		if s[at] == '$' && !slices.Contains(kept, at) && slices.ContainsFunc(placeholders, func(name string) bool {
			return strings.HasPrefix(s[at:], "${"+name+map[bool]string{false: "}"}[name == targetPlaceholder])
		}) {
			out.WriteString(plain)
		}
	}
	return out.String()
}

// Fill puts a value in place of a placeholder, such as BuildDir, in a word of the
// manifest. Text that the user wrote to look like that placeholder then stands as written.
func Fill(word, placeholder, value string) string {
	return strings.ReplaceAll(strings.ReplaceAll(word, placeholder, value), "$"+plain+placeholder[1:], placeholder)
}

// AfterTargets is for a command whose every ${target:NAME} is filled.
func AfterTargets(word string) string {
	return Fill(word, "${"+targetPlaceholder, "${"+targetPlaceholder)
}

func (r *reader) resolve(n *tomldoc.Node, reference string, placeholders []string) string {
	kind, name, hasName := strings.Cut(reference, ":")
	if hasName {
		kind += ":"
	}
	switch {
	case kind == "env:":
		return r.variable(n, name)
	case kind == "option:":
		return formatScalar(r.option(n, name))
	case slices.Contains(placeholders, kind):
	case kind == buildPlaceholder || kind == targetPlaceholder || kind == archsPlaceholder:
		r.fail(n, "", "${%s} has no meaning in %q", reference, n.Name)
	case r.options[reference] != nil:
		r.fail(n, "did you mean ${option:"+reference+"}?", "unknown reference ${%s}", reference)
	case identifier.MatchString(reference):
		r.fail(n, "write ${env:"+reference+"} for a variable, or $${"+reference+"} for this very text", "unknown reference ${%s}", reference)
	default:
		r.fail(n, "write ${env:NAME} or ${option:NAME}, or $${ for a plain ${", "unknown reference ${%s}", reference)
	}
	return "${" + reference + "}"
}

// variable reads NAME or NAME:-DEFAULT.
func (r *reader) variable(n *tomldoc.Node, reference string) string {
	name, fallback, hasFallback := strings.Cut(reference, ":-")
	if !identifier.MatchString(name) {
		r.fail(n, "write ${env:NAME} or ${env:NAME:-DEFAULT}", "%q cannot name a variable", name)
	}
	value, set := r.lookupEnv(name)
	switch {
	case hasFallback && value == "":
		return fallback
	case set:
		return value
	case r.unset == nil:
		r.unset = r.place(n).Errorf("set it, load the module that does, or give a default: ${env:"+name+":-VALUE}",
			"the environment variable %s is not set", name)
	}
	return name // harmless in any key, until the error is raised
}

func (r *reader) option(n *tomldoc.Node, name string) any {
	if value, ok := r.options[name]; ok {
		return value
	}
	if r.err == nil {
		r.fail(n, suggest(name, slices.Sorted(maps.Keys(r.options))), "unknown option %q", name)
	}
	return false
}
