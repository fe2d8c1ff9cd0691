package scaffold

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/manifest"
)

// Each file of testdata holds a folder, under a comment that is the manifest it should get.
func TestManifestFitsTheFolder(t *testing.T) {
	cases, err := filepath.Glob("testdata/*.txtar")
	require.NoError(t, err)
	require.NotEmpty(t, cases)
	for _, name := range cases {
		t.Run(filepath.Base(name), func(t *testing.T) {
			archive, err := txtar.ParseFile(name)
			require.NoError(t, err)
			dir := filepath.Join(t.TempDir(), "my café")
			require.NoError(t, txtar.Write(archive, dir))
			_, err = Init(dir, []string{"mi210"})
			require.NoError(t, err)
			assert.Equal(t, strings.TrimSpace(string(archive.Comment)), strings.TrimSpace(read(t, dir, manifest.FileName)))

			p, err := manifest.Load(filepath.Join(dir, manifest.FileName), manifest.Options{})
			require.NoError(t, err)
			for _, target := range p.Targets {
				_, err := p.Sources(target, "amd", "build")
				assert.NoError(t, err)
			}
			for _, f := range archive.Files {
				assert.Equal(t, string(f.Data), read(t, dir, f.Name))
			}
		})
	}
}

func TestSecondInitOverwritesNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	result, err := Init(dir, []string{"mi210"})
	require.NoError(t, err)
	assert.Equal(t, []string{"src/main.hip", ".gitignore", "hipbuild.toml"}, result.Written)
	first := read(t, dir, manifest.FileName)
	_, err = Init(dir, []string{"a100"})
	assert.Equal(t, 2, diag.Status(err))
	assert.Equal(t, first, read(t, dir, manifest.FileName))

	result, err = Init(filepath.Join(dir, "src"), []string{"mi210"})
	require.NoError(t, err)
	assert.Contains(t, strings.Join(result.Notes, "\n"), "no longer use")
}

func TestHeadersFromElsewhereAreNamed(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, txtar.Write(txtar.Parse([]byte(`
-- main.hip --
#include "hip/hip_runtime.h"
#include <vector>
#include "here.h"
#include "common/utils.h"
int main() {}
-- include/here.h --
`)), dir))
	result, err := Init(dir, []string{"mi210"})
	require.NoError(t, err)
	require.Len(t, result.Notes, 1)
	assert.Regexp(t, "`includes`: common/utils.h$", result.Notes[0])
}

func read(t *testing.T, dir, name string) string {
	data, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(t, err)
	return string(data)
}
