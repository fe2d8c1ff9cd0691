package toolchain_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/testenv"
)

// debianOnly hides what the environment names, and leaves the set-up's toolchains.
func debianOnly(t *testing.T) {
	testenv.LLVMTool(t, 19, "clang++")
	for _, name := range []string{"ROCM_PATH", "HIP_PATH", "HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH", "CUDA_PATH", "CUDA_HOME"} {
		t.Setenv(name, "")
	}
	t.Setenv("PATH", "/usr/bin")
	t.Setenv("ROCM_PATH", "/usr") // and not /opt/rocm
}

func findAMD(t *testing.T, o toolchain.Overrides, archs ...string) (*toolchain.AMD, error) {
	return toolchain.FindAMD(t.Context(), files.Open(""), o, archs)
}

func TestTheOldestClangThatKnowsTheArchsIsChosen(t *testing.T) {
	debianOnly(t)
	for archs, major := range map[string]int{"gfx90a:xnack- gfx942 gfx11-generic": 19, "gfx90a gfx950": 22, "amdgcnspirv": 22} {
		found, err := findAMD(t, toolchain.Overrides{}, strings.Fields(archs)...)
		require.NoError(t, err)
		assert.Equal(t, major, found.Major, archs)
		assert.FileExists(t, filepath.Join(found.BinDir, "ld.lld"))
	}
}

func TestFlagsDoNotDependOnTheArchs(t *testing.T) {
	debianOnly(t)
	one, err := findAMD(t, toolchain.Overrides{}, "gfx90a")
	require.NoError(t, err)
	more, err := findAMD(t, toolchain.Overrides{}, "gfx90a", "gfx1100")
	require.NoError(t, err)
	assert.Equal(t, one.Flags, more.Flags, "adding an arch would rebuild the others")
}

func TestWhatCannotWorkIsRefusedAsBadUsage(t *testing.T) {
	debianOnly(t)
	old := toolchain.Overrides{Compiler: "clang++-19"}
	for _, c := range []struct {
		overrides  toolchain.Overrides
		arch, want string
	}{
		{old, "gfx950", "compiler too old"},
		{old, "amdgcnspirv", "needs clang 22"},
		{old, "gfx9a0", "does not know gfx9a0"},
		{toolchain.Overrides{Compiler: "no-such-clang"}, "gfx90a", "not on PATH"},
		{toolchain.Overrides{ROCm: t.TempDir()}, "gfx90a", "has no include/hip"},
		{toolchain.Overrides{DeviceLibs: t.TempDir()}, "gfx90a", "no device libraries"},
	} {
		_, err := findAMD(t, c.overrides, c.arch)
		require.ErrorContains(t, err, c.want)
		assert.Equal(t, 2, diag.Status(err), c.want)
	}
	_, err := findAMD(t, toolchain.Overrides{Compiler: "g++"})
	assert.ErrorContains(t, err, "not a clang that compiles HIP")
}

func TestTheNVCCThatKnowsTheArchsIsChosen(t *testing.T) {
	debianOnly(t)
	find := func(compiler string, archs ...string) (*toolchain.NVIDIA, error) {
		return toolchain.FindNVIDIA(t.Context(), files.Open(""), toolchain.Overrides{Compiler: compiler}, archs)
	}
	found, err := find("", "sm_70", "sm_90a", "compute_80")
	require.NoError(t, err)
	assert.Equal(t, 12, found.Major)
	assert.NotContains(t, found.Flags, "/usr/include")
	found, err = find("", "sm_110")
	require.NoError(t, err)
	assert.Equal(t, 13, found.Major)

	_, err = find(testenv.CUDATool(t, 13, "nvcc"), "sm_70")
	assert.ErrorContains(t, err, "has dropped sm_70")
	t.Setenv("CUDA_PATH", filepath.Dir(filepath.Dir(testenv.CUDATool(t, 12, "nvcc"))))
	_, err = find("", "sm_110")
	assert.ErrorContains(t, err, "compiler too old", "CUDA_PATH binds")
}

