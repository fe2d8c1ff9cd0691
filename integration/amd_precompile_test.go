package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// precompileTraps holds the sources that break naive header precompiling. Each
// has a kernel whose code shows the fault, or stops at an #error.
const precompileTraps = `
-- variables.h --
#ifndef TRAPS_VARIABLES_H
#define TRAPS_VARIABLES_H
#include <hip/hip_runtime.h>
#include <vector>
static __device__ int in_static;
inline __device__ int in_inline;
template <class T> __device__ T in_template;
inline void set_all(int v) {
  (void)hipMemcpyToSymbol(in_static, &v, sizeof v);
  (void)hipMemcpyToSymbol(in_inline, &v, sizeof v);
  (void)hipMemcpyToSymbol(in_template<int>, &v, sizeof v);
}
#endif
-- variables.hip --
#include "variables.h"
__global__ void variables(int *p) { *p = in_static + in_inline + in_template<int>; }
int main(int argc, char **) { if (argc > 1) set_all(argc); }
-- unguarded.h --
#include <hip/hip_runtime.h>
#include <vector>
__global__ void NAME(int *p) { p[0] = __COUNTER__; p[1] = sizeof(__FILE__) + sizeof(__BASE_FILE__) + __LINE__; }
-- unguarded.hip --
#include "unguarded.h"
#define NAME second
#include "unguarded.h"
-- math.hip --
#include <hip/hip_runtime.h>
#include <vector>
#include <cassert>
__global__ void math(float *p, double *q) {
  __shared__ float tile[64];
  tile[threadIdx.x] = sinf(p[threadIdx.x]) * p[1] + std::sqrt(p[2]) / p[3];
  __syncthreads();
  assert(q != nullptr);
  atomicAdd(q, exp(q[1]) * q[2] + __shfl_down(tile[63 - threadIdx.x], 1));
}
`

const precompileLateStarters = `
-- define.hip --
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime.h>
#include <vector>
template <class T> int hipMalloc(T **, size_t); // would clash with HIP's own
int (*chosen)(int **, size_t) = hipMalloc<int>;
template <class T> int hipMalloc(T **, size_t) { return 0; }
void allocate(int **p) { hipMalloc(p, 1); }
-- pragma.hip --
#pragma pack(push, 1)
#include <hip/hip_runtime.h>
#pragma pack(pop)
__global__ void pragma(int *p) { *p = sizeof(hipDeviceProp_t); }
-- conditional.hip --
#if 0
#include <vector>
#endif
#include <hip/hip_runtime.h>
#ifdef _GLIBCXX_VECTOR
#error an include under #if was precompiled
#endif
`

const precompileManifest = `
-- hipbuild.toml --
[project]
name = "traps"
gpus = ["gfx90a"]
[target.app]
kind = "executable"
sources = ["*.hip"]
`

// usesPrecompiled lists the sources of a verbose build that were parsed behind a precompiled header.
func usesPrecompiled(verbose string) map[string]bool {
	sources := map[string]bool{}
	for line := range strings.Lines(verbose) {
		if words := strings.Fields(line); strings.Contains(line, "-include-pch") {
			sources[words[len(words)-1]] = true
		}
	}
	return sources
}

func TestPrecompiledHeadersLeaveTheCodeAlone(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		clang           int
		settings, extra string
	}{
		{19, "", precompileLateStarters},
		{19, "rdc = true\nflags = ['-O2', '-ffast-math', '-g', '-UNDEBUG', '-Werror']", ""},
		{22, "rdc = true\nlto = true", ""},
		{22, "flags = ['-O1', '-UNDEBUG', '-Werror']", ""},
		{19, "flags = ['-O0', '-UNDEBUG']", ""},
	} {
		t.Run(fmt.Sprint(c.clang, c.settings), func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, precompileTraps+c.extra+precompileManifest+c.settings, testenv.Clang(c.clang), testenv.Env("HIPBUILD_LOG=info"))
			verbose := p.MustRun("build", "-v").Output()
			assert.NotContains(t, verbose, "refused")
			for _, source := range []string{"variables.hip", "unguarded.hip", "math.hip"} {
				assert.True(t, usesPrecompiled(verbose)[source], source)
			}
			assertStockCode(t, p, "bin/app")

			p.Write("runtime.c", countingRuntime+`void __hipRegisterVar(void **binary, void *variable, char *name) { puts(name); }`)
			p.MustExec("gcc", "-shared", "-fPIC", "runtime.c", "-o", "runtime.so")
			registered := p.MustExec("env", "LD_PRELOAD=./runtime.so", amdApp).Stdout
			for _, variable := range []string{"in_static", "in_inline", "in_template"} {
				assert.Contains(t, registered, variable)
			}
		})
	}
}

