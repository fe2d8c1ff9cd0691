package probe

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const (
	mi210Line  = "AMD Instinct MI210 gfx90a:sramecc+:xnack- 104/1"
	mi300xLine = "AMD Instinct MI300X gfx942:sramecc+:xnack- 304/8"

	amdSMIStatic = `GPU: 0
    ASIC:
        MARKET_NAME: AMD Instinct MI210
        DEVICE_ID: 0x740f
        NUM_COMPUTE_UNITS: 104
        TARGET_GRAPHICS_VERSION: gfx90a
    VBIOS:
        NAME: SOME BIOS
GPU: 1
    ASIC:
        MARKET_NAME: N/A
        DEVICE_ID: 0x74a1
        NUM_COMPUTE_UNITS: 304
        TARGET_GRAPHICS_VERSION: gfx942
`
	rocmSMITable = `Device  Node  IDs              Temp    Power  Partitions          SCLK     MCLK     Fan
              (DID,     GUID)  (Edge)  (Avg)  (Mem, Compute, ID)
=========================================================================================
0       2     0x740f,   1111   40.0°C  41.0W  N/A, N/A, 0         800Mhz   1600Mhz  0%
1       3     0x74a1,   2222   45.0°C  140.0W NPS1, SPX, 0        130Mhz   900Mhz   0%
`
)

func TestEveryListingOfAMDsTools(t *testing.T) {
	asic := func(name, arch string) string {
		return `{"gpu": 0, "asic": {"market_name": "` + name + `", "num_compute_units": "N/A", "target_graphics_version": "` + arch + `"}}`
	}
	list := "[" + asic("AMD Instinct MI210", "gfx90a") + ",\n" + asic("AMD Instinct MI300X", "gfx942") + "]"
	for _, text := range []string{
		amdSMIStatic, rocmSMITable, list, `{"gpu_data": ` + list + "}",
		"[me@node7 ~]$ amd-smi static --json\n" + list + "\n[me@node7 ~]$",
		"gpu,market_name,vendor_name,num_compute_units,target_graphics_version\n0,AMD Instinct MI210,\"AMD, Inc.\",104,gfx90a\n1,AMD Instinct MI300X,AMD,304,gfx942\n",
		"| BDF                        GPU-Name | Mem-Uti   Temp   UEC       Power-Usage |\n" +
			"| 0000:03:00.0     AMD Instinct MI210 | 0 %      40 °C   0            41/300 W |\n" +
			"|   0       0     N/A             N/A | 0 %        N/A             10/65520 MB |\n" +
			"| 0000:05:00.0 ... Instinct MI300X VF | 0 %      45 °C   0           140/750 W |\n",
		"GPU[0]\t\t: Card Series: \t\tAldebaran/MI200 [Instinct MI210]\nGPU[1]\t\t: Card Series: \t\tN/A\nGPU[1]\t\t: Card Model: \t\t0x74a1\n" +
			"GPU[0]\t\t: GFX Version: \t\tgfx9010\nGPU[1]\t\t: GFX Version: \t\tgfx9402\n",
		`{"card0": {"Card Series": "AMD Instinct MI210", "GFX Version": "gfx90a"}, "card1": {"Card Model": "0x74a1"}, "system": {"Driver version": "6.8"}}`,
		"device,Temperature (C),Card Series,GFX Version\ncard0,40.0,AMD Instinct MI210,gfx90a\ncard1,45.0,AMD Instinct MI300X,gfx942\nsystem,N/A,N/A,N/A\n",
		"GPU  NODE  DID     GUID  GFX VER  GFX RAS\n0    2     0x740f  1111  gfx90a   ENABLED\n1    3     0x74a1  2222  gfx942   ENABLED\n",
		"$ amdgpu-arch\ngfx90a\ngfx942\n$ rocm-smi\n" + rocmSMITable + "$ amd-smi static\n" + amdSMIStatic,
		"n1: GPU[0] : Card Series: AMD Instinct MI210\nn2: GPU[0] : Card Series: AMD Instinct MI300X\nn1: GPU[0] : GFX Version: gfx90a\n",
		"GPU[0] : Card Series: AMD Instinct MI210\nGPU[0] : Card Series: AMD Instinct MI300X\n",
	} {
		assert.Equal(t, []string{mi210Line, mi300xLine}, summary(t, text), text)
	}
	assert.Equal(t, []string{"gfx90a gfx90a:sramecc+:xnack+ 0/0", "gfx1100 gfx1100 0/0", "gfx1100 gfx1100 0/0"},
		summary(t, "gfx000\ngfx90a:sramecc+:xnack+\ngfx1100\ngfx1100\n"))
}

