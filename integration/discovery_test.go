package integration

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// discovered returns the compiler and the device libraries that probe shows for AMD.
func discovered(t *testing.T, p *testenv.Project) (compiler, deviceLibs string) {
	t.Helper()
	var probed struct {
		Toolchains struct {
			AMD struct {
				Compiler string
				Flags    []string
			}
		}
	}
	require.NoError(t, json.Unmarshal([]byte(p.MustRun("probe", "--json").Stdout), &probed))
	for _, flag := range probed.Toolchains.AMD.Flags {
		if dir, ok := strings.CutPrefix(flag, "--rocm-device-lib-path="); ok {
			deviceLibs = dir
		}
	}
	return probed.Toolchains.AMD.Compiler, deviceLibs
}

func TestEachLayoutGetsItsOwnCompilerAndDeviceLibraries(t *testing.T) {
	t.Parallel()
	for want, system := range map[string]testenv.System{
		"/usr/lib/llvm-21/lib/clang/21/amdgcn/bitcode": testenv.Debian21,
		"/opt/rocm/amdgcn/bitcode":                     testenv.ROCm18,
		"/opt/therock/lib/llvm/amdgcn/bitcode":         testenv.TheRock23,
	} {
		compiler, deviceLibs := discovered(t, testenv.New(t, "", testenv.On(system)))
		assert.Equal(t, system.Compiler, compiler)
		assert.Equal(t, want, deviceLibs)
	}
}

func TestDeviceLibrariesOfAnotherReleaseAreTakenOnlyWhenNamed(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- hipbuild.toml --
project.gpus = ["gfx90a"]
target.none.kind = "headers"
toolchain.amd = { compiler = "./CC", rocm = "rocm" }
-- CC --
#!/bin/sh
exec clang++-19 "$@"
-- rocm/include/hip/hip_version.h --
#define HIP_VERSION_MAJOR 6
`)
	assert.Regexp(t, `neither .*CC nor the ROCm in .*/rocm has device libraries\n.*HIP_DEVICE_LIB_PATH`, p.Run("doctor").Stdout)

	p.MustExec("cp", "-r", testenv.AMD(t, 19).DeviceLibs, "site libs")
	p.Replace("CC", "clang++-19", "clang++-19 '--rocm-device-lib-path="+p.Path("site libs")+"'")
	_, deviceLibs := discovered(t, p)
	assert.Equal(t, p.Path("site libs"), deviceLibs, "where the wrapper has clang look")
}

func TestACompilerThatTheHeadersDoNotFitIsNotChosen(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- hipbuild.toml --
project.gpus = ["gfx90a"]
target.k = { kind = "static", sources = ["k.hip"] }
-- k.hip --
#include <hip/hip_runtime.h>
-- first/clang++ --
#!/bin/sh
exec /usr/bin/clang++-23 "$@"
`, testenv.On(testenv.Debian21))
	p.Env = append(p.Env, "PATH="+p.Path("first")+":/usr/bin:"+filepath.Dir(testenv.Binary(t)))
	compiler, _ := discovered(t, p)
	assert.Equal(t, testenv.Debian21.Compiler, compiler)

	p.Write("libs/ocml.bc", "")
	p.Write("libs/oclc_isa_version_1170.bc", "")
	only23 := p.For(t)
	only23.Env = append(only23.Env, "HIP_DEVICE_LIB_PATH=libs")
	assert.Regexp(t, `(?s)clang 23.*cannot compile the headers of HIP 6.*gfx1170.*to mend it`, only23.Run("build", "--gpus", "gfx1170").Stderr)

	p.Write("hipbuild.toml", p.Read("hipbuild.toml")+"toolchain.amd.compiler = 'clang++-23'\n")
	assert.Regexp(t, `to mend it: +HIP 6\S+ headers do not fit clang 23\S+ set compiler = "/usr/bin/clang\+\+-21"`, p.Run("doctor").Stdout)
}

func TestTheCureForHIP6WithoutNVIDIAHeadersExistsOnDebian(t *testing.T) {
	t.Parallel()
	report := testenv.New(t, "-- rocm/include/hip/hip_version.h --\n#define HIP_VERSION_MAJOR 6\n", testenv.Env("ROCM_PATH=rocm")).Run("doctor", "--gpus", "a100").Stdout
	assert.Regexp(t, `no HIP headers for NVIDIA.*\n +to mend it: +install hip/nvidia_detail of github.com/ROCm/hipother`, report)
}
