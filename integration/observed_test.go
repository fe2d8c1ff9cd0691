package integration

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// Each case makes its hidden input with `set N`, for a command that writes o.
func TestKeyHasAllThatACommandIsSeenToRead(t *testing.T) {
	t.Parallel()
	clang := testenv.LLVMTool(t, 19, "clang")
	const (
		define  = `echo -Dfoo=f$N >f`
		library = `echo "int q=$N;" >q.c; gcc -c q.c; mkdir -p 1 2; ar rc $N/libq.a q.o`
		wrapper = `printf '#!/bin/sh\nexec %s "$@"\n' `
	)
	for name, c := range map[string]struct{ set, command string }{
		"specs":                    {`printf "*cc1:\n+ -Dfoo=f$N\n\n" >f`, "gcc -specs=f -c m.c"},
		"the preprocessor's file":  {define, "gcc -Wp,@f -c m.c"},
		"a nested response file":   {define + "; echo @f >g", "gcc -Wp,@g -c m.c"},
		"the assembler's file":     {`echo --defsym z=$N >f`, "gcc -Wa,@f -c m.c"},
		"the assembler's search":   {`mkdir -p 1 2; echo $N >$N/x; echo 'asm(".incbin \"x\"");' >a.c`, "gcc -Wa,-I2,-I1 -c a.c"},
		"a nested .include":        {`echo .long $N >y; echo '.include "y"' >x; echo 'asm(".include \"x\"");' >a.c`, "gcc -c a.c"},
		"clang's split .incbin":    {`echo $N >x; echo 'asm(".inc" "bin \"x\"");' >a.c`, clang + " -c a.c"},
		"a hidden header search":   {`mkdir -p 1 2; echo "int v=$N;" >$N/v.h; echo '#include <v.h>' >a.c`, "gcc -Wp,-I2,-I1 -c a.c"},
		"a linked system header":   {`mkdir -p include; echo "int v=$N;" >$N; ln -sf ../$N include/v.h; echo '#include <v.h>' >a.c`, "gcc -isystem $PWD/include -c a.c"},
		"clang's configuration":    {`mkdir -p u; [ $N = 1 ] || echo -Dfoo=f2 >u/clang.cfg`, clang + " --config-user-dir=u -c m.c"},
		"the linker's list":        {`[ $N = 1 ] && echo foo >f || echo main >f`, "gcc m.o -Wl,--retain-symbols-file=f"},
		"the linker's list, clang": {`[ $N = 1 ] && echo foo >f || echo main >f`, clang + " m.o -Wl,--retain-symbols-file,f"},
		"the linker's search":      {library, "gcc m.o -Wl,-u,q,-L2,-L1 -lq"},
		"a wrapper's data":         {define + ";" + wrapper + `'gcc $(cat f)' >cc; chmod +x cc`, "./cc -c m.c"},
		"a clang wrapper's data":   {define + ";" + wrapper + `'` + clang + ` $(cat f)' >mpicc; chmod +x mpicc`, "./mpicc -c m.c"},
		"an inner script":          {wrapper + `"gcc -Dfoo=f$N" >inner;` + wrapper + `./inner >cc; chmod +x inner cc`, "./cc -c m.c"},
		"data for one source":      {define + ";" + wrapper + `'gcc $(case "$*" in *m.c*) cat f;; esac)' >cc; chmod +x cc`, "./cc -c m.c"},
		"a variable for one source": {
			wrapper + `'gcc $(case "$*" in *m.c*) echo $EXTRA;; esac)' >cc; chmod +x cc; export EXTRA=-Dfoo=f$N`, "./cc -c m.c",
		},
		"clang's flags for one source": {
			define + ";" + wrapper + `'` + clang + ` $(case " $* " in *" m.c "*) cat f;; esac)' >cc; chmod +x cc`, "./cc -c m.c",
		},
		"an inner script's variable": {
			`echo 'echo $EXTRA' >inner;` + wrapper + `'gcc $(case "$*" in *m.c*) sh inner;; esac)' >cc; chmod +x cc; export EXTRA=-Dfoo=f$N`, "./cc -c m.c",
		},
		"the assembler's variable": {
			`mkdir -p b;` + wrapper + `'as $EXTRA' >b/as; chmod +x b/as; [ $N = 1 ] || export EXTRA=--defsym=z=2`, "gcc -Bb -c m.c",
		},
		"the linker's variable": {
			`mkdir -p b;` + wrapper + `'ld $EXTRA' >b/ld; chmod +x b/ld; export EXTRA=--defsym=z=$N`, "gcc -Bb m.o",
		},
		"a new program on PATH": {
			`mkdir -p $N; printf "#!/bin/sh\necho -Dfoo=f$N\n" >$N/extra;` + wrapper +
				`'gcc $(case "$*" in *m.c*) extra;; esac)' >cc; chmod +x cc $N/extra; PATH=$PWD/$N:$PATH`, "./cc -c m.c",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := testenv.FromMap(t, map[string]string{"m.c": "int foo(void) { return 1; } int main(void) { return foo(); }\n"})
			p.MustExec("gcc", "-c", "m.c")
			var made []string
			for n := 1; n <= 2; n++ {
				said := p.MustExec("sh", "-ec", fmt.Sprintf("N=%d; %s\nsleep 0.02; hipbuild launch %s -o o; rm o; hipbuild launch --explain %[3]s -o o; %[3]s -o stock", n, c.set, c.command))
				assert.Empty(t, said.Stderr, "the second run is a hit")
				assert.True(t, p.Read("o") == p.Read("stock"), "the result differs from the compiler's")
				made = append(made, p.Read("stock"))
			}
			require.False(t, made[0] == made[1], "the case changes nothing")
		})
	}
}

