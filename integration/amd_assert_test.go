package integration

import (
	"testing"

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

func TestAMDAssertionsReachTheStockDriversHandler(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		clang    int
		settings string
	}{
		"full LTO":   {22, "lto = true"},
		"old driver": {19, "offload-driver = 'legacy'\nflags = ['-O1']"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, mixedAssertions, testenv.Clang(c.clang))
			p.Replace("hipbuild.toml", "rdc = true", "rdc = true\n"+c.settings)
			assertStockCode(t, p, "bin/app")
		})
	}
}
