package probe

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCallersNeedNoView(t *testing.T) {
	t.Setenv("HIPBUILD_PROBE_ROOT", t.TempDir())
	t.Setenv("PATH", t.TempDir())
	devices, err := GPUs(t.Context(), nil)
	require.NoError(t, err)
	assert.Empty(t, devices)
	_, err = Cluster(t.Context(), nil)
	assert.ErrorContains(t, err, "scontrol is not on PATH")
}
