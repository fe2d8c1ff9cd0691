package integration

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// nvidiaDeviceWork names the runs of cicc, ptxas and nvlink, each as "KIND ARCH".
func nvidiaDeviceWork(report testenv.Report) (work []string) {
	for _, action := range report.Ran("front-end", "back-end", "device-link", "whole-driver") {
		work = append(work, action.Kind+" "+action.Arch)
	}
	return work
}

const nvidiaEdited = `
-- one.hip --
#include <stdio.h>
int report() { return printf("first"); }
__global__ void one(int *x) { int local[4] = {x[0], x[1], 7, 8}; *x = local[x[2]]; }
int main(int argc, char **) { if (argc > 1) one<<<1, 1>>>(nullptr); report(); }
`

func TestNVIDIAHostEditsAndAddedArchsSpareDeviceWork(t *testing.T) {
	t.Parallel()
	for mode, c := range map[string]struct {
		keys         string
		moved, added []string
	}{
		"rdc": {"rdc = true", nil, []string{"front-end sm_86", "back-end sm_86", "device-link sm_86"}},
		// Link-time IR has line numbers.
		"lto": {"rdc = true\nlto = true", []string{"device-link sm_80", "front-end sm_80"}, []string{"front-end sm_86", "device-link sm_86"}},
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, nvidiaOneKernel+c.keys+nvidiaEdited, testenv.SharedCache())
			p.Build()

			p.Replace("one.hip", "int report()", "// Lines move.\n\nint report()")
			assert.Equal(t, c.moved, nvidiaDeviceWork(p.Build()), "after a comment")

			p.Replace("one.hip", `return printf("first");`, `int n = 2; return printf("second %d", n);`)
			assert.Equal(t, []string{"front-end sm_80"}, nvidiaDeviceWork(p.Build()), "after an edit of host code")
			assert.Equal(t, "second 2", p.MustExec(nvidiaOutput(p, "bin/one")).Stdout)

			assert.ElementsMatch(t, c.added, nvidiaDeviceWork(p.Build("--gpus", "sm_80,sm_86")))
			assert.Len(t, testenv.MachineCode(t, nvidiaOutput(p, "bin/one")), 2)
		})
	}
}

func TestNVIDIAHostEditCanChangeWhichKernelsThereAre(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, nvidiaOneKernel+`
-- one.hip --
#include <stdio.h>
template <class T> __global__ void one(T *x) { *x = {}; }
int report() { return printf("first"); }
__global__ void two(int *x) { *x = 2; }
int main(int argc, char **) { if (argc > 1) one<int><<<1, 1>>>(nullptr); report(); }
`)
	p.Build()

	p.Replace("one.hip", `printf("first");`, "\n\nprintf(\"second\");")
	p.Build()
	assert.Equal(t, "second", p.MustExec(nvidiaOutput(p, "bin/one")).Stdout)

	p.Replace("one.hip", "one<int>", "one<float>")
	p.Build()
	assert.Contains(t, testenv.MachineCode(t, nvidiaOutput(p, "bin/one"))["sm_80"], "_Z3oneIfEvPT_")
	assert.NotContains(t, p.MustExec("nm", nvidiaOutput(p, "bin/one")).Stdout, "_Z3oneIiEvPT_")

	p.Replace("one.hip", "report(); }", "unknown(); }")
	assert.Equal(t, 1, strings.Count(p.Run("build").Stderr, `"unknown" is undefined`))
}

// nvidiaLarge has enough device code for hipbuild to try cicc's front end alone after an edit.
const nvidiaLarge = nvidiaOneKernel + `
-- one.hip --
#include <stdio.h>
constexpr int registers() { return 64; }
template <int N> __global__ void __maxnreg__(registers()) mix(float *x) {
  float kept[40];
#pragma unroll
  for (int i = 0; i < 40; i++) kept[i] = x[i * N];
#pragma unroll
  for (int i = 0; i < 1600; i++) kept[i % 40] = kept[i % 40] * kept[(i + 7) % 40] + N;
#pragma unroll
  for (int i = 0; i < 40; i++) x[i] = kept[i];
}
int main(int argc, char **) {
  if (argc > 1) mix<2><<<1, 1>>>(nullptr);
  printf("first");
}
`

