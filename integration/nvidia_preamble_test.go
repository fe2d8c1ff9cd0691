package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func isPreamble(a testenv.Action) bool { return strings.HasPrefix(a.Step, "preamble") }

// Each source leans on another part of the preprocessor's state.
const nvidiaStatefulSources = `
-- hipbuild.toml --
[project]
name = "stateful"
gpus = ["sm_80"]
[target.app]
kind = "executable"
sources = ["*.hip"]
includes = ["include"]
flags = ["-g", "-lineinfo"]
host-flags = ["-Wall"]
-- include/common.h --
#ifndef STATEFUL_COMMON_H
#define STATEFUL_COMMON_H
#include <hip/hip_runtime.h>
#include <vector>
#endif
-- include/unguarded.h --
+ __COUNTER__
-- main.hip --
#include "common.h"
#include <cstdio>
int early(), popped();
int main() {
  int count = 10
#include "unguarded.h"
#include "unguarded.h"
  ;
  printf("%d %s:%d %d %d", count, __FILE__, __LINE__, early(), popped());
#ifdef SHADOWED
  printf(" shadowed");
#endif
}
-- early.hip --
#define _GLIBCXX_ASSERTIONS
#include "common.h"
int early() { return std::vector<int>(3, 4)[1]; }
-- asserts.hip --
#include "common.h"
#undef NDEBUG
#include <cassert>
__global__ void asserts(int *p) { assert((*p > __CUDA_ARCH_LIST__)); }
-- popped.hip --
#include "common.h"
#pragma push_macro("EXIT_FAILURE")
#undef EXIT_FAILURE
#pragma pop_macro("EXIT_FAILURE")
int popped() { return EXIT_FAILURE; }
-- arch.hip --
#include "common.h"
#if __CUDA_ARCH__ >= 800
#include <cuda_bf16.h>
#endif
__global__ void arch(float *p) { __shared__ float tile[4]; tile[threadIdx.x] = *p; *p = sinf(tile[1]) * M_PI; }
-- redefines.hip --
#include "common.h"
#define M_PI 3
`

func TestNVIDIAPreambleChangesNoByteAndNoWarning(t *testing.T) {
	t.Parallel()
	for _, major := range []int{12, 13} {
		t.Run(fmt.Sprint("cuda", major), func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, nvidiaStatefulSources, testenv.CUDA(major), testenv.Env("HIPBUILD_LOG=info"))
			report := p.Build("-v")
			assert.True(t, slices.ContainsFunc(report.Ran("precompile"), func(a testenv.Action) bool { return isPreamble(a) && a.Subject == "vector" }))
			assert.Contains(t, report.Stderr, "hipbuild-preamble.h")
			assert.Equal(t, 2, strings.Count(report.Stderr, "shortcut was refused"), "both passes of the source that warns")
			assert.Regexp(t, `"M_PI" redefined(?s:.*)In file included from`, report.Stderr)
			assert.Equal(t, "11 main.hip:9 4 1", p.MustExec(nvidiaOutput(p, "bin/app")).Stdout)
			short := outputDigests(t, p.Path("build/release/nvidia"))

			p.Replace("hipbuild.toml", `"-Wall"`, `"-Wall", "-include/dev/null"`)
			assert.NotContains(t, p.Build("-v").Stderr, "hipbuild-preamble.h")
			assert.Equal(t, outputDigests(t, p.Path("build/release/nvidia")), short)
		})
	}
}

func TestNVIDIAPreambleIsNeverStale(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, nvidiaStatefulSources)
	p.Remove("arch.hip")
	p.Build()
	p.Write("added.hip", "#include \"common.h\"\n")
	assert.Equal(t, []string{"added.hip ", "added.hip sm_80"}, whatRan(p.Build(), "preprocess", "compile", "front-end", "precompile"))

	// No source names this header, and no pass opened it after the preamble.
	p.Write("include/bits/stl_bvector.h", "#include_next <bits/stl_bvector.h>\n#define SHADOWED\n")
	p.Build()
	assert.Equal(t, "11 main.hip:9 4 1 shadowed", p.MustExec(nvidiaOutput(p, "bin/app")).Stdout)
}

func TestNVIDIAHeadersUnderASystemHeaderGetNoPreamble(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, nvidiaLaunchedKernel)
	p.Write("third/lib.h", "#include <vector>\n")
	for i := range 4 {
		p.Write(fmt.Sprint(i, ".hip"), "#include <lib.h>\n")
	}
	p.Replace("hipbuild.toml", `["main.hip"]`, `["?.hip"]`+"\nflags = ['-Ithird']")
	p.Replace("hipbuild.toml", "executable", "static")
	assert.Contains(t, p.Build("-v").Stderr, "hipbuild-preamble.h")
	p.Replace("hipbuild.toml", "'-Ithird'", "'-isystem', 'third'")
	report := p.Build("-v")
	assert.NotEmpty(t, report.Ran("preprocess"))
	assert.NotContains(t, report.Stderr, "hipbuild-preamble.h")
}
