package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// ranIn lists the sources of which a build compiled anything, and each such action as "SOURCE KIND ARCH STEP".
func ranIn(report testenv.Report) (sources, actions []string) {
	for _, a := range report.Ran("preprocess", "front-end", "back-end", "compile", "device-link", "whole-driver") {
		name := filepath.Base(a.Subject)
		sources, actions = append(sources, name), append(actions, strings.Join(strings.Fields(name+" "+a.Kind+" "+a.Arch+" "+a.Step), " "))
	}
	return slices.Compact(slices.Sorted(slices.Values(sources))), actions
}

const checkoutHostFiles = `
-- hipbuild.toml --
project.gpus = "gfx90a"
[cmake]
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.25)
project(x CXX)
configure_file(config.h.in config.h)
configure_file(spelled.h.in spelled.h)
include_directories(include ${CMAKE_BINARY_DIR})
add_compile_options(-Wall)
add_executable(x main.cpp plain.cpp file.cpp length.cpp builtin.cpp lambda.cpp macro.cpp spelled.cpp debug.cpp mapped.cpp above.cpp)
cmake_path(GET CMAKE_SOURCE_DIR PARENT_PATH above)
set_source_files_properties(macro.cpp PROPERTIES COMPILE_DEFINITIONS "DIR=\"${CMAKE_SOURCE_DIR}\"")
set_source_files_properties(debug.cpp PROPERTIES COMPILE_OPTIONS "-g;-gz")
set_source_files_properties(mapped.cpp PROPERTIES COMPILE_OPTIONS "-g;-ffile-prefix-map=${CMAKE_SOURCE_DIR}=.")
set_source_files_properties(above.cpp PROPERTIES COMPILE_OPTIONS "-ffile-prefix-map=${above}=.")
-- config.h.in --
#define ONE 1
-- spelled.h.in --
#include "@CMAKE_SOURCE_DIR@/include/two.h"
-- include/two.h --
inline int two() { int unused; return 2; }
-- main.cpp --
#include <stdio.h>
extern const char *file, *mapped, *above;
extern int plain(), length, builtin, lambda, macro, spelled;
int main() { printf("%d %s %s %s %d %d %d %d %d\n", plain(), file, mapped, above, length, builtin, lambda, macro, spelled); }
-- plain.cpp --
#include <assert.h>
#include "config.h"
#include "two.h"
int plain() { assert(two()); return ONE + two(); }
-- file.cpp --
const char *file = __FILE__;
-- length.cpp --
#define JOIN(a, b) a##b
int length = sizeof(JOIN(__FI, LE__));
-- builtin.cpp --
constexpr int count(const char *text) { return *text ? 1 + count(text + 1) : 0; }
constexpr int counted = count(__builtin_FILE());
int builtin = counted;
-- lambda.cpp --
template <class T> int named(T) { return sizeof(__PRETTY_FUNCTION__); }
int lambda = named([] {});
-- macro.cpp --
int macro = sizeof(DIR);
-- spelled.cpp --
#include "spelled.h"
int spelled = two();
-- debug.cpp --
int debug;
-- mapped.cpp --
const char *mapped = __FILE__;
-- above.cpp --
const char *above = __FILE__;
`

