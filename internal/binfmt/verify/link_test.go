package verify

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/gpu"
)

func TestALinkIsCheckedOncePerTarget(t *testing.T) {
	selection, err := gpu.Resolve(gpu.SplitList("mi210 mi250x gfx1100 gfx11-generic amdgcnspirv a100 compute_80"), nil, nil, nil)
	require.NoError(t, err)
	var picked []gpu.Target
	for _, vendor := range selection.Vendors() {
		for _, device := range LinkDevices(selection, vendor) {
			target, _, _ := gpu.Pick(device, selection.Targets)
			picked = append(picked, target)
		}
	}
	assert.ElementsMatch(t, selection.Targets, picked)
}

func TestAFatBinaryWithoutImagesFailsALink(t *testing.T) {
	path := filepath.Join(t.TempDir(), "linked")
	require.NoError(t, os.WriteFile(path, append([]byte("\x50\xed\x55\xba\x01\x00\x10\x00"), make([]byte, 8)...), 0o644))
	_, err := Linked(path, "app", []gpu.Device{{Vendor: gpu.NVIDIA, Arch: "sm_80"}})
	assert.ErrorContains(t, err, "without any image")
}

func TestAFormatFromTheFutureDoesNotFailALink(t *testing.T) {
	path := filepath.Join(t.TempDir(), "linked")
	_, err := Linked(path, "app", nil)
	require.ErrorIs(t, err, os.ErrNotExist)

	require.NoError(t, os.WriteFile(path, append([]byte("CCOB\x09"), make([]byte, 64)...), 0o644))
	warning, err := Linked(path, "app", nil)
	require.NoError(t, err)
	assert.Equal(t, "app was not verified: compressed offload bundle of version 9; versions 1 to 3 are known", warning)
}
