package cmake

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/manifest"
)

func toolchainFor(t *testing.T, gpus ...string) Toolchain {
	selection, err := gpu.Resolve(gpus, nil, nil, nil)
	require.NoError(t, err)
	return Toolchain{Vendor: selection.Vendors()[0], GPUs: selection, Compiler: "/a b/cc", Version: "19.1.7", Program: "/bin/hipbuild"}
}

func TestAnOptionThatNamesTheGPUsSetsEveryName(t *testing.T) {
	toolchain := toolchainFor(t, "a100", "h100")
	toolchain.Options = []Option{{"OWN", "STRING", "first"}, {"OWN", "STRING", "<" + ArchsMark + ">"}}
	assert.Equal(t, "<80;90>", toolchain.Variables()["OWN"])

	toolchain.Options = append(toolchain.Options, Option{"CMAKE_CUDA_ARCHITECTURES", "STRING", "70-real;70-virtual"})
	assert.Equal(t, "70-real;70-virtual", toolchain.Variables()["GPU_TARGETS"])
	assert.Equal(t, "<70>", toolchain.Variables()["OWN"])
}

func TestParseOption(t *testing.T) {
	option, err := ParseOption("A_B:bool=x=y")
	require.NoError(t, err)
	assert.Equal(t, Option{"A_B", "BOOL", "x=y"}, option)
	for _, bad := range []string{"A", "=1", "A B=1", "A)=1", "A:LIST=1"} {
		_, err := ParseOption(bad)
		assert.ErrorContains(t, err, "NAME=VALUE", bad)
	}
}

func TestWriteTakesOverEarlierFilesAndKeepsEdits(t *testing.T) {
	dir, toolchain := t.TempDir(), toolchainFor(t, "a100")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "hipbuild-setup.cmake"), []byte("from before the record"), 0o666))
	file, err := toolchain.Write(dir)
	require.NoError(t, err)
	script, err := os.ReadFile(filepath.Join(dir, "nvidia/bin/nvcc"))
	require.NoError(t, err)
	assert.Contains(t, string(script), `exec /bin/hipbuild launch '/a b/cc' "$@"`)

	require.NoError(t, os.WriteFile(file, []byte("edited"), 0o666))
	_, err = toolchain.Write(dir)
	assert.ErrorContains(t, err, "nvidia.cmake has changed")
}

func TestAPackageCarriesAwkwardDefinesInAHeader(t *testing.T) {
	p := Package{Project: "My lib", GPUs: toolchainFor(t, "mi210").GPUs}
	assert.Empty(t, p.Files())
	p.Libraries = map[gpu.Vendor][]Library{gpu.AMD: {{Name: "api", Kind: manifest.Headers, Defines: []string{"SHARED", "F(a,b)=a", "N=1,2", "N=3"}}}}
	files := p.Files()
	assert.Contains(t, string(files["lib/cmake/My_lib/my_lib-amd.cmake"]), `DEFINES "-DSHARED")`)
	assert.Regexp(t, `(?s)#define F\(a,b\) a\n.*#define N 1,2\n.*#undef N\n#define N 3\n`, string(files["include/My_lib-amd/hipbuild/defines/api.h"]))
}
