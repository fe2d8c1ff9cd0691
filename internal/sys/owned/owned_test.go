package owned

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func open(dir string) *Record { return Open(dir, filepath.Join(dir, "state", "written")) }

func put(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
}

func TestOnlyWhatWasWrittenIsOverwritten(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "a \"b\"\n")
	write := func(text string) error { return open(dir).WriteFile(path, []byte(text), 0o666) }
	put(t, path, "theirs")
	assert.Equal(t, &ForeignError{Path: path}, write("one"))
	assert.Equal(t, &ForeignError{Path: path}, open(dir).ClaimOutput(path, "next"))
	require.NoError(t, write("theirs"), "nothing is lost")
	require.NoError(t, write("two"))
	put(t, path, "theirs")
	require.NoError(t, write("three"), "version control brought back an earlier one")
	put(t, path, "edited")
	assert.Equal(t, &ForeignError{Path: path, Edited: true}, write("four"))
	assert.NoError(t, open(dir).ClaimOutput(path, "next"), "a stripped program is made again")
}

func TestAFileInPlaceOfALinkIsForeign(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "program")
	require.NoError(t, open(dir).Symlink("amd", path))
	require.NoError(t, open(dir).Symlink("nvidia", path))
	require.NoError(t, os.Remove(path))
	put(t, path, "a wrapper script")
	assert.ErrorContains(t, open(dir).Symlink("amd", path), path)
}

func TestRemoveAllKeepsEditsStrangersAndLinksToFolders(t *testing.T) {
	dir, scratch := filepath.Join(t.TempDir(), "first"), t.TempDir()
	put(t, dir+"/shared/notes", "theirs")
	require.NoError(t, os.Symlink(scratch, dir+"/linked"))
	for _, name := range []string{"deep/er/a", "shared/b", "linked/c", "edited"} {
		require.NoError(t, open(dir).WriteFile(filepath.Join(dir, name), []byte("ours"), 0o666))
	}
	put(t, dir+"/edited", "theirs")
	moved := dir + "-moved"
	require.NoError(t, os.Rename(dir, moved))

	require.NoError(t, open(moved).RemoveAll())
	left, _ := filepath.Glob(moved + "/*/*")
	assert.Equal(t, []string{moved + "/shared/notes", moved + "/state/written"}, left)
	assert.Equal(t, []string{moved + "/edited"}, open(moved).Paths(moved))
	assert.Equal(t, Link(scratch), ContentOf(moved+"/linked"))
}

func TestARecordStaysSmallAndNamesNothingOutsideItsFolder(t *testing.T) {
	dir := t.TempDir()
	put(t, dir+"/state/written", heading+"abc \"../outside\"\nabc \"/etc/passwd\"\n")
	for i := range 200 {
		require.NoError(t, open(dir).Note(dir+"/a", Content(fmt.Sprint(i))))
	}
	info, err := os.Stat(dir + "/state/written")
	require.NoError(t, err)
	assert.Less(t, info.Size(), int64(200))
	assert.Equal(t, []string{dir + "/a"}, open(dir).Paths("/"))
	assert.True(t, open(dir).Wrote(dir+"/a", "199"))
}

func TestAReportReplacesOnlyAReport(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	require.NoError(t, WriteReport(path, []byte("<mark> 1"), "<mark>"))
	require.NoError(t, WriteReport(path, []byte("<mark> 2"), "<mark>"))
	require.NoError(t, WriteReport(os.DevNull, []byte("<mark>"), "<mark>"))
	put(t, path, "int main() {}")
	assert.ErrorContains(t, WriteReport(path, []byte("<mark> 3"), "<mark>"), path)
}
