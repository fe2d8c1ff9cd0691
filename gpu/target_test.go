package gpu

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func targets(t *testing.T, ids ...string) []Target {
	t.Helper()
	var all []Target
	for _, id := range ids {
		target, err := ParseTarget(id)
		require.NoError(t, err)
		all = append(all, target)
	}
	return all
}

func TestTargetIDsBecomeCanonical(t *testing.T) {
	for id, want := range map[string]string{
		"GFX90A:XNACK-:sramecc+": "gfx90a:sramecc+:xnack-",
		"gfx9-4-generic:xnack+":  "gfx9-4-generic:xnack+",
		"gfx1300:xnack+":         "gfx1300:xnack+",
		"SM_90a":                 "sm_90a",
		"compute_100f":           "compute_100f",
	} {
		assert.Equal(t, want, targets(t, id)[0].String())
	}
}

func TestNonsenseIsNoTarget(t *testing.T) {
	for id, why := range map[string]string{
		"":                      "not a GPU arch",
		"gfx0":                  "not a GPU arch",
		"gfx000":                "not a GPU arch",
		"sm_8":                  "not a GPU arch",
		"sm_00":                 "not a GPU arch",
		"sm_80a":                "suffix a exists from sm_90",
		"gfx1100:xnack+":        "gfx1100 has no xnack",
		"gfx900:sramecc+":       "gfx900 has no sramecc",
		"gfx9-generic:sramecc+": "has no sramecc",
		"sm_80:xnack+":          "has no xnack",
		"amdgcnspirv:xnack+":    "has no xnack",
		"gfx90a:xnack":          "write xnack+ or xnack-",
		"gfx90a:xnack+-":        "write xnack+ or xnack-",
		"gfx90a:xnack+:xnack-":  "given twice",
		"gfx90a:":               "features are sramecc and xnack",
	} {
		_, err := ParseTarget(id)
		assert.ErrorContains(t, err, why, id)
	}
}

func TestPickFollowsEachRuntime(t *testing.T) {
	for _, c := range []struct {
		device, available, want string
		kind                    Kind
	}{
		{"gfx1100", "amdgcnspirv gfx11-generic gfx1100", "gfx1100", Native},
		{"gfx1151", "amdgcnspirv gfx11-generic gfx1100", "gfx11-generic", Generic},
		{"gfx90a", "amdgcnspirv gfx9-generic gfx9-4-generic", "amdgcnspirv", JIT},
		{"gfx90a", "gfx908 gfx9-generic compute_80", "", ""},
		{"gfx90a", "gfx90a:xnack+ gfx90a:xnack-", "gfx90a:xnack-", Native},
		{"gfx90a", "gfx90a:xnack+", "", ""},
		{"gfx90a:xnack+", "gfx90a", "gfx90a", Native},
		{"gfx906:sramecc-", "gfx906:sramecc+", "", ""},
		{"gfx942:xnack+", "gfx942:xnack- gfx9-4-generic", "gfx9-4-generic", Generic},
		{"gfx1300", "gfx12-generic", "", ""},
		{"sm_89", "sm_80 sm_86 compute_89 sm_90", "sm_86", Native},
		{"sm_80", "sm_86 compute_86", "", ""},
		{"sm_90", "sm_80", "", ""},
		{"sm_90", "sm_80 compute_75 compute_80", "compute_80", JIT},
		{"sm_90", "sm_90 sm_90a", "sm_90a", Native},
		{"sm_100", "compute_90a sm_120a", "", ""},
		{"sm_103", "sm_100a sm_100f", "sm_100f", Native},
		{"sm_120", "compute_100f", "", ""},
		{"sm_101", "sm_100f compute_100f", "", ""},
		{"sm_103", "sm_101f", "", ""},
	} {
		chosen, kind, ok := Pick(Device{Arch: c.device}, targets(t, SplitList(c.available)...))
		assert.Equal(t, c.want, chosen.String(), c)
		assert.Equal(t, c.kind, kind, c)
		assert.Equal(t, c.want != "", ok, c)
	}
}
