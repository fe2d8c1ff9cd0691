package integration

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// sharingTraps holds the sources that a precompiled header would break. Each
// has a kernel whose code shows the fault, or stops at an #error.
const sharingTraps = `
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
__global__ void NAME(int *p) { p[0] = __COUNTER__; p[1] = sizeof(__FILE__) + __LINE__; }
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

const lateStarters = `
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
#error an include under #if was read
#endif
`

const trapsManifest = `
-- hipbuild.toml --
[project]
name = "traps"
gpus = ["gfx90a"]
[target.app]
kind = "executable"
sources = ["*.hip"]
`

func TestSnapshotsLeaveTheCodeAlone(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		clang           int
		settings, extra string
	}{
		{19, "", lateStarters},
		{19, "rdc = true\nflags = ['-O2', '-ffast-math', '-g', '-UNDEBUG', '-Werror']", ""},
		{22, "rdc = true\nlto = true", ""},
		{19, "flags = ['-O0', '-UNDEBUG', '-g']", ""},
	} {
		t.Run(fmt.Sprint(c.clang, c.settings), func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, sharingTraps+c.extra+trapsManifest+c.settings, testenv.Clang(c.clang), testenv.Env("HIPBUILD_LOG=info"))
			report := assertStockCode(t, p, "bin/app")
			assert.NotContains(t, report.Stderr, "refused")
			assert.Subset(t, forked(report), []string{"variables.hip ", "variables.hip gfx90a", "unguarded.hip gfx90a", "math.hip gfx90a"})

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
	p = testenv.New(t, trapsManifest+fmt.Sprintf("includes = ['own', %q]\n", runtime.Dir)+leanFlags)
	p.Env = append(p.Env, "XDG_RUNTIME_DIR="+p.Path("..")) // its snapshots alone
	for _, name := range []string{"a", "b"} {
		p.Write(name+".hip", "#include <hip/hip_runtime.h>\n__global__ void "+name+"(int *p) { *p = VALUE; }\n")
	}
	p.Write("main.hip", "#include <hip/hip_runtime.h>\nint main() { printf(\"%d\", VALUE); }\n")
	return p, runtime
}

func TestSnapshotIsDroppedWhenWhatItReadOrLookedForChanges(t *testing.T) {
	t.Parallel()
	p, runtime := withOwnRuntimeHeader(t, "#if defined OTHER\n#define VALUE 5\n#elif __has_include(<late/new.h>)\n#define VALUE 7\n#else\n#define VALUE 1\n#endif\n#warning from the prefix\n")
	prints := func(want string) testenv.Report {
		t.Helper()
		report := p.Build()
		require.Equal(t, want, p.MustExec(p.Path(amdApp)).Stdout)
		return report
	}
	assert.Contains(t, prints("1").Stderr, "from the prefix")

	p.Write("c.hip", "#include <hip/hip_runtime.h>\n")
	added := prints("1")
	assert.Equal(t, []string{"c.hip ", "c.hip gfx90a"}, whatRan(added, "front-end", "compile", "precompile"))
	assert.Equal(t, []string{"c.hip ", "c.hip gfx90a"}, forked(added))
	assert.Contains(t, added.Stderr, "from the prefix")

	runtime.Replace("hip/hip_runtime.h", "VALUE 1", "VALUE 2")
	prints("2")
	p.Write("own/late/new.h", "")
	prints("7")
	p.Remove("own/late/new.h")
	prints("2")
	p.Write("hipbuild.toml", p.Read("hipbuild.toml")+"defines = ['OTHER']\n")
	prints("5")
	p.Write("own/lean.h", runtime.Read("lean.h")+"#undef OTHER\n")
	prints("2")
}

// Each source reaches shared.h in its own way, and has warnings, places and static symbols on both sides of it.
const ownStarts = leanHIP + `
-- hipbuild.toml --
[project]
name = "starts"
gpus = ["gfx90a"]
[target.parts]
kind = "static"
sources = ["DIR*.hip"]
includes = [".", "include"]
flags = ["-Wall", "-g"]
rdc = true
` + leanFlags + `
-- include/shared.h --
#pragma once
#include <lean.h>
static __device__ int table[WIDTH];
inline __device__ const char *where() { int unused; return __FILE__; }
struct Early { Early(); };
static Early early;
-- include/deep/guarded.h --
/* A licence,
   on two lines. */
