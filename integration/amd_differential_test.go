package integration

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// flagSensitiveKernel has what flags act on: products to fuse, a division, loops to unroll, atomics and shared memory.
const flagSensitiveKernel = `
-- kernel.hip --
#include "lean.h"
template <class T> __device__ T poly(T x, const T *c, int n) {
  T sum = 0;
  for (int i = 0; i < n; i++) { T product = sum * x; sum = product + c[i]; }
  return sum;
}
__device__ float scale = 3;
static __global__ void smooth(float *out, const float *in, const double *c, int n) {
  __shared__ float tile[256];
  int i = __builtin_amdgcn_workitem_id_x();
  tile[i] = in[i] * scale + in[i + 1] / in[i + 2];
  __builtin_amdgcn_s_barrier();
  float sum = 0;
  for (int k = 0; k < 16; k++) sum += tile[(i + k) % 256] * in[k];
  __hip_atomic_fetch_add(out, sum + float(poly<double>(sum, c, n)) + poly(sum, in, 5), __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
int main(int argc, char **) { if (argc > 1) smooth<<<1, 256>>>(0, 0, 0, argc); }
`

func TestAMDCodeEqualsStockAcrossFlags(t *testing.T) {
	t.Parallel()
	flagSets := []string{
		`"-O0"`, `"-O1", "-g"`, `"-O2", "-ffp-contract=off"`, `"-ffp-contract=fast"`, `"-ffp-contract=on", "-munsafe-fp-atomics"`,
		`"-ffast-math"`, `"-Os", "-mllvm", "-unroll-threshold=0"`,
	}
	onBothClangs(t, func(t *testing.T, clang testenv.Option) {
		manifest, outputs := "[project]\nname = 'flags'\ngpus = ['gfx90a:xnack+', 'gfx90a:xnack-']\n", []string{}
		for i, flags := range flagSets {
			for _, rdc := range []bool{false, true} {
				name := fmt.Sprintf("p%d-%t", i, rdc)
				manifest += fmt.Sprintf("[target.%s]\nkind = 'executable'\nsources = ['kernel.hip']\nrdc = %t\nflags = [%s]\n%s", name, rdc, flags, leanFlags)
				outputs = append(outputs, "bin/"+name)
			}
		}
		p := testenv.New(t, leanHIP+flagSensitiveKernel+"-- hipbuild.toml --\n"+manifest, clang)
		split := assertStockCode(t, p, outputs...)
		assert.Len(t, split.Ran("front-end"), 2*len(outputs), "every flag survives the split")

		code := func(name string) testenv.Code { return testenv.MachineCode(t, p.Path("build/release/amd/bin", name)) }
		assert.NotEqual(t, code("p2-false"), code("p3-false"), "the kernel must be one that contraction changes")
	})
}

func TestAMDFlagNotKnownToSurviveKeepsItsPassWhole(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, leanHIP+flagSensitiveKernel+`
-- hipbuild.toml --
[project]
name = "odd"
gpus = ["gfx90a"]
[target.app]
kind = "executable"
sources = ["kernel.hip"]
flags = ["-fno-unroll-loops"]
`+leanFlags)
	split := assertStockCode(t, p, "bin/app")
	assert.Empty(t, split.Ran("front-end"))
	assert.Contains(t, whatRan(split, "compile"), "kernel.hip gfx90a")
	assert.Equal(t, 1, split.Counts.WholePasses)
	assert.Contains(t, split.Stderr, "device passes with -fno-unroll-loops are not split")
	assert.Regexp(t, `whole pass: -fno-unroll-loops +1`, p.MustRun("cache", "stats").Stdout)
}

