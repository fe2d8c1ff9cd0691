package gpu

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

// unknown explains an entry that is neither a device nor a valid target.
func unknown(name string, parseErr error, custom map[string]Device) *EntryError {
	processor, features, hasFeatures := strings.Cut(name, ":")
	if _, err := ParseTarget(processor); err == nil || nvidiaProcessor.MatchString(processor) {
		return &EntryError{Problem: parseErr.Error()}
	}
	problem := fmt.Sprintf("unknown GPU %q", name)
	if d, ok := Lookup(processor); ok && hasFeatures && d.Vendor == AMD {
		return &EntryError{Problem: problem, Hint: fmt.Sprintf("features follow an arch, as in %q", d.Arch+":"+features)}
	}
	hint := suggest(processor, custom)
	if hint == "" {
		hint = "name a product (mi210, a100) or an arch (gfx90a, sm_80); `hipbuild probe --catalog` lists the products"
	}
	return &EntryError{Problem: problem, Hint: hint}
}

// Suggest guesses what a misspelled product or arch stands for, as in
// `did you mean "mi210" (gfx90a)?`. It is empty when nothing is close.
func Suggest(name string) string { return suggest(name, nil) }

func suggest(name string, custom map[string]Device) string {
	archOf := map[string]string{}
	candidates := slices.Sorted(maps.Keys(custom))
	for _, id := range candidates {
		archOf[id] = custom[id].Arch
	}
	for _, product := range catalog() {
		candidates = append(candidates, product.ID)
		archOf[product.ID] = product.Arch
	}
	candidates = append(append(candidates, "native", "cluster"), knownProcessors()...)

	// CMake's and nvidia-smi's spellings of a capability: 80, 8.0.
	if t, err := ParseTarget("sm_" + strings.ReplaceAll(name, ".", "")); err == nil && t.Known() {
		return fmt.Sprintf("did you mean %q?", t)
	}
	best := diag.Closest(name, candidates)
	if best == "" {
		best = diag.Closest(key(name), candidates)
	}
	switch {
	case best == "" || key(name) == "":
		return ""
	case archOf[best] != "":
		return fmt.Sprintf("did you mean %q (%s)?", best, archOf[best])
	}
	return fmt.Sprintf("did you mean %q?", best)
}
