package manifest

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/manifest/internal/tomldoc"
)

// readOptions sets the options to their defaults and then to what the user gave.
func (r *reader) readOptions(table *tomldoc.Node, set []string) map[string]string {
	given := map[string]string{}
	for _, assignment := range set {
		name, value, ok := strings.Cut(assignment, "=")
		switch {
		case r.err != nil:
		case table.Field(name) == nil:
			r.err = diag.Usagef("--option %s: unknown option %q; %s", assignment, name, suggest(name, fieldNames(table)))
		case !ok:
			r.err = diag.Usagef("--option %s has no value; write --option %s=VALUE", name, name)
		}
		given[name] = value
	}
	values, texts := map[string]any{}, map[string]string{}
	for _, n := range table.Ordered() {
		name, declared := r.name(n, "an option"), n
		if n.Fields != nil {
			declared = n.Field("default")
		}
		value := declared.Value
		text, isGiven := given[name]
		if isGiven {
			value = r.parseOption(declared, name, text)
		} else if _, isText := value.(string); isText {
			value = r.text(declared)
		}
		values[name], texts[name] = value, formatScalar(value)
		if choices := r.scalars(n.Field("choices")); choices != nil && !slices.Contains(choices, texts[name]) {
			r.fail(n.Field("choices"), suggest(texts[name], choices), "the option %q cannot be %q", name, texts[name])
		}
	}
	r.options = values
	return texts
}

func fieldNames(table *tomldoc.Node) []string {
	if table == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(table.Fields))
}

// parseOption reads a value from the command line as the type of the option's default.
func (r *reader) parseOption(declared *tomldoc.Node, name, text string) any {
	var want string
	switch declared.Value.(type) {
	case bool:
		switch strings.ToLower(text) {
		case "true", "on", "yes", "1":
			return true
		case "false", "off", "no", "0":
			return false
		}
		want = "true or false"
	case int64:
		if value, err := strconv.ParseInt(text, 10, 64); err == nil {
			return value
		}
		want = "a whole number"
	case float64:
		if value, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(value) && !math.IsInf(value, 0) {
			return value
		}
		want = "a number"
	default:
		return text
	}
	r.fail(declared, "write it as its default is written: --option "+name+"="+formatScalar(declared.Value),
		"the option %q takes %s, not %q", name, want, text)
	return declared.Value
}
