package runner

import (
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// Trick is a way to the same machine code in less time. Each can be turned off, to measure it or to rule it out.
type Trick string

// The names are those of disableVariable. docs/performance.md describes them.
const (
	Snapshots   Trick = "snapshots"
	CutOff      Trick = "cut-off"      // clang's passes in two steps, which its snapshots need too
	EarlyHost   Trick = "early-host"   // the host's code is compiled without waiting for the device's
	DeviceReuse Trick = "device-reuse" // nvcc's device code outlasts an edit of host code
)

const disableVariable = "HIPBUILD_DISABLE"

// Uses reports whether a trick is on.
func (r *Runner) Uses(t Trick) bool { return !slices.Contains(r.disabled, t) }

func disabledTricks(view *files.View) (disabled []Trick, err error) {
	all := []Trick{Snapshots, CutOff, EarlyHost, DeviceReuse}
	for name := range strings.FieldsFuncSeq(view.Getenv(disableVariable), func(c rune) bool { return c == ',' || c == ' ' }) {
		if name == "all" {
			return all, nil
		} else if !slices.Contains(all, Trick(name)) {
			return nil, diag.Usagef("%s: %q is not \"all\" or one of %q", disableVariable, name, all)
		}
		disabled = append(disabled, Trick(name))
	}
	return disabled, nil
}