func TestAnotherCheckoutHitsUnlessTheFolderReachesTheResult(t *testing.T) {
	t.Parallel()
	for name, table := range map[string]string{"clang": "[cmake]", "gcc": "[cmake]\noptions = ['-DCMAKE_CXX_COMPILER=g++']"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			archive := strings.Replace(checkoutHostFiles, "[cmake]", table, 1)
			makefiles := testenv.Env("CMAKE_GENERATOR=Unix Makefiles") // which keep the depfiles
			first := testenv.New(t, archive, makefiles)
			second := testenv.New(t, archive, makefiles, testenv.CacheOf(first), testenv.Folder("a-longer-náme"))
			first.Build()
			report := second.Build()
			ran, _ := ranIn(report)
			assert.Equal(t, []string{"above.cpp", "builtin.cpp", "debug.cpp", "file.cpp", "lambda.cpp", "length.cpp", "macro.cpp", "spelled.cpp"}, ran)
			printed := second.MustRun("run", "x").Stdout

			const tree = "build/cmake/amd-release"
			deps := second.Read(tree + "/CMakeFiles/x.dir/plain.cpp.o.d")
			assert.Contains(t, deps, second.Path("include/two.h"))
			assert.Contains(t, deps, second.Path(tree, "config.h"))
			assert.NotContains(t, deps, first.Dir)

			second.Remove(tree + "/CMakeFiles/x.dir/plain.cpp.o")
			said := second.MustRun("build").Stderr
			assert.Contains(t, said, second.Path("include/two.h:1:"))
			assert.NotContains(t, said, first.Dir)

			assert.Equal(t, second.MustRun("run", "--stock", "x").Stdout, printed)
			second.Replace("include/two.h", "return 2", "return 3")
			assert.True(t, strings.HasPrefix(second.MustRun("run", "x").Stdout, "4 "))
		})
	}
}

const checkoutGPUFiles = `
-- hipbuild.toml --
project.gpus = "GPU"
[cmake]
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.25)
project(x CXX LANGUAGE)
add_executable(x main.cpp plain.cu asserts.cu length.cu)
set_source_files_properties(plain.cu asserts.cu length.cu PROPERTIES LANGUAGE LANGUAGE_)
target_include_directories(x PRIVATE include)
-- include/gpu.h --
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
void fail(const char *file);
struct Checked { int check(int n) { if (n) fail(__FILE__); return n; } };
-- plain.cu --
#ifdef __HIP__
#include <hip/hip_runtime.h>
#endif
namespace { __device__ int hidden; }
extern "C" __global__ void plain(int *x) { *x = hidden++; }
-- asserts.cu --
#include "gpu.h"
extern "C" __global__ void large(float *x) {
#pragma unroll
  for (int i = 0; i < 600; i++) x[i * 3] = x[i * 7] * x[i + 1] + i;
}
void asserts() { Checked().check(1); fail(__FILE__); }
-- length.cu --
#include "gpu.h"
extern "C" __global__ void length(float *x) {
#pragma unroll
  for (int i = 0; i < 600; i++) x[i * 3] = x[i * 7] * x[i + 1] + sizeof(__FILE__);
}
-- main.cpp --
#include <stdio.h>
void asserts();
void fail(const char *file) { puts(file); }
int main() { asserts(); }
`

func TestAnotherCheckoutTakesDeviceCodeThoughHostCodeNamesItsFile(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ gpu, vendor, language, settings, costly string }{
		"HIP with RDC":      {"gfx90a", "amd", "HIP", "rdc = true", "back-end gfx90a"},
		"HIP and fast math": {"gfx90a", "amd", "HIP", "options = ['-DCMAKE_HIP_FLAGS=-ffast-math']", "back-end gfx90a from source"},
		"CUDA":              {"sm_80", "nvidia", "CUDA", "", "front-end sm_80 cicc"},
		"HIP on NVIDIA":     {"sm_80", "nvidia", "HIP", "rdc = true", "front-end sm_80 cicc"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			archive := strings.NewReplacer("GPU", c.gpu, "CXX LANGUAGE", "CXX "+c.language, "LANGUAGE_", c.language, "[cmake]", "[cmake]\n"+c.settings).Replace(checkoutGPUFiles)
			first := testenv.New(t, archive, testenv.SharedCache())
			second := testenv.New(t, archive, testenv.CacheOf(first), testenv.Folder("a-longer-name"))
			first.Build()
			sources, actions := ranIn(second.Build())
			assert.NotContains(t, sources, "plain.cu")
			assert.NotContains(t, actions, "asserts.cu "+c.costly)
			assert.Contains(t, actions, "length.cu "+c.costly)

			program := second.Path("build/release", c.vendor, "bin/x")
			assert.NotContains(t, second.Read("build/release/"+c.vendor+"/bin/x"), first.Dir)
			assert.Contains(t, second.Read("build/release/"+c.vendor+"/bin/x"), second.Path("asserts.cu"))
			code := testenv.MachineCode(t, program)
			second.Build("--stock")
			assert.Equal(t, testenv.MachineCode(t, program), code)
		})
	}
}

