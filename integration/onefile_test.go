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

const oneFileProject = `
-- hipbuild.toml --
[project]
name = "both"
gpus = ["mi210", "a100"]

[target.inner]
kind = "shared"
sources = ["inner.hip"]

[target.outer]
kind = "shared"
sources = ["outer.c"]
deps = ["inner"]

[target.app]
kind = "executable"
sources = ["main.c"]
deps = ["outer"]
-- inner.hip --
#include <hip/hip_runtime.h>
__global__ void twice(float *p) { *p *= 2; }
#ifdef __HIP_PLATFORM_AMD__
extern "C" const char *vendor() { return "amd"; }
#else
extern "C" const char *vendor() { return "nvidia"; }
#endif
-- outer.c --
const char *vendor(void);
const char *name(void) { return vendor(); }
-- main.c --
#include <stdio.h>
const char *name(void);
int main(int argc, char **argv) { printf("%s %s", name(), argv[1]); return argc; }
`

func TestOneFileCarriesBothVendorsAndTheirLibraries(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, oneFileProject, testenv.SharedCache(), testenv.Env("TMPDIR="+t.TempDir()))
	p.Build()
	app := filepath.Join(t.TempDir(), "app")
	require.NoError(t, os.Rename(p.Path("build/release/bin/app"), app))
	p.Remove("build")

	for _, vendor := range []string{"amd", "nvidia"} {
		assert.Equal(t, testenv.Result{Stdout: vendor + " a b", Exit: 2}, p.Exec("env", "HIPBUILD_VENDOR="+vendor, app, "a b"))
	}
	// 64 ranks on three nodes, none of which has unpacked it yet.
	srun := slices.Concat(testenv.StartSlurm(t).Env, []string{
		"HIPBUILD_VENDOR=amd", "TMPDIR=" + t.TempDir(), "srun", "--quiet", "--nodes=3", "--ntasks=64", "--overcommit", app, "rank\n",
	})
	ranks := p.Exec("env", srun...)
	assert.Equal(t, 2, ranks.Exit, ranks.Stderr)
	assert.Equal(t, strings.Repeat("amd rank\n", 64), ranks.Stdout)

	hidden := p.Exec("env", "ROCR_VISIBLE_DEVICES=", "CUDA_VISIBLE_DEVICES=", app)
	assert.Equal(t, 1, hidden.Exit)
	assert.Regexp(t, `(?s)no usable GPU.*gfx90a.*sm_80.*found:`, hidden.Stderr)

	assert.Regexp(t, `(?s)app\(amd/lib/libinner.so\).*gfx90a.*twice.*app\(nvidia/lib/libinner.so\).*sm_80`, p.MustRun("inspect", app).Stdout)
	p.MustRun("verify", app, "--gpus", "mi210,a100")
	refused := p.Run("verify", app, "--gpus", "mi300x,v100")
	assert.Equal(t, 1, refused.Exit)
	assert.Regexp(t, `(?s)amd/lib/libinner.so\) has no code for gfx942.*nvidia/lib/libinner.so\) has no code for sm_70`, refused.Stdout)
}

func TestBuildRefusesAKernelThatOneArchLacks(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- hipbuild.toml --
[project]
name = "gap"
gpus = ["mi100", "mi210"]

[target.gap]
kind = "executable"
sources = ["main.hip"]
-- main.hip --
#include <hip/hip_runtime.h>
#ifndef __gfx908__
__global__ void wide(double *p) { *p = 1; }
#endif
int main() {}
`, testenv.SharedCache())
	for range 2 { // the failure is not forgotten
		report := p.TryBuild()
		assert.Equal(t, 1, report.Exit)
		assert.Contains(t, report.Stderr, "has no gfx908 code for wide(double*)")
	}
	assert.NoFileExists(t, p.Path("build/release/amd/bin/gap"))
}
