package manifest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/manifest/internal/tomldoc"
)

// condition is what the `when` tables around some settings ask for.
type condition struct {
	off    bool // an option is false
	vendor gpu.Vendor
	arch   *gpu.Target
}

// clause is the settings of one table, with the condition under which they apply.
type clause[T any] struct {
	condition
	deferred[T]
	at Place
}

func (c condition) holdsFor(vendor gpu.Vendor, archs ...gpu.Target) bool {
	if c.off || c.vendor != "" && c.vendor != vendor {
		return false
	}
	return c.arch == nil || slices.ContainsFunc(archs, func(t gpu.Target) bool {
		// sm_90a is sm_90 with more instructions, and a feature left open fits every mode.
		same := t.Processor == c.arch.Processor || t.Vendor == gpu.NVIDIA && strings.TrimRight(t.Processor, "af") == c.arch.Processor
		return same && (c.arch.XNACK == gpu.Any || c.arch.XNACK == t.XNACK) && (c.arch.SRAMECC == gpu.Any || c.arch.SRAMECC == t.SRAMECC)
	})
}

// readClauses reads a table and its `when` tables. The general come before the
// particular, so that their flags lose: the table, vendors, options, archs.
func readClauses[T any](r *reader, n *tomldoc.Node, c condition, read func(*tomldoc.Node, condition) T) []clause[T] {
	clauses := []clause[T]{{c, lazily(r, func() T { return read(n, c) }), r.place(n)}}
	when := n.Field("when")
	for _, vendor := range vendors() {
		if table := when.Field(vendor); table != nil {
			clauses = append(clauses, readClauses(r, table, r.narrow(table, c, gpu.Vendor(vendor)), read)...)
		}
	}
	for _, table := range sortedFields(when.Field("option")) {
		on, isBool := r.option(table, table.Name).(bool)
		if !isBool {
			r.failAtKey(table, "use its value through ${option:"+table.Name+"}", "the option %q is not true or false", table.Name)
		}
		inner := c
		inner.off = c.off || !on
		clauses = append(clauses, readClauses(r, table, inner, read)...)
	}
	for _, table := range sortedFields(when) {
		if table.Name != "option" && !slices.Contains(vendors(), table.Name) {
			arch := r.arch(table)
			inner := r.narrow(table, c, arch.Vendor)
			inner.arch = &arch
			clauses = append(clauses, readClauses(r, table, inner, read)...)
		}
	}
	return clauses
}

func vendors() []string { return []string{string(gpu.AMD), string(gpu.NVIDIA)} }

func sortedFields(n *tomldoc.Node) []*tomldoc.Node {
	fields := n.Ordered()
	slices.SortFunc(fields, func(a, b *tomldoc.Node) int { return strings.Compare(a.Name, b.Name) })
	return fields
}

func (r *reader) narrow(n *tomldoc.Node, c condition, vendor gpu.Vendor) condition {
	if c.vendor != "" && c.vendor != vendor {
		r.failAtKey(n, "move it out of that table", "%q can never apply within when.%s", n.Name, c.vendor)
	}
	c.vendor = vendor
	return c
}

// arch reads the name of a `when.<arch>` table.
func (r *reader) arch(n *tomldoc.Node) gpu.Target {
	target, err := gpu.ParseTarget(n.Name)
	if err == nil {
		return target
	}
	hint := gpu.Suggest(n.Name)
	if product, ok := gpu.Lookup(n.Name); ok {
		hint = fmt.Sprintf("code is built per arch, not per product: write %s", product.Arch)
	} else if word := diag.Closest(n.Name, append(vendors(), "option")); word != "" {
		hint = fmt.Sprintf("did you mean %q?", word)
	} else if hint == "" {
		hint = "write amd, nvidia, an arch such as gfx90a, or option.NAME"
	}
	r.failAtKey(n, hint, "%q is no vendor or arch", n.Name)
	return target
}