// editable is a project with RDC and plain targets, which share a header.
const editable = leanHIP + `
-- hipbuild.toml --
[project]
name = "editable"
gpus = ["gfx90a", "gfx1100"]
[target.parts]
kind = "static"
sources = ["parts/*.hip"]
public-includes = [".", "first", "second"]
rdc = true
lto = true
` + leanFlags + `
[target.plain]
kind = "shared"
sources = ["plain.hip"]
includes = ["first", "second"]
` + leanFlags + `
[target.app]
kind = "executable"
sources = ["main.hip"]
deps = ["parts", "plain"]
` + leanFlags + `
-- second/factor.h --
#define FACTOR 2
-- second/mi200.h --
#define BIAS 10
-- common.h --
#include "lean.h"
#include <factor.h>
#ifdef __gfx90a__
#include <mi200.h>
#else
#define BIAS 20
#endif
__device__ int step(int);
-- parts/step.hip --
#include "common.h"
__device__ int step(int x) { return x * FACTOR + 100; }
-- plain.hip --
#include "common.h"
__global__ void plain(int *p) { *p = *p * FACTOR + BIAS + 200; }
-- main.hip --
#include "common.h"
static __global__ void run(int *p) { *p = step(*p) + BIAS + 300; }
int main(int argc, char **) {
  if (argc > 1) run<<<1, 1>>>(0);
  printf("host %d\n", 400 + FACTOR);
}
`

func TestAMDIncrementalBuildsEqualCleanOnes(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(2, 19))
	p := testenv.New(t, editable)
	original := map[string]string{}
	for _, name := range []string{"hipbuild.toml", "lean.h", "common.h", "second/factor.h", "second/mi200.h", "parts/step.hip", "plain.hip", "main.hip"} {
		original[name] = p.Read(name)
	}
	state := maps.Clone(original)
	// Few values, so that edits also return to states that the cache has seen.
	number := func() string { return fmt.Sprint(500 + random.IntN(3)) }
	replace := func(name, old, with string) { state[name] = strings.Replace(original[name], old, with, 1) }
	toggle := func(name, content string) {
		if _, exists := state[name]; exists {
			delete(state, name)
			p.Remove(name)
		} else {
			state[name] = content
		}
	}
	edits := []func(){
		func() { replace("second/factor.h", "2", number()) },
		func() { replace("second/mi200.h", "10", number()) },
		func() { replace("parts/step.hip", "100", number()) },
		func() { replace("plain.hip", "200", number()) },
		func() { replace("main.hip", []string{"300", "400"}[random.IntN(2)], number()) },
		func() {
			replace("hipbuild.toml", "lto = true", []string{"lto = false", "lto = true\ndefines = ['A']"}[random.IntN(2)])
		},
		func() { toggle("first/factor.h", "#define FACTOR "+number()) },
		func() { toggle("parts/common.h", "#include <lean.h>\n#define FACTOR "+number()) },
		func() {
			toggle("parts/more.hip", "#include <lean.h>\n__global__ void more(int *p) { *p = "+number()+"; }")
		},
	}
	p.Build()
	for round := range 5 {
		for range 3 {
			edits[random.IntN(len(edits))]()
			for name, content := range state {
				p.Write(name, content)
			}
			p.Build()
		}
		clean := testenv.FromMap(t, state)
		clean.Build()
		for _, output := range []string{amdApp, "build/release/amd/lib/libplain.so"} {
			require.Equal(t, testenv.MachineCode(t, clean.Path(output)), testenv.MachineCode(t, p.Path(output)), "round %d", round)
		}
		require.Equal(t, clean.MustExec(clean.Path(amdApp)).Stdout, p.MustExec(p.Path(amdApp)).Stdout, "round %d", round)
	}
}

func TestAMDCleanBuildsGiveTheSameBytesInAnyFolder(t *testing.T) {
	t.Parallel()
	onBothClangs(t, func(t *testing.T, clang testenv.Option) {
		one := testenv.New(t, editable, clang)
		other := testenv.New(t, editable, clang, testenv.Folder("else where"))
		for _, profile := range []string{"release", "debug"} {
			one.Build("--profile", profile)
			other.Build("--profile", profile, "-j", "1", "--build-dir", "out")
			assert.Equal(t, outputDigests(t, one.Path("build", profile, "amd")), outputDigests(t, other.Path("out", profile, "amd")), profile)
		}
	})
}

