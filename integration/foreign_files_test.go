package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

const smallProject = `
-- hipbuild.toml --
[project]
name = "p"
gpus = ["mi210"]

[generate.value]
command = ["cp", "value.in", "value.h"]
outputs = ["value.h"]

[target.p]
kind = "executable"
sources = ["main.c"]
deps = ["value"]
-- value.in --
#define VALUE 1
-- main.c --
#include "value.h"
int main(void) { return VALUE; }
`

// refuses checks that a command names a file of the user's and keeps it, and then takes the file away.
func refuses(t *testing.T, p *testenv.Project, name string, args ...string) {
	t.Helper()
	p.Write(name, "mine")
	result := p.Run(args...)
	assert.NotZero(t, result.Exit, name)
	assert.Contains(t, result.Stderr, name)
	assert.Equal(t, "mine", p.Read(name))
	p.Remove(name)
}

func TestNoCommandOverwritesAFileOfTheUsers(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, smallProject, testenv.SharedCache())
	for _, name := range []string{"build/compile_commands.json", "value.h", "build/release/amd/bin/p"} {
		refuses(t, p, name, "build")
	}
	p.Build()
	p.Remove("build/release/bin/p")
	refuses(t, p, "build/release/bin/p", "build")
	for _, flag := range []string{"--trace", "--report", "--junit"} {
		refuses(t, p, "notes", "test", flag, "notes")
		p.MustRun("test", flag, flag[2:])
		p.MustRun("test", flag, flag[2:])
	}
	refuses(t, p, "out/bin/p", "install", "--prefix", "out")
	p.MustRun("install", "--prefix", "out")
	p.MustRun("export", "bazel")
	refuses(t, p, "build/bazel/.bazelrc", "export", "bazel")

	p.Remove("build")
	p.Write("value.in", "#define VALUE 2\n")
	p.MustRun("install", "--prefix", "out")
	assert.Equal(t, 2, p.Exec(p.Path("out/bin/p")).Exit, "both records outlive the build folder")
}

func TestCleanKeepsWhatOthersPutInAScratchFolderBehindALink(t *testing.T) {
	t.Parallel()
	p, scratch := testenv.New(t, smallProject, testenv.SharedCache()), t.TempDir()
	require.NoError(t, os.Symlink(scratch, p.Path("build")))
	p.Build()
	p.MustRun("export", "bazel")
	p.MustRun("clean")
	entries, err := os.ReadDir(p.Path("build"))
	require.NoError(t, err)
	assert.Empty(t, entries)
	assert.NoDirExists(t, p.Path(".hipbuild-generated"))

	p.Build()
	mine := []string{"build/results.dat", "build/release/bin/job.sh", "build/release/amd/bin/p.old", "build/cmake/amd-release/my.cmake"}
	for _, name := range mine {
		p.Write(name, "mine")
	}
	p.MustRun("clean", "--profile", "release")
	assert.Contains(t, p.MustRun("clean").Stderr, "kept what hipbuild did not write")
	for _, name := range mine {
		assert.Equal(t, "mine", p.Read(name))
	}
	assert.NoFileExists(t, filepath.Join(scratch, "release/amd/bin/p"))
}

func TestAKilledGeneratorLosesNothing(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, smallProject)
	p.Build("value")
	p.Replace("hipbuild.toml", `["cp", "value.in", "value.h"]`, `["sh", "make.sh"]`)
	p.Write("make.sh", "echo half > value.h; exec sleep 600\n")
	build := p.Command(testenv.Binary(t), "build", "value")
	require.NoError(t, build.Start())
	testenv.Await(t, "the generator", func() bool {
		text, _ := os.ReadFile(p.Path("value.h"))
		return string(text) == "half\n"
	})
	require.NoError(t, build.Process.Kill())
	require.Error(t, build.Wait())

	p.Write("make.sh", "echo whole > value.h\n")
	assert.Contains(t, p.Build("value").Stderr, "value.h.interrupted-")
	assert.Equal(t, "whole\n", p.Read("value.h"))
}

func TestCleanTakesOnlyCMakesFilesFromATree(t *testing.T) {
	t.Parallel()
	for _, generator := range []string{"Ninja", "Unix Makefiles"} {
		p := testenv.New(t, `
-- hipbuild.toml --
project.gpus = "mi210"
[cmake]
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.25)
set(CMAKE_C_COMPILER_WORKS ON)
project(x C)
configure_file(x.c copy.c)
add_subdirectory(sub)
-- sub/CMakeLists.txt --
add_executable(x ../x.c)
-- x.c --
int main(void) { return 0; }
`, testenv.SharedCache(), testenv.Env("CMAKE_GENERATOR="+generator, "PATH="+filepath.Dir(testenv.Tool(t, "ninja"))+":"+os.Getenv("PATH")))
		p.Write("build/cmake/amd-release/CMakeCache.txt", "MINE:BOOL=ON\n")
		assert.Contains(t, p.TryBuild().Stderr, "CMakeCache.txt is in the way")
		p.Remove("build")
		p.Build()
		p.Write("build/cmake/amd-release/results.dat", "mine")
		p.MustExec("cp", "-r", "build/cmake/amd-release", "build/cmake/amd-release.good")
		p.MustRun("clean")
		assert.FileExists(t, p.Path("build/cmake/amd-release.good/sub/x"))
		p.Remove("build/cmake/amd-release.good")
		assert.Len(t, snapshotTimes(t, p.Path("build")), 4, generator)
		assert.Equal(t, "mine", p.Read("build/cmake/amd-release/results.dat"))
	}
}
