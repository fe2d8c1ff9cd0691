package integration

import (
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// gpusNone hides whatever GPUs the machine under the tests has.
func gpusNone(t *testing.T) testenv.Option {
	return testenv.Env("HIPBUILD_PROBE_ROOT="+t.TempDir(), "CUDA_VISIBLE_DEVICES=")
}

func TestProbeTellsFlagsThatCompileAndLink(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `-- a.hip --
#include <hip/hip_runtime.h>
__global__ void k(int* p) { __syncthreads(); *p = 1; }
int main() { k<<<1, 1>>>(nullptr); }
`, testenv.SharedCache(), gpusNone(t))
	var found struct {
		GPUs       json.RawMessage
		Toolchains map[string]struct {
			Compiler, Version string
			Flags             []string
		}
	}
	require.NoError(t, json.Unmarshal([]byte(p.MustRun("probe", "--json").Stdout), &found))
	assert.JSONEq(t, "[]", string(found.GPUs))
	for vendor, own := range map[string][]string{"amd": {"-x", "hip", "--offload-arch=gfx90a"}, "nvidia": {"-x", "cu", "-arch=sm_80"}} {
		toolchain := found.Toolchains[vendor]
		assert.Regexp(t, `^\d+\.\d+`, toolchain.Version)
		p.MustExec(toolchain.Compiler, slices.Concat(toolchain.Flags, own, []string{"a.hip", "-o", vendor})...)
	}
	p.MustRun("verify", "amd", "--gpus", "mi210")
	p.MustRun("verify", "nvidia", "--gpus", "a100")

	p.Write("saved.txt", "NodeName=n1 Gres=gpu:mi210:2\n")
	p.Write("saved.json", p.MustRun("probe", "--from", "saved.txt", "--json").Stdout)
	assert.Regexp(t, `AMD Instinct MI210 +gfx90a:sramecc\+:xnack- +104 +1 +2 on 1 node`, p.MustRun("probe", "--from", "saved.json").Stdout)
	assert.Equal(t, 2, p.Run("probe", "--from", "a.hip").Exit)
}

const gpusProject = `-- hipbuild.toml --
[project]
name = "facts"

[target.facts]
kind = "static"
sources = ["*.hip"]

[device.lab]
arch = "gfx90a"
compute-units = 77
-- asks.hip --
#include <hip/hip_runtime.h>
#include <hipbuild/device.h>
__global__ void units(int* p) {
#ifdef HIPBUILD_COMPUTE_UNITS
  *p = 0x1234500 + HIPBUILD_COMPUTE_UNITS;
#endif
}
int named() { return hipbuild_device_count(); }
-- plain.hip --
#include <hip/hip_runtime.h>
__global__ void plain(int* p) {
#ifdef __GFX9__
  *p = 64;
#endif
}
`

func TestNonsenseAndAbsentGPUsAreRefusedBeforeAnyCompile(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, gpusProject, testenv.SharedCache(), gpusNone(t))
	for gpus, why := range map[string]string{
		"native":               "--gpus mi210,a100",
		"gfx0":                 `unknown GPU "gfx0"`,
		"gfx1100:xnack+":       "has no xnack",
		"gfx90a gfx90a:xnack+": "cannot be built beside",
		"gfx1999":              "too old",
	} {
		r := p.TryBuild("--gpus", gpus)
		assert.Equal(t, 2, r.Exit, gpus)
		assert.Contains(t, r.Stderr, why)
		assert.Empty(t, r.Actions)
	}
}

func TestDeviceFactsReachOnlyThePassesThatAsk(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, gpusProject)
	frontEnds := func(gpus string) (passes []string) {
		for _, a := range p.Build("--gpus", gpus).Ran("front-end") {
			passes = append(passes, a.Subject+" "+a.Arch)
		}
		return passes
	}
	p.Build("--gpus", "mi210")
	assert.Equal(t, []string{"asks.hip gfx90a"}, frontEnds("mi210,lab"))
	assert.Equal(t, []string{"asks.hip gfx908", "plain.hip gfx908"}, frontEnds("mi210,lab,mi100"))

	p.MustExec("ar", "x", "build/release/amd/lib/libfacts.a")
	objects := p.MustExec("sh", "-c", "printf %s *asks*.o").Stdout
	code := testenv.Disassembly(t, p.Path(objects))
	assert.Contains(t, code["gfx90a"]["_Z5unitsPi"], "0x123454d") // 77
	assert.Contains(t, code["gfx908"]["_Z5unitsPi"], "0x1234578") // 120
}

func TestPlanTellsOfTheJITAndSPIRVWarnsOfArchMacros(t *testing.T) {
	t.Parallel()
	r := testenv.New(t, gpusProject, testenv.SharedCache()).MustRun("plan", "--gpus", "mi210,amdgcnspirv")
	assert.Contains(t, r.Stdout, "AMD Instinct MI210 (gfx90a): native code")
	assert.Regexp(t, `gfx942.*: a JIT at first launch \(amdgcnspirv\)`, r.Stdout)
	assert.Contains(t, r.Stderr, "plain.hip:3: __GFX9__ does not describe the GPU")
}
