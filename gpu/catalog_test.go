package gpu

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryProductAnswersToItsOwnNames(t *testing.T) {
	for _, product := range Catalog() {
		assert.True(t, product.Target().Known(), product.ID)
		for _, name := range append([]string{product.ID, product.Name}, product.aliases...) {
			found, _ := Lookup(name)
			assert.Equal(t, product.Device, found, name)
		}
	}
}

func TestEveryFigureNamesASourceThatTheFileExplains(t *testing.T) {
	for _, line := range strings.Split(strings.TrimSpace(catalogCSV), "\n") {
		row := strings.Split(line, ",")
		if line[0] == '#' || row[columnID] == "id" {
			continue
		}
		source := row[len(row)-1]
		assert.Contains(t, catalogCSV, "\n#   "+source+"  ", line)
		if source == "unchecked" {
			assert.Empty(t, row[columnComputeUnits]+row[columnChiplets], line)
		}
	}
}

func TestLookupTakesDriversAndSitesSpellings(t *testing.T) {
	for name, want := range map[string]string{
		"MI-210":                  "AMD Instinct MI210",
		"amd_instinct_mi300x_oam": "AMD Instinct MI300X",
		"Radeon RX 7900 XT":       "AMD Radeon RX 7900 XT",
		"NVIDIA A100-SXM4-80GB":   "NVIDIA A100",
		"nvidia_a100_80gb_pcie":   "NVIDIA A100",
		"Tesla V100-PCIE-32GB":    "NVIDIA V100",
		"NVIDIA H100 80GB HBM3":   "NVIDIA H100",
		"H100 PCIe 80GB":          "NVIDIA H100 PCIe",
		// These are other chips than the products that their names start with.
		"NVIDIA GeForce RTX 4090 Laptop GPU": "",
		"a100x":                              "",
		"AMD Radeon Graphics":                "",
		"":                                   "",
	} {
		found, _ := Lookup(name)
		assert.Equal(t, want, found.Name, name)
	}
}

func TestAProductIsInItsDefaultMode(t *testing.T) {
	found, ok := Lookup("mi210")
	require.True(t, ok)
	assert.Equal(t, Device{
		Vendor: AMD, Name: "AMD Instinct MI210", Arch: "gfx90a", TargetID: "gfx90a:sramecc+:xnack-",
		ComputeUnits: 104, Chiplets: 1, WaveSize: 64, SharedBytes: 65536,
	}, found)
}

func TestUsualChiplets(t *testing.T) {
	assert.Equal(t, 8, UsualChiplets("gfx942", 304))
	assert.Equal(t, 2, UsualChiplets("gfx942", 76), "a partition")
	assert.Equal(t, 0, UsualChiplets("gfx942", 80))
	assert.Equal(t, 1, UsualChiplets("sm_90", 78))
	assert.Equal(t, 0, UsualChiplets("gfx1300", 64))
}
