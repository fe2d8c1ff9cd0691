package integration

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestConfiguringWarnsOnceOfGPUsThatTheProjectLeavesOut(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ language, vendor, variable, fewer, all, warning string }{
		{"HIP", "amd", "CMAKE_HIP_ARCHITECTURES", "gfx90a", "gfx1030 gfx90a:xnack-", "the HIP sources of a for gfx90a, and not for gfx1030."},
		{"CUDA", "nvidia", "CMAKE_CUDA_ARCHITECTURES", "80-real", "80 90 75", "the CUDA sources of a for 80, and not for 90."},
		{"CXX", "amd", "GPU_TARGETS", "gfx90a", "gfx1030 gfx90a", "what links hip::device for gfx90a, and not for gfx1030."},
	} {
		t.Run(c.language, func(t *testing.T) {
			t.Parallel()
			own := "set(" + c.variable + " " + c.fewer + ")"
			p := testenv.New(t, `
-- hipbuild.toml --
project.gpus = ["gfx90a", "gfx1030", "a100", "h100"]
[cmake]
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.28)
project(x `+c.language+`)
`+own+`
find_package(hip)
set_source_files_properties(k.cpp PROPERTIES LANGUAGE `+c.language+`)
add_library(a STATIC k.cpp)
add_library(b STATIC k.cpp)
-- k.cpp --
`, testenv.SharedCache())
			p.MustRun("cmake")
			configure := func() string { // CMake wraps its messages
				said := p.MustExec(testenv.PrefixTool(t, "tools", "cmake"), "--preset", c.vendor+"-release").Stderr
				return strings.Join(strings.Fields(said), " ")
			}
			said := configure()
			assert.Contains(t, said, "hipbuild: the project builds "+c.warning)
			assert.Equal(t, 1, strings.Count(said, "and not for"))

			p.Replace("CMakeLists.txt", own, "set("+c.variable+" "+c.all+")")
			assert.NotContains(t, configure(), "and not for")
		})
	}
}
