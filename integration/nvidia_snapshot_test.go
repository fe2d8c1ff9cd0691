package integration

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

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
KEYS
host-flags = ["-Wall"]
-- include/common.h --
#ifndef STATEFUL_COMMON_H
#define STATEFUL_COMMON_H
#include <hip/hip_runtime.h>
#include <vector>
namespace { __device__ int table[2]; }
inline __device__ int warns() { int unused; return table[0]; }
inline const char *likeMarkers() { return R"(# 1 "a" 1

# 2 "b" 2
)"; }
#endif
-- include/unguarded.h --
+ __COUNTER__
-- main.hip --
#include "common.h"
#include <cstdio>
int early();
int main() {
  int count = 10
#include "unguarded.h"
#include "unguarded.h"
  ;
  printf("%d %s:%d %d %s", count, __FILE__, __LINE__, early(), likeMarkers());
#ifdef SHADOWED
  printf(" shadowed");
#endif
}
-- early.hip --
#define _GLIBCXX_ASSERTIONS
#include "common.h"
int early() { return std::vector<int>(3, 4)[1]; }
-- own.h --
// A licence.
#pragma once
#include "common.h"
struct Own { int field; };
-- own.hip --
#include "own.h"
namespace { __global__ void hidden(Own *p) { p->field = table[1] + __LINE__; } }
void own() { hidden<<<1, 1>>>(nullptr); }
-- arch.hip --
#include "common.h"
#if __CUDA_ARCH__ >= 800
#include <cuda_bf16.h>
#endif
__global__ void arch(float *p) { __shared__ float tile[4]; tile[threadIdx.x] = *p; *p = sinf(tile[1]) * M_PI; }
`

// forked lists the steps that started from a snapshot.
func forked(report testenv.Report) (steps []string) {
	for _, a := range report.Ran() {
		if a.Snapshot {
			steps = append(steps, a.Subject+" "+a.Arch)
		}
	}
	slices.Sort(steps)
	return steps
}

// sortedLines lets two builds' messages be compared, whatever order their sources finished in.
func sortedLines(output string) []string {
	return slices.DeleteFunc(slices.Sorted(strings.Lines(output)), func(line string) bool {
		return strings.HasPrefix(line, "[") || strings.HasPrefix(line, "Built in")
	})
}

// assertSameWithoutSnapshots builds a project again from an empty cache, and compares bytes and words.
func assertSameWithoutSnapshots(t *testing.T, p *testenv.Project, with testenv.Report, args ...string) {
	t.Helper()
	made := map[string]string{}
	for _, output := range with.Outputs {
		made[output.Path] = p.Read(strings.TrimPrefix(output.Path, p.Dir))
	}
	require.NotEmpty(t, made)
	plain := p.For(t)
	plain.Cache, plain.Env = p.Cache+"-plain", append(plain.Env, "HIPBUILD_SNAPSHOT_MEMORY=0")
	plain.Remove("build")
	without := plain.Build(args...)
	assert.Empty(t, forked(without))
	assert.Equal(t, sortedLines(without.Stderr), sortedLines(with.Stderr))
	for path, content := range made {
		assert.True(t, content == p.Read(strings.TrimPrefix(path, p.Dir)), "%s differs", path)
	}
}

func TestNVIDIASnapshotsChangeNoByteAndNoWarning(t *testing.T) {
	t.Parallel()
	for major, keys := range map[int]string{12: "rdc = true\nlto = true", 13: `flags = ["-g", "-lineinfo"]`} {
		t.Run(fmt.Sprint("cuda", major), func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, strings.Replace(nvidiaStatefulSources, "KEYS", keys, 1), testenv.CUDA(major))
			report := p.Build()
			assert.Len(t, forked(report), 4*4, "cudafe++, cicc and the two runs of the preprocessor, for each source")
			assert.Contains(t, report.Stderr, `"unused" was declared but never referenced`)
			assert.Equal(t, "11 main.hip:9 4 # 1 \"a\" 1\n\n# 2 \"b\" 2\n", p.MustExec(nvidiaOutput(p, "bin/app")).Stdout)
			assertSameWithoutSnapshots(t, p, report)

			// No source names this header.
			p.Write("include/bits/stl_bvector.h", "#include_next <bits/stl_bvector.h>\n#define SHADOWED\n")
			p.Remove("arch.hip")
			p.Remove("own.hip")
			p.Build()
			assert.Contains(t, p.MustExec(nvidiaOutput(p, "bin/app")).Stdout, "shadowed")
		})
	}
}

// A fork reads the source as a header, which must not show.
func TestNVIDIAPreprocessorForksOnlyWhereTheTextIsTheSame(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- lib/common.h --
#pragma once
#include <moving.h>
#include "beside.h"
-- lib/beside.h --
const char *beside = __FILE__;
-- v1/include/moving.h --
int first;
-- v2/include/moving.h --
int second;
-- once.h --
#pragma once
#include <lib/common.h>
int once;
-- copy.h --
#pragma once
#include <lib/common.h>
int once;
-- a.cu --
#include <lib/common.h>
-- b.cu --
#include <lib/common.h>
int level = __INCLUDE_LEVEL__;
-- c.cu --
#include <lib/common.h>
#pragma once
-- d.cu --
#include "once.h"
#include "copy.h"
`, testenv.CUDA(12))
	now := time.Now().Add(-time.Minute)
	for _, name := range []string{"once.h", "copy.h"} {
		require.NoError(t, os.Chtimes(p.Path(name), now, now))
	}
	// GCC opens a system header by its real path if that is the shorter.
	require.NoError(t, os.Symlink("v1", p.Path("current-version")))
	compile := func(source string) (words string) { // the audit compares each fork's text with a plain run's
		return p.MustRun("launch", "--audit", testenv.CUDATool(t, 12, "nvcc"), "-arch=sm_80", "-I", p.Dir, "-isystem", p.Path("current-version/include"), "-c", source, "-o", "out.o").Stderr
	}
	compile("a.cu")
	assert.Contains(t, p.Read("out.o"), "first")
	assert.Contains(t, p.MustRun("snapshots", "list").Stdout, "the preprocessor for sm_80, in ., after #include <lib/common.h>")
	assert.Empty(t, compile("b.cu")+compile("d.cu"))
	assert.Contains(t, compile("c.cu"), "#pragma once in main file")
	require.NoError(t, errors.Join(os.Remove(p.Path("current-version")), os.Symlink("v2", p.Path("current-version"))))
	compile("a.cu")
	assert.Contains(t, p.Read("out.o"), "second")
}