#ifndef DEEP_GUARDED_H
#define DEEP_GUARDED_H
#include <shared.h> // for the table
inline int guarded() { int unused; return __LINE__; }
#endif
-- DIRunguarded.h --
#include <deep/guarded.h>
int unguarded();
`

const ownBody = `static Early late;
static __global__ void k(const char **p) { int idle; asm volatile("s_nop 0"); p[table[__LINE__]] = where(); p[1] = __BASE_FILE__; }
void *NAME() { return table[0] ? (void *)k : (void *)__FILE__; }
`

func TestSnapshotsChangeNoByteAndNoWarning(t *testing.T) {
	t.Parallel()
	starts := map[string]string{
		"direct":     "#define WIDTH 9\n#include <shared.h>\n",
		"guarded":    "// A licence.\n\n#define WIDTH \\\n9\n#include \"deep/guarded.h\"\n#include <deep/guarded.h>\n",
		"twice":      "#define WIDTH 9\n#include \"unguarded.h\"\n#include \"unguarded.h\"\n",
		"from \"x é": "\xef\xbb\xbf#define WIDTH 9\r\n  #  include <shared.h>\r\n",
	}
	for name, c := range map[string]struct {
		dir       string
		toolchain testenv.Option
	}{"at the top": {"", testenv.Clang(19)}, "in a folder": {"src dir/", testenv.Clang(22)}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, strings.ReplaceAll(ownStarts, "DIR", c.dir), c.toolchain, testenv.Env("XDG_RUNTIME_DIR="+t.TempDir()))
			for name, start := range starts {
				p.Write(c.dir+name+".hip", start+strings.Replace(ownBody, "NAME", name[:4], 1))
			}
			report := p.Build()
			assert.Len(t, forked(report), 2*len(starts))
			require.Len(t, pausedOf(t, p), 2)
			assert.Contains(t, pausedOf(t, p)[0].Description, "after #include <shared.h>")
			assert.Contains(t, report.Stderr, "In file included from include/deep/guarded.h:5:")
			assertSameWithoutSnapshots(t, p, report)
		})
	}
}

func TestBackEndsThatNeedTheSourceForkToo(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, leanHIP+trapsManifest+leanFlags+"flags = ['-ffast-math']\n", testenv.Clang(22))
	for _, name := range []string{"main", "other"} {
		p.Write(name+".hip", `#include "lean.h"
static __device__ float scale;
static __global__ void k(float *p, int n) {
#pragma clang loop vectorize(enable)
  while (p[n] > 0) n = p[n] * p[1] + scale;
  p[0] = n;
}
void *uses_`+name+`[] = {&scale, (void *)k};
int `+name+`() { return 0; }
`)
	}
	report := p.Build()
	assert.Equal(t, []string{"main.hip ", "main.hip gfx90a", "main.hip gfx90a", "other.hip ", "other.hip gfx90a", "other.hip gfx90a"}, forked(report))
	assert.Contains(t, report.Stderr, "other.hip:3:24: warning: loop not vectorized")
	assertSameWithoutSnapshots(t, p, report)
}

func TestABackEndDoesNotForkWhereAFlagReadsTheClock(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, "-- a.hip --\n#include \"a.h\"\n-- a.h --\n__attribute__((device)) char stamp[] = STAMP;\n")
	stamp := func() string {
		p.MustRun(append([]string{"launch"}, launchBareClang(t, "gfx90a", "-ffast-math", "-DSTAMP=__TIME__", "-c", "a.hip")...)...)
		return regexp.MustCompile(`\d\d:\d\d:\d\d`).FindString(p.Read("a.o"))
	}
	first := stamp()
	time.Sleep(time.Second)
	assert.NotEqual(t, first, stamp())
}

// In each case a fork would read the source otherwise than the compiler does.
func TestSourcesThatASnapshotWouldMisreadGetNone(t *testing.T) {
	t.Parallel()
	const guarded = "#ifndef OWN_H\n#define OWN_H\n#include \"shared.h\"\nconstexpr int own = 3;\n#endif\n"
	for name, c := range map[string]struct{ own, shared, want string }{
		"a test of its guard": {guarded, "#ifdef OWN_H\n#define VALUE 1\n#else\n#define VALUE 2\n#endif\n", "1"},
		"a circle":            {"#pragma once\n#include \"shared.h\"\n#define OWN 1\n", "#define NAME \"own.h\"\n#include NAME\n#ifdef OWN\n#define VALUE 2\n#else\n#define VALUE 1\n#endif\n", "1"},
		"the include level":   {guarded, "constexpr int level = __INCLUDE_LEVEL__;\n#define VALUE level\n", "2"},
		"the base file":       {guarded, "constexpr int size = sizeof __BASE_FILE__;\n#define VALUE size\n", "9"},
		"the clock":           {guarded, "constexpr int size = sizeof __TIME__;\n#define VALUE size\n", "9"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, leanHIP+trapsManifest+leanFlags, testenv.SharedCache())
			p.Write("own.h", c.own)
			p.Write("shared.h", "#pragma once\n#include \"lean.h\"\n"+c.shared)
			p.Write("main.hip", "#include \"own.h\"\nint main() { printf(\"%d\", VALUE); }\n")
			p.Write("other.hip", "#include \"shared.h\"\n")
			assert.NotContains(t, forked(p.Build()), "main.hip ")
			assert.Equal(t, c.want, p.MustExec(p.Path(amdApp)).Stdout)
		})
	}
}

// As above, where the cause lies in the directives that two sources share, or after them.
func TestDirectivesThatWouldMeanSomethingElseAreNotShared(t *testing.T) {
	t.Parallel()
	const choice = "\n#define VALUE 1\n#else\n#define VALUE 2\n#endif\n"
	const shared, own = "#include \"shared.h\"\n", "#include \"own.h\"\n"
	for name, files := range map[string]map[string]string{
		"the include level": {"main.hip": "#if __INCLUDE_LEVEL__ == 0" + choice},
		"a guard's value": {
			"main.hip": own, "other.hip": "#if OWN_H > 2" + choice,
			"own.h": "#ifndef OWN_H\n#define OWN_H 3\n#if OWN_H > 2" + choice + "int own;\n#endif\n",
		},
		"a header that is read again": {
			"main.hip": own + "#undef OWN_H\n#undef SEEN\n" + own + "#ifdef SEEN" + choice, "other.hip": "#define SEEN\n",
			"own.h": "#ifndef OWN_H\n#define OWN_H\n#define SEEN\nint own();\n#endif\n",
		},
		"a second include that is not idle": {
			"main.hip": own + "#undef OWN_H\n#undef SEEN\n" + own + shared, "other.hip": own + "#undef OWN_H\n#undef SEEN\n" + shared,
			"own.h": "#ifndef OWN_H\n#define OWN_H\nint own();\n#define SEEN\n#endif\n", "shared.h": "int shared();\n#ifdef SEEN" + choice,
		},
		"a guard that is popped": {
			"main.hip": "#include \"push.h\"\n" + own + "#include \"pop.h\"\n" + own + shared, "other.hip": "#include \"push.h\"\n" + own + "#include \"pop.h\"\n" + shared,
			"push.h": "#pragma push_macro(\"OWN_H\")\n", "pop.h": "#pragma pop_macro(\"OWN_H\")\n#undef SEEN\n",
			"own.h": "#ifndef OWN_H\n#define OWN_H\nint own();\n#define SEEN\n#endif\n", "shared.h": "int shared();\n#ifdef SEEN" + choice,
		},
		"a wide circle": {
			"main.hip": own, "other.hip": shared, "own.h": "#pragma once\n#include \"between.h\"\n#define OWN\n", "between.h": shared,
			"shared.h": "#pragma once\nint shared();\n" + own + "#ifndef OWN" + choice,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, leanHIP+trapsManifest+leanFlags, testenv.SharedCache())
			for name, text := range files {
				p.Write(name, text)
			}
			p.Write("main.hip", files["main.hip"]+"#include \"lean.h\"\nint main() { printf(\"%d\", VALUE); }\n")
			p.Build()
			assert.Equal(t, "1", p.MustExec(p.Path(amdApp)).Stdout)
		})
	}
}

func TestCallsThatAnAttributeForbidsAreReported(t *testing.T) {
	t.Parallel()
	onBothClangs(t, func(t *testing.T, clang testenv.Option) {
		p := testenv.New(t, leanHIP+trapsManifest+leanFlags+`
