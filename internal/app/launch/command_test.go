package launch

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
)

func parse(table *cmdline.Table, line string) (*command, error) {
	return newCommand(table, "cc", table.Parse(strings.Fields(line)))
}

func TestNVCCNamesItsOutputs(t *testing.T) {
	for line, want := range map[string]string{
		"-dc f.cu -t 2": "f.o", "--ptx src/f.cu g.cu": "f.ptx g.ptx", "f.txt -x cu -c": "f.o", "-dlink -cubin f.o": "a_dlink.cubin", "f.cu g.o": "a.out",
	} {
		c, err := parse(cmdline.NVCC, line)
		require.NoError(t, err, line)
		assert.Equal(t, strings.Fields(want), c.outputs(), line)
	}
}

func TestRefusals(t *testing.T) {
	for line, want := range map[string]cmdline.Reason{
		"-c a.c -o a.o -Wall -fsome-new-flag":      "",
		"-c -x hip a.txt -Xarch_device -E":         "",
		"a.o libz.so.1 -o app -Xlinker -rpath -MD": "",
		"-E a.c":                      cmdline.MakesNoObject,
		"-c a.hip --cuda-device-only": cmdline.MakesNoObject,
		"--version":                   cmdline.AsksQuestion,
		"-c a.c -print-file-name=x":   cmdline.AsksQuestion,
		"-c a.c --save-temps":         cmdline.UnmodelledFlag,
		"a.c -gsplit-dwarf":           cmdline.UnmodelledFlag,
		"-c a.c -Xclang -MF":          cmdline.UnmodelledFlag,
		"a.o -Wl,-Map=m":              cmdline.UnmodelledFlag,
		"a.o -Xlinker --print-map":    cmdline.UnmodelledFlag,
		"a.o -Wl,@more":               cmdline.UnmodelledFlag,
		"a.c -MD":                     cmdline.UnmodelledFlag,
		"-c a.c -x c++":               cmdline.UnmodelledFlag,
		"-c a.f90":                    cmdline.OtherLanguage,
		"-c -x c -":                   cmdline.OtherLanguage,
		"-c -x c++-header a.h":        cmdline.OtherLanguage,
		"-c a.c --unknown-option with-a-separate-value": cmdline.OtherLanguage,
		"-c a.c b.c -o a.o":                             cmdline.BadArguments,
		"-c a.c b.o":                                    cmdline.BadArguments,
		"-c a.c -MF a.d":                                cmdline.BadArguments,
		"-c a.c -o":                                     cmdline.BadArguments,
		"-lm":                                           cmdline.NoInput,
	} {
		var got cmdline.Reason
		if _, err := parse(cmdline.GCC, line); err != nil {
			got = cmdline.AsCannotSplit(err).Reason
		}
		assert.Equal(t, want, got, line)
	}
}

func TestOneCommandBecomesCompilesAndALink(t *testing.T) {
	c, err := parse(cmdline.GCC, "-O2 -I inc -xhip a.cpp -x none b.c -L lib -lm c.o -Wl,-z,now -oapp -fcolor-diagnostics")
	require.NoError(t, err)
	sources := c.sources
	require.Len(t, sources, 2)
	assert.Equal(t, strings.Fields("cc -O2 -I inc -x hip"), c.spell(c.compileFlags(sources[0])))
	assert.Equal(t, strings.Fields("cc -O2 -I inc"), c.spell(c.compileFlags(sources[1])))
	assert.Equal(t, strings.Fields("cc -O2 -I inc 1.o 2.o -L lib -lm c.o -Wl,-z,now"), c.spell(c.linkLine([]string{"1.o", "2.o"})))
	assert.Equal(t, []string{"app"}, c.outputs())
	assert.True(t, c.colour)
}

func TestResponseFilesAreReadAsCompilersReadThem(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs real tools")
	}
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("outer", []byte("-DA='a \\'b' \"-DB=#\\\\\"x\r\n-DC=c\\ d @inner"), 0o644))
	require.NoError(t, os.WriteFile("inner", []byte("\t-DD=$e"), 0o644))
	line, err := cmdline.GCC.Expand([]string{"@outer"}, nil, readResponseFile)
	require.NoError(t, err)
	require.Len(t, line, 4)
	for _, compiler := range []string{"gcc", "clang-19"} {
		macros := func(args ...string) string {
			out, err := exec.Command(compiler, append(args, "-w", "-dM", "-E", "-x", "c", os.DevNull)...).Output()
			require.NoError(t, err)
			return string(out)
		}
		assert.Equal(t, macros("@outer"), macros(line.Words()...))
	}
	for _, text := range []string{"@inner", "'open", `a "" b`, "\xff\xfea\x00"} {
		require.NoError(t, os.WriteFile("inner", []byte(text), 0o644))
		_, err := cmdline.GCC.Expand([]string{"@outer"}, nil, readResponseFile)
		assert.NotNil(t, cmdline.AsCannotSplit(err), text)
	}
}

func TestRebase(t *testing.T) {
	base := t.TempDir()
	require.NoError(t, os.Mkdir(base+"/build", 0o777))
	line := func(text string) cmdline.Line {
		return cmdline.GCC.Parse(strings.Fields(strings.ReplaceAll(text, "BASE", base)))
	}
	typed := line("cc -IBASE -isystem BASE/build/gen -IBASE2 -DP=BASE/x BASE/a.c -o BASE/build/a.o")
	assert.Equal(t, line("cc -I.. -isystem ./gen -IBASE2 -DP=BASE/x ../a.c -o BASE/build/a.o"), rebase(typed, base, base+"/build"))

	// ".." from a linked folder leads elsewhere.
	require.NoError(t, os.Symlink(t.TempDir(), filepath.Join(base, "link")))
	assert.Equal(t, typed, rebase(typed, base, base+"/link"))
}

func TestSystemHeadersAreLeftOutOnlyWhenSure(t *testing.T) {
	read := []string{"a.h", "/usr/include/stdio.h", "/usr/include/mine/b.h", "/dep/c.h", "/elsewhere/d.h", "/cc/bin/../include/e.h"}
	assert.Equal(t, []string{"a.h", "/usr/include/mine/b.h", "/elsewhere/d.h"},
		withoutSystemHeaders(read, cmdline.GCC.Parse(strings.Fields("cc -I/usr/include/mine -isystem /dep -I /usr/include")), []string{"/cc/include"}))
}
