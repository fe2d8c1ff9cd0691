package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// rocmTree lays Debian's clang and HIP out as ROCm 6 and 7 do. Its headers alone define IN_ROCM_TREE.
func rocmTree(t *testing.T) *testenv.Project {
	debian := testenv.AMD(t, 22)
	tree := testenv.FromMap(t, nil, testenv.Folder("rocm-7.2.0"))
	link := func(name, target string) {
		require.NoError(t, os.MkdirAll(filepath.Dir(tree.Path(name)), 0o777))
		require.NoError(t, os.Symlink(target, tree.Path(name)))
	}

	// A copy, since clang follows links to find where it is installed.
	tree.MustExec("install", "-D", filepath.Join(debian.BinDir, "clang"), "lib/llvm/bin/clang-22")
	for _, name := range []string{"clang", "clang++", "amdclang", "amdclang++"} {
		link("lib/llvm/bin/"+name, "clang-22")
	}
	tools, err := os.ReadDir(debian.BinDir)
	require.NoError(t, err)
	for _, tool := range tools {
		if _, err := os.Lstat(tree.Path("lib/llvm/bin", tool.Name())); err != nil {
			link("lib/llvm/bin/"+tool.Name(), filepath.Join(debian.BinDir, tool.Name()))
		}
	}
	link("lib/llvm/lib/clang/22/include", filepath.Join(debian.BinDir, "../lib/clang/22/include"))
	link("lib/llvm/lib/clang/22/lib/amdgcn/bitcode", debian.DeviceLibs)
	link("amdgcn", "lib/llvm/lib/clang/22/lib/amdgcn")
	link("llvm", "lib/llvm")
	link("bin/amdclang", "../lib/llvm/bin/amdclang")
	link("bin/amdclang++", "../lib/llvm/bin/amdclang++")
	link("lib/libamdhip64.so", filepath.Join(debian.LibDir, "libamdhip64.so"))
	tree.MustExec("install", "-D", "-m644", filepath.Join(debian.ROCm, "share/hip/version"), "share/hip/version")
	tree.Write(".info/version", "7.2.0\n")
	tree.Write("include/hip/.keep", "")
	tree.MustExec("cp", "-r", filepath.Join(debian.ROCm, "include/hip"), "include")
	tree.Write("include/hip/hip_version.h", tree.Read("include/hip/hip_version.h")+"#define IN_ROCM_TREE 7\n")
	return tree
}

func TestBuildThroughATreeLaidOutAsROCms(t *testing.T) {
	t.Parallel()
	tree := rocmTree(t)
	p := testenv.New(t, `
-- hipbuild.toml --
[project]
name = "app"
gpus = ["mi300x"]

[target.lib]
kind = "static"
sources = ["twice.hip"]
rdc = true
lto = true

[target.app]
kind = "executable"
sources = ["kernel.hip", "main.c"]
deps = ["lib"]
-- twice.hip --
#include <hip/hip_runtime.h>
__device__ int twice(int x) { return 2 * x * IN_ROCM_TREE; }
-- kernel.hip --
#include <hip/hip_runtime.h>
__device__ int twice(int);
extern "C" __global__ void kernel(int *p) { *p = twice(3); }
-- main.c --
#include <hip/hip_runtime_api.h>
int main(void) { return IN_ROCM_TREE; }
`, testenv.Env("ROCM_PATH="+tree.Dir, "HIP_PATH="+tree.Path("hip")))

	var probed struct {
		Toolchains map[string]struct {
			Compiler string
			Flags    []string
		}
	}
	require.NoError(t, json.Unmarshal([]byte(p.MustRun("probe", "--json").Stdout), &probed))
	assert.Equal(t, tree.Path("bin/amdclang++"), probed.Toolchains["amd"].Compiler)
	assert.Contains(t, probed.Toolchains["amd"].Flags, "--rocm-device-lib-path="+tree.Path("amdgcn/bitcode"))

	assert.Zero(t, p.Build().Counts.WholeDriver)
	app := p.Path("build/release/amd/bin/app")
	assert.Contains(t, testenv.Disassembly(t, app)["gfx942"]["kernel"], ", 42")
	assert.Equal(t, 7, p.Exec(app).Exit)
	assert.Contains(t, p.MustExec("readelf", "-d", app).Stdout, tree.Path("lib"), "ROCm's libraries are not on the loader's path")
}
