package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// bareMachine has Debian's packages and Go, but neither a conda client nor anything from one.
func bareMachine(t *testing.T, archive string) *testenv.Project {
	p := testenv.New(t, archive)
	p.Write("path/go", "#!/bin/sh\n")
	p.Env = []string{"XDG_DATA_HOME=" + p.Path("data"), "PATH=" + p.Path("path") + ":/usr/bin", "MAMBA_EXE=", "CONDA_EXE="}
	return p
}

func TestSetUpSaysWhatItInstallsAndOnlyOnce(t *testing.T) {
	t.Parallel()
	setup := testenv.Repository("scripts", "setup.sh")
	assert.Empty(t, testenv.New(t, "").MustExec(setup, "--dry-run", "test").Output(), "the tests' own machine lacks nothing")

	p := bareMachine(t, "-- path/micromamba --\n#!/bin/sh\nexit 1\n")
	said := p.MustExec(setup, "--dry-run", "demo").Stderr
	assert.Contains(t, said, p.Path("data/hipbuild/toolchains/cuda-12"))
	assert.Contains(t, said, "cuda-cuobjdump")
	assert.Contains(t, said, "rocm-device-libs")
	assert.Equal(t, 1, p.Exec(setup, "demo").Exit, "a failed install is not passed over")

	for _, file := range []string{"rocm/bin/amdclang++", "rocm/include/hip/hip_version.h", "cuda/bin/nvcc"} {
		p.Write(file, "#!/bin/sh\n")
	}
	p.Env = append(p.Env, "ROCM_PATH="+p.Path("rocm"), "CUDA_PATH="+p.Path("cuda"))
	assert.Empty(t, p.MustExec(setup, "demo").Output(), "an installed ROCm and CUDA serve")
}

func TestDemoWithoutACondaClientGivesTheAMDHalf(t *testing.T) {
	t.Parallel()
	p := bareMachine(t, `
-- hipbuild.toml --
[project]
name = "md"
gpus = ["mi210", "a100"]

[target.md]
kind = "executable"
sources = ["main.hip"]
-- main.hip --
#include <hip/hip_runtime.h>
extern "C" __global__ void kernel(int *p) { __syncthreads(); *p = 1; }
int main() {}
`)
	assert.Contains(t, p.MustExec(testenv.Repository("scripts", "setup.sh"), "demo").Stderr, "install micromamba")
	demo := p.MustExec(testenv.Repository("scripts", "demo.sh"), testenv.Binary(t), ".")
	assert.Contains(t, demo.Stderr, "AMD alone")
	assert.Contains(t, testenv.MachineCode(t, p.Path("build/release/bin/md"))["gfx90a"], "kernel")
}
