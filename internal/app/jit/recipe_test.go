package jit

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

func TestRecipeTellsTheBuildFolderFromTextLikeIt(t *testing.T) {
	r := &Recipe{Version: recipeVersion, Inputs: Inputs{
		Name: "k", HeaderDir: runner.Build + "/include",
		Passes: map[string]pass{"": {Defines: []string{"A=@BUILD@", "B=@BUILD@BUILD@", "C=@BUILD" + runner.Build, `D=@BUILD\u0000@`}}},
	}}
	digest, err := r.digest()
	require.NoError(t, err)
	encoded, err := encodeRecipe(r)
	require.NoError(t, err)
	assert.Contains(t, string(encoded), `"HeaderDir":"@BUILD@/include"`, "as every release stores it")

	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "k"+recipeExtension), encoded, 0o666))
	read, err := ReadRecipe(dir, &Index{Name: "k", Digest: digest})
	require.NoError(t, err)
	assert.Equal(t, r, read)
}
