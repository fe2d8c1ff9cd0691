package install

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

func installText(t *testing.T, project, prefix string, contents map[string]string) error {
	in := &installer{Workspace: &workspace.Workspace{Project: &manifest.Project{Name: project}}, plan: &planner.Plan{}, written: map[string][]byte{}}
	for name, text := range contents {
		in.written[name] = []byte(text)
	}
	_, err := in.write(t.Context(), prefix)
	return err
}

func TestAProjectReplacesOnlyItsOwnFiles(t *testing.T) {
	prefix := t.TempDir()
	require.NoError(t, installText(t, "a", prefix, map[string]string{"util.h": "1"}))
	require.NoError(t, installText(t, "a", prefix, map[string]string{"util.h": "2"}))
	assert.ErrorContains(t, installText(t, "b", prefix, map[string]string{"first.h": "", "util.h": "3"}), "util.h is in the way")
	assert.NoFileExists(t, prefix+"/first.h", "a refusal leaves the prefix as it was")
}

func TestAnInstallationWithoutARecordIsKnownByItsPackage(t *testing.T) {
	prefix := t.TempDir()
	require.NoError(t, os.WriteFile(prefix+"/a-config.cmake", []byte("# Written by hipbuild install, format 1.\n"), 0o666))
	require.NoError(t, os.WriteFile(prefix+"/a.h", []byte("earlier"), 0o666))
	assert.NoError(t, installText(t, "a", prefix, map[string]string{"a-config.cmake": "new", "a.h": "new"}))
}

func TestUsersGetEveryMacroAndNoPathIntoTheBuildFolder(t *testing.T) {
	in := &installer{Workspace: &workspace.Workspace{BuildDir: "/b"}}
	defines, flags := in.forUsers([]string{"DIR=${build}/x"}, []string{"-Wall", "-D", "A", "-DB=2", "-include", "${build}/h.h", "-I${build}"})
	assert.Equal(t, []string{"DIR=/b/x", "A", "B=2"}, defines)
	assert.Equal(t, []string{"-Wall"}, flags)
}
