package sharedlibs

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// requireSameAsLoader compares Needed with what ld.so itself reports.
func requireSameAsLoader(t *testing.T, program, libraryPath string) map[string]string {
	t.Helper()
	trace := exec.Command(program)
	trace.Env = []string{"LD_TRACE_LOADED_OBJECTS=1", "LD_LIBRARY_PATH=" + libraryPath}
	out, err := trace.Output()
	require.NoError(t, err)
	want := map[string]string{}
	for _, m := range regexp.MustCompile(`(\S+) => (/\S+|not found)`).FindAllStringSubmatch(string(out), -1) {
		want[m[1]], _ = filepath.EvalSymlinks(m[2])
	}
	libraries, err := Needed(program, Env{Getenv: func(string) string { return libraryPath }})
	require.NoError(t, err)
	got := map[string]string{}
	for _, l := range libraries {
		if strings.HasPrefix(l.Name, "ld-linux") {
			continue
		}
		if got[l.Name] = ""; l.Path != "" {
			got[l.Name], _ = filepath.EvalSymlinks(l.Path)
		}
	}
	require.Equal(t, want, got)
	return got
}

func TestAgreesWithTheLoaderOnACompiler(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs real tools")
	}
	clang, err := exec.LookPath("clang-19")
	require.NoError(t, err)
	assert.Greater(t, len(requireSameAsLoader(t, clang, "")), 5)
}

func TestSearchOrder(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs real tools")
	}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for _, sub := range []string{"bin", "lib", "other"} {
		require.NoError(t, os.Mkdir(filepath.Join(dir, sub), 0o755))
	}
	require.NoError(t, os.WriteFile(filepath.Join(dir, "m.c"), []byte("int main(void) { return 0; }"), 0o644))
	for _, line := range []string{
		"-c -fPIC m.c",
		"-shared m.o -o lib/libinner.so",
		"-shared m.o -o other/libinner.so",
		"-shared m.o -Llib -linner -o lib/libouter.so",
		"m.o -Llib -louter -Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib -o bin/rpath",
		"m.o -Llib -louter -Wl,--enable-new-dtags,-rpath,${ORIGIN}/../lib -o bin/runpath",
	} {
		cc := exec.Command("gcc", strings.Fields("-Wl,--no-as-needed,-rpath-link,lib "+line)...)
		cc.Dir = dir
		out, err := cc.CombinedOutput()
		require.NoError(t, err, "%s", out)
	}
	require.NoError(t, os.Symlink("bin/rpath", filepath.Join(dir, "link")))

	for _, c := range []struct{ name, program, libraryPath, want string }{
		{"RPATH is inherited", "bin/rpath", "", dir + "/lib/libinner.so"},
		{"RPATH beats the variable", "bin/rpath", dir + "/other", dir + "/lib/libinner.so"},
		{"RUNPATH is not inherited", "bin/runpath", "", ""},
		{"the variable is searched", "bin/runpath", "/none;" + dir + "/other", dir + "/other/libinner.so"},
		{"ORIGIN is behind the link", "link", "", dir + "/lib/libinner.so"},
	} {
		t.Run(c.name, func(t *testing.T) {
			assert.Equal(t, c.want, requireSameAsLoader(t, filepath.Join(dir, c.program), c.libraryPath)["libinner.so"])
		})
	}
}

func TestOtherFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	_, err := Needed(path, Env{})
	require.ErrorIs(t, err, os.ErrNotExist)

	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"), 0o644))
	libraries, err := Needed(path, Env{})
	require.NoError(t, err)
	assert.Empty(t, libraries)

	require.NoError(t, os.WriteFile(path, []byte("\x7fELF\x02\x01"), 0o644))
	_, err = Needed(path, Env{})
	require.ErrorContains(t, err, path)
}
