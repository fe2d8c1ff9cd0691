package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestLaunchCachesWhatGCCWritesBesideAnObject(t *testing.T) {
	t.Parallel()
	p := testenv.FromMap(t, map[string]string{"a.c": "int main(void) { return 0; }\n", "out/keep": ""})
	compile := strings.Fields("gcc -g -gsplit-dwarf --coverage -fstack-usage -frandom-seed=1 -c a.c -o out/a.c.o")
	p.MustExec(compile[0], compile[1:]...)
	stock := map[string]string{}
	for _, ending := range []string{"o", "dwo", "gcno", "su"} {
		stock["out/a.c."+ending] = p.Read("out/a.c." + ending)
	}
	for _, hit := range []bool{false, true} {
		for name := range stock {
			p.Remove(name)
		}
		assert.Equal(t, hit, launched(p, compile...) == "")
		for name, want := range stock {
			assert.True(t, want == p.Read(name), "%s, hit: %v", name, hit)
		}
		assert.Equal(t, hit, launched(p, "gcc", "--coverage", "out/a.c.o", "-o", "app") == "")
	}
	p.MustExec("./app")
	assert.Contains(t, p.MustExec("gcov", "out/a.c.o").Stdout, "100.00% of 1")

	launched(p, append(compile[:len(compile)-1], "b.o")...)
	assert.Contains(t, p.Read("b.o"), p.Path("b.gcda"), "another output is another result")
}

func TestLaunchCachesAProjectsPrecompiledHeaderForGCC(t *testing.T) {
	t.Parallel()
	p := testenv.FromMap(t, map[string]string{"a.cpp": "int main() { return VALUE; }\n", "pch.hxx": "#include \"value.h\"\n", "pch.cxx": ""})
	build := func() string { // as CMake does
		return launched(p, strings.Fields("g++ -Winvalid-pch -x c++-header -include pch.hxx -o pch.hxx.gch -c pch.cxx")...) +
			launched(p, strings.Fields("g++ -Winvalid-pch -Werror -include pch.hxx -c a.cpp")...)
	}
	for _, step := range []struct {
		value string
		hit   bool
	}{{"3", false}, {"4", false}, {"3", true}} {
		p.Write("value.h", "#define VALUE "+step.value+"\n")
		said := build()
		assert.Equal(t, step.hit, said == "", said)
		p.MustExec("g++", "a.o", "-o", "app")
		assert.Equal(t, int(step.value[0]-'0'), p.Exec("./app").Exit)
	}

	p.Write("value.h", "#define VALUE __TIME__[0]\n")
	build()
	assert.Contains(t, build(), "compile a.cpp", "the clock is read through the precompiled header")
}

func TestLaunchCachesWhatNVCCsHostCompilerWritesBesideAnObject(t *testing.T) {
	t.Parallel()
	p := testenv.FromMap(t, map[string]string{"a.cu": "__global__ void k() {}\nint main() { return 0; }\n"})
	tc := testenv.NVIDIA(t, 12)
	compile := launchLine([]string{tc.Compiler}, "-arch=sm_80 -forward-unknown-to-host-compiler -g -Xcompiler -gsplit-dwarf --coverage -c a.cu -o a.cu.o")
	assert.Contains(t, launched(p, compile...), "back-end a.cu (sm_80)")
	for _, name := range []string{"a.cu.o", "a.cu.dwo", "a.cu.gcno"} {
		assert.NotEmpty(t, p.Read(name))
		p.Remove(name)
	}
	assert.Empty(t, launched(p, compile...))
	assert.Contains(t, p.MustExec("readelf", "--debug-dump=info", "a.cu.o").Stdout, "a.cu.dwo")
	assert.FileExists(t, p.Path("a.cu.dwo"))
	p.MustExec("g++", "--coverage", "a.cu.o", "-L"+tc.LibDir, "-lcudart_static", "-o", "app")
	p.MustExec("./app")
	assert.Regexp(t, `1:\s+2:int main`, p.MustExec("gcov", "--stdout", "a.cu.o").Stdout)
}
