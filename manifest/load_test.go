package manifest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

// app is the least that a manifest needs; keys that follow it belong to its target.
const app = "[target.app]\nkind = \"executable\"\nsources = [\"src/main.hip\"]\n"

func writeTree(t testing.TB, files ...string) string {
	dir := t.TempDir()
	for _, file := range files {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, file)), 0o755))
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), nil, 0o644))
	}
	return dir
}

func sampleTree(t testing.TB) string {
	return writeTree(t, "CMakeLists.txt", "tools/stamp.c", "include/md.h", "src/main.hip", "src/gemm.hip", "src/halo.cpp",
		"src/tables.cpp", "src/forces/lj.hip", "src/forces/new/eam.hip", "src/forces/old/lj.hip")
}

func sample(t testing.TB) string {
	data, err := os.ReadFile("testdata/full.toml")
	require.NoError(t, err)
	return string(data)
}

func testEnv(name string) (string, bool) {
	value, ok := map[string]string{"HOME": "/home/u", "MPI": "/opt/my mpi", "WORDS": `-DA=1 '-DB=2 3'`, "EMPTY": ""}[name]
	return value, ok
}

func loadText(dir, text string, set ...string) (*Project, error) {
	return parse(filepath.Join(dir, FileName), []byte(text), Options{Set: set, LookupEnv: testEnv})
}

func mustLoad(t testing.TB, dir, text string, set ...string) *Project {
	t.Helper()
	p, err := loadText(dir, text, set...)
	require.NoError(t, err)
	return p
}

func mustLists(t testing.TB, p *Project, target, vendor string) Lists {
	t.Helper()
	lists, err := p.Target(target).For(vendor)
	require.NoError(t, err)
	return lists
}

func TestEveryTableIsRead(t *testing.T) {
	p := mustLoad(t, sampleTree(t), sample(t))
	assert.Equal(t, []string{"md", "1.2.0", "c++20"}, []string{p.Name, p.Version, p.Std})
	assert.Equal(t, []string{"mi210", "a100", "lab-apu"}, p.GPUs)
	assert.Equal(t, map[string]string{"mpi": "false", "precision": "double", "block": "256"}, p.Options)
	assert.Equal(t, gpu.Device{Name: "lab-apu", Arch: "gfx942", ComputeUnits: 228, Chiplets: 6}, p.Devices["lab-apu"])
	assert.Equal(t, Cache{Dir: "/var/cache/hipbuild", MaxSize: 2 << 30, Remote: "https://cache.example.org/md", RemoteReadOnly: true}, p.Cache)
	assert.Equal(t, Slurm{Partition: "build", Nodes: 4, Time: "0:30:00"}, p.Slurm)
	amd, err := p.Toolchain("amd")
	require.NoError(t, err)
	assert.Equal(t, Toolchain{Compiler: "mpicxx", ROCm: "/opt/rocm"}, amd)

	var order []string
	for _, target := range p.Targets {
		order = append(order, target.Name)
	}
	assert.Equal(t, []string{"forces", "gemm", "stamp", "md"}, order)
	assert.Equal(t, []string{"stamp"}, p.Generator("version").Deps)
	assert.Equal(t, []Param{{Name: "TILE", Values: []string{"16", "32", "64"}}}, p.Target("gemm").Params)
	assert.Equal(t, LTO{Host: true, Device: true}, p.Target("forces").LTO)
	assert.Equal(t, "lib/libforces.a", p.Target("forces").File())
	assert.Equal(t, []string{"CUTOFF=12", "BLOCK=256"}, mustLists(t, p, "forces", "amd").Defines)
	assert.Equal(t, []string{"-munsafe-fp-atomics"}, mustLists(t, p, "forces", "amd").GPUFlags)
	assert.Empty(t, mustLists(t, p, "forces", "nvidia").GPUFlags)
}

func TestDefaults(t *testing.T) {
	p := mustLoad(t, sampleTree(t), app)
	assert.Equal(t, "app", p.Name)
	assert.Equal(t, []string{"native"}, p.GPUs)
	assert.Equal(t, "c++17", p.Target("app").Std)
	profile, err := p.Profile("")
	require.NoError(t, err)
	assert.Equal(t, Profile{Name: "release", Opt: "3", CMakeBuildType: "Release"}, profile)
}

func TestArchTablesReachTheirPassAlone(t *testing.T) {
	p := mustLoad(t, sampleTree(t), app+`device-defines = ["ALL"]
when.amd.device-flags = ["-g"]
when."gfx90a:xnack+".device-defines = ["XNACK"]
when.GFX90A.device-defines = ["MFMA"]
when.sm_90.device-defines = ["HOPPER"]`)
	for arch, want := range map[string]ArchSettings{
		"gfx90a":        {Defines: []string{"ALL", "MFMA"}, Flags: []string{"-g"}},
		"gfx90a:xnack+": {Defines: []string{"ALL", "MFMA", "XNACK"}, Flags: []string{"-g"}},
		"gfx942":        {Defines: []string{"ALL"}, Flags: []string{"-g"}},
		"sm_80":         {Defines: []string{"ALL"}},
		"sm_90a":        {Defines: []string{"ALL", "HOPPER"}},
	} {
		got, err := p.Target("app").ForArch(arch)
		require.NoError(t, err)
		assert.Equal(t, want, got, arch)
	}
}

