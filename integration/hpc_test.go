package integration

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func vendorProgram(p *testenv.Project, vendor, name string) string {
	return p.Path("build/release", vendor, "bin", name)
}

func TestOptionsAddSourcesAndValues(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- hipbuild.toml --
[project]
name = "opts"
gpus = ["mi210"]

[options]
timers = false
order = 4

[target.opts]
kind = "executable"
sources = ["main.c"]
defines = ["ORDER=${option:order}"]

[target.opts.when.option.timers]
sources = ["timers.c"]
-- main.c --
#include <stdio.h>
int main(void) { printf("order %d", ORDER); }
-- timers.c --
#include <stdio.h>
__attribute__((constructor)) static void start(void) { printf("timed, "); }
`, testenv.SharedCache())

	assert.Equal(t, "order 4", p.MustRun("run").Stdout)
	assert.Equal(t, "timed, order 6", p.MustRun("run", "--option", "timers=true", "--option", "order=6").Stdout)
	assert.Equal(t, "order 4", p.MustRun("run").Stdout)
	for option, want := range map[string]string{"timer=true": `"timers"`, "order=high": "order", "timers=maybe": "true"} {
		result := p.Run("build", "--option", option)
		assert.Equal(t, 2, result.Exit, option)
		assert.Contains(t, result.Stderr, want, option)
	}
}

// installModule builds a library as a site would install it, and returns the variables of its environment module.
func installModule(p *testenv.Project, name string, version int) []string {
	p.Write(name+"/include/fft.h", fmt.Sprintf("#define FFT_HEADER %d\nint fft_version(void);\n", version))
	p.Write(name+"/fft.c", fmt.Sprintf("int fft_version(void) { return %d; }\n", version))
	p.Write(name+"/lib/pkgconfig/fft.pc", fmt.Sprintf("prefix=%s\nName: fft\nDescription: test\nVersion: %d\n"+
		"Cflags: -I${prefix}/include -DEXTRA=0\nLibs: -L${prefix}/lib -lfft\n", p.Path(name), version))
	p.MustExec("gcc", "-shared", "-fPIC", name+"/fft.c", "-o", name+"/lib/libfft.so")
	return []string{"FFT_ROOT=" + p.Path(name), "PKG_CONFIG_PATH=" + p.Path(name, "lib/pkgconfig")}
}

const moduleUser = `
-- main.c --
#include <stdio.h>
#include <fft.h>
int main(void) { printf("%d %d %d", FFT_HEADER, fft_version(), EXTRA); }
-- hipbuild.toml --
[project]
name = "user"
gpus = ["mi210"]

[target.user]
kind = "executable"
sources = ["main.c"]
`

func TestTwoEnvironmentsKeepTwoBuildFolders(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, moduleUser+`includes = ["${env:FFT_ROOT}/include"]
lib-dirs = ["${env:FFT_ROOT}/lib"]
libs = ["fft"]
flags = ["${env:SITE_FLAGS}"]
`, testenv.SharedCache())
	result := p.Run("build")
	assert.Equal(t, 2, result.Exit)
	assert.Regexp(t, `hipbuild.toml:\d+:\d+: .*(FFT_ROOT|SITE_FLAGS)`, result.Stderr)

	site := testenv.FromMap(t, nil)
	old, current := p.For(t), p.For(t)
	old.Env = append(installModule(site, "fft-1", 1), "SITE_FLAGS=-Wall -DEXTRA=5")
	current.Env = append(installModule(site, "fft-2", 2), "SITE_FLAGS=-DEXTRA=6")
	assert.Equal(t, "1 1 5", old.MustRun("run", "--build-dir", "old").Stdout)
	assert.Equal(t, "2 2 6", current.MustRun("run", "--build-dir", "current").Stdout)
	assert.True(t, old.Build("--build-dir", "old").UpToDate)
	assert.Equal(t, "2 2 6", current.MustRun("run", "--build-dir", "old").Stdout, "loading another module rebuilds")
}

func TestPackagesFollowTheirPkgConfigFiles(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, moduleUser+"packages = [\"fft >= 2\"]\n", testenv.SharedCache())
	site := testenv.FromMap(t, nil)
	p.Env = installModule(site, "fft-1", 1)
	result := p.Run("build")
	assert.Equal(t, 2, result.Exit)
	assert.Regexp(t, `(?s)hipbuild.toml:8:.*fft >= 2.*PKG_CONFIG_PATH`, result.Stderr)

	p.Env = installModule(site, "fft-2", 2)
	assert.Equal(t, "2 2 0", p.MustRun("run").Stdout)
	site.Replace("fft-2/lib/pkgconfig/fft.pc", "EXTRA=0", "EXTRA=9")
	assert.Equal(t, "2 2 9", p.MustRun("run").Stdout)
}

func TestFlagVariablesReachTheirLanguages(t *testing.T) {
	t.Parallel()
	const report = `
#ifndef FROM_C
#define FROM_C "-"
#endif
#ifndef FROM_CXX
#define FROM_CXX "-"
#endif
#ifndef FROM_HIP
#define FROM_HIP "-"
#endif
#define SEEN FROM_CPP FROM_C FROM_CXX FROM_HIP
`
	p := testenv.New(t, `
-- hipbuild.toml --
[project]
name = "flags"
gpus = ["mi210"]

[target.flags]
kind = "executable"
sources = ["main.c", "host.cpp", "gpu.hip"]
-- seen.h --`+report+`
-- main.c --
#include <stdio.h>
#include "seen.h"
extern const char *host, *gpu;
extern char linked[];
int main(void) { printf("%s|%s|%s|%s", SEEN, host, gpu, linked); }
char real[] = "ld";
-- host.cpp --
#include "seen.h"
const char *host = SEEN;
-- gpu.hip --
#include "seen.h"
const char *gpu = SEEN;
`, testenv.SharedCache(), testenv.Env(`CPPFLAGS=-DFROM_CPP='"a b"'`, `CFLAGS=-DFROM_C=\"c\"`, `CXXFLAGS=-DFROM_CXX=\"x\"`,
		`HIPFLAGS=-DFROM_HIP=\"h\"`, "LDFLAGS=-Wl,--defsym=linked=real"))

	assert.Equal(t, "a bc--|a b-x-|a b--h|ld", p.MustRun("run").Stdout)
	p.Env = append(p.Env, `CXXFLAGS=-DFROM_CXX=\"y\"`)
	for _, action := range p.Build().Ran("compile", "front-end") {
		assert.Equal(t, "host.cpp", action.Subject)
	}
	assert.Equal(t, "a bc--|a b-y-|a b--h|ld", p.MustRun("run").Stdout)
}