func TestNVIDIAOptimiserIsSparedOnlyWhenDeviceCodeIsTheSame(t *testing.T) {
	t.Parallel()
	for _, major := range []int{12, 13} {
		t.Run(fmt.Sprint("CUDA ", major), func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, nvidiaLarge, testenv.CUDA(major), testenv.SharedCache())
			code := func() testenv.Code { return testenv.MachineCode(t, nvidiaOutput(p, "bin/one")) }
			p.Build()
			first := code()

			p.Replace("one.hip", "#include <stdio.h>\n", "#include <stdio.h>\n\nstatic int two() { return 2; }\n")
			p.Replace("one.hip", `printf("first")`, `printf("%d", two())`)
			assert.Empty(t, nvidiaDeviceWork(p.Build()))
			assert.Equal(t, "2", p.MustExec(nvidiaOutput(p, "bin/one")).Stdout)
			assert.Equal(t, first, code())

			p.Replace("one.hip", "return 64", "return 32")
			p.Build()
			second := code()
			assert.NotEqual(t, first, second, "an attribute that the lowered code leaves out")

			p.Replace("one.hip", "mix<2>", "mix<3>")
			p.Build()
			assert.Contains(t, code()["sm_80"], "_Z3mixILi3EEvPf", "a host function instantiates another kernel")
		})
	}
}

func TestNVIDIARandomEditsMatchACleanBuildInAnyFolder(t *testing.T) {
	t.Parallel()
	const manifest = `
[project]
name = "edits"
gpus = ["sm_80"]
[profile.release]
debug-info = true
[target.one]
kind = "executable"
sources = ["one.hip", "host.cpp"]
rdc = true
lto = true
`
	values := []int{1, 2, 3, 4, 0}
	sources := func() map[string]string {
		return map[string]string{
			"hipbuild.toml": manifest,
			"factor.h":      fmt.Sprintf("#define FACTOR %d\n", values[0]),
			"host.cpp":      fmt.Sprintf("#include <stdio.h>\nint host() { return printf(\"%%s %d\", __FILE__); }\n", values[1]),
			"one.hip": fmt.Sprintf(`#include <hipbuild/device.h>
#include "factor.h"
int host();
int other() { %s return %d; }
namespace { __global__ void one(int *x) { *x = *x * FACTOR + %d + __LINE__ * x[1]; } }
int main(int argc, char **) { if (argc > 1) one<<<1, 1>>>(nullptr); host(); }
`, strings.Repeat("\n", values[4]), values[2], values[3]),
		}
	}
	p := testenv.FromMap(t, sources(), testenv.SharedCache())
	p.Build()
	random := rand.New(rand.NewPCG(2, 3))
	for _, edited := range random.Perm(len(values)) {
		values[edited] += 1 + random.IntN(6)
		for name, content := range sources() {
			p.Write(name, content)
		}
		require.Zero(t, p.Build().Counts.WholeDriver)
	}

	clean, elsewhere := testenv.FromMap(t, sources()), testenv.FromMap(t, sources(), testenv.Folder("a b,$c"))
	clean.Build()
	elsewhere.Build("--build-dir", "../out")
	program := "release/nvidia/bin/one"
	assert.Equal(t, testenv.MachineCode(t, clean.Path("build", program)), testenv.MachineCode(t, p.Path("build", program)))
	assert.Equal(t, fmt.Sprint("host.cpp ", values[1]), p.MustExec(p.Path("build", program)).Stdout)
	same := clean.Read("build/"+program) == elsewhere.Read("../out/"+program)
	assert.True(t, same, "two clean builds give the same bytes")
	assert.True(t, clean.Read("build/"+program) == p.Read("build/"+program), "and so does an incremental one")

	checkout := testenv.FromMap(t, sources(), testenv.CacheOf(clean), testenv.Folder("checkout"))
	assert.Empty(t, checkout.Build().Ran())
}

func TestNVIDIAHostEditFailsIfOneArchLacksItsOverload(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, nvidiaOneKernel+`
-- one.hip --
__global__ void one(int *x) { *x = 1; }
int main() { return sizeof(atomicAdd((float *)0, 1.f)); }
`, testenv.Env("HIPBUILD_GPUS=sm_52,sm_90"))
	p.Build()

	p.Replace("one.hip", "(float *)0, 1.f", "(double *)0, 1.")
	assert.Contains(t, p.Run("build").Stderr, "one.hip(2): error")
}

func TestNVIDIAHostEditFailsIfOneArchLacksItsName(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, nvidiaOneKernel+`
-- one.hip --
#include <mma.h>
__global__ void one(int *x) { *x = 1; }
int main() { return sizeof(int *); }
`, testenv.Env("HIPBUILD_GPUS=sm_75,sm_90"))
	p.Build()

	p.Replace("one.hip", "sizeof(int *)", "sizeof(nvcuda::wmma::precision::tf32 *)")
	assert.Contains(t, p.Run("build").Stderr, "one.hip(3): error")
}