// fakeTree makes what the launcher needs of a CMake tree, and returns a function that compiles there.
func fakeTree(t *testing.T, p *testenv.Project, tree string) func(args ...string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(tree, 0o777))
	require.NoError(t, os.WriteFile(tree+"/CMakeCache.txt", []byte("\nCMAKE_HOME_DIRECTORY:INTERNAL="+p.Dir+"\n"), 0o666))
	return func(args ...string) string {
		cmd := p.Command(testenv.Binary(t), append([]string{"launch", "--explain"}, args...)...)
		cmd.Dir, cmd.Env = tree, append(cmd.Env, "PWD="+tree)
		return testenv.MustExec(t, cmd).Stderr
	}
}

func TestCheckoutsShareByARemoteCacheAndTestEachResultOnce(t *testing.T) {
	t.Parallel()
	nginx := testenv.StartNginx(t, "")
	for i, folder := range []string{"one", "second", "the-third"} {
		p := testenv.New(t, launchHostFiles, remoteCache(nginx.URL), testenv.Folder(folder))
		compile := fakeTree(t, p, p.Dir+"-trees/release")
		said := compile("gcc", "-Wall", "-I"+p.Path("second"), "-MD", "-c", p.Path("a.c"))
		assert.Equal(t, i == 0, strings.Contains(said, "compile "), said)
		assert.Contains(t, said, p.Path("a.c:3:"))
		assert.Contains(t, launchDepfile(t, p, "../"+folder+"-trees/release/a.d"), p.Path("second/a.h"))
		assert.Equal(t, []int{1, 1, 0}[i], launchCounters(t, p)["miss"], "the compile, its test, nothing")
		compile("--audit", "gcc", "-Wall", "-I"+p.Path("second"), "-MD", "-c", p.Path("a.c"))
	}
}

func TestACheckoutThatReadsOthersFilesIsNeverStale(t *testing.T) {
	t.Parallel()
	const files = "-- main.c --\n#include <v.h>\nint main(void) { return V; }\n-- real/v.h --\n#define V 1\n-- other/v.h --\n#define V 2\n"
	for name, arrange := range map[string]func(p, first *testenv.Project) (flags []string){
		"a variable": func(p, first *testenv.Project) []string {
			p.Env = append(p.Env, "CPATH="+first.Path("real"))
			return nil
		},
		"an #include": func(p, first *testenv.Project) []string {
			p.Write("inc/v.h", "#include \""+first.Path("real/v.h")+"\"\n")
			return []string{"-I" + p.Path("inc")}
		},
		"a link that GCC resolves": func(p, first *testenv.Project) []string {
			require.NoError(t, os.Symlink(first.Path("real"), p.Path("a-long-link")))
			return []string{"-isystem", p.Path("a-long-link")}
		},
		"a folder beside it": func(p, first *testenv.Project) []string {
			p.Write("../beside/v.h", first.Read("real/v.h"))
			return []string{"-isystem", p.Dir + "/../beside"}
		},
	} {
		t.Run(name, func(t *testing.T) {
			first := testenv.New(t, files)
			second := testenv.New(t, files, testenv.CacheOf(first))
			for i, p := range []*testenv.Project{first, second} {
				compile := fakeTree(t, p, p.Path("build"))
				compile(append([]string{"gcc", "-c", p.Path("main.c")}, arrange(p, first)...)...)
				compile("gcc", "main.o")
				assert.Equal(t, i+1, p.Exec("build/a.out").Exit)
				first.Replace("real/v.h", "#define V", "#define V 2 //")
			}
		})
	}
}