// ranksProject counts its ranks and threads. Its kernel is launched only where there is a GPU.
const ranksProject = `
-- ranks.cpp --
#include <hip/hip_runtime.h>
#include <mpi.h>
#include <omp.h>
#include <cstdio>
extern "C" __global__ void fill(int *out) { *out = 1; }
int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int rank, threads = 0, total = 0, *out;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (argc > 1 && hipMalloc(&out, sizeof *out) == hipSuccess) fill<<<1, 1>>>(out);
#pragma omp parallel num_threads(3) reduction(+ : threads)
  threads += 1;
  MPI_Reduce(&threads, &total, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) std::printf("%d threads", total);
  return MPI_Finalize();
}
-- hipbuild.toml --
[project]
name = "ranks"
gpus = ["mi210", "a100"]

[target.ranks]
kind = "executable"
sources = ["ranks.cpp"]
language = "hip"
defines = ["MPICH_SKIP_MPICXX"]
openmp = true
`

func assertTwoRanksStart(t *testing.T, p *testenv.Project) {
	t.Helper()
	assert.Zero(t, p.Build().Counts.WholeDriver)
	for vendor, arch := range map[string]string{"amd": "gfx90a", "nvidia": "sm_80"} {
		assert.Contains(t, testenv.MachineCode(t, vendorProgram(p, vendor, "ranks"))[arch], "fill")
		result := p.MustExec(testenv.Tool(t, "mpirun.mpich"), "-launcher", "fork", "-n", "2",
			"-env", "HIPBUILD_VENDOR", vendor, p.Path("build/release/bin/ranks"))
		assert.Equal(t, "6 threads", result.Stdout, vendor)
	}
}

func TestMPIThroughPkgConfigWithOpenMP(t *testing.T) {
	t.Parallel()
	assertTwoRanksStart(t, testenv.New(t, ranksProject+"packages = [\"mpich\"]\n", testenv.SharedCache()))
}