func TestOptions(t *testing.T) {
	dir := sampleTree(t)
	text := "[options]\nmpi = false\nscale = 1.0\n" + app + `openmp = "${option:mpi}"
defines = ["SCALE=${option:scale}"]
when.option.mpi.libs = ["mpi"]
when.option.mpi.when.amd.libs = ["rccl"]`
	off, on := mustLoad(t, dir, text), mustLoad(t, dir, text, "mpi=ON", "scale=2")
	assert.Equal(t, Lists{Sources: []string{"src/main.hip"}, Defines: []string{"SCALE=1.0"}}, mustLists(t, off, "app", "amd"))
	assert.False(t, off.Target("app").OpenMP)
	assert.True(t, on.Target("app").OpenMP)
	assert.Equal(t, []string{"SCALE=2.0"}, mustLists(t, on, "app", "amd").Defines)
	assert.Equal(t, []string{"mpi", "rccl"}, mustLists(t, on, "app", "amd").Libs)
	assert.Equal(t, []string{"mpi"}, mustLists(t, on, "app", "nvidia").Libs)

	for set, want := range map[string]string{
		"mip=true":       `unknown option "mip"; did you mean "mpi"?`,
		"mpi":            "write --option mpi=VALUE",
		"mpi=maybe":      `takes true or false, not "maybe"`,
		"block=1.5":      `takes a whole number, not "1.5"`,
		"precision=dble": `did you mean "double"?`,
	} {
		_, err := loadText(dir, sample(t), set)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, 2, diag.Status(err))
	}
}

func TestVariables(t *testing.T) {
	p := mustLoad(t, sampleTree(t), app+`flags = ["${env:WORDS}", "-I${env:MPI}/include", "${env:EMPTY}", "${env:NOPE:--O1}"]
includes = ["${env:MPI}/include", "~/include"]
link-flags = ["-Wl,-rpath,$ORIGIN:$${LIB}"]`)
	lists := mustLists(t, p, "app", "amd")
	assert.Equal(t, []string{"-DA=1", "-DB=2 3", "-I/opt/my mpi/include", "-O1"}, lists.Flags)
	assert.Equal(t, []string{"/opt/my mpi/include", "/home/u/include"}, lists.Includes)
	assert.Equal(t, []string{"-Wl,-rpath,$ORIGIN:${LIB}"}, lists.LinkFlags)
}

func TestUnsetVariableMattersOnlyWhereItIsUsed(t *testing.T) {
	p := mustLoad(t, sampleTree(t), `options.mpi = false
toolchain.nvidia.compiler = "${env:CUDA}/bin/nvcc"
profile.site.flags = ["${env:SITE}"]
profile.heir.inherits = "site"
`+app+`when.nvidia.includes = ["${env:CUDA}/include"]
when.option.mpi.libs = ["${env:MPI_LIB}"]`)
	mustLists(t, p, "app", "amd")
	_, err := p.Target("app").For("nvidia")
	assert.ErrorContains(t, err, "hipbuild.toml:8:25: the environment variable CUDA is not set")
	_, err = p.Toolchain("nvidia")
	assert.ErrorContains(t, err, "CUDA is not set")
	_, err = p.Profile("heir")
	assert.ErrorContains(t, err, "SITE is not set")
	_, err = p.Profile("release")
	assert.NoError(t, err)
}

func TestProfilesInherit(t *testing.T) {
	p := mustLoad(t, sampleTree(t), app+`
[profile.trace]
inherits = "checked"
debug-info = true
flags = ["-DTRACE"]
[profile.checked]
opt = 2
asserts = true
[profile.release]
flags = ["-march=x86-64-v3"]`)
	got, err := p.Profile("trace")
	require.NoError(t, err)
	assert.Equal(t, Profile{Name: "trace", Opt: "2", DebugInfo: true, Asserts: true,
		Flags: []string{"-march=x86-64-v3", "-DTRACE"}, CMakeBuildType: "Release"}, got)
	_, err = p.Profile("Debug")
	assert.ErrorContains(t, err, `did you mean "debug"?`)
}

func TestCMakeOptions(t *testing.T) {
	p := mustLoad(t, sampleTree(t), `[cmake]
options = ["-DGGML_HIP=ON", "TESTS:BOOL=OFF"]
when.amd.options = ["-DAMReX_AMD_ARCH=${archs}"]
when.gfx90a.options = ["-DKokkos_ARCH_AMD_GFX90A=ON"]
when.gfx908.options = ["-DKokkos_ARCH_AMD_GFX908=ON"]`)
	got, err := p.CMake.Options("amd", []string{"gfx90a", "gfx942"}, "gfx90a;gfx942")
	require.NoError(t, err)
	assert.Equal(t, []string{"GGML_HIP=ON", "TESTS:BOOL=OFF", "AMReX_AMD_ARCH=gfx90a;gfx942", "Kokkos_ARCH_AMD_GFX90A=ON"}, got)
	got, err = p.CMake.Options("nvidia", []string{"sm_80"}, "80")
	require.NoError(t, err)
	assert.Equal(t, []string{"GGML_HIP=ON", "TESTS:BOOL=OFF"}, got)
}

func TestFindFromSubfolderAndThroughLinks(t *testing.T) {
	dir := writeTree(t, "real/hipbuild.toml", "real/src/deep/a.hip", "elsewhere/b.hip", "other/Hipbuild.toml.txt")
	require.NoError(t, os.Symlink("real", filepath.Join(dir, "link")))
	require.NoError(t, os.Symlink("../elsewhere", filepath.Join(dir, "real/outside")))
	for _, start := range []string{"real", "real/src/deep", "link/src", "real/outside"} {
		found, err := Find(filepath.Join(dir, start))
		require.NoError(t, err)
		assert.Equal(t, filepath.Join(dir, "real", FileName), found)
	}
	_, err := Find(filepath.Join(dir, "other"))
	assert.ErrorIs(t, err, ErrNotFound)
	assert.ErrorContains(t, err, "rename Hipbuild.toml.txt to hipbuild.toml")
}
