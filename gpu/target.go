// Package gpu knows GPU archs and products, and which code loads on which
// device. It reads no file and starts no process.
package gpu

import (
	"fmt"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// Vendor is a maker of GPUs, spelled as in manifests and output folders.
type Vendor string

// The vendors.
const (
	AMD    Vendor = "amd"
	NVIDIA Vendor = "nvidia"
)

// Mode is the setting of one feature of an AMD target ID.
type Mode string

// The modes. Code built for Any runs with the feature on or off.
const (
	Any Mode = ""
	On  Mode = "+"
	Off Mode = "-"
)

// Kind says how code for a target comes to run on a GPU.
type Kind string

// The kinds, from the one that runtimes like best.
const (
	Native  Kind = "native"  // machine code for one processor
	Generic Kind = "generic" // machine code that a family of processors shares
	JIT     Kind = "jit"     // SPIR-V or PTX, which the vendor's runtime compiles at first launch
)

// SPIRV is the processor name of AMD's SPIR-V target.
const SPIRV = "amdgcnspirv"

// Target is what device code is compiled for, such as gfx90a:xnack-,
// gfx11-generic, amdgcnspirv, sm_90a or compute_80. Targets are comparable.
type Target struct {
	Vendor    Vendor
	Processor string // the target ID without its features
	SRAMECC   Mode
	XNACK     Mode
}

var (
	amdProcessor    = lazyregexp.New(`^gfx([6-9]|[1-9][0-9])([0-9a-f])([0-9a-f])$`)
	amdGeneric      = lazyregexp.New(`^gfx(9|[1-9][0-9])(-[0-9])?-generic$`)
	nvidiaProcessor = lazyregexp.New(`^(sm|compute)_([2-9]|[1-9][0-9])([0-9])([af]?)$`)
)

// ParseTarget parses an arch or target ID. It accepts any well-formed
// processor, since a compiler may know more of them than this package does.
func ParseTarget(s string) (Target, error) {
	parts := strings.Split(strings.ToLower(s), ":")
	t := Target{Vendor: AMD, Processor: parts[0]}
	switch {
	case nvidiaProcessor.MatchString(t.Processor):
		t.Vendor = NVIDIA
	case t.Processor == SPIRV, amdProcessor.MatchString(t.Processor), amdGeneric.MatchString(t.Processor):
	default:
		return Target{}, fmt.Errorf("%q is not a GPU arch", s)
	}
	if err := t.checkSuffix(); err != nil {
		return Target{}, err
	}
	for _, feature := range parts[1:] {
		if err := t.setFeature(feature); err != nil {
			return Target{}, fmt.Errorf("bad target ID %q: %w", s, err)
		}
	}
	return t, nil
}

func (t Target) checkSuffix() error {
	c := t.capability()
	if (c.suffix == "a" && c.major < 9) || (c.suffix == "f" && c.major < 10) {
		return fmt.Errorf("%q is not a GPU arch: the suffix a exists from sm_90, and f from sm_100", t.Processor)
	}
	return nil
}

func (t *Target) setFeature(feature string) error {
	name := strings.TrimRight(feature, "+-")
	mode := Mode(feature[len(name):])
	hasSRAMECC, hasXNACK := t.features()
	var slot *Mode
	var supported bool
	switch name {
	case "sramecc":
		slot, supported = &t.SRAMECC, hasSRAMECC
	case "xnack":
		slot, supported = &t.XNACK, hasXNACK
	default:
		return fmt.Errorf("the features are sramecc and xnack, not %q", name)
	}
	switch {
	case !supported:
		return fmt.Errorf("%s has no %s feature", t.Processor, name)
	case mode != On && mode != Off:
		return fmt.Errorf("write %s+ or %s-", name, name)
	case *slot != Any:
		return fmt.Errorf("%s is given twice", name)
	}
	*slot = mode
	return nil
}

// String is the canonical target ID, with its features in alphabetical order.
func (t Target) String() string {
	s := t.Processor
	if t.SRAMECC != Any {
		s += ":sramecc" + string(t.SRAMECC)
	}
	if t.XNACK != Any {
		s += ":xnack" + string(t.XNACK)
	}
	return s
}

// Kind tells native targets from the two portable kinds.
func (t Target) Kind() Kind {
	switch {
	case t.Processor == SPIRV, strings.HasPrefix(t.Processor, "compute_"):
		return JIT
	case strings.HasSuffix(t.Processor, "-generic"):
		return Generic
	}
	return Native
}

// Capability is an NVIDIA target's compute capability: 9, 0 for sm_90a.
// It is 0, 0 for an AMD target.
func (t Target) Capability() (major, minor int) {
	c := t.capability()
	return c.major, c.minor
}
