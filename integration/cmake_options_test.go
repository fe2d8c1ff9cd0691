package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// optionsProject enables no language, so that it configures in no time.
const optionsProject = `
-- hipbuild.toml --
project.gpus = "gfx90a"
cmake.options = ["-DUSE_GPU=ON", "-DOWN_ARCHS=${archs}"]
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.25)
option(USE_GPU "" OFF)
set(GPU_TARGETS gfx803 CACHE STRING "")
file(WRITE "${CMAKE_BINARY_DIR}/options" "${USE_GPU}|${EXTRA}")
file(WRITE "${CMAKE_BINARY_DIR}/archs" "${CMAKE_HIP_ARCHITECTURES}|${GPU_TARGETS}|${AMDGPU_TARGETS}|${GPU_BUILD_TARGETS}|${OWN_ARCHS}")
project(x NONE)
`

func withEachCMake(t *testing.T, test func(t *testing.T, p *testenv.Project, cmake func(args ...string))) {
	for name, program := range map[string]string{"system": testenv.Tool(t, "cmake"), "newest": testenv.PrefixTool(t, "tools", "cmake")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := testenv.New(t, optionsProject, testenv.SharedCache(), testenv.Env("PATH="+filepath.Dir(program)+":"+os.Getenv("PATH")))
			test(t, p, func(args ...string) { assert.NotContains(t, p.MustExec(program, args...).Stderr, "Warning") })
		})
	}
}

func TestCMakeOptionsHoldFromTheFirstLineUntilSomeoneChangesThem(t *testing.T) {
	t.Parallel()
	withEachCMake(t, func(t *testing.T, p *testenv.Project, cmake func(...string)) {
		want := func(options, why string) {
			t.Helper()
			assert.Equal(t, options, p.Read("build/cmake/amd-release/options"), why)
		}
		p.Build()
		want("ON|", "hipbuild build")
		p.MustRun("cmake", "-D", "EXTRA=kept")
		p.MustRun("clean")
		cmake("--preset", "amd-release")
		want("ON|kept", "a preset")
		p.MustRun("cmake")
		p.Build()
		want("ON|kept", "-D lasts")

		cmake("--preset", "amd-release", "-DUSE_GPU=OFF")
		cmake("--preset", "amd-release")
		want("OFF|kept", "the user's value stays in the tree")
		cmake("--preset", "amd-release", "-DUSE_GPU=ON")
		want("ON|kept", "and can be changed back")

		p.Replace("hipbuild.toml", "USE_GPU=ON", "USE_GPU=NO")
		p.MustRun("cmake", "-U", "EXTRA")
		cmake("--build", "--preset", "amd-release")
		want("NO|", "a build alone follows")
		p.MustRun("cmake", "-D", "USE_GPU=YES")
		p.Replace("hipbuild.toml", "USE_GPU=NO", "USE_GPU=0")
		assert.Contains(t, p.Build().Stderr, "overrides the earlier -D USE_GPU=YES")
		want("0|", "the manifest was changed last")
	})
}

func TestEveryNameOfTheGPUListFollowsTheLastChange(t *testing.T) {
	t.Parallel()
	withEachCMake(t, func(t *testing.T, p *testenv.Project, cmake func(...string)) {
		want := func(a string) {
			t.Helper()
			assert.Equal(t, a+"|"+a+"|"+a+"|"+a+"|"+a, p.Read("build/cmake/amd-release/archs"))
		}
		p.MustRun("cmake")
		cmake("--preset", "amd-release")
		want("gfx90a")
		for _, define := range []string{"GPU_TARGETS=gfx908", "AMDGPU_TARGETS=gfx906;gfx942", "CMAKE_HIP_ARCHITECTURES:STRING=gfx90a", "GPU_TARGETS=gfx950"} {
			_, archs, _ := strings.Cut(define, "=")
			cmake("--preset", "amd-release", "-D"+define)
			want(archs)
			cmake("--preset", "amd-release")
			want(archs)
		}
		p.Build("--gpus", "gfx1030")
		want("gfx1030")
		p.MustRun("cmake", "-D", "AMDGPU_TARGETS=gfx1100")
		p.Build()
		want("gfx1100")
	})
}
