package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestDoctorOnAWorkingMachine(t *testing.T) {
	t.Parallel()
	report := testenv.New(t, "").MustRun("doctor", "--gpus", "mi300x,h100").Stdout
	assert.Regexp(t, `ok +trial .* gfx942\n`, report)
	assert.Regexp(t, `ok +trial .* sm_90\n`, report)
	assert.Regexp(t, `warning +runtime +HIP 5\.2\S+ can build for gfx942, but not run on it`, report)
	assert.Regexp(t, `warning +cmake .* needs 3\.28.*\n +to mend it: +export PATH=`, report)
}

func TestDoctorNamesTheCureForWhatIsMissing(t *testing.T) {
	t.Parallel()
	p := bareMachine(t, "")
	result := p.Run("doctor", "--gpus", "mi300x,a100")
	assert.Equal(t, 1, result.Exit)
	assert.Regexp(t, `failed .* too old for gfx942\n +to mend it: +install micromamba, then: micromamba create .*/data/hipbuild/toolchains/rocm-device-libs`, result.Stdout)
	assert.Regexp(t, `failed .* no compiler for NVIDIA.*\n +to mend it: +install micromamba, then: micromamba create .* cuda-nvcc-impl`, result.Stdout)

	assert.Equal(t, 2, p.Run("doctor", "--gpus", "mi120").Exit)
	p.Write("hipbuild.toml", "[project]\nnmae = 1\n")
	p.Env = append(p.Env, "ROCM_PATH="+p.Dir)
	result = p.Run("doctor")
	assert.Equal(t, 1, result.Exit)
	assert.Regexp(t, `failed +manifest .*hipbuild.toml:2`, result.Stdout)
	assert.Contains(t, result.Stdout, "unset ROCM_PATH")
}

func TestDoctorFindsByTrialWhatOnlyLooksComplete(t *testing.T) {
	t.Parallel()
	p := bareMachine(t, `
-- hipbuild.toml --
[project]
name = "app"
gpus = ["mi210"]

[target.app]
kind = "headers"

[toolchain.amd]
compiler = "./CC"
-- CC --
#!/bin/sh
exec clang++-19 -nostdinc++ "$@"
`)
	result := p.Run("doctor")
	assert.Equal(t, 1, result.Exit)
	assert.Regexp(t, `(?s)failed +trial.*to mend it: +(sudo |as root: )?apt-get install libstdc\+\+-12-dev`, result.Stdout)
	assert.Regexp(t, `warning .* no compiler for NVIDIA`, result.Stdout, "which this project does not need")
}
