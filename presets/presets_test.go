package presets

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/testenv"
)

func project(t *testing.T, contents map[string]string) string {
	dir := t.TempDir()
	for name, content := range contents {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	return dir
}

func write(t *testing.T, dir string, names ...string) (used []string, text string) {
	var presets []Preset
	for _, name := range names {
		presets = append(presets, Preset{
			Name: name, Generator: "Ninja", BinaryDir: filepath.Join(dir, "build", name), ToolchainFile: "/else/$here/amd.cmake",
			Variables: map[string]string{"CMAKE_BUILD_TYPE": "Release"},
		})
	}
	used, err := Write(dir, presets)
	require.NoError(t, err)
	data, err := os.ReadFile(filepath.Join(dir, FileName))
	require.NoError(t, err)
	return used, string(data)
}

func listedByCMake(t *testing.T, dir string) string {
	command := exec.Command(testenv.Tool(t, "cmake"), "--list-presets=all")
	command.Dir = dir
	return testenv.MustExec(t, command).Stdout
}

func TestPresetsFitCMakesSchemaAtTheLowestVersion(t *testing.T) {
	_, text := write(t, t.TempDir(), "amd-release")
	assert.Contains(t, text, `"binaryDir": "${sourceDir}/build/amd-release"`)
	assert.Contains(t, text, `"toolchainFile": "/else/${dollar}here/amd.cmake"`)

	script := filepath.Join(project(t, map[string]string{"root.cmake": "message(${CMAKE_ROOT})"}), "root.cmake")
	root := testenv.MustExec(t, exec.Command(testenv.PrefixTool(t, "tools", "cmake"), "-P", script)).Stderr
	schema, err := jsonschema.NewCompiler().Compile(filepath.Join(strings.TrimSpace(root), "Help/manual/presets/schema.json"))
	require.NoError(t, err)
	var document map[string]any
	require.NoError(t, json.Unmarshal([]byte(text), &document))
	require.NoError(t, schema.Validate(document))
	document["version"] = lowestVersion - 1
	assert.Error(t, schema.Validate(document))
}

func TestUsersPresetsLoseNothing(t *testing.T) {
	dir := project(t, map[string]string{FileName: "\ufeff" + `{"version": 3, "vendor": {"ide": {"big": 12345678901234567890}},
		"configurePresets": [{"name": "mine", "inherits": "nvidia-release", "description": "a <b> & c"}]}`})
	_, first := write(t, dir, "amd-release", "amd-debug", "nvidia-release")
	assert.Contains(t, first, "12345678901234567890")
	assert.Contains(t, first, "a <b> & c")
	_, second := write(t, dir, "amd-release", "amd-debug", "nvidia-release")
	assert.Equal(t, first, second)

	write(t, dir, "amd-release")
	listed := listedByCMake(t, dir)
	assert.Contains(t, listed, `"mine"`)
	assert.Contains(t, listed, `"nvidia-release"`, "the user's preset inherits from it")
	assert.NotContains(t, listed, `"amd-debug"`)
}

func TestNamesThatTheProjectHasTakenGetAPrefix(t *testing.T) {
	dir := project(t, map[string]string{
		projectFile: `{"version": 4, "include": ["more.json"]}`,
		"more.json": `{"version": 4, "configurePresets": [{"name": "amd-release", "binaryDir": "out"}]}`,
	})
	used, _ := write(t, dir, "amd-release", "amd-debug")
	assert.Equal(t, []string{"hipbuild-amd-release", "amd-debug"}, used)
	assert.Contains(t, listedByCMake(t, dir), `"hipbuild-amd-release"`)
}

func TestFileThatCannotBeReadIsLeftAlone(t *testing.T) {
	const broken = `{"version": 3, "configurePresets": [`
	dir := project(t, map[string]string{FileName: broken})
	_, err := Write(dir, []Preset{{Name: "amd-release"}})
	assert.Equal(t, 2, diag.Status(err))
	data, err := os.ReadFile(filepath.Join(dir, FileName))
	require.NoError(t, err)
	assert.Equal(t, broken, string(data))
}
