package gpu

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

func resolve(t *testing.T, list string) Selection {
	t.Helper()
	sel, err := Resolve(SplitList(list), nil, nil, nil)
	require.NoError(t, err)
	return sel
}

func TestSplitListKeepsProductNamesWhole(t *testing.T) {
	assert.Equal(t, []string{"AMD Instinct MI210", "a100", "gfx90a:xnack-", "RX 7900 XT", "h100", "h100 pcie", "mi120", "t4"},
		SplitList(" AMD Instinct MI210 a100;gfx90a:xnack-,, RX 7900 XT\th100 h100 pcie,mi120 t4"))
}

func TestArchsAreCanonicalWhateverTheOrder(t *testing.T) {
	names := []string{"a100", "MI-210", "gfx90a", "gfx1300", "compute_80", "mi250x", "gfx11-generic", "sm_90a"}
	for range names {
		names = append(slices.Clone(names[1:]), names[0])
		sel, err := Resolve(names, nil, nil, nil)
		require.NoError(t, err)
		assert.Equal(t, []string{"gfx11-generic", "gfx1300", "gfx90a"}, sel.Archs(AMD))
		assert.Equal(t, []string{"compute_80", "sm_80", "sm_90a"}, sel.Archs(NVIDIA))
		assert.Equal(t, []Vendor{AMD, NVIDIA}, sel.Vendors())
	}
}

func TestABareArchHasTheSmallestFiguresOfItsProducts(t *testing.T) {
	devices := resolve(t, "gfx942 sm_90a gfx1300").Devices
	assert.Equal(t, []int{228, 6, 114, 0}, []int{devices[0].ComputeUnits, devices[0].Chiplets, devices[1].ComputeUnits, devices[2].ComputeUnits})
	assert.Equal(t, "sm_90", devices[1].Arch)
}

func TestAFaultNamesItsEntryAndTheWayOut(t *testing.T) {
	custom := map[string]Device{"lab-apu": {Arch: "gfx942"}, "odd": {Arch: "gfx942", ComputeUnits: -1}, "vague": {Arch: "gfx11-generic"}}
	none := func() ([]Device, error) { return nil, nil }
	for name, want := range map[string]EntryError{
		"mi120":          {1, `unknown GPU "mi120"`, `did you mean "mi210" (gfx90a)?`},
		"lab-cpu":        {1, `unknown GPU "lab-cpu"`, `did you mean "lab-apu" (gfx942)?`},
		"8.0":            {1, `unknown GPU "8.0"`, `did you mean "sm_80"?`},
		"sm80":           {1, `unknown GPU "sm80"`, `did you mean "sm_80"?`},
		"gfx000":         {1, `unknown GPU "gfx000"`, `did you mean "gfx900"?`},
		"mi300x:xnack+":  {1, `unknown GPU "mi300x:xnack+"`, `features follow an arch, as in "gfx942:xnack+"`},
		"gfx1100:xnack+": {1, `bad target ID "gfx1100:xnack+": gfx1100 has no xnack feature`, ""},
		"gfx90a:xnack+": {1, `"gfx90a:xnack+" cannot be built beside "mi210" (gfx90a)`,
			"set the same features in every entry for gfx90a, or none, which runs in every mode"},
		"odd":    {1, `device "odd": compute units, chiplets and shared bytes must be positive`, ""},
		"vague":  {1, `device "vague": gfx11-generic is a portable target, and no device's arch`, ""},
		"native": {1, `"native" stands for the GPUs of this machine, and none is visible (see "hipbuild probe")`, "name the GPUs to build for, as in --gpus mi210,a100"},
	} {
		_, err := Resolve([]string{"mi210", name, "a100"}, custom, none, none)
		var entry *EntryError
		require.ErrorAs(t, err, &entry, name)
		assert.Equal(t, want, *entry)
		assert.Equal(t, 2, diag.Status(err), name)
	}
}

func TestProbedGPUsAreBuiltForEveryModeAndOnlyAskedForByName(t *testing.T) {
	card := Device{Name: "card", TargetID: "gfx90a:sramecc+:xnack+", ComputeUnits: 104}
	native := func() ([]Device, error) { return []Device{card, card}, nil }
	broken := func() ([]Device, error) { return nil, errors.New("timed out") }
	sel, err := Resolve([]string{"native", "mi210"}, nil, native, broken)
	require.NoError(t, err)
	assert.Equal(t, []string{"gfx90a"}, sel.Archs(AMD))
	assert.Len(t, sel.Devices, 2)

	_, err = Resolve([]string{"cluster"}, nil, native, broken)
	require.ErrorContains(t, err, "timed out")
	assert.Equal(t, 1, diag.Status(err))
}

func TestCoverageTellsWhatEachGPUGets(t *testing.T) {
	var lines []string
	for _, c := range resolve(t, "rx7900xtx gfx11-generic a100 compute_100").Coverage() {
		lines = append(lines, c.String())
	}
	assert.Equal(t, []string{
		"AMD Radeon RX 7900 XTX (gfx1100): native code (gfx1100)",
		"NVIDIA A100 (sm_80): native code (sm_80)",
		"gfx1101, gfx1102, gfx1103, gfx1150, gfx1151, gfx1152: generic code (gfx11-generic)",
		"sm_100, sm_103, sm_120, sm_121: a JIT at first launch (compute_100)",
		"sm_86, sm_89: native code (sm_80)",
	}, lines)
}