func TestAMDWorkIsCutOffWhereNothingChanged(t *testing.T) {
	t.Parallel()
	onBothClangs(t, func(t *testing.T, clang testenv.Option) {
		p := testenv.New(t, editable, clang)
		p.Build()

		p.Replace("main.hip", "400", "\n// a comment that moves lines\n401")
		edited := p.Build()
		assert.Equal(t, []string{"main.hip ", "main.hip gfx1100", "main.hip gfx90a"}, whatRan(edited, "front-end", "compile"))
		assert.Empty(t, edited.Ran("back-end", "device-link"))
		assert.Equal(t, "host 403\n", p.MustExec(p.Path(amdApp)).Stdout)

		p.Replace("second/mi200.h", "10", "11")
		for _, action := range p.Build().Ran("front-end", "back-end", "compile", "device-link") {
			assert.Equal(t, "gfx90a", action.Arch, action)
		}

		added := p.Build("--gpus", "gfx90a,gfx908,gfx1100").Ran("front-end", "back-end", "compile", "device-link")
		assert.True(t, slices.ContainsFunc(added, func(a testenv.Action) bool { return a.Kind == "device-link" }))
		for _, action := range added {
			assert.Equal(t, "gfx908", action.Arch, action)
		}
	})
}

func TestAMDArchDefinesReachOneDevicePass(t *testing.T) {
	t.Parallel()
	onBothClangs(t, func(t *testing.T, clang testenv.Option) {
		p := testenv.New(t, leanHIP+`
-- hipbuild.toml --
[project]
name = "perarch"
gpus = ["gfx90a:xnack-", "gfx1100"]
[target.app]
kind = "executable"
sources = ["main.hip"]
rdc = true
host-flags = ["-DON_HOST"]
`+leanFlags+`
[target.app.when.gfx90a]
device-defines = ["MFMA"]
device-flags = ["-D", "ALSO"]
-- main.hip --
#include "lean.h"
#if defined(__gfx90a__) != (defined(MFMA) && defined(ALSO)) || defined(__HIP_DEVICE_COMPILE__) == defined(ON_HOST)
#error a flag reached the wrong pass
#endif
static __global__ void kernel(int *p) { *p = 1; }
int main(int argc, char **) { if (argc > 1) kernel<<<1, 1>>>(0); }
`, clang)
		// The link's own check finds the static kernel under one name in every pass.
		assertStockCode(t, p, "bin/app")
	})
}

func TestAMDHostCodeIsTheStockDriversUnderEachFlag(t *testing.T) {
	t.Parallel()
	onBothClangs(t, func(t *testing.T, clang testenv.Option) {
		flagSets := []string{
			`"-fstack-protector-strong", "-fstack-clash-protection", "-fcf-protection=full", "-fno-plt"`,
			`"-march=x86-64-v3", "-ffunction-sections", "-fvisibility=hidden", "-ftls-model=initial-exec"`,
			`"-march=x86-64-v3", "-ffast-math"`, `"-ffast-math", "-fno-omit-frame-pointer"`,
		}
		manifest := "[project]\nname = 'host'\ngpus = ['gfx90a']\n"
		for i, flags := range flagSets {
			manifest += fmt.Sprintf("[target.p%d]\nkind = 'shared'\nsources = ['kernel.hip']\nhost-flags = [%s]\n%s", i, flags, leanFlags)
		}
		p := testenv.New(t, leanHIP+flagSensitiveKernel+`
thread_local float total;
struct Guard { ~Guard(); };
float host(const float *a, int n) {
  Guard guard;
  char line[9000];
  for (int i = 0; i < n; i++) total += a[i] * a[i + 1] + __builtin_sqrtf(a[i]);
  if (total < 0) throw printf("%p", line);
  return total;
}
-- hipbuild.toml --
`+manifest, clang)
		assert.Len(t, forked(p.Build()), 2*len(flagSets))
		p.Build("--stock", "--build-dir", "stock")
		for i := range flagSets {
			code := func(dir string) string {
				listing := p.MustExec("objdump", "-d", "--no-show-raw-insn", "--disassemble=_Z4hostPKfi", fmt.Sprintf("%s/release/amd/lib/libp%d.so", dir, i)).Stdout
				_, listing, _ = strings.Cut(listing, "<_Z4hostPKfi>:")
				return regexp.MustCompile(`(?m)^ *[0-9a-f]+:|-?0x[0-9a-f]+\(%rip\)|\b[0-9a-f]+ <.*`).ReplaceAllString(listing, "")
			}
			require.Contains(t, code("stock"), "addss")
			assert.Equal(t, code("stock"), code("build"), flagSets[i])
		}
	})
}
