package probe

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const rocminfoText = `ROCk module is loaded
*******
Agent 1
*******
  Name:                    Some 24-Core Processor
  Marketing Name:          Some 24-Core Processor
  Device Type:             CPU
  Compute Unit:            48
*******
Agent 2
*******
  Name:                    gfx942
  Uuid:                    GPU-00000000000000b1
  Marketing Name:          AMD Instinct MI300X
  Device Type:             GPU
  Compute Unit:            76
  Wavefront Size:          64(0x40)
  Pool Info:
    Pool 1
      Segment:                 GLOBAL; FLAGS: COARSE GRAINED
      Size:                    50315264(0x2ffc000) KB
    Pool 2
      Segment:                 GROUP
      Size:                    64(0x40) KB
  ISA Info:
    ISA 1
      Name:                    amdgcn-amd-amdhsa--gfx9-4-generic:sramecc+:xnack+
    ISA 2
      Name:                    amdgcn-amd-amdhsa--gfx942:sramecc+:xnack+
*******
Agent 3
*******
  Name:                    gfx1103
  Uuid:                    GPU-XX
  Marketing Name:
  Device Type:             GPU
  Compute Unit:            12
*******
Agent 4
*******
  Name:                    aie2
  Device Type:             DSP
*** Done ***
`

func summary(t *testing.T, text string) []string {
	t.Helper()
	s, err := Saved([]byte(text))
	require.NoError(t, err)
	var lines []string
	for _, g := range s.GPUs {
		line := fmt.Sprintf("%s %s %d/%d", g.Name, g.TargetID, g.ComputeUnits, g.Chiplets)
		if g.Nodes != nil {
			line += fmt.Sprintf(" %d on %v", g.Count, g.Nodes)
		}
		lines = append(lines, line)
	}
	return append(lines, s.Warnings...)
}

func TestROCmInfoSurvivesAPasteAndJSON(t *testing.T) {
	want := []string{"AMD Instinct MI300X gfx942:sramecc+:xnack+ 76/2", "gfx1103 gfx1103 12/1"}
	assert.Equal(t, want, summary(t, rocminfoText))

	pasted := regexp.MustCompile(`(?m)^ +`).ReplaceAllString(rocminfoText, "")
	pasted = regexp.MustCompile(` +`).ReplaceAllString(pasted, "\u00a0")
	assert.Equal(t, want, summary(t, strings.NewReplacer("*******", "\n---\n", "\n", "\r\n").Replace(pasted)))

	s, err := Saved([]byte(rocminfoText))
	require.NoError(t, err)
	encoded, err := json.Marshal(s)
	require.NoError(t, err)
	assert.Equal(t, want, summary(t, string(encoded)))
}

func TestEveryListingOfNVIDIASMI(t *testing.T) {
	for _, text := range []string{
		"0, GPU-3f1c, NVIDIA H100 80GB HBM3, 9.0, 81559 MiB, 00000000:00:06.0, 580.178.04\n",
		"compute_cap, name\n9.0, NVIDIA H100 80GB HBM3\n",
		"name\nNVIDIA H100 80GB HBM3\n",
		"GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-3f1c)\n",
		"GPU 00000000:00:06.0\n    Product Name      : NVIDIA H100 80GB HBM3\n    Product Brand     : NVIDIA\n",
		"| NVIDIA-SMI 580.178.04   Driver Version: 580.178.04   CUDA Version: 13.0 |\n" +
			"|   0  NVIDIA H100 80GB HBM3          On  |   00000000:00:06.0 Off |      0 |\n" +
			"| N/A   31C    P0             69W /  700W |       0MiB /  81559MiB |  0%    |\n" +
			"|    0   N/A  N/A      4242      C   ./md                     520MiB |\n",
	} {
		assert.Equal(t, []string{"NVIDIA H100 80GB HBM3 sm_90 132/1"}, summary(t, text), text)
	}
	assert.Equal(t, []string{"NVIDIA Z900 sm_140 0/0"}, summary(t, "NVIDIA Z900, 14.0"))
	assert.Contains(t, summary(t, "GPU 0: NVIDIA Z900 (UUID: GPU-1)")[0], "the catalog lacks it")
}

func TestGRESAndFeaturesNameAClustersGPUs(t *testing.T) {
	assert.Equal(t, []string{
		"AMD Instinct MI210 gfx90a:sramecc+:xnack- 104/1 5 on [a1 a2]",
		"NVIDIA A100 sm_80 108/1 3 on [n1]",
		"NVIDIA A100 MIG sm_80 0/0 7 on [n1]",
		"NVIDIA V100 sm_70 80/1 4 on [n2]",
		"gfx942 gfx942:sramecc+:xnack- 228/6 0 on [whole]",
		`the GPUs of GRES "gpu:big" (1 node(s), first odd) are left out: neither type nor features name a known product or arch; list them by name`,
	}, summary(t, `NodeName=a1 Arch=x86_64
   AvailableFeatures=gfx90a
   Gres=gpu:mi210:2(S:0,1)
   GresUsed=gpu:mi210:0

NodeName=a2 AvailableFeatures=epyc,gfx90a,mi210 Gres=gpu:3 State=IDLE
NodeName=cpu AvailableFeatures=(null) Gres=(null)
NodeName=n1 AvailableFeatures=ib Gres=gpu:nvidia_a100-sxm4-80gb:3(S:0-1),mps:400,gpu:a100_1g.10gb:7
NodeName=n2 AvailableFeatures=GPU_SKU:V100_PCIE Gres=gpu:volta:no_consume:4
NodeName=whole AvailableFeatures=gfx942 Gres=(null)
NodeName=odd AvailableFeatures=(null) Gres=gpu:big:1
`))
}

func TestOtherTextIsRefused(t *testing.T) {
	for text, why := range map[string]string{
		"":                               "not the output of",
		"NVIDIA makes GPUs, I hear\n":    "not the output of",
		`{"gpus": [`:                     "unexpected end",
		`{"name": "x"}`:                  `without a list of "gpus"`,
		`{"version": 2, "gpus": []}`:     "from a newer hipbuild",
		`{"gpus": [{"arch": "gfx000"}]}`: `gpus[0]: "gfx000" is not a GPU arch`,
	} {
		_, err := Saved([]byte(text))
		assert.ErrorContains(t, err, why, text)
	}
}

func TestOutputThatIsCutShortNeverPanics(t *testing.T) {
	for _, text := range []string{rocminfoText, "NodeName=a Features=a:,mi210 Gres=gpu:no_consume:2(S:0),gpu:a100_1g.5gb:1"} {
		for end := range text {
			assert.NotPanics(t, func() { _, _ = Saved([]byte(text[:end])) })
		}
	}
}