-- main.hip --
#include "lean.h"
__attribute__((error("never"))) int getchar() asm("getchar");
int main() { if (int zero = 0) return getchar(); }
`, clang)
		assert.NotContains(t, p.Build().Stderr, "never", "the optimiser removes the call")
		p.Replace("main.hip", "zero = 0", "one = 1")
		assert.Contains(t, p.TryBuild().Stderr, "main.hip:3:38: error: call to")
		p.Replace("main.hip", "error", "warning")
		assert.Contains(t, p.Build().Stderr, "main.hip:3:38: warning: call to")
	})
}

func TestCutOffHoldsWithAssemblyAndFastMaths(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"-O3", "-ffast-math", "-ffp-contract=fast"} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, leanHIP+trapsManifest+leanFlags+"flags = ['"+flag+"']"+`
-- main.hip --
#include "lean.h"
__global__ void k(float *p) {
#pragma clang fp contract(off)
  asm volatile("s_nop 1");
  p[0] = p[1] * p[2] + p[3];
}
int main() {}
`, testenv.SharedCache())
			assert.Zero(t, assertStockCode(t, p, "bin/app").Counts.WholePasses)
			p.Replace("lean.h", "struct dim3", "int declared(int);\nstruct dim3")
			assert.Empty(t, p.Build().Ran("back-end", "link"))
			p.Replace("main.hip", "p[3]", "p[4]")
			assert.NotEmpty(t, assertStockCode(t, p, "bin/app").Ran("back-end"))
		})
	}
}

func TestErrorThatOnlyDeviceCodeRaisesSurvivesASnapshot(t *testing.T) {
	t.Parallel()
	p, _ := withOwnRuntimeHeader(t, "#define VALUE 1\n")
	p.Write("throws.h", "#pragma once\n#include <hip/hip_runtime.h>\ninline __host__ __device__ int checked(int x) { if (x) throw x; return x; }\n")
	p.Write("a.hip", "#include \"throws.h\"\n__global__ void a(int *p) { *p = checked(*p); }\n")
	failed := p.TryBuild("--gpus", "gfx90a,gfx908")
	assert.Equal(t, 1, failed.Exit)
	assert.Equal(t, 1, strings.Count(failed.Stderr, "cannot use 'throw'"), failed.Stderr)
	assert.Regexp(t, `a\.hip.*gfx908.*gfx90a`, failed.Stderr)
}
