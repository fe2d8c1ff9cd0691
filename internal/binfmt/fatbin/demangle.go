package fatbin

import (
	"strconv"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// Demangle returns a kernel's name as its source has it.
func Demangle(name string) string { return demangled(name) }

// TemplateName returns a kernel's name without its parameters and template arguments.
func TemplateName(name string) string {
	return demangled(name, demangle.NoParams, demangle.NoTemplateParams)
}

func demangled(name string, options ...demangle.Option) string {
	const lengthBits = 16 // substitutions let a short name expand without bound
	return demangle.Filter(WithoutUnit(name), append(options, demangle.MaxLength(lengthBits))...)
}

// WithoutUnit drops what either vendor's RDC adds to a static kernel's name, which differs between builds.
func WithoutUnit(name string) string {
	plain := withoutClangUnit(name)
	// With RDC, nvcc puts "__nv_static_", a length, "_", the unit's ID and "_" before a static name.
	if rest, ok := strings.CutPrefix(plain, "__nv_static_"); ok {
		digits, rest, _ := strings.Cut(rest, "_")
		if length, err := strconv.ParseUint(digits, 10, 16); err == nil && length < uint64(len(rest)) {
			plain = rest[length+1:]
		}
	}
	return plain
}
