package manifest

import (
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/google/shlex"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/manifest/internal/tomldoc"
)

var (
	onlyVariables = lazyregexp.New(`^\s*(\$\{env:[^}]*\}\s*)+$`)
	reference     = lazyregexp.New(`\$\{[^}]*\}`)
	twoFlags      = lazyregexp.New(`^-[^=\s]*\s+-|^-D\S+\s+-D|^-(I|L|D|l|x|include|isystem|X[a-z_]+)\s`)
	macro         = lazyregexp.New(`^[\pL_$][\pL\pN_$]*(\([^)]*\))?(=|$)`)
	twoMacros     = lazyregexp.New(`^[^"'(]*[\s;,]\s*[\pL_]`)
	shellSyntax   = lazyregexp.New("[|&;<>`]")
)

// list reads a list of strings, or one string in its place, and remembers where each item came from.
func (r *reader) list(n *tomldoc.Node, placeholders ...string) []string {
	var list []string
	for _, item := range itemsOf(n) {
		written, _ := item.Value.(string)
		for _, value := range r.split(item, r.keys[n].shape, written, item == n, placeholders) {
			list = append(list, value)
			if at := (origin{n, value}); r.file.origins[at] == nil {
				r.file.origins[at] = item
			}
		}
	}
	return list
}

// split gives the items that one string stands for. It is lone if it stands in place of the list.
func (r *reader) split(n *tomldoc.Node, s shape, written string, lone bool, placeholders []string) []string {
	if s != command && !lone && strings.ContainsFunc(strings.TrimSpace(written), unicode.IsControl) {
		r.fail(n, "a backslash starts an escape here; write / in a path, or use 'single quotes'", "an item of %q holds a control character", n.Name)
	}
	if s == flags || s == command {
		return r.arguments(n, s, written, lone, placeholders)
	}
	value := r.text(n, placeholders...)
	switch {
	case value == "":
		return nil
	case s == gpus:
		return gpu.SplitList(value)
	case s == names && n.Name == "packages" && strings.ContainsAny(value, "<>="):
		return []string{value}
	case s == names, n.Name == "libs" && !strings.Contains(value, "/"):
		return strings.FieldsFunc(value, isSeparator)
	case s == defines:
		return []string{r.define(n, value, lone)}
	}
	if lone && strings.ContainsFunc(reference.ReplaceAllString(written, ""), isSeparator) && !r.isOnePath(value) {
		r.fail(n, `write a list: ["one", "another"]`, "%q could be one path or several", value)
	}
	if n.Name == "libs" && !strings.Contains(r.cleanPath(n, value), "/") {
		return []string{"./" + r.cleanPath(n, value)} // still a path, not a name
	}
	return []string{r.cleanPath(n, value)}
}

func isSeparator(c rune) bool { return c == ',' || c == ';' || unicode.IsSpace(c) }

// isOnePath reports whether the separators in s belong to a name on disk or to a pattern's braces.
func (r *reader) isOnePath(s string) bool {
	if i := strings.IndexAny(s, "*?[{"); i >= 0 {
		folder := s[:strings.LastIndex(s[:i], "/")+1]
		if strings.ContainsAny(s[len(folder):], "; \t\n") || !strings.Contains(s, "{") && strings.Contains(s[len(folder):], ",") {
			return false
		}
		s = folder
	}
	if !filepath.IsAbs(s) {
		s = filepath.Join(r.dir, s)
	}
	_, err := os.Stat(s)
	return err == nil
}

func (r *reader) define(n *tomldoc.Node, value string, lone bool) string {
	if lone && twoMacros.MatchString(value) {
		r.fail(n, `write a list: ["A=1", "B"]`, "%q could be one macro or several", value)
	}
	value = strings.TrimPrefix(value, "-D")
	if !macro.MatchString(value) {
		r.fail(n, "write NAME or NAME=VALUE, with no space around =, one in each item", "%q does not define a macro", value)
	}
	return value
}

func (r *reader) arguments(n *tomldoc.Node, s shape, written string, lone bool, placeholders []string) []string {
	words := []string{written}
	if lone {
		if s == command && shellSyntax.MatchString(written) {
			r.fail(n, `write a list; for a shell, ["sh", "-c", "..."]`, "%q runs without a shell, and this string looks meant for one", n.Name)
		}
		words = r.words(n, written)
	}
	var args []string
	for _, word := range words {
		value := r.expand(n, word, placeholders)
		switch {
		case s == command:
			args = append(args, value)
		case onlyVariables.MatchString(word):
			args = append(args, r.words(n, value)...)
		case !lone && twoFlags.MatchString(word):
			r.fail(n, "give each word an item of its own", "%q would reach the program as one argument", word)
		case strings.TrimSpace(value) != "":
			args = append(args, strings.TrimSpace(value))
		}
	}
	return args
}

func (r *reader) words(n *tomldoc.Node, s string) []string {
	words, err := shlex.Split(s)
	if err != nil {
		r.fail(n, "close the quote, or write a list", "cannot split %q into words: %v", s, err)
	}
	return words
}

// scalars reads a list of numbers, strings or booleans.
func (r *reader) scalars(n *tomldoc.Node) []string {
	var list []string
	for _, item := range itemsOf(n) {
		list = append(list, r.text(item))
	}
	return list
}
