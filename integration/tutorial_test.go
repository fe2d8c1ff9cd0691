package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// As AMReX does, this project has C++ sources that become HIP or CUDA by an option, and an archive of relocatable device code.
const amrexStyleProject = `
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.25)
project(heat CXX)
add_library(mesh STATIC mesh.cpp)
add_executable(heat heat.cpp)
target_link_libraries(heat mesh)
if(AMReX_GPU_BACKEND STREQUAL "CUDA")
  enable_language(CUDA)
  set_source_files_properties(mesh.cpp heat.cpp PROPERTIES LANGUAGE CUDA)
  set_target_properties(mesh heat PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_ARCHITECTURES "${AMReX_CUDA_ARCH}")
elseif(AMReX_GPU_BACKEND STREQUAL "HIP")
  find_package(hip REQUIRED)
  target_link_libraries(mesh hip::device -fgpu-rdc)
  target_compile_options(mesh PUBLIC -fgpu-rdc -include hip/hip_runtime.h)
endif()
-- mesh.cpp --
__device__ double spacing() { return 0.5; }
-- heat.cpp --
__device__ double spacing();
__global__ void step(double* u) { *u *= spacing(); }
int main() { step<<<1, 1>>>(nullptr); }
`

func TestTheTutorialWorksAsTyped(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile(testenv.Repository("docs", "tutorial.md"))
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	require.Len(t, blocks, 4)
	setUp, manifest, build, daily := blocks[0][1], blocks[1][1], blocks[2][1], blocks[3][1]

	cluster := testenv.StartSlurm(t)
	p := testenv.New(t, amrexStyleProject, testenv.SharedCache())
	p.Write("modules/.keep", "")
	require.NoError(t, os.Symlink(testenv.PrefixTool(t, "tools", "cmake"), p.Path("modules/cmake")))
	p.Env = append(p.Env, cluster.Env[0], "CUDA_VISIBLE_DEVICES=-1", "ROCR_VISIBLE_DEVICES=", // the same end on every machine
		"PATH="+p.Path("modules")+":"+filepath.Dir(testenv.Binary(t))+":"+strings.TrimPrefix(cluster.Env[1], "PATH="))

	p.MustExec("sh", "-ec", setUp)
	yours := regexp.MustCompile(`.*# (yours|options).*`)
	assert.Equal(t, yours.ReplaceAllString(manifest, ""), yours.ReplaceAllString(p.Read("hipbuild.toml"), ""))
	p.Write("hipbuild.toml", manifest)

	built := p.MustExec("sh", "-ec", build)
	assert.Regexp(t, `4 compiles \(\d hits?(, \d split)?\)`, built.Stderr)
	assert.NotContains(t, built.Stderr, "passed through")
	assert.Regexp(t, `(?s)MI210.*: ok.*A100.*: ok`, built.Stdout)
	assert.Contains(t, p.Exec("sh", "-c", "srun build/release/bin/heat").Stderr, "heat: no usable GPU")

	for line := range strings.Lines(daily) {
		onCluster := strings.Contains(line, "--slurm")
		if onCluster { // or nothing would miss the cache
			p.Replace("mesh.cpp", "0.5", "0.25")
		}
		assert.Equal(t, onCluster, strings.Contains(p.MustExec("sh", "-ec", line).Stderr, "Slurm job"), line)
	}
	assert.FileExists(t, p.Path("build.html"))
}
