package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestALibraryForSomeOfTheGPUsLinksWithOneNote(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- hipbuild.toml --
project.gpus = ["gfx90a", "gfx1030"]
target.cdna = { kind = "static", sources = "cdna.hip", gpus = "mi210" }
target.app = { kind = "executable", sources = "main.hip", deps = "cdna" }
-- cdna.hip --
#include <hip/hip_runtime.h>
extern "C" __global__ void matrix(int* x) { *x = 1; }
-- main.hip --
#include <hip/hip_runtime.h>
extern "C" __global__ void matrix(int*);
extern "C" __global__ void plain(int* x) { *x = 2; }
int main() { matrix<<<1, 1>>>(nullptr); }
`, testenv.SharedCache())
	assert.Contains(t, p.Build().Stderr, "gfx1030 lacks 1 of its sources, with matrix")
	code := testenv.MachineCode(t, p.Path("build/release/bin/app"))
	assert.Contains(t, code["gfx90a"], "matrix")
	assert.Contains(t, code["gfx1030"], "plain")
	assert.NotContains(t, code["gfx1030"], "matrix")
}
