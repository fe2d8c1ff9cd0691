package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestCompilerNamesOnPathLaunch(t *testing.T) {
	t.Parallel()
	p := testenv.FromMap(t, map[string]string{"a.c": "int main(void) { return VALUE; }\n"},
		testenv.Env("XDG_DATA_HOME="+t.TempDir(), "HIPBUILD_EXPLAIN=1", "CCACHE_DIR="+t.TempDir()))
	ours := strings.TrimSpace(p.MustRun("launch", "--print-path").Stdout)
	assert.FileExists(t, filepath.Join(ours, "g++"))
	assert.NoFileExists(t, filepath.Join(ours, "amdclang++"), "it is not installed")
	ccache := t.TempDir()
	require.NoError(t, os.Symlink(testenv.Tool(t, "ccache"), filepath.Join(ccache, "gcc")))
	run := func(path, line string) testenv.Result {
		return p.Exec("sh", "-c", `PATH="$1:$PATH"; exec timeout 120 $2`, "sh", path, line)
	}

	assert.Contains(t, run(ours, "gcc -c a.c -DVALUE=3").Stderr, "a.c")
	for _, c := range []struct{ path, program string }{
		{ours + ":" + ours, "gcc"}, {ours + ":" + ccache, "gcc"}, {ccache, testenv.Binary(t) + " launch " + ours + "/gcc"},
	} {
		p.Remove("a.o")
		assert.Empty(t, run(c.path, c.program+" -c a.c -DVALUE=3").Output(), "a hit: %v", c)
		assert.FileExists(t, p.Path("a.o"))
	}
	require.Zero(t, run(ours, testenv.Binary(t)+" launch gcc -c a.c -DVALUE=3").Exit)
	require.Zero(t, run(ccache+":"+ours, "gcc a.c -DVALUE=4 -o app").Exit)
	require.Zero(t, run(ccache+":"+ours, "gcc -c a.c -DVALUE=5").Exit)
	assert.Equal(t, 4, p.Exec("./app").Exit)
	assert.Equal(t, p.MustExec("gcc", "--version").Stdout, run(ours, "gcc --version").Stdout)

	alone := p.Exec("env", "PATH="+ours, "gcc", "-c", "a.c")
	assert.Equal(t, 127, alone.Exit)
	assert.Contains(t, alone.Stderr, "no gcc is on PATH")
}

func TestLaunchReachesTheNVCCInsideAWrapperScript(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- nvcc_wrapper --
#!/bin/sh
nvcc=${CUDA_ROOT:+$CUDA_ROOT/bin/}nvcc
$nvcc -arch=$ARCH -x cu $1 -c -o k.o && $nvcc -arch=$ARCH -x cu $1 -M -MT k.o -o k.d
-- k.cpp --
#ifdef __CUDA_ARCH__
#include "device.h"
#endif
__global__ void k(int *p) { *p = 1; }
-- device.h --
`, testenv.Env("ARCH=sm_80", "XDG_DATA_HOME="+t.TempDir(), "CUDA_ROOT="+filepath.Dir(filepath.Dir(testenv.NVIDIA(t, 12).Compiler))))
	require.NoError(t, os.Chmod(p.Path("nvcc_wrapper"), 0o755))
	first := launched(p, "./nvcc_wrapper", "k.cpp")
	assert.Contains(t, first, "back-end k.cpp (sm_80)")
	assert.Equal(t, 2, strings.Count(first, "preprocess k.cpp"), "the list of headers shares the compile's two passes: %s", first)
	assert.Subset(t, launchDepfile(t, p, "k.d"), []string{"k.cpp", "device.h"})
	assert.True(t, strings.HasPrefix(p.Read("k.d"), "k.o:"))
	assert.Empty(t, launched(p, "./nvcc_wrapper", "k.cpp"))

	p.Env = append(p.Env, "ARCH=sm_90")
	launched(p, "./nvcc_wrapper", "k.cpp")
	assert.Contains(t, testenv.MachineCode(t, p.Path("k.o")), "sm_90")
}
