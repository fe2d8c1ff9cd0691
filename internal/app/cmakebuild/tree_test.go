package cmakebuild

import (
	"bytes"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/owned"
)

func put(t *testing.T, dir string, contents map[string]string) {
	for name, text := range contents {
		require.NoError(t, files.WriteAtomic(filepath.Join(dir, name), []byte(text), 0o666))
	}
}

func TestConfigureRunsCMakeOnlyWhenATreeNeedsIt(t *testing.T) {
	dir := t.TempDir()
	tree := &Tree{
		CMake: "/bin/echo", Source: dir, Dir: dir + "/tree", ToolchainFile: dir + "/amd.cmake", Identity: "clang 19", BuildType: "Release",
		Options: map[string]string{"USE_GPU": "ON", "MINE": "manifest"}, record: owned.Open(dir, dir+"/written"),
	}
	arguments := func() string {
		var out bytes.Buffer
		require.NoError(t, tree.Configure(t.Context(), &out))
		return out.String()
	}
	assert.Contains(t, arguments(), "-DUSE_GPU:STATIC=ON")

	put(t, dir, map[string]string{
		"amd.cmake": "", "tree/PreLoad.cmake": "", "tree/build.ninja": "", "tree/CMakeFiles/hipbuild-targets.txt": "",
		"tree/CMakeCache.txt": fmt.Sprintf("HIPBUILD_VENDOR:INTERNAL=amd\n_HIPBUILD_CONFIGURED_WITH:INTERNAL=clang 19\nCMAKE_BUILD_TYPE:STRING=Release\n"+
			"CMAKE_HOME_DIRECTORY:INTERNAL=%s\nCMAKE_CACHEFILE_DIR:INTERNAL=%[1]s/tree\nCMAKE_TOOLCHAIN_FILE:FILEPATH=%[1]s/amd.cmake\n"+
			"MINE:STRING=user\n_HIPBUILD_USERS_MINE:INTERNAL==user\n", dir),
	})
	assert.Empty(t, arguments())

	tree.Identity = "clang 22"
	afresh := arguments()
	assert.Regexp(t, "--fresh .*-DMINE=user", afresh)
	assert.NotContains(t, afresh, "manifest")
}

func TestCleanTreeRemovesWhatTheBuildToolLists(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, map[string]string{
		"checked-in.h": "", "tree/results.dat": "", "tree/run/Makefile": "", "tree/by-ninja": "", "tree/sub/by-make": "", "tree/sub/Makefile": "",
		"tree/CMakeFiles/rules.ninja": "", "tree/.ninja_log": "# ninja log v5\n0\t1\t2\tby-ninja\tff\n0\t1\t2\t../checked-in.h\tff\n",
		"tree/sub/CMakeFiles/x.dir/cmake_clean.cmake": "file(REMOVE_RECURSE\n  \"by-make\"\n  \"../../checked-in.h\"\n)\n",
		"tree/CMakeCache.txt":                         "SOMEONE_ELSES:BOOL=ON\n",
	})
	require.NoError(t, CleanTree(dir+"/tree"))
	assert.FileExists(t, dir+"/tree/by-ninja")

	put(t, dir, map[string]string{"tree/CMakeCache.txt": "HIPBUILD_VENDOR:INTERNAL=amd\n"})
	require.NoError(t, CleanTree(dir+"/tree"))
	assert.Equal(t, []string{"results.dat", "run"}, files.Open("").List(dir+"/tree"))
	assert.FileExists(t, dir+"/checked-in.h")
}
