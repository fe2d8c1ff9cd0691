package manifest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSourcesAreSortedWithTheirLanguages(t *testing.T) {
	p := mustLoad(t, sampleTree(t), sample(t), "mpi=true")
	got, err := p.Sources(p.Target("forces"), "amd", "build")
	require.NoError(t, err)
	assert.Equal(t, []Source{{"src/forces/lj.hip", "hip"}, {"src/forces/new/eam.hip", "hip"}, {"src/halo.cpp", "c++"}, {"src/tables.cpp", "c++"}}, got)
	got, err = p.Sources(p.Target("md"), "amd", "build")
	require.NoError(t, err)
	assert.Equal(t, []Source{{"${build}/gen/version.cpp", "c++"}, {"src/main.hip", "hip"}}, got)
}

func TestWildcardsPassOverBuildTreesHiddenFilesAndLoops(t *testing.T) {
	dir := writeTree(t, "p [1]/a.cpp", "p [1]/a.h", "p [1]/k[2]/b.c", "p [1]/.#a.cpp", "p [1]/.git/c.cpp", "p [1]/build/d.cpp", "p [1]/out/e.cpp",
		"p [1]/cm/CMakeCache.txt", "p [1]/cm/id.c", "p [1]/lib/build/kept.cpp", "common/f.cu")
	dir = filepath.Join(dir, "p [1]")
	require.NoError(t, os.Symlink(".", filepath.Join(dir, "loop")))
	require.NoError(t, os.Symlink("gone.cpp", filepath.Join(dir, "dangling.cpp")))
	p := mustLoad(t, dir, `target.app = {kind = "executable", language = "hip", sources = ["**/*", "k[2]/*.c", "a.h", "../common/*.{cu,hip}"]}`)
	got, err := p.Sources(p.Target("app"), "amd", filepath.Join(dir, "out"))
	require.NoError(t, err)
	assert.Equal(t, []Source{{"../common/f.cu", "hip"}, {"a.cpp", "hip"}, {"k[2]/b.c", "c"}, {"lib/build/kept.cpp", "hip"}}, got)
}

func TestGeneratorInputs(t *testing.T) {
	p := mustLoad(t, writeTree(t, "src/main.hip", "in/a.txt", "in/sub/b.txt", "in/own.txt"), app+`
[generate.first]
command = ["x"]
outputs = ["${build}/first.txt"]
[generate.second]
command = ["x"]
inputs = ["in", "${build}/*.txt"]
outputs = ["in/own.txt"]`)
	got, err := p.Inputs(p.Generator("second"), "build")
	require.NoError(t, err)
	assert.Equal(t, []string{"${build}/first.txt", "in/a.txt", "in/sub/b.txt"}, got)
	assert.Equal(t, []string{"first"}, p.Generator("second").Deps)
}

func BenchmarkTwentyThousandSources(b *testing.B) {
	var files []string
	for i := range 20_000 {
		files = append(files, fmt.Sprintf("src/d%d/f%d.hip", i/100, i))
	}
	dir := writeTree(b, files...)
	for b.Loop() {
		p := mustLoad(b, dir, `target.app = {kind = "executable", sources = ["src/**/*.hip"]}`)
		got, err := p.Sources(p.Target("app"), "amd", "build")
		require.NoError(b, err)
		require.Len(b, got, len(files))
	}
}