const pythonGenerator = `
-- hipbuild.toml --
[project]
name = "observed"
gpus = ["gfx90a"]
[generate.sum]
command = ["/usr/bin/python3", "sum.py", "--in=n.txt"]
outputs = ["sum.txt"]
[target.unused]
kind = "static"
sources = ["a.c"]
-- a.c --
-- sum.py --
import glob, os, sys, consts
names = ["data/.hidden", sys.argv[1][5:]] + glob.glob("data/linked/*") + ["optional"] * os.path.exists("optional")
total = sum(int(open(name).read()) for name in names) + consts.V + int(os.getenv("EXTRA", 0)) + len(os.getenv("COLUMNS", ""))
open("sum.txt", "w").write(str(total))
-- consts.py --
V = 0
-- data/.hidden --
0
-- n.txt --
0
-- one/a --
0
-- two/a --
0
-- two/b --
100
`

func TestGeneratorFollowsAllThatItIsSeenToRead(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, pythonGenerator)
	other := testenv.New(t, pythonGenerator, testenv.CacheOf(p), testenv.Env("COLUMNS=80"))
	for _, checkout := range []*testenv.Project{p, other} {
		checkout.MustExec("ln", "-s", "../one", "data/linked")
	}
	p.Build("sum")
	assert.True(t, p.Build("sum").UpToDate)
	assert.Empty(t, other.Build("sum", "--build-dir", "out").Ran())

	for _, step := range []struct{ edit, sum string }{
		{"echo 1 >data/.hidden", "1"}, {"echo 1 >n.txt", "2"}, {"echo 1 >one/a", "3"}, {"echo 1 >one/new", "4"},
		{"echo V = 1 >consts.py", "5"}, {"echo 1 >optional", "6"}, {"ln -sfn ../two data/linked", "104"},
		{"/usr/bin/python3 -m compileall -q consts.py", "104"}, {"echo V = 11 >consts.py", "114"},
	} {
		p.MustExec("sh", "-c", step.edit+"; sleep 0.02")
		p.Build("sum")
		require.Equal(t, step.sum, p.Read("sum.txt"), step.edit)
		assert.True(t, p.Build("sum").UpToDate, step.edit)
	}
	p.Env = append(p.Env, "EXTRA=1")
	assert.Equal(t, []string{"the environment changed"}, reasonsOf(p.Build("sum"), "generate"))
	assert.Equal(t, "115", p.Read("sum.txt"))
}

