package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/testenv"
)

// launched runs a command under the launcher, and returns the lines that name
// the actions that ran, or the reason why the compiler ran instead.
func launched(p *testenv.Project, command ...string) string {
	return p.MustRun(append([]string{"launch", "--explain"}, command...)...).Stderr
}

func launchCounters(t *testing.T, p *testenv.Project) map[string]int {
	t.Helper()
	var stats struct{ Counters map[string]int }
	require.NoError(t, json.Unmarshal([]byte(p.MustRun("cache", "stats", "--json").Stdout), &stats))
	return stats.Counters
}

func launchDepfile(t *testing.T, p *testenv.Project, name string) []string {
	t.Helper()
	deps, err := includes.ParseDepfile([]byte(p.Read(name)))
	require.NoError(t, err)
	return deps
}

const launchHostFiles = `
-- a.c --
#include <stdio.h>
#include "a.h"
int main(void) { int unused; printf("%d\n", A); }
-- b.c --
int b;
-- bad.c --
int f(void) { return missing; }
-- second/a.h --
#define A 1
-- first/keep --
`

func TestLaunchLeavesTheRestToTheCompiler(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, launchHostFiles)
	p.Write("CMakeFiles/CMakeScratch/try.c", "int x;\n")
	p.Write("other-cc", "#!/bin/sh\necho \"other $*\"; exit 3\n")
	for _, line := range []string{
		"gcc -E b.c", "gcc --version", "clang-19 -### -c b.c", "gcc -c absent.c", "gcc -c b.c -o no/folder/b.o", "gcc -c b.c -o /dev/null",
		"gcc -c b.c --save-temps", "gcc -c CMakeFiles/CMakeScratch/try.c", "ar t absent.a", "./other-cc -c b.c", "gcc -c @absent",
	} {
		args := strings.Fields(line)
		assert.Equal(t, p.Exec(args[0], args[1:]...), p.Run(append([]string{"launch"}, args...)...), line)
	}
	assert.Equal(t, map[string]int{
		"uncached: makes no object or program": 1, "uncached: a question to the compiler": 2, "uncached: no input file": 1,
		"uncached: output is not a plain file": 2, "uncached: unmodelled option": 1, "uncached: a configure step's probe": 1,
		"uncached: not a compiler": 1, "uncached: unknown compiler": 1, "uncached: unreadable response file": 1,
		"command: passed through": 6,
	}, launchCounters(t, p))
	assert.Equal(t, "1\n", p.MustExec("sh", "-c", "echo 1 | hipbuild launch gcc -E -P -").Stdout)
	assert.Equal(t, 127, p.Run("launch", "no-such-compiler", "-c", "b.c").Exit)
	assert.Equal(t, 2, p.Run("launch").Exit)
}

func TestLaunchSpeaksAndWritesAsGCCDoes(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, launchHostFiles)
	for _, line := range []string{
		"-Wall -Isecond -c a.c -MMD -MP", "-Isecond -c a.c -MD -MT x -MQ $y -MF a.d -o a.o", "-Isecond -c a.c b.c -Wp,-MMD,a.d -g",
		"-Isecond -c b.c a.c -MMD",
	} {
		args := strings.Fields(line)
		want := p.MustExec("gcc", args...)
		object, deps := p.Read("a.o"), launchDepfile(t, p, "a.d")
		target, _, _ := strings.Cut(p.Read("a.d"), ":")
		for range 2 { // a miss, then a hit
			p.Remove("a.o")
			p.Remove("a.d")
			assert.Equal(t, want, p.MustRun(append([]string{"launch", "gcc"}, args...)...), line)
			assert.ElementsMatch(t, deps, launchDepfile(t, p, "a.d"), line)
			assert.True(t, strings.HasPrefix(p.Read("a.d"), target+":"), line)
			if !slices.Contains(args, "-g") { // GCC records its flags there
				assert.Equal(t, object, p.Read("a.o"), line)
			}
		}
	}
	want := p.Exec("gcc", "-c", "bad.c")
	p.Write("bad.o", "stale")
	assert.Equal(t, want, p.Run("launch", "gcc", "-c", "bad.c"))
	assert.NoFileExists(t, p.Path("bad.o"))
	assert.Contains(t, p.Run("launch", "gcc", "-fdiagnostics-color=always", "-c", "bad.c").Stderr, "\x1b[")
}

