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

// odd-cc is passed through, and fails if two of it overlap.
const slurmMakeProject = `
-- Makefile --
all: a.o b.o 1.odd 2.odd 3.odd
	@echo "flags $(MAKEFLAGS) jobs $$HIPBUILD_JOBS"
%.o: %.c
	hipbuild launch gcc -c $< -o $@
%.odd:
	hipbuild launch ./odd-cc -c a.c -o $@
-- odd-cc --
#!/bin/sh
[ "$1 $2" = "-c a.c" ] || exit 1
mkdir busy && sleep 0.2 && rmdir busy && touch "$4"
-- a.c --
int a;
-- b.c --
int b;
`

// alone fails if two of it overlap. Each command must stay text for the shell.
const slurmTurnsProject = `
-- hipbuild.toml --
[project]
name = "turns"
gpus = ["gfx90a"]
[cmake]
[slurm]
nodes = 3
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.25)
project(turns Fortran)
foreach(n 1 2 3)
  add_custom_target(custom${n} ALL COMMAND cd . COMMAND N=${n} ${CMAKE_SOURCE_DIR}/alone printenv N)
  add_library(fortran${n} OBJECT f.f90)
  set_property(TARGET fortran${n} PROPERTY Fortran_COMPILER_LAUNCHER ${CMAKE_SOURCE_DIR}/alone)
endforeach()
add_custom_target(nested ALL COMMAND hipbuild launch gcc -c ${CMAKE_SOURCE_DIR}/a.c COMMAND ls a.o)
-- alone --
#!/bin/sh
mkdir "$0.busy" && sleep 0.2 && rmdir "$0.busy" && exec "$@"
-- f.f90 --
subroutine f
end
-- a.c --
int a;
`

func TestLaunchersShareASlurmAllocation(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartSlurm(t)
	path := strings.TrimPrefix(cluster.Env[1], "PATH=")

	t.Run("any build tool", func(t *testing.T) {
		p := testenv.New(t, slurmMakeProject, testenv.Env(cluster.Env[0], "PATH="+path+":"+filepath.Dir(testenv.Binary(t))))
		refused := p.Run("slurm", "--salloc=--partition=nowhere", "make")
		assert.Equal(t, 1, refused.Exit)
		assert.Contains(t, refused.Stderr, "invalid partition specified: nowhere")
		assert.NoFileExists(t, p.Path("a.o"))

		withMake := []string{"slurm", "-j1", "--salloc=--nodes=3", "make", "-B"}
		cold := p.MustRun(withMake...)
		assert.Regexp(t, `flags .*-j7 .*jobs 7`, cold.Stdout)
		assert.Equal(t, 1, strings.Count(cold.Stderr, "6 CPUs on 3 nodes"), cold.Stderr)
		assert.Contains(t, cold.Stderr, "5 compiles (0 hits, 2 whole, 3 passed through: unknown compiler)")
		cluster.AwaitIdle()

		warm := p.MustRun(withMake...)
		assert.NotContains(t, warm.Stderr, "Slurm", "a cached build does not queue")
		assert.Contains(t, warm.Stderr, "5 compiles (2 hits,")
		assert.Regexp(t, `flags .*-j2 `, p.MustRun("slurm", "make", "-j2").Stdout)

		p.Write("b.c", "int other;\n")
		const giveUp = `hipbuild launch gcc -c b.c & until squeue --noheader | grep -q PD; do sleep 0.1; done; kill $!; exit 5`
		assert.Equal(t, 5, p.Run("slurm", "--salloc=--begin=now+1hour", "sh", "-c", giveUp).Exit, "a tool that ends does not wait for the queue")
		cluster.AwaitIdle()

		p.Write("b.c", "broken\n")
		failed := p.Run("slurm", "make", "b.o")
		assert.Equal(t, 2, failed.Exit)
		assert.Equal(t, 1, strings.Count(failed.Stderr, "error:"), failed.Stderr)
		entries, err := os.ReadDir(p.Dir)
		require.NoError(t, err)
		for _, entry := range entries {
			assert.NotContains(t, entry.Name(), ".hipbuild-slurm")
		}
		cluster.AwaitIdle()
	})

	t.Run("commands without a launcher take turns", func(t *testing.T) {
		testenv.Tool(t, "gfortran")
		for _, generator := range []string{"Ninja", "Unix Makefiles"} {
			p := testenv.New(t, slurmTurnsProject, withNinja(t, path+":"+filepath.Dir(testenv.Binary(t))), testenv.Env(cluster.Env[0], "CMAKE_GENERATOR="+generator))
			assert.Contains(t, p.MustRun("build", "--slurm", "-j1").Stderr, "\n3\n")
			assert.Contains(t, p.Read("build/cmake/amd-release/CMakeCache.txt"), "CMAKE_GENERATOR:INTERNAL="+generator)
			assert.FileExists(t, p.Path("build/cmake/amd-release/a.o"))
			assert.Contains(t, p.MustRun("build", "-j1").Stderr, "\n3\n", "without a cluster")
			cluster.AwaitIdle()
		}
	})

	t.Run("a CMake project, with a node that sees neither it nor the cache", func(t *testing.T) {
		p := testenv.New(t, cmakeMixedProject, testenv.Env(cluster.Env[0]), withNinja(t, path))
		p.Write("hipbuild.toml", p.Read("hipbuild.toml")+"[slurm]\nnodes = 2\n")
		require.NoError(t, os.MkdirAll(p.Cache, 0o777))
		cluster.StartNode("n1", t.TempDir(), p.Dir, t.TempDir(), p.Cache)
		cluster.StartNode("n2", t.TempDir(), p.Cache)
		cluster.AwaitIdle()
		report := p.Build("--slurm")
		assert.Len(t, linesAbout(report.Result, "cannot be seen from n1"), 1, report.Stderr)
		assert.Equal(t, map[string]bool{"n2": true}, nodesOf(report.Ran("front-end", "compile")))
		assert.Equal(t, map[string]bool{"n1": true}, nodesOf(report.Ran("back-end")))
		assert.Equal(t, map[string]bool{"": true}, nodesOf(report.Ran("link", "whole-driver")))
		cluster.AwaitIdle()

		const program = "build/cmake/amd-release/mixed"
		onCluster := p.Read(program)
		p.MustExec(testenv.Tool(t, "ninja"), "-C", "build/cmake/amd-release", "clean")
		p.MustRun("cache", "clear")
		assert.Len(t, p.Build().Ran("front-end"), 2)
		assert.True(t, onCluster == p.Read(program), "a local build makes other bytes")
	})
}
