package linkinputs

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

func consultedBy(t *testing.T, text string) (consulted runner.Consulted) {
	root, depfile := t.TempDir(), filepath.Join(t.TempDir(), "link.d")
	require.NoError(t, os.WriteFile(filepath.Join(root, "my lib.a"), nil, 0o666))
	require.NoError(t, os.WriteFile(depfile, []byte(text), 0o666))
	store, err := cache.Open(cache.Options{Dir: t.TempDir()})
	require.NoError(t, err)
	defer store.Close()
	_, err = runner.Do(t.Context(), runner.Options{Root: root, Cache: store, Files: files.Open("")}, func(_ context.Context, r *runner.Runner) error {
		consulted = Listed(r, depfile)
		return nil
	})
	require.NoError(t, err)
	return consulted
}

func TestEveryLinkersListIsRead(t *testing.T) {
	for linker, text := range map[string]string{
		"GNU ld": "out: \\\n  a.o \\\n  my lib.a\n\na.o:\n\nmy lib.a:\n",
		"lld":    "out: \\\n a.o \\\n my\\ lib.a\n\na.o:\n\nmy\\ lib.a:\n",
		"mold":   "out: a.o my lib.a\n\na.o:\n\nmy lib.a:\n",
	} {
		assert.Equal(t, []runner.Set{{Read: []string{"a.o", "my lib.a"}}}, consultedBy(t, text).Sets, linker)
	}
}
