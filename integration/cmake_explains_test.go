package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/show/journal"
	"github.com/hipbuild/hipbuild/internal/testenv"
)

// cmakeMixedProject has a source that is split, two that are whole, and one that is passed through.
const cmakeMixedProject = `
-- hipbuild.toml --
project.gpus = ["gfx90a", "gfx942"]
[cmake]
-- CMakeLists.txt --
cmake_minimum_required(VERSION 3.21)
project(mixed LANGUAGES C HIP)
add_library(parts STATIC one.c odd.c)
set_source_files_properties(odd.c PROPERTIES COMPILE_OPTIONS --save-temps)
add_executable(mixed fill.hip main.c)
target_link_libraries(mixed parts)
-- shared.h --
#define VALUE 21
-- one.c --
#include "shared.h"
int one(void) { return VALUE; }
-- odd.c --
int odd(void) { return 0; }
-- main.c --
#include "shared.h"
int one(void), odd(void);
int main(void) { return one() + odd() - VALUE; }
-- fill.hip --
#include <hip/hip_runtime.h>
extern "C" __global__ void fill(int* x) { *x = 1; }
`

func withNinja(t *testing.T, path string) testenv.Option {
	return testenv.Env("CMAKE_GENERATOR=Ninja", "PATH="+path+":"+filepath.Dir(testenv.Tool(t, "ninja")))
}

func tallyOf(t *testing.T, report testenv.Report) journal.Tally {
	var parsed struct{ Commands journal.Tally }
	require.NoError(t, json.Unmarshal([]byte(report.Stdout), &parsed))
	return parsed.Commands
}

// tracedBefore lists the kind and subject of each action that the last one of this name waited for.
func tracedBefore(t *testing.T, trace, name string) (before []string) {
	var file struct {
		TraceEvents []struct {
			Ph   string
			Args struct {
				ID            int
				Kind, Subject string
				Deps          []int
			}
		}
	}
	require.NoError(t, json.Unmarshal([]byte(trace), &file))
	names, deps, last := map[int]string{}, map[int][]int{}, -1
	for _, e := range file.TraceEvents {
		if e.Ph == "M" {
			continue
		}
		if names[e.Args.ID], deps[e.Args.ID] = e.Args.Kind+" "+e.Args.Subject, e.Args.Deps; names[e.Args.ID] == name {
			last = e.Args.ID
		}
	}
	for queue := deps[last]; len(queue) > 0; queue = append(queue[1:], deps[queue[0]]...) {
		before = append(before, names[queue[0]])
	}
	return before
}

func TestACMakeBuildExplainsItself(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, cmakeMixedProject, withNinja(t, os.Getenv("PATH")))
	cold := p.Build("--trace", "trace.json", "--report", "report.html")
	assert.Regexp(t, `\nBuilt in [\d.]+ s: 4 compiles \(0 hits, 1 split, 2 whole, 1 passed through: unmodelled option\), 1 link \(0 hits, 1 whole\)`, cold.Stderr)
	assert.Regexp(t, `hit rate +0.0% \(0 of 5 compiles and links\)`, p.MustRun("cache", "stats").Stdout)
	require.Len(t, cold.Ran("front-end"), 2)
	assert.Equal(t, "mixed fill.hip", cold.Ran("back-end")[0].Target+" "+cold.Ran("back-end")[0].Subject)
	assert.Subset(t, tracedBefore(t, p.Read("trace.json"), "link build/cmake/amd-release/mixed"),
		[]string{"front-end fill.hip", "back-end fill.hip", "compile main.c", "compile one.c", "whole-driver odd.c"})
	_, headers, _ := strings.Cut(p.Read("report.html"), "Costliest shared headers")
	assert.Contains(t, headers, `<td class="name">shared.h<td class="n">2<`)

	assert.True(t, p.Build().UpToDate)

	p.MustExec(testenv.Tool(t, "ninja"), "-C", "build/cmake/amd-release", "clean")
	warm := tallyOf(t, p.Build())
	assert.Equal(t, journal.Counts{Total: 4, Hits: 3, PassedThrough: map[string]int{"unmodelled option": 1}}, warm.Compiles)
	var took float64
	for _, action := range cold.Ran("front-end", "back-end", "compile") {
		took += action.Seconds
	}
	assert.GreaterOrEqual(t, warm.SecondsSaved, took/2, "hits save what they took")

	p.Write("shared.h", "#define VALUE 22\n")
	p.Write("odd.c", "broken\n")
	failed := p.TryBuild("--explain", "-k", "--trace", "failed.json")
	assert.Regexp(t, `compile \S*one.c.*: \S*shared.h changed`, failed.Stderr)
	assert.Regexp(t, `Build failed after [\d.]+ s: 3 compiles \(0 hits, 2 whole, 1 failed\)`, failed.Stderr)
	require.Len(t, failed.Ran("compile"), 2)
	assert.Equal(t, []string{p.Path("shared.h") + " changed"}, failed.Ran("compile")[0].Reasons)
	assert.Contains(t, p.Read("failed.json"), `"status":"failed"`)
}