func TestAHIPSourceFromAnotherCheckoutPassesAnAudit(t *testing.T) {
	t.Parallel()
	const files = `
-- plain.hip --
#include "a.h"
static __attribute__((device)) int own;
__attribute__((device)) int f() { int unused; return own++; }
-- named.hip --
__attribute__((device)) const char *f() { return __builtin_FILE(); }
-- a.h --
`
	first := testenv.New(t, files)
	second := testenv.New(t, files, testenv.CacheOf(first), testenv.Folder("elsewhere"))
	command := func(p *testenv.Project, source string) []string {
		return launchBareClang(t, "gfx90a", "-fgpu-rdc", "-Wall", "-g", "-ffile-prefix-map="+p.Dir+"=.", "-MD", "-c", p.Path(source))
	}
	inFirst, inSecond := fakeTree(t, first, first.Path("build")), fakeTree(t, second, second.Path("build"))
	inFirst(command(first, "plain.hip")...)
	assert.NotContains(t, inSecond(command(second, "plain.hip")...), "front-end")
	assert.Equal(t, first.Read("build/plain.o"), second.Read("build/plain.o"))
	inSecond(append([]string{"--audit"}, command(second, "plain.hip")...)...)

	inFirst(command(first, "named.hip")...)
	said := inSecond(command(second, "named.hip")...)
	assert.Contains(t, said, "front-end")
	assert.NotContains(t, said, "back-end")
}

func TestAnotherCheckoutHitsItsDeviceLinks(t *testing.T) {
	t.Parallel()
	const files = `
-- hipbuild.toml --
project.gpus = "gfx90a"
cmake = { rdc = true, lto = true }
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.25)
project(x HIP)
add_executable(x x.hip)
-- x.hip --
#include <hip/hip_runtime.h>
__global__ void fill(int *x) { *x = 1; }
int main() {}
`
	for _, system := range []testenv.System{testenv.Debian21, testenv.TheRock23} {
		first := testenv.New(t, files, testenv.On(system), testenv.SharedCache())
		second := testenv.New(t, files, testenv.On(system), testenv.SharedCache(), testenv.Folder("elsewhere"))
		first.Build()
		assert.Contains(t, second.MustRun("build").Stderr, "1 compile (1 hit), 1 link (1 hit)", system.Name)
	}
}

func TestTwoTreesOfOneCheckoutLinkIntoOneProgram(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, "-- k.hip --\n#include \"config.h\"\nREAL twice(REAL x) { return 2 * x; }\n")
	var objects []string
	for _, precision := range []string{"float", "double"} {
		tree := "../" + precision + "/build"
		p.Write(tree+"/config.h", "#define REAL "+precision+"\n")
		fakeTree(t, p, p.Path(tree))(launchBareClang(t, "gfx90a", "-I"+p.Path(tree), "-c", p.Path("k.hip"))...)
		objects = append(objects, tree+"/k.o")
	}
	p.MustExec("ld", append([]string{"-r"}, objects...)...)
}

func TestAFlagThatMatchesPathsKeepsAResultToItsCheckout(t *testing.T) {
	t.Parallel()
	const files = "-- a.c --\nvoid f(void) {}\n"
	first := testenv.New(t, files)
	second := testenv.New(t, files, testenv.CacheOf(first), testenv.Folder("excluded"))
	for _, p := range []*testenv.Project{first, second} {
		fakeTree(t, p, p.Path("build"))("gcc", "-finstrument-functions", "-finstrument-functions-exclude-file-list=/excluded/", "-c", p.Path("a.c"))
		assert.Equal(t, p == first, strings.Contains(p.Read("build/a.o"), "__cyg_profile_func_enter"))
	}
}
