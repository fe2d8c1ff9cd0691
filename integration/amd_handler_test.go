package integration

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// The source that asserts comes last, so its calls reach across the others to the first one's handler.
const mixedAssertions = `
-- hipbuild.toml --
[project]
name = "mixed"
gpus = ["gfx90a"]
[target.parts]
kind = "static"
sources = ["parts/*.hip"]
rdc = true
[target.app]
kind = "executable"
sources = ["main.cpp"]
deps = ["parts"]
-- parts/a.hip --
#include <hip/hip_runtime.h>
__global__ void a(float *p) { *p = sinf(*p); }
-- parts/b.hip --
#include <hip/hip_runtime.h>
__global__ void b(float *p) { *p = cosf(*p); }
-- parts/prints.hip --
#include <hip/hip_runtime.h>
__global__ void prints(int *p) { printf("%d", *p); }
-- parts/tests.hip --
#undef NDEBUG
#include <hip/hip_runtime.h>
#include <cassert>
__global__ void tests(int *p) { assert(*p); }
void test() { tests<<<1, 1>>>(nullptr); }
-- main.cpp --
void test();
int main(int argc, char **) { if (argc > 1) test(); }
`

func restoredIn(r testenv.Report) []string {
	r.Actions = slices.DeleteFunc(slices.Clone(r.Actions), func(a testenv.Action) bool { return a.Step != "with __assert_fail" })
	return whatRan(r, "back-end")
}

func TestAMDAssertionsReachTheStockDriversHandler(t *testing.T) {
	t.Parallel()
	first := []string{"parts/a.hip gfx90a"}
	for name, c := range map[string]struct {
		clang    int
		settings string
		restored []string
	}{
		"new driver": {19, "", first},
		"full LTO":   {22, "lto = true", first},
		"thin LTO":   {22, "lto = true\nlto-mode = 'thin'", nil},
		"old driver": {19, "offload-driver = 'legacy'\nflags = ['-O1']", first},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, mixedAssertions, testenv.Clang(c.clang))
			p.Replace("hipbuild.toml", "rdc = true", "rdc = true\n"+c.settings)
			assert.Equal(t, c.restored, restoredIn(assertStockCode(t, p, "bin/app")))
		})
	}
}

func TestAMDArchivesHoldTheHandlerWhereLinksNeedIt(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, mixedAssertions)
	p.Build()
	handlers := func() (members []string) {
		p.MustExec("sh", "-c", "rm -rf members && mkdir members && cd members && ar x ../build/release/amd/lib/libparts.a")
		for _, name := range []string{"0", "a", "b", "prints", "tests"} {
			if p.Exec("sh", "-c", "grep -q __assert_fail members/"+name+".hip-*.o").Exit == 0 {
				members = append(members, name)
			}
		}
		return members
	}
	assert.Equal(t, []string{"a", "prints", "tests"}, handlers())

	p.Write("parts/0.hip", "#include <hip/hip_runtime.h>\n__global__ void zero() {}\n")
	assert.Equal(t, []string{"parts/0.hip ", "parts/0.hip gfx90a"}, whatRan(p.Build(), "compile", "front-end", "back-end"))
	assert.Equal(t, []string{"0", "prints", "tests"}, handlers())

	// The program's only device code lacks HIP's header, so any member may be the first with a handler.
	p.Write("bare.hip", "__attribute__((device)) int bare() { return 1; }\n")
	p.Replace("hipbuild.toml", `"main.cpp"`, `"main.cpp", "bare.hip"`)
	assert.Equal(t, []string{"parts/b.hip gfx90a"}, restoredIn(p.Build()), "a's is in the cache")
}

func TestAMDProjectHeaderNamedLikeHipbuildsOwnIsADependency(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, editable)
	p.Write("hipbuild_order.h", "#define VALUE 1\n")
	p.Replace("plain.hip", "__global__", "#include \"hipbuild_order.h\"\n__global__")
	p.Build()
	p.Write("hipbuild_order.h", "#define VALUE 2\n")
	assert.Contains(t, whatRan(p.Build(), "front-end"), "plain.hip gfx90a")
}