func TestAnMPIWrapperAsTheCompiler(t *testing.T) {
	t.Parallel()
	wrapper := testenv.Tool(t, "mpicxx.mpich")
	p := testenv.New(t, ranksProject+fmt.Sprintf(`
[toolchain.amd]
compiler = %q
[toolchain.nvidia]
host-compiler = %[1]q
`, wrapper), testenv.SharedCache(), testenv.Env("MPICH_CXX="+testenv.LLVMTool(t, 19, "clang++")))
	assertTwoRanksStart(t, p)
}

// prebuiltProject calls a device function in an RDC archive that hipbuild did not make.
const prebuiltProject = `
-- twice.hip --
__attribute__((device)) int twice(int x) { return 2 * x; }
-- main.hip --
#include <hip/hip_runtime.h>
__device__ int twice(int);
extern "C" __global__ void apply(int *x) { *x = twice(*x); }
int main() {}
-- hipbuild.toml --
[project]
name = "user"
gpus = ["mi210"]

[target.user]
kind = "executable"
sources = ["main.hip"]
rdc = true
`

func TestALegacyRDCArchiveLinksOnceItsDriverIsNamed(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, prebuiltProject+"libs = [\"twice\"]\nlib-dirs = [\"kokkos\"]\n", testenv.Clang(19))
	p.Write("kokkos/README", "")
	p.MustExec(testenv.LLVMTool(t, 19, "clang++"), "-x", "hip", "-nogpuinc", "-nogpulib", "-O3", "-fgpu-rdc", "--no-offload-new-driver",
		"--offload-arch=gfx90a", "--offload-arch=gfx908", "-c", "twice.hip")
	p.MustExec("ar", "rcs", "kokkos/libtwice.a", "twice.o")

	report := p.TryBuild()
	assert.Equal(t, 1, report.Exit)
	assert.Regexp(t, `(?s)libtwice\.a.*offload-driver = "legacy"`, report.Stderr)
	assert.Empty(t, report.Ran("device-link", "link"))

	p.Replace("hipbuild.toml", "rdc = true", "rdc = true\noffload-driver = \"legacy\"")
	assert.Zero(t, p.Build().Counts.WholeDriver)
	report = p.Build("--gpus", "gfx90a,gfx908")
	require.NotEmpty(t, report.Ran("device-link"))
	for _, action := range report.Ran("front-end", "back-end", "device-link") {
		assert.NotEqual(t, "gfx90a", action.Arch, "%+v", action)
	}
	code := testenv.MachineCode(t, vendorProgram(p, "amd", "user"))
	assert.Contains(t, code["gfx90a"], "apply")
	assert.Contains(t, code["gfx908"], "apply")

	report = p.TryBuild("--gpus", "gfx90a,gfx1030")
	assert.Equal(t, 1, report.Exit)
	assert.Regexp(t, `(?s)libtwice\.a.*gfx1030.*gpus`, report.Stderr)
}

func TestAPrebuiltRDCArchiveLinksByPath(t *testing.T) {
	t.Parallel()
	for vendor, c := range map[string]struct{ arch, missing string }{"amd": {"gfx90a", "gfx908"}, "nvidia": {"sm_80", "sm_75"}} {
		t.Run(vendor, func(t *testing.T) {
			t.Parallel()
			library := testenv.New(t, prebuiltProject+"[target.twice]\nkind = \"static\"\nsources = [\"twice.hip\"]\nrdc = true\n", testenv.SharedCache())
			archive := library.Path("build/release", vendor, "lib/libtwice.a")
			p := testenv.New(t, prebuiltProject+fmt.Sprintf("libs = [%q]\n", archive), testenv.SharedCache())
			kernels := func() map[string]string {
				library.Build("twice", "--gpus", c.arch)
				assert.Zero(t, p.Build("--gpus", c.arch).Counts.WholeDriver)
				return testenv.MachineCode(t, vendorProgram(p, vendor, "user"))[c.arch]
			}
			before := kernels()
			assert.Contains(t, before, "apply")
			library.Replace("twice.hip", "2 * x", "77 * x")
			assert.NotEqual(t, before, kernels(), "a new archive at the same path is linked")

			report := p.TryBuild("--gpus", c.missing)
			assert.Equal(t, 1, report.Exit)
			assert.Regexp(t, `(?s)libtwice\.a.*`+c.missing, report.Stderr)
		})
	}
}

