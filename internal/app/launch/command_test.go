package launch

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestRefusals(t *testing.T) {
	for line, want := range map[string]string{
		"-c a.c -o a.o -Wall -fsome-new-flag":      "",
		"-c -x hip a.txt -Xarch_device -E":         "",
		"a.o libz.so.1 -o app -Xlinker -rpath -MD": "",
		"-E a.c":                      reasonNoObject,
		"-c a.hip --cuda-device-only": reasonNoObject,
		"--version":                   reasonQuestion,
		"-c a.c -print-file-name=x":   reasonQuestion,
		"-c a.c --save-temps":         reasonOption,
		"-c a.c -gsplit-dwarf":        reasonOption,
		"-c a.c -Xclang -MF":          reasonOption,
		"a.o -Wl,-Map=m":              reasonOption,
		"a.o -Xlinker --print-map":    reasonOption,
		"a.o -Wl,@more":               reasonOption,
		"a.c -MD":                     reasonOption,
		"-c a.c -x c++":               reasonOption,
		"-c a.f90":                    reasonLanguage,
		"-c -x c -":                   reasonLanguage,
		"-c -x c++-header a.h":        reasonLanguage,
		"-c a.c --unknown-option with-a-separate-value": reasonLanguage,
		"-c a.c b.c -o a.o":                             reasonBadArguments,
		"-c a.c b.o":                                    reasonBadArguments,
		"-c a.c -MF a.d":                                reasonBadArguments,
		"-c a.c -o":                                     reasonBadArguments,
		"-lm":                                           reasonNoInput,
	} {
		got := ""
		if _, err := parse(strings.Fields("cc " + line)); err != nil {
			got = asRefusal(err).reason
		}
		assert.Equal(t, want, got, line)
	}
}

func TestOneCommandBecomesCompilesAndALink(t *testing.T) {
	c, err := parse(strings.Fields("cc -O2 -I inc -xhip a.cpp -x none b.c -L lib -lm c.o -Wl,-z,now -oapp -fcolor-diagnostics"))
	require.NoError(t, err)
	sources := c.sources()
	require.Len(t, sources, 2)
	assert.Equal(t, strings.Fields("cc -O2 -I inc -x hip"), c.compileFlags(sources[0]))
	assert.Equal(t, strings.Fields("cc -O2 -I inc"), c.compileFlags(sources[1]))
	assert.Equal(t, strings.Fields("cc -O2 -I inc 1.o 2.o -L lib -lm c.o -Wl,-z,now"), c.linkArgs([]string{"1.o", "2.o"}))
	assert.Equal(t, []string{"app"}, c.outputs())
	assert.True(t, c.colour)
}

func TestResponseFilesAreReadAsCompilersReadThem(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("outer", []byte("-DA='a \\'b' \"-DB=#\\\\\"x\r\n-DC=c\\ d @inner"), 0o644))
	require.NoError(t, os.WriteFile("inner", []byte("\t-DD=$e"), 0o644))
	args, err := expandResponseFiles([]string{"cc", "@outer"})
	require.NoError(t, err)
	require.Len(t, args, 5)
	for _, compiler := range []string{"gcc", "clang-19"} {
		macros := func(args ...string) string {
			out, err := exec.Command(compiler, append(args, "-w", "-dM", "-E", "-x", "c", os.DevNull)...).Output()
			require.NoError(t, err)
			return string(out)
		}
		assert.Equal(t, macros("@outer"), macros(args[1:]...))
	}
	for _, text := range []string{"@inner", "'open", `a "" b`, "\xff\xfea\x00"} {
		require.NoError(t, os.WriteFile("inner", []byte(text), 0o644))
		_, err := expandResponseFiles([]string{"cc", "@outer"})
		assert.NotNil(t, asRefusal(err), text)
	}
}

func TestRebase(t *testing.T) {
	base := t.TempDir()
	require.NoError(t, os.Mkdir(base+"/build", 0o777))
	line := func(text string) []string { return strings.Fields(strings.ReplaceAll(text, "BASE", base)) }
	typed := line("cc -IBASE -isystem BASE/build/gen -IBASE2 -DP=BASE/x BASE/a.c -o BASE/build/a.o")
	assert.Equal(t, line("cc -I.. -isystem ./gen -IBASE2 -DP=BASE/x ../a.c -o BASE/build/a.o"), rebase(typed, base, base+"/build"))

	// ".." from a linked folder leads elsewhere.
	require.NoError(t, os.Symlink(t.TempDir(), filepath.Join(base, "link")))
	assert.Equal(t, typed, rebase(typed, base, base+"/link"))
}

func TestSystemHeadersAreLeftOutOnlyWhenSure(t *testing.T) {
	read := []string{"a.h", "/usr/include/stdio.h", "/usr/include/mine/b.h", "/dep/c.h", "/elsewhere/d.h", "/cc/bin/../include/e.h"}
	assert.Equal(t, []string{"a.h", "/usr/include/mine/b.h", "/elsewhere/d.h"},
		withoutSystemHeaders(read, strings.Fields("cc -I/usr/include/mine -isystem /dep -I /usr/include"), []string{"/cc/include"}))
}

func TestNamedArchs(t *testing.T) {
	assert.Equal(t, []string{"gfx90a:xnack-", "gfx942", "sm_80", "sm_90a"}, namedArchs(strings.Fields(
		"cc --offload-arch=gfx90a:xnack-,gfx942 --generate-code=arch=compute_80,code=[compute_80,sm_80] -arch sm_90a -Dsm_70")))
}

func TestPeersComeFromTheDatabaseAbove(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.WriteFile(root+"/compile_commands.json", []byte(strings.ReplaceAll(`[
		{"directory": "ROOT/sub", "command": "cc -DA=\"x y\" -o a.o -c a.hip"},
		{"directory": "ROOT/sub", "arguments": ["hipbuild", "launch", "cc", "-c", "b.hip"]},
		{"directory": "ROOT/sub", "command": "other -c c.hip"},
		{"directory": "ROOT", "command": "cc -c d.hip"}]`, "ROOT", root)), 0o644))
	l := &launcher{dir: root + "/sub", typed: []string{"cc", "-c", "b.hip"}}
	require.NoError(t, l.read())
	var got []string
	for _, peer := range l.peers() {
		src := peer.sources()[0]
		got = append(got, strings.Join(append(peer.compileFlags(src), src.text[0]), "|"))
	}
	assert.Equal(t, []string{"cc|-DA=x y|a.hip", "cc|b.hip"}, got)
}

func TestPeersOfALargeBuildAreABlockThatHoldsTheSource(t *testing.T) {
	root := t.TempDir()
	entries := make([]databaseEntry, 3*maxPeers+1)
	for i := range entries {
		file := fmt.Sprintf("%s/%d.hip", root, i)
		entries[i] = databaseEntry{Directory: root, File: file, Arguments: []string{"cc", "-c", file}}
	}
	data, err := json.Marshal(entries)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(root+"/compile_commands.json", data, 0o644))
	for _, i := range []int{0, maxPeers, 3 * maxPeers} {
		l := &launcher{dir: root, typed: entries[i].Arguments}
		require.NoError(t, l.read())
		assert.Len(t, l.peers(), maxPeers)
		assert.Contains(t, l.peers(), l.command)
	}
}
