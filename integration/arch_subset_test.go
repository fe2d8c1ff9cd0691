package integration

import (
	"regexp"
	"slices"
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
	assert.Contains(t, p.Build().Stderr, "gfx1030 lacks cdna.hip, with matrix")
	code := testenv.MachineCode(t, p.Path("build/release/bin/app"))
	assert.Contains(t, code["gfx90a"], "matrix")
	assert.Contains(t, code["gfx1030"], "plain")
	assert.NotContains(t, code["gfx1030"], "matrix")
}

func TestNVLinkTakesSourcesForSomeOfTheGPUsAsUnderNVCC(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- main.cu --
extern "C" __global__ void older();
extern "C" __global__ void newer();
extern "C" __global__ void plain() {}
int main(int count, char**) { if (count > 1) { older<<<1, 1>>>(); newer<<<1, 1>>>(); } }
-- older.cu --
extern "C" __global__ void older() {}
-- newer.cu --
extern "C" __global__ void newer() {}
`, testenv.SharedCache())
	nvcc := testenv.CUDATool(t, 12, "nvcc")
	sm80, sm90 := "-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=sm_90"
	p.MustRun("launch", nvcc, sm80, sm90, "-dc", "main.cu")
	p.MustRun("launch", nvcc, sm80, "-dc", "older.cu", "-o", "older.cu.o")
	p.MustRun("launch", nvcc, sm90, "-dc", "newer.cu", "-o", "newer.cu.o")
	p.MustExec("ar", "rcs", "libnewer.a", "newer.cu.o")
	link := []string{nvcc, sm80, sm90, "main.o", "older.cu.o", "-L.", "-lnewer", "-o"}
	p.MustExec(link[0], append(link[1:], "stock")...)

	said := launched(p, append(link, "app")...)
	assert.NotContains(t, said, "not cached")
	assert.Contains(t, said, "sm_80 lacks newer.cu, with newer; sm_90 lacks older.cu, with older")
	assert.Equal(t, testenv.MachineCode(t, p.Path("stock")), testenv.MachineCode(t, p.Path("app")))
	registered := func(program string) []string {
		return regexp.MustCompile(`. __cudaRegisterLinkedBinary\w+`).FindAllString(p.MustExec("nm", program).Stdout, -1)
	}
	assert.Equal(t, registered("stock"), registered("app"))
	p.MustExec("./app")
}

func TestClangsDeviceLinkTakesSourcesForSomeOfTheGPUs(t *testing.T) {
	t.Parallel()
	for _, driver := range []string{"--no-offload-new-driver", "--offload-new-driver"} {
		t.Run(driver, func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, leanHIP+`
-- main.hip --
#include "lean.h"
extern "C" __global__ void plain() {}
int main() {}
-- cdna.hip --
#include "lean.h"
#if !defined(LOSE) || !defined(__gfx1030__)
extern "C" __global__ void matrix() {}
#endif
`, testenv.SharedCache())
			amd := testenv.AMD(t, 22)
			clang := []string{amd.Compiler, driver, "-fgpu-rdc", "-nogpuinc", "-nogpulib", "--rocm-path=/usr", "--offload-arch=gfx90a"}
			with := func(args ...string) []string { return slices.Concat(clang, args) }
			launched(p, with("--offload-arch=gfx1030", "-c", "main.hip")...)
			launched(p, with("-c", "cdna.hip")...)
			link := with("--offload-arch=gfx1030", "--hip-link", "main.o", "cdna.o", "-o")
			p.MustExec(link[0], append(link[1:], "stock")...)

			said := launched(p, append(link, "app")...)
			assert.NotContains(t, said, "not cached")
			assert.Contains(t, said, "gfx1030 lacks cdna.hip, with matrix")
			assert.Equal(t, testenv.MachineCode(t, p.Path("stock")), testenv.MachineCode(t, p.Path("app")))

			launched(p, with("--offload-arch=gfx1030", "-DLOSE", "-c", "cdna.hip")...)
			assert.Contains(t, p.Run(append([]string{"launch"}, append(link, "lost")...)...).Stderr, "has no gfx1030 code for matrix")
			assert.NoFileExists(t, p.Path("lost"))
		})
	}
}