func TestCompressShrinksDeviceCode(t *testing.T) {
	t.Parallel()
	for vendor, arch := range map[string]string{"amd": "gfx90a", "nvidia": "sm_80"} {
		p := testenv.New(t, `
-- table.hip --
#include <hip/hip_runtime.h>
__device__ int table[1 << 18] = {1};
extern "C" __global__ void peek(int *x) { *x = table[*x]; }
int main() {}
-- hipbuild.toml --
[project]
name = "table"
[target.table]
kind = "executable"
sources = ["table.hip"]
`, testenv.SharedCache(), testenv.Env("HIPBUILD_GPUS="+arch))
		program := filepath.Join("build/release", vendor, "bin/table")
		p.Build()
		plain := len(p.Read(program))
		p.Write("hipbuild.toml", p.Read("hipbuild.toml")+"compress = true\n")
		p.Build()
		assert.Less(t, len(p.Read(program)), plain-900_000, vendor)
		p.MustRun("verify", program, "--gpus", arch)
	}
}

func TestFortranLinksASealedArchive(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- hipbuild.toml --
[project]
name = "solver"
gpus = ["mi210", "a100"]

[target.math]
kind = "static"
sources = ["twice.hip"]
rdc = true
lto = true

[target.solver]
kind = "static"
sources = ["solver.hip"]
deps = ["math"]
sealed = true
-- twice.hip --
#include <hip/hip_runtime.h>
__host__ __device__ int twice(int x) { return 2 * x; }
-- solver.hip --
#include <hip/hip_runtime.h>
__host__ __device__ int twice(int);
extern "C" __global__ void apply(int *x) { *x = twice(*x); }
extern "C" int solve(int x) {
  if (x < 0) apply<<<1, 1>>>(nullptr);
  return twice(x);
}
-- main.f90 --
program main
  use iso_c_binding
  interface
    integer(c_int) function solve(x) bind(c)
      import
      integer(c_int), value :: x
    end function
  end interface
  print '(i0)', solve(21)
end program
`, testenv.SharedCache())
	p.Build()

	for vendor, c := range map[string]struct{ arch, gpu, runtime string }{
		"amd":    {"gfx90a", "mi210", "-L" + testenv.AMD(t, 19).LibDir + " -lamdhip64"},
		"nvidia": {"sm_80", "a100", "-L" + testenv.NVIDIA(t, 12).LibDir + " -lcudart_static"},
	} {
		args := []string{"main.f90", "-o", vendor, filepath.Join("build/release", vendor, "lib/libsolver.a"), "-lstdc++"}
		p.MustExec(testenv.Tool(t, "gfortran"), append(args, strings.Fields(c.runtime)...)...)
		assert.Equal(t, "42\n", p.MustExec(p.Path(vendor)).Stdout)
		assert.Contains(t, testenv.MachineCode(t, p.Path(vendor))[c.arch], "apply")
		p.MustRun("verify", vendor, "--gpus", c.gpu)
	}
}

func TestPrebuiltSharedLibrariesInTheProjectTravelWithTheOneFileProgram(t *testing.T) {
	t.Parallel()
	for _, libs := range []string{`libs = ["third/lib/libfft.so"]`, "libs = [\"fft\"]\nlib-dirs = [\"third/lib\"]"} {
		p := testenv.New(t, moduleUser+"includes = [\"third/include\"]\ndefines = [\"EXTRA=0\"]\n"+libs+"\n", testenv.SharedCache())
		installModule(p, "third", 3)
		p.Build("--gpus", "mi210,a100")
		for _, vendor := range []string{"amd", "nvidia"} {
			assert.Equal(t, "3 3 0", p.MustExec("env", "-C", "/", vendorProgram(p, vendor, "user")).Stdout, libs)
		}
		p.Remove("third")
		for _, vendor := range []string{"amd", "nvidia"} {
			assert.Equal(t, "3 3 0", p.MustExec("env", "HIPBUILD_VENDOR="+vendor, "build/release/bin/user").Stdout, libs)
		}
	}
}
