// Package tune times the variants of a code object, and keeps the winners in a
// file that builds read.
package tune

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/manifest"
)

// Params gives a value to each of some macros.
type Params map[string]string

// plainValue admits numbers and names: nothing that a shell, a compiler's
// option parser or a path gives a meaning to. <hipbuild/jit.h> has the same rule.
var plainValue = lazyregexp.New(`^[A-Za-z0-9_.:+-]{1,64}$`)

// CheckValue refuses a value that is not a plain number or name.
func CheckValue(name, value string) error {
	if !plainValue.MatchString(value) {
		return fmt.Errorf("%s=%q: a value is 1 to 64 letters, digits and any of _ . : + -", name, value)
	}
	return nil
}

// CheckProblem refuses a problem name that would not fit on a line of text.
func CheckProblem(problem string) error {
	const longest = 256
	if problem == "" || len(problem) > longest || !utf8.ValidString(problem) || strings.ContainsFunc(problem, unicode.IsControl) {
		return fmt.Errorf("bad problem name %q: it is 1 to %d bytes of text on one line", problem, longest)
	}
	return nil
}

// ParseParams reads K=V items. Of two for one name, the later wins.
func ParseParams(items []string) (Params, error) {
	params := Params{}
	for _, item := range items {
		name, value, ok := strings.Cut(item, "=")
		if !ok {
			return nil, fmt.Errorf("%q is not of the form K=V", item)
		}
		if err := CheckValue(name, value); err != nil {
			return nil, err
		}
		params[name] = value
	}
	return params, nil
}

// Defaults gives each parameter its first value.
func Defaults(declared []manifest.Param) Params {
	params := Params{}
	for _, param := range declared {
		params[param.Name] = param.Values[0]
	}
	return params
}

// Combinations lists every choice of values, the defaults first.
func Combinations(declared []manifest.Param) ([]Params, error) {
	const most = 10000
	all := []Params{{}}
	for _, param := range declared {
		if len(all)*len(param.Values) > most {
			return nil, diag.Usagef("the parameters have more than %d combinations; fix some with --set", most)
		}
		var longer []Params
		for _, partial := range all {
			for _, value := range param.Values {
				longer = append(longer, partial.With(Params{param.Name: value}))
			}
		}
		all = longer
	}
	return all, nil
}

// With lays other values over these.
func (p Params) With(other Params) Params {
	merged := Params{}
	maps.Copy(merged, p)
	maps.Copy(merged, other)
	return merged
}

// Holds reports whether p has all of other's values.
func (p Params) Holds(other Params) bool { return maps.Equal(p.With(other), p) }

// Admit checks that other sets only parameters that p has, and to plain values.
func (p Params) Admit(other Params) error {
	names := slices.Sorted(maps.Keys(p))
	for _, name := range slices.Sorted(maps.Keys(other)) {
		if _, declared := p[name]; !declared && len(p) == 0 {
			return fmt.Errorf("unknown parameter %q; the target has none", name)
		} else if !declared {
			return fmt.Errorf("unknown parameter %q; the target has %s", name, strings.Join(names, ", "))
		}
		if err := CheckValue(name, other[name]); err != nil {
			return err
		}
	}
	return nil
}

// Items lists the parameters as K=V, by name.
func (p Params) Items() []string {
	var items []string
	for _, name := range slices.Sorted(maps.Keys(p)) {
		items = append(items, name+"="+p[name])
	}
	return items
}

// String is the canonical form, "A=1,B=2", or "-" for no parameters.
func (p Params) String() string {
	if len(p) == 0 {
		return "-"
	}
	return strings.Join(p.Items(), ",")
}