func scriptGenerator(script string) map[string]string {
	return map[string]string{
		"hipbuild.toml": "[project]\nname = 'observed'\ngpus = ['gfx90a']\n[generate.out]\ncommand = ['sh', 'make.sh']\noutputs = ['out']\n" +
			"[target.unused]\nkind = 'static'\nsources = ['a.c']\n",
		"make.sh": script, "in": "1", "a.c": "int a;\n",
	}
}

func TestGeneratorFollowsWhatKindOfFileItFinds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, script, edit string }{
		"an execute bit":       {"touch f", "[ -x f ]", "chmod +x f"},
		"a hook that may run":  {"echo '#!/bin/sh' >f", "./f", "chmod +x f"},
		"a folder for a file":  {"mkdir d; touch d/f", `[ -z "$(find d -type f)" ]`, "rm d/f; mkdir d/f"},
		"a link to nothing":    {":", "[ -L f ]", "ln -s nowhere f"},
		"a link for a file":    {"cp in f", "readlink f", "ln -sf in f"},
		"a file that it takes": {":", "[ -e f ]; found=$?; rm -f f; [ $found = 0 ]", "touch f"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := testenv.FromMap(t, scriptGenerator("if "+c.script+"; then echo yes; else echo no; fi >out"))
			p.MustExec("sh", "-ec", c.before+"; sleep 0.02")
			p.Build("out")
			require.Equal(t, "no\n", p.Read("out"))
			assert.True(t, p.Build("out").UpToDate)
			p.MustExec("sh", "-ec", c.edit+"; sleep 0.02")
			p.Build("out")
			assert.Contains(t, p.Read("out"), "yes")
		})
	}
	p := testenv.FromMap(t, scriptGenerator("cat /proc/sys/kernel/random/uuid >out"))
	p.Build("out")
	assert.NotEmpty(t, p.Build("out").Ran())
}

func TestGeneratorThatKnowsItsCheckoutIsNotShared(t *testing.T) {
	t.Parallel()
	first := testenv.FromMap(t, scriptGenerator("pwd >out"))
	second := testenv.FromMap(t, scriptGenerator("pwd >out"), testenv.CacheOf(first))
	first.Build("out")
	second.Build("out")
	assert.Equal(t, second.Dir+"\n", second.Read("out"))

	for _, p := range []*testenv.Project{first, second} {
		p.Write("make.sh", "cat "+first.Path("in")+" >out")
		p.Build("out")
		assert.Equal(t, first.Read("in"), p.Read("out"))
		first.Write("in", "2")
	}
}

func TestWhatCannotBeObservedIsNotCachedAndIsCounted(t *testing.T) {
	t.Parallel()
	daemon, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = daemon.Close() })
	call := "bash -c ': </dev/tcp/" + strings.Replace(daemon.Addr().String(), ":", "/", 1) + "'"
	for script, reason := range map[string]string{
		call + "; cat in >out":       "talks to a daemon",
		"head -1 /proc/cpuinfo >out": "this machine's devices",
		"cat in >out; echo 1 >>in":   "changed during the run",
	} {
		p := testenv.FromMap(t, scriptGenerator(script))
		for range 2 {
			assert.Len(t, p.Build("out").Ran(), 1, reason)
		}
		assert.Contains(t, p.MustRun("cache", "stats").Stdout, reason)
	}

	p := testenv.FromMap(t, map[string]string{"a.c": "int a;\n", "cc": "#!/bin/sh\n" + call + "\nexec gcc \"$@\"\n"})
	for range 2 {
		assert.Contains(t, launched(p, "./cc", "-c", "a.c"), "compile a.c")
	}
	assert.Contains(t, p.MustRun("cache", "stats").Stdout, "talks to a daemon")
}