func TestWhatAListingDoesNotTellIsNotGuessed(t *testing.T) {
	row := func(name string) string { return "|   0  " + name + "    Off |   00000000:01:00.0 Off |   N/A |\n" }
	for text, want := range map[string][]string{
		row("NVIDIA RTX 6000 Ada Gene..."):                                             {"NVIDIA RTX 6000 Ada Generation sm_89 142/1"},
		row("NVIDIA A100-SXM..."):                                                      {"NVIDIA A100 sm_80 108/1"},
		row("Tesla V100-PCIE..."):                                                      {"NVIDIA V100 sm_70 80/1"},
		row("NVIDIA RTX PRO 6000 Blac..."):                                             {"sm_120 0/0", "is cut"},
		row("NVIDIA GeForce RTX 4070 ..."):                                             {"sm_89 0/0", "is cut"},
		row("NVIDIA H100 PCI..."):                                                      {"sm_90 0/0", "is cut"},
		row("NVIDIA GeForce ..."):                                                      {"cut too short"},
		row("NVIDIA A10..."):                                                           {"cut too short"},
		"GPU[0] : Card Series: AMD Instinct MI250X / MI250":                            {"gfx90a:sramecc+:xnack- 0/0"},
		"0  2  0x74a1,  1111  40.0°C  NPS4, CPX, 0":                                    {"AMD Instinct MI300X gfx942:sramecc+:xnack- 0/0"},
		"0  2  0x1234,  1111  40.0°C":                                                  {"device ID 0x1234 is not known"},
		"0    35.0c  42.0W   800Mhz  1600Mhz  0%   auto":                               {"neither its name nor its arch"},
		"GPU: 0\n    BDF: 0000:03:00.0\n":                                              {"amd-smi static --asic"},
		"NVIDIA A100, 40.5\nNVIDIA Z900, 81559 MiB":                                    {"sm_80 108/1", `"NVIDIA Z900" is not given`},
		"name,compute_cap\nNVIDIA A40,08. Jun":                                         {"sm_86 84/1", "made a date of it"},
		"gpu,market_name,num_compute_units\n#REF!,AMD Instinct MI300X,38.0\nTotal,,38": {"gfx942:sramecc+:xnack- 38/1"},
		"Name,Rack,Card\nnode1,A10,NVIDIA A40":                                         {"NVIDIA A40 sm_86"},
		"NVIDIA A100, NVIDIA H100":                                                     {"sm_80", "NVIDIA H100 is left out"},
		"login1;mi210;a100":                                                            {"gfx90a", "a100 is left out"},
		"sm_80,sm_90":                                                                  {"sm_80", "sm_90 is left out"},
		"name,compute_cap\nNVIDIA A100,9.0":                                            {"sm_90 0/0", "the catalog has sm_80"},
		"gfx90a\nand the new nodes have gfx950 cards":                                  {"gfx90a", "mentions gfx950"},
		"gfx90a\ngfx11-generic\nvega20\n":                                              {"gfx90a", "gfx11-generic is left out", "vega20 is left out"},
		"gfx90a\nSlot  Thing\n0     AMD Instinct MI300X\n1     NVIDIA A40":             {"gfx90a", "mentions Instinct MI300X", "mentions NVIDIA A40"},
		rocminfoText + "GPU 0: Tesla T4 (UUID: GPU-1)":                                 {"gfx942", "gfx1103", "sm_75"},
	} {
		got := summary(t, text)
		require.Len(t, got, len(want), "%s\n%q", text, got)
		for i := range want {
			assert.Contains(t, got[i], want[i], text)
		}
	}
}

func TestCSVAsASpreadsheetSavesIt(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("name\tcompute_cap\r\nNVIDIA Z900\t14\r\nNVIDIA A40\t8.6\r\n")
	require.NoError(t, err)
	for _, text := range []string{
		wide,
		"\ufeffsep=;\r\nGPUs of the cluster;;\r\n;;\r\nName;Compute Cap;power.draw [W]\r\nNVIDIA Z900;14;70,5\r\nNVIDIA A40;8,6;31,2\r\n;;\r\n",
		"\"temperature\",\"name\",\"compute_cap\"\r\"31.5\",\"NVIDIA Z900\",\"14,00\"\r\"9.0\",\"NVIDIA A40\",\"8,60\"",
		"| name | compute_cap |\n|---|---|\n| NVIDIA Z900 | 14.0 |\n| NVIDIA A40 | 8.6 |\n",
		"NVIDIA Z900;14,0\nNVIDIA A40;8,6\n",
	} {
		assert.Equal(t, []string{"NVIDIA Z900 sm_140 0/0", "NVIDIA A40 sm_86 84/1"}, summary(t, text), text)
	}
}

func TestErrorsAreInTheUsersWords(t *testing.T) {
	for text, why := range map[string]string{
		"{\"gpus\": [\n{\"arch\": gfx90a}]}":                      "broken at line 2",
		`{"gpus": [{"arch": "gfx90a", "compute_units": "many"}]}`: `"compute_units" holds a kind of value`,
		`{"gpus": 3}`:    `"gpus" holds a kind of value`,
		"PK\x03\x04\x00": "a spreadsheet as CSV",
	} {
		_, err := Saved([]byte(text))
		require.ErrorContains(t, err, why)
		assert.NotRegexp(t, "json:|Go |invalid character", err.Error())
	}
	for end := range len(amdSMIStatic + rocmSMITable) {
		s, err := Saved([]byte((amdSMIStatic + rocmSMITable)[:end]))
		if err == nil && end > strings.Index(amdSMIStatic, "GPU: 1")+len("GPU: 1") {
			assert.True(t, len(s.GPUs) >= 2 || len(s.Warnings) > 0, "cut to %d bytes", end)
		}
	}
}