// A small stand-in for HIP's header, outside the project, which a test can edit.
func withOwnRuntimeHeader(t *testing.T, header string) (p, runtime *testenv.Project) {
	runtime = testenv.New(t, leanHIP+"-- hip/hip_runtime.h --\n#pragma once\n#include <lean.h>\n"+header)
	p = testenv.New(t, precompileManifest+fmt.Sprintf("includes = ['own', %q]\n", runtime.Dir)+leanFlags)
	for _, name := range []string{"a", "b"} {
		p.Write(name+".hip", "#include <hip/hip_runtime.h>\n__global__ void "+name+"(int *p) { *p = VALUE; }\n")
	}
	p.Write("main.hip", "#include <hip/hip_runtime.h>\nint main() { printf(\"%d\", VALUE); }\n")
	return p, runtime
}

func TestPrecompiledHeaderFollowsItsHeadersAndMacros(t *testing.T) {
	t.Parallel()
	p, runtime := withOwnRuntimeHeader(t, "#ifdef OTHER\n#define VALUE 5\n#else\n#define VALUE 1\n#endif\n#warning from the prefix\n")
	prints := func(want string) testenv.Report {
		t.Helper()
		report := p.Build("-v")
		require.Equal(t, want, p.MustExec(p.Path(amdApp)).Stdout)
		return report
	}
	first := prints("1")
	require.Len(t, usesPrecompiled(first.Stderr), 3)
	assert.Contains(t, first.Stderr, "from the prefix")

	p.Write("c.hip", "#include <hip/hip_runtime.h>\n")
	added := prints("1")
	assert.Equal(t, []string{"c.hip ", "c.hip gfx90a"}, whatRan(added, "front-end", "compile", "precompile"))
	assert.Contains(t, added.Stderr, "from the prefix")

	runtime.Replace("hip/hip_runtime.h", "VALUE 1", "VALUE 2")
	assert.Len(t, prints("2").Ran("precompile"), 2)

	p.Write("hipbuild.toml", p.Read("hipbuild.toml")+"defines = ['OTHER']\n")
	prints("5")

	p.Write("own/lean.h", runtime.Read("lean.h")+"#undef OTHER\n")
	assert.Empty(t, usesPrecompiled(prints("2").Stderr), "the project shadows a header inside the prefix")
}

func TestPrecompiledHeadersServeOtherCheckoutsAndSpareLoneSources(t *testing.T) {
	t.Parallel()
	p, _ := withOwnRuntimeHeader(t, "#define VALUE 1\n")
	other := testenv.FromDir(t, p.Dir, testenv.CacheOf(p))
	p.Remove("a.hip")
	p.Remove("b.hip")
	assert.Empty(t, p.Build().Ran("precompile"), "one source alone would get slower")

	for _, name := range []string{"c.hip", "d.hip"} {
		p.Write(name, "#include <hip/hip_runtime.h>\n")
	}
	grown := p.Build()
	assert.Len(t, grown.Ran("precompile"), 2)
	assert.NotContains(t, whatRan(grown, "front-end", "compile"), "main.hip ", "peers that now share a header do not recompile it")

	elsewhere := other.Build("-v")
	assert.Empty(t, elsewhere.Ran("precompile"))
	assert.Equal(t, map[string]bool{"a.hip": true, "b.hip": true}, usesPrecompiled(elsewhere.Stderr))
}

func TestErrorThatOnlyDeviceCodeRaisesSurvivesPrecompiling(t *testing.T) {
	t.Parallel()
	p, _ := withOwnRuntimeHeader(t, "#define VALUE 1\n")
	p.Write("throws.h", "#pragma once\n#include <hip/hip_runtime.h>\ninline __host__ __device__ int checked(int x) { if (x) throw x; return x; }\n")
	p.Write("a.hip", "#include \"throws.h\"\n__global__ void a(int *p) { *p = checked(*p); }\n")
	failed := p.TryBuild("--gpus", "gfx90a,gfx908")
	assert.Equal(t, 1, failed.Exit)
	assert.Equal(t, 1, strings.Count(failed.Stderr, "cannot use 'throw'"), failed.Stderr)
	assert.Regexp(t, `a\.hip.*gfx908.*gfx90a`, failed.Stderr)
}