func TestDescribeSeesThroughWrappers(t *testing.T) {
	debianOnly(t)
	t.Setenv("MPICH_CXX", "clang++-22")
	for compiler, want := range map[string]string{"mpicxx.mpich": "/usr/lib/llvm-22/bin", "clang++-19": "/usr/lib/llvm-19/bin"} {
		amd, _, err := toolchain.Describe(t.Context(), files.Open(""), compiler)
		require.NoError(t, err)
		assert.Equal(t, want, amd.BinDir)
		assert.Equal(t, "/usr/bin/"+compiler, amd.Compiler)
	}
	amd, nvidia, err := toolchain.Describe(t.Context(), files.Open(""), "g++")
	require.NoError(t, err)
	assert.Nil(t, amd)
	assert.Nil(t, nvidia)
}

func TestAnswerIsRememberedUntilTheCompilerOrItsSupportChanges(t *testing.T) {
	debianOnly(t)
	p := testenv.New(t, "-- CC --\n#!/bin/sh\necho >>\"$0.calls\"\nexec clang++-19 \"$@\"\n")
	t.Setenv("XDG_DATA_HOME", p.Path("data"))
	time.Sleep(2100 * time.Millisecond) // until then, a file's stat does not stand for it
	find := func() *toolchain.AMD {
		found, err := toolchain.FindAMD(t.Context(), files.Open(p.Cache), toolchain.Overrides{Compiler: p.Path("CC")}, nil)
		require.NoError(t, err)
		return found
	}
	first := find()
	assert.Equal(t, first, find())
	assert.Len(t, p.Read("CC.calls"), 2, "what it is, and where its device libraries are")

	p.Remove("data")
	find()
	assert.DirExists(t, strings.TrimPrefix(first.Flags[len(first.Flags)-1], "-I"))

	p.Replace("CC", "19", "22")
	assert.Equal(t, 22, find().Major)
}

func TestSupportHeadersNeedNoWritableHome(t *testing.T) {
	debianOnly(t)
	t.Setenv("TMPDIR", t.TempDir())
	t.Setenv("XDG_DATA_HOME", os.DevNull)
	found, err := findAMD(t, toolchain.Overrides{})
	require.NoError(t, err)
	overlay := strings.TrimPrefix(found.Flags[len(found.Flags)-1], "-I")
	assert.DirExists(t, overlay)

	require.NoError(t, os.Chmod(filepath.Dir(overlay), 0o777))
	_, err = findAMD(t, toolchain.Overrides{})
	assert.ErrorContains(t, err, "XDG_DATA_HOME", "a folder that others can write to is not trusted")
}

func TestCuresInstallWhatTheSetUpDoes(t *testing.T) {
	debianOnly(t)
	list := func(name string) string {
		content, err := os.ReadFile(testenv.Repository("scripts", "packages", name))
		require.NoError(t, err)
		return strings.Join(strings.Fields(string(content)), " ")
	}
	assert.Contains(t, toolchain.InstallCUDA(files.Open(""), 12), list("conda-cuda-12.txt"))
	assert.Contains(t, toolchain.InstallCUDA(files.Open(""), 13), list("conda-cuda-13.txt"))
	_, packages, _ := strings.Cut(toolchain.InstallClang(19), "install ")
	assert.Contains(t, list("debian-amd.txt"), packages)
}

func TestACureNamesOnlyPackagesThatThisSystemHas(t *testing.T) {
	debianOnly(t)
	assert.Contains(t, toolchain.InstallPackages("GCC", "g++", "binutils"), "apt-get install g++ binutils")
	assert.Equal(t, "install it", toolchain.InstallPackages("it", "g++", "hipbuild-no-such-package"))
	t.Setenv("PATH", t.TempDir())
	assert.Equal(t, "install GCC", toolchain.InstallPackages("GCC", "g++"), "a system without apt")
	assert.Regexp(t, "^install micromamba", toolchain.InstallCUDA(files.Open(""), 12))
}
