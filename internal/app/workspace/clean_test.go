package workspace

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

func TestABuildFolderWithoutARecordStillBuildsAndCleans(t *testing.T) {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	t.Chdir(root)
	program := cache.Sum([]byte("program"))
	for name, text := range map[string]string{
		"hipbuild.toml": "project.gpus = 'mi210'\n[cache]", "table.h": "generated", "build/.gitignore": "*\n", "build/.hipbuild/owned": "",
		"build/.hipbuild/generated/1": string(files.EncodeFields([]string{"generated 1", "table.h", cache.Sum([]byte("generated")).String()})),
		"build/release/amd/bin/p":     "program", "build/release/amd/bin/older": "of an earlier build", "build/results.dat": "mine",
	} {
		require.NoError(t, files.WriteAtomic(name, []byte(text), 0o666))
	}
	require.NoError(t, files.WriteFields("build/.hipbuild/profiles/release/settled", []string{"key", "c", "p", string(program[:])}))
	require.NoError(t, os.Mkdir("build/release/bin", 0o777))
	require.NoError(t, os.Symlink("../amd/bin/p", "build/release/bin/p"))

	options := Options{Stderr: io.Discard}
	require.NoError(t, Clean(t.Context(), options, nil))
	for _, name := range []string{"table.h", "build/.gitignore", "build/release/amd/bin/p", "build/release/bin/p"} {
		assert.NoFileExists(t, name)
	}
	assert.FileExists(t, "build/results.dat")
	assert.FileExists(t, "build/release/amd/bin/older")

	t.Setenv("HIPBUILD_CACHE_DIR", t.TempDir())
	w, err := Open(t.Context(), options)
	require.NoError(t, err)
	release, err := w.Lock(t.Context())
	require.NoError(t, err)
	defer release()
	assert.NoError(t, w.claimOutput(root+"/build/release/amd/bin/older", program))
	assert.ErrorContains(t, w.claimOutput(root+"/build/results.dat", program), "results.dat")
}