func TestCiccPausesBeforeAHeaderNeedsTheModulesID(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- hipbuild.toml --
project.gpus = ["sm_80"]
target.app = {kind = "executable", sources = ["*.cu"]}
-- common.h --
template <class T> struct Box { T held; };
static int named() { struct Key { int k; }; static Box<Key> box; return box.held.k; }
template <class T> __global__ void kernel(T *p) { *p = 1; }
-- main.cu --
#include "common.h"
int main() { if (named()) kernel<int><<<1, 1>>>(nullptr); }
-- other.cu --
#include "common.h"
namespace { struct Own { __device__ Own(int) {} }; }
void other() { if (named()) kernel<Own><<<1, 1>>>(nullptr); }
`, testenv.CUDA(12))
	report := p.Build()
	assert.Len(t, forked(report), 2*4)
	assertSameWithoutSnapshots(t, p, report)
}

func TestNVIDIASharedHeadersKeepTheirPragmasAndAssembledFiles(t *testing.T) {
	t.Parallel()
	const rest = `
struct Packed { char c; int i; };
extern "C" const char blob;
int main() { printf("%zu %c", sizeof(Packed), blob); }
`
	const header = `asm(".data\nblob: .incbin \"blob.txt\"\n.text");` + "\n#pragma pack(1)\n"
	for name, files := range map[string]map[string]string{
		"named like a standard header": {
			"main.hip":     "#include <stdio.h>\n#include \"util/stdio.h\"" + rest,
			"util/stdio.h": header,
		},
		"reached from a standard header": {
			"main.hip": "#include <stdio.h>" + rest,
			"include/bits/types/cookie_io_functions_t.h": "#include_next <bits/types/cookie_io_functions_t.h>\n" + header,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			files["hipbuild.toml"] = `
[project]
name = "packed"
gpus = ["sm_80"]
[target.app]
kind = "executable"
sources = ["*.hip"]
includes = ["include"]
`
			files["blob.txt"], files["include/unused.h"] = "a", ""
			p := testenv.FromMap(t, files)
			p.Build()
			assert.Equal(t, "5 a", p.MustExec(nvidiaOutput(p, "bin/app")).Stdout)

			p.Write("blob.txt", "b")
			p.Build()
			assert.Equal(t, "5 b", p.MustExec(nvidiaOutput(p, "bin/app")).Stdout)
		})
	}
}