func TestLaunchNeverRepeatsAStaleResult(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, launchHostFiles)
	p.Write("cc", "#!/bin/sh\nexec gcc \"$@\" $EXTRA\n")
	p.Write("flags", "-Ifirst -Isecond")
	prints := func(want string) {
		t.Helper()
		for range 2 {
			launched(p, "./cc", "@flags", "-c", "a.c")
			launched(p, "./cc", "a.o", "-o", "app", "-Wl,--dependency-file=link.d")
			assert.Equal(t, want+"\n", p.MustExec("./app").Stdout)
		}
	}
	prints("1")
	assert.Empty(t, launched(p, "./cc", "@flags", "-c", "a.c"))
	assert.Contains(t, strings.Join(launchDepfile(t, p, "link.d"), " "), "crti.o")

	before, err := os.Stat(p.Path("second/a.h"))
	require.NoError(t, err)
	p.Write("second/a.h", "#define A 2\n")
	require.NoError(t, os.Chtimes(p.Path("second/a.h"), before.ModTime(), before.ModTime()))
	prints("2")
	p.Write("first/a.h", "#ifndef A\n#define A 3\n#endif\n")
	prints("3")
	p.Env = append(p.Env, "EXTRA=-DA=4")
	prints("4")
	p.Write("cc", "#!/bin/sh\nexec gcc \"$@\" -DA=5\n")
	prints("5")
	p.Write("cc", "#!/bin/sh\nexec gcc \"$@\"\n")
	p.Write("flags", "-Isecond")
	prints("2")
	p.MustRun("cache", "clear")
	prints("2")

	// GCC reads a.h.gch in place of a.h, and lists neither.
	for _, value := range []string{"6", "7"} {
		p.Write("a.c", "#include \"p.h\"\nint main(void) { __builtin_printf(\"%d\\n\", A); }\n")
		p.Write("p.h", "#define A "+value+"\n")
		p.MustExec("gcc", "-c", "p.h")
		prints(value)
	}

	p.Write("b.c", "const char* now = __TIME__;\n")
	launched(p, "gcc", "-c", "b.c")
	assert.Contains(t, launched(p, "gcc", "-c", "b.c"), "compile b.c")
}

func TestLaunchBaseDirSharesResultsBetweenCheckouts(t *testing.T) {
	t.Parallel()
	first := testenv.New(t, launchHostFiles)
	second := testenv.New(t, launchHostFiles, testenv.CacheOf(first))
	for _, compiler := range [][]string{{"gcc"}, launchBareClang(t, "gfx90a", "-x", "hip")} {
		compile := func(p *testenv.Project) string {
			return launched(p, slices.Concat([]string{"--base-dir", p.Dir}, compiler, []string{"-g", "-I" + p.Path("second"), "-MMD", "-c", p.Path("b.c")})...)
		}
		assert.NotEmpty(t, compile(first))
		assert.Empty(t, compile(second))
		assert.NotContains(t, second.Read("b.o")+second.Read("b.d"), first.Dir)
	}
}

// launchBareClang compiles HIP without its headers, which is twenty times quicker.
func launchBareClang(t *testing.T, archs string, more ...string) []string {
	return append([]string{testenv.AMD(t, 19).Compiler, "-nogpuinc", "-nogpulib", "--offload-arch=" + archs}, more...)
}

func TestLaunchersTogetherStayWithinTheCores(t *testing.T) {
	t.Parallel()
	p := testenv.FromMap(t, map[string]string{
		"Makefile": "all: 1.o 2.o 3.o 4.o\n%.o: %.c\n\t$(JOBSERVER)hipbuild launch ./cc -c $< -D$(NAME)\n",
		// It fails if another compile is running, and is itself a launcher's client.
		"cc": "#!/bin/sh\ncase \"$*\" in *'-###'*) ;; *' -c '*) mkdir busy || exit; sleep 0.1; rmdir busy;; esac\nexec hipbuild launch gcc \"$@\"\n",
	})
	for i := 1; i <= 4; i++ {
		p.Write(fmt.Sprint(i, ".c"), fmt.Sprintf("int v%d;\n", i))
	}
	core := strings.FieldsFunc(p.MustExec("sh", "-c", "taskset -cp $$ | sed 's/.*: //'").Stdout, func(r rune) bool { return r < '0' })[0]
	for _, variables := range [][]string{{"NAME=A"}, {"NAME=B", "JOBSERVER=+"}} {
		out := p.MustExec("taskset", append([]string{"-c", core, "make", "-B", "-j4"}, variables...)...)
		assert.Empty(t, out.Stderr)
	}
	assert.Equal(t, 8, launchCounters(t, p)["miss"])
}

func TestLaunchInOddFolders(t *testing.T) {
	t.Parallel()
	const odd = "my $dir #1 é"
	p := testenv.FromMap(t, map[string]string{
		odd + "/a b.cpp": "#include \"h #.h\"\nint v = V;\n",
		odd + "/h #.h":   "#define V 1\n",
		"Makefile":       "a.o:\n\thipbuild launch $(CXX) -MMD -MP -c \"$$SOURCE\" -o a.o\n-include a.d\n",
	}, testenv.Folder(odd))
	require.NoError(t, os.Symlink(p.Dir, p.Path("link")))
	p.Cache = p.Path("cache " + odd)
	p.Env = append(p.Env, "SOURCE="+p.Path("link", odd, "a b.cpp"))
	for i, compiler := range []string{"g++", strings.Join(launchBareClang(t, "gfx90a", "-x", "hip"), " ")} {
		p.MustExec("make", "-B", "CXX="+compiler)
		p.MustExec("make", "-q")
		before := p.Read("a.o")
		p.Write(odd+"/h #.h", fmt.Sprintf("#define V %d\n", i+2))
		p.MustExec("touch", "-d", "1 minute ago", "a.o")
		p.MustExec("make", "CXX="+compiler)
		assert.NotEqual(t, before, p.Read("a.o"))
	}
	for name := range launchCounters(t, p) {
		assert.NotContains(t, name, "uncached")
	}
}
