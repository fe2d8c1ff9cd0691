package presets

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCopiedAndEditedPresetsAreTheUsers(t *testing.T) {
	dir := t.TempDir()
	_, text := write(t, dir, "amd-release", "amd-debug", "nvidia-release")
	var document map[string]any
	require.NoError(t, json.Unmarshal([]byte(text), &document))
	list := document["configurePresets"].([]any)
	copied := maps.Clone(list[0].(object))
	copied["name"], list[1].(object)["description"] = "my-asan", "my edit"
	document["configurePresets"] = append(list, copied)
	data, err := json.Marshal(document)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, FileName), data, 0o666))

	used, text := write(t, dir, "amd-release", "amd-debug")
	assert.Equal(t, []string{"amd-release", "hipbuild-amd-debug"}, used)
	assert.Contains(t, text, "my-asan")
	assert.Contains(t, text, "my edit")
	assert.NotContains(t, text, "nvidia-release", "formatting the file is no edit")
}

func TestPresetsWithTheFirstMarkerAreReplacedAndTheirCopiesKept(t *testing.T) {
	const rest = `"binaryDir": "${sourceDir}/build/cmake/amd-release", "displayName": "gfx90a, release", "generator": "Ninja",
		"cacheVariables": {"CMAKE_BUILD_TYPE": "Release", "HIPBUILD_PROFILE": "release"}, "toolchainFile": "old.cmake", "vendor": {"hipbuild": {"version": 1}}}`
	dir := project(t, map[string]string{FileName: `{"version": 6,
		"configurePresets": [{"name": "amd-release", ` + rest + `, {"name": "amd-mine", ` + rest + `],
		"buildPresets": [{"name": "amd-release", "configurePreset": "amd-release", "vendor": {"hipbuild": {"version": 1}}}]}`})
	used, text := write(t, dir, "amd-release")
	assert.Equal(t, []string{"amd-release"}, used)
	assert.Contains(t, text, "amd-mine")
}
