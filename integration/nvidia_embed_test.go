package integration

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

const nvidiaLaunchedKernel = `
-- hipbuild.toml --
[project]
name = "apart"
gpus = ["sm_80"]
[target.app]
kind = "executable"
sources = ["main.hip"]
-- main.hip --
__global__ void kernel(float *p) { *p = sinf(*p); }
int main(int argc, char **) { if (argc > 1) kernel<<<1, 1>>>(0); }
`

func assertNVIDIAProgramIsStock(t *testing.T, p *testenv.Project) {
	t.Helper()
	p.Build("--stock", "--build-dir", "stock")
	assert.Equal(t, testenv.MachineCode(t, p.Path("stock/release/nvidia/bin/app")), testenv.MachineCode(t, nvidiaOutput(p, "bin/app")))
}

func TestNVIDIAHostCompileNeedsNoDeviceCode(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, nvidiaLaunchedKernel)
	p.Build()
	p.Write("hipbuild.toml", p.Read("hipbuild.toml")+`gpu-flags = ["-Xptxas", "-O1"]`)
	report := p.Build()
	assert.NotEmpty(t, report.Ran("back-end"))
	assert.Empty(t, report.Ran("compile"))
	assertNVIDIAProgramIsStock(t, p)
}

func TestNVIDIADeviceCodeSurvivesAWrappersLTO(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, nvidiaLaunchedKernel)
	require.NoError(t, os.WriteFile(p.Path("wrapper"), []byte("#!/bin/sh\nexec g++ -flto -ffat-lto-objects \"$@\"\n"), 0o777))
	p.Write("hipbuild.toml", p.Read("hipbuild.toml")+"[toolchain.nvidia]\nhost-compiler = '"+p.Path("wrapper")+"'")
	p.Build()
	assertNVIDIAProgramIsStock(t, p)
}
