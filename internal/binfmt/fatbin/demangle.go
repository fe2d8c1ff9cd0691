package fatbin

import (
	"strconv"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// Demangle returns a kernel's name as its source has it.
func Demangle(name string) string {
	plain := withoutUnit(name)
	// With RDC, nvcc puts "__nv_static_", a length, "_", the unit's ID and "_" before a static name.
	if rest, ok := strings.CutPrefix(plain, "__nv_static_"); ok {
		digits, rest, _ := strings.Cut(rest, "_")
		if length, err := strconv.ParseUint(digits, 10, 16); err == nil && length < uint64(len(rest)) {
			plain = rest[length+1:]
		}
	}
	const lengthBits = 16 // substitutions let a short name expand without bound
	return demangle.Filter(plain, demangle.MaxLength(lengthBits))
}
