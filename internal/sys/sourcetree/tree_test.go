package sourcetree

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/sys/files"
)

func treeOf(t *testing.T, names ...string) (*Tree, string) {
	dir := t.TempDir()
	for _, name := range names {
		require.NoError(t, files.WriteAtomic(filepath.Join(dir, name), nil, 0o666))
	}
	return New(dir, ""), dir
}

func TestGlobAgreesWithDoublestar(t *testing.T) {
	tree, dir := treeOf(t, "a.c", "b.h", ".x.c", "a/a.c", "a/b/a.c", "a/b/c.h", "a/.h/a.c", "b/a/b/b.c", "b/,.c")
	require.NoError(t, os.Symlink("a", filepath.Join(dir, "link")))
	for _, pattern := range []string{"*", "**", "**/*.c", "a/**", "*/*.c", "**/a/**/*.{c,h}", "{a,b}/**/?.c", "{a/b,b/{a/b,x}}/*", "b/[,a].c", ".*.c", "a/.h/*", "**/.h/*", "link/*.c", "none/*", "a.c/*", "**/b/a.c"} {
		want, err := doublestar.Glob(os.DirFS(dir), pattern, doublestar.WithFilesOnly(), doublestar.WithNoFollow(), doublestar.WithNoHidden())
		require.NoError(t, err)
		want = slices.DeleteFunc(want, func(name string) bool { return name == "link" })
		got, err := tree.Glob(pattern)
		require.NoError(t, err)
		assert.ElementsMatch(t, want, got, pattern)
		for _, name := range got {
			assert.True(t, Matcher(pattern)(name), "%s %s", pattern, name)
		}
	}
}

// Each of these took minutes, or for ever.
func TestCostlyPatternsAndPipesEnd(t *testing.T) {
	deep := strings.Repeat("d/", 60) + "x.c"
	tree, dir := treeOf(t, deep)
	got, err := tree.Glob(strings.Repeat("**/d/", 8) + "*.c")
	require.NoError(t, err)
	assert.Equal(t, []string{deep}, got)
	assert.False(t, Matcher(strings.Repeat("*{a,}", 8)+"b")(strings.Repeat("a", 250)))
	assert.False(t, Matcher(strings.Repeat("**/d/", 8)+"*.h")(deep))

	const ten = "{a,b,c,d,e,f,g,h,i,j}"
	_, err = tree.Glob(strings.Repeat(ten, 3))
	require.NoError(t, err)
	_, err = tree.Glob(strings.Repeat(ten, 8))
	assert.ErrorContains(t, err, "at most 1000")

	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "pipe.c"), 0o666))
	_, err = tree.Glob("pipe.c")
	assert.ErrorContains(t, err, "not a regular file")
	_, err = files.Open("").Digest(filepath.Join(dir, "pipe.c"))
	assert.ErrorContains(t, err, "not a regular file")
}
