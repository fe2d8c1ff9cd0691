package manifest

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/manifest/internal/tomldoc"
)

// reader takes typed values from a document. It keeps the first error and
// goes on with zero values, so its callers need no check after each key.
type reader struct {
	file      *file
	dir       string
	grammar   *key
	keys      map[*tomldoc.Node]*key
	options   map[string]any
	lookupEnv func(string) (string, bool)

	err   error
	unset error // the first unset variable within the current call of lazily
}

func (r *reader) place(n *tomldoc.Node) Place { return Place{file: r.file, node: n} }

func (r *reader) fail(n *tomldoc.Node, hint, format string, args ...any) {
	if r.err == nil {
		r.err = r.place(n).Errorf(hint, format, args...)
	}
}

func (r *reader) failAtKey(n *tomldoc.Node, hint, format string, args ...any) {
	if r.err == nil {
		r.err = r.place(n).errorAtKey(hint, format, args...)
	}
}

// lazily reads a part of the manifest in which an unset variable matters only if the part is used.
func lazily[T any](r *reader, read func() T) deferred[T] {
	outer := r.unset
	r.unset = nil
	d := deferred[T]{value: read()}
	d.err, r.unset = r.unset, outer
	return d
}

// text reads a scalar. A key that is absent is a nil node, and gives the zero value here and below.
func (r *reader) text(n *tomldoc.Node, placeholders ...string) string {
	if n == nil {
		return ""
	}
	if s, ok := n.Value.(string); ok {
		return strings.TrimSpace(r.expand(n, s, placeholders))
	}
	return formatScalar(n.Value)
}

// formatScalar keeps a whole float a float, as it must be in a macro.
func formatScalar(value any) string {
	s := fmt.Sprint(value)
	if _, isFloat := value.(float64); isFloat && !strings.ContainsAny(s, ".eIN") {
		s += ".0"
	}
	return s
}

func (r *reader) number(n *tomldoc.Node) int {
	if n == nil {
		return 0
	}
	value, err := strconv.ParseInt(r.text(n), 10, 32)
	if err != nil || value <= 0 {
		r.fail(n, "write digits alone, as in 4", "%q takes a whole number above zero, not %q", n.Name, r.text(n))
		return 0
	}
	return int(value)
}

func (r *reader) boolean(n *tomldoc.Node) bool {
	s := r.text(n)
	if n != nil && (s != "true" && s != "false" || n.Value == s) {
		r.fail(n, "write true or false, without quotes", "%q takes true or false, not %q", n.Name, s)
	}
	return s == "true"
}

func (r *reader) choice(n *tomldoc.Node) string {
	if n == nil {
		return ""
	}
	written := r.text(n)
	s := canonicalKey(written)
	if choices := r.keys[n].choices; !slices.Contains(choices, s) {
		r.fail(n, suggest(s, choices), "unknown %s %q", n.Name, written)
	}
	return s
}

func (r *reader) lto(n *tomldoc.Node) LTO {
	if mode := r.text(n); mode == "thin" || mode == "full" {
		r.fail(n, fmt.Sprintf("write lto = true and lto-mode = %q", mode), "unknown lto %q", mode)
	}
	s := r.choice(n)
	return LTO{Host: s == "true" || s == "host", Device: s == "true" || s == "device"}
}

// matching reads a string that must have a certain form.
func (r *reader) matching(n *tomldoc.Node, s string, form *lazyregexp.Regexp, hint string) string {
	if n != nil && !form.MatchString(s) {
		r.fail(n, hint, "%q cannot be %q", n.Name, r.text(n))
	}
	return s
}

var (
	cxxStandard = lazyregexp.New(`^(c|gnu)\+\+(98|03|11|14|17|[23][0369a-d])$`)
	cStandard   = lazyregexp.New(`^(c|gnu)(89|90|99|11|17|18|[23][0-9xy])$`)
	validName   = lazyregexp.New(`^[\pL\pN_][\pL\pM\pN_.+-]*$`)
	identifier  = lazyregexp.New(`^[A-Za-z_][A-Za-z0-9_]*$`)
	driveLetter = lazyregexp.New(`^[A-Za-z]:/`)
)

// standard takes "c++17", "C++17", "-std=c++17" and 17 alike.
func (r *reader) standard(n *tomldoc.Node, language string, form *lazyregexp.Regexp) string {
	s := strings.TrimPrefix(strings.ToLower(r.text(n)), "-std=")
	if s != "" && s[0] >= '0' && s[0] <= '9' {
		s = language + s
	}
	return r.matching(n, s, form, fmt.Sprintf("write one such as %q", language+"17"))
}

// name checks the name of a table that users choose. It becomes part of paths.
func (r *reader) name(n *tomldoc.Node, what string) string {
	if !validName.MatchString(n.Name) || len(n.Name) > maxName {
		r.failAtKey(n, "use at most 128 letters, digits and _ . + -, starting with a letter, a digit or _", "%q cannot name %s", n.Name, what)
	}
	return n.Name
}

// cleanPath gives a path its one spelling.
func (r *reader) cleanPath(n *tomldoc.Node, s string) string {
	if driveLetter.MatchString(s) {
		r.fail(n, "write it relative to the manifest", "%q is a path on a Windows drive", s)
	}
	if s == "~" || strings.HasPrefix(s, "~/") {
		s = r.expand(n, "${env:HOME}", nil) + s[1:]
	}
	if rest, ok := strings.CutPrefix(s, BuildDir+"/"); ok {
		if rest = path.Clean(strings.TrimLeft(rest, "/")); rest != "." {
			return BuildDir + "/" + rest
		}
		return BuildDir
	}
	if s != BuildDir && strings.Contains(s, BuildDir) || strings.Contains(s, plain) {
		r.fail(n, "write ${build}/...", "${build} can only start a path")
	}
	return path.Clean(s)
}

func (r *reader) absolute(n *tomldoc.Node) string {
	s := r.text(n)
	if s == "" {
		return ""
	}
	if s = r.cleanPath(n, s); !filepath.IsAbs(s) {
		return filepath.Join(r.dir, s)
	}
	return s
}

// program leaves a bare name for PATH to resolve.
func (r *reader) program(n *tomldoc.Node) string {
	if s := r.text(n); !strings.Contains(s, "/") {
		return s
	}
	return r.absolute(n)
}

// maxName is checked apart from the patterns, where a counted repeat would slow every start by 10 ms.
const maxName = 128