// A process that is traced already cannot trace, and the inner launcher is such a one.
func TestWithoutPtraceOnlyWhatIsKnownIsCached(t *testing.T) {
	t.Parallel()
	p := testenv.FromMap(t, scriptGenerator(fmt.Sprintf(
		"for cc in gcc gcc %s %[1]s; do hipbuild launch --explain $cc -c a.c 2>&1 | grep -c 'compile a.c'; done >out; true", testenv.LLVMTool(t, 19, "clang"))))
	p.Build("out")
	assert.Equal(t, []string{"1", "1", "1", "0"}, strings.Fields(p.Read("out")))
	assert.Contains(t, p.MustRun("cache", "stats").Stdout, "ptrace")
}

func TestHitNeedsTheSideFilesThatItsCommandLeft(t *testing.T) {
	t.Parallel()
	p := testenv.FromMap(t, map[string]string{"a.c": "int a;\n", "cc": "#!/bin/sh\ncase \"$*\" in *a.c*) echo notes >a.notes;; esac\nexec gcc \"$@\"\n"})
	launched(p, "./cc", "-c", "a.c")
	assert.Empty(t, launched(p, "./cc", "-c", "a.c"))
	p.Remove("a.notes")
	launched(p, "./cc", "-c", "a.c")
	assert.FileExists(t, p.Path("a.notes"))
}

func TestPipeOrDeviceAsAHeaderIsRefused(t *testing.T) {
	t.Parallel()
	p := valueProject(t, "#ifdef __gfx90a__\n#include <value.h>\n#endif", "")
	p.Write("a.c", "#include \"second/value.h\"\n")
	p.Write("second/other.h", "")
	limited := func(args ...string) testenv.Result {
		return p.Exec("timeout", append([]string{"60", testenv.Binary(t)}, args...)...)
	}
	for _, create := range []string{"mkfifo", "ln -sf /dev/zero"} {
		p.MustExec("sh", "-c", create+" second/value.h")
		for _, result := range []testenv.Result{limited("build"), limited("launch", "gcc", "-c", "a.c"), limited("launch", "clang-19", "-c", "a.c")} {
			assert.Equal(t, 1, result.Exit)
			assert.Regexp(t, `(second/value.h|/dev/zero): it is a pipe or a device|value.h: it is a pipe, socket`, result.Stderr)
		}
	}
}

func TestTextLikeAMarkStaysText(t *testing.T) {
	t.Parallel()
	const text = "@ROOT@ @WORK@ @BUILD@"
	for _, gpu := range []string{"gfx90a", "sm_80"} {
		p := testenv.FromMap(t, map[string]string{
			"hipbuild.toml": fmt.Sprintf("[project]\nname = 'marks'\ngpus = [%q]\n[target.app]\nkind = 'executable'\n"+
				"sources = ['@BUILD@/main.c']\nincludes = ['@ROOT@']\ndefines = ['TEXT=\"%s\"']\ndeps = ['said']\n"+
				"[generate.said]\ncommand = ['sh', '-c', 'echo $0 >said', '@WORK@']\noutputs = ['said']\n", gpu, text),
			"@BUILD@/main.c": "#include <say.h>\nint main(void) { puts(TEXT); }\n", "@ROOT@/say.h": "int puts(const char *);\n",
		})
		assert.NotContains(t, p.Build("-v").Output(), "\x00")
		assert.Equal(t, text+"\n", p.MustRun("run", "app").Stdout)
		assert.Equal(t, "@WORK@\n", p.Read("said"))

		assert.Contains(t, launched(p, "gcc", "-I@ROOT@", `-DTEXT="`+text+`"`, "./@BUILD@/main.c", "-o", "app"), "link app")
		assert.Equal(t, text+"\n", p.MustExec("./app").Stdout)
	}
}
