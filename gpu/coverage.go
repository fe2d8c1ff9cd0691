package gpu

import (
	"fmt"
	"slices"
	"strings"
)

// Coverage says what code some GPUs get from a build.
type Coverage struct {
	GPUs   []string `json:"gpus"`   // one GPU that was named, or archs that were not
	Target string   `json:"target"` // the code that the runtime picks
	Kind   Kind     `json:"kind"`
}

func (c Coverage) String() string {
	what := map[Kind]string{Native: "native code", Generic: "generic code", JIT: "a JIT at first launch"}[c.Kind]
	return fmt.Sprintf("%s: %s (%s)", strings.Join(c.GPUs, ", "), what, c.Target)
}

// Coverage tells what each named GPU gets, and then which other archs of the
// catalog the build serves.
func (s Selection) Coverage() []Coverage {
	var named, others []Coverage
	seen := map[string]bool{}
	for _, d := range s.Devices {
		if t, kind, ok := Pick(d, s.Targets); ok {
			named = append(named, Coverage{[]string{d.String()}, t.String(), kind})
			seen[d.Arch] = true
		}
	}
	for _, t := range s.Targets {
		served := slices.DeleteFunc(t.Covers(), func(arch string) bool {
			chosen, _, _ := Pick(Device{Arch: arch}, s.Targets)
			sold := slices.ContainsFunc(catalog(), func(p Product) bool { return p.Arch == arch })
			return seen[arch] || !sold || chosen != t
		})
		if len(served) > 0 {
			others = append(others, Coverage{served, t.String(), t.Kind()})
		}
	}
	return append(named, others...)
}
