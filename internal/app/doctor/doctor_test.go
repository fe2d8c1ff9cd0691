package doctor

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/probe"
)

func TestADriverOlderThanTheToolkitIsReported(t *testing.T) {
	const banner = "NVRM version: NVIDIA UNIX x86_64 Kernel Module  550.54.15  Tue Mar  5 22:23:56 UTC 2024\nGCC version:  gcc version 12.2.0\n"
	c := &checker{view: files.Open("")}
	c.checkDriver(banner, 12)
	c.checkDriver(banner, 13)
	require.Len(t, c.findings, 2)
	assert.Equal(t, OK, c.findings[0].Status)
	assert.Equal(t, Warning, c.findings[1].Status)
	assert.Contains(t, c.findings[1].Cure, "cuda-version=12")
}

func TestAGPUHereThatGetsNoCodeIsReported(t *testing.T) {
	mi210, _ := gpu.Lookup("mi210")
	for name, cure := range map[string]string{"gfx90a": "", "a100": "hipbuild build --gpus sm_80,gfx90a"} {
		wanted, err := gpu.Resolve([]string{name}, nil, nil, nil)
		require.NoError(t, err)
		var c checker
		c.checkGPUs(probe.Survey{GPUs: []probe.GPU{{Device: mi210}}}, nil, wanted)
		assert.Equal(t, cure, c.findings[0].Cure)
	}
}
