package integration

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// messagesProject compiles without HIP's headers, which messages do not need.
func messagesProject(t *testing.T, source string) *testenv.Project {
	return testenv.FromMap(t, map[string]string{"a.hip": source, "hipbuild.toml": `
[project]
name = "p"
gpus = ["gfx90a", "gfx942:xnack-"]
[target.p]
kind = "executable"
sources = ["a.hip"]
flags = ["-Wall", "-nogpuinc"]
`}, testenv.Folder("it's a $project"))
}

func TestFailuresAreShownOnceAndCanBeReproduced(t *testing.T) {
	t.Parallel()
	for source, want := range map[string]struct{ words, heading, cure string }{
		"int main() { return missing; }": {"undeclared identifier", "a.hip (gfx90a, gfx942:xnack-, host):", ""},
		"__attribute__((device)) int f(int), (*p)(int) = f; int main() {}": {
			"undefined hidden symbol", "a.hip (gfx90a, gfx942:xnack-):", "cure: set rdc = true",
		},
	} {
		p := messagesProject(t, source)
		out := p.Run("build", "-k")
		assert.Equal(t, 1, out.Exit)
		assert.Equal(t, 1, strings.Count(out.Stderr, want.words), out.Stderr)
		assert.Contains(t, out.Stderr, "failed: "+want.heading)
		assert.Contains(t, out.Stderr, want.cure)
		assert.NotContains(t, out.Stderr, "\x1b")

		_, command, found := strings.Cut(out.Stderr, "to reproduce: ")
		require.True(t, found, out.Stderr)
		command, _, _ = strings.Cut(command, "\n")
		again := p.Exec("sh", "-c", "cd / && "+command)
		assert.NotZero(t, again.Exit)
		assert.Contains(t, again.Stderr, want.words)
	}
}

func TestAKilledCompilerIsRetriedAloneAndThenExplained(t *testing.T) {
	t.Parallel()
	p := testenv.FromMap(t, map[string]string{
		"a.c": "int a;\n",
		"as":  "#!/bin/sh\necho try >> tries\nkill -KILL $$\n",
	})
	out := p.Run("launch", "gcc", "-B.", "-c", "a.c")
	assert.NotZero(t, out.Exit)
	assert.Equal(t, "try\ntry\n", p.Read("tries"))
	assert.Regexp(t, `(?s)Killed signal.*cause: .*out of memory\ncure: `, out.Stderr)
}

func TestTraceAndReportOfARealBuild(t *testing.T) {
	t.Parallel()
	p := messagesProject(t, "__attribute__((device)) int v; int main() { int unused; }")
	out := p.MustRun("build", "--trace", "trace.json", "--report", "report.html")
	assert.Equal(t, 1, strings.Count(out.Stderr, "warning: unused"), out.Stderr)

	var trace struct {
		TraceEvents []struct {
			Ph      string
			TS, Dur int64
			Args    struct {
				ID   int
				Deps []int
			}
		}
	}
	require.NoError(t, json.Unmarshal([]byte(p.Read("trace.json")), &trace))
	ends, edges := map[int]int64{}, 0
	for _, event := range trace.TraceEvents {
		if event.Ph == "X" {
			ends[event.Args.ID] = event.TS + event.Dur
			for _, dep := range event.Args.Deps {
				assert.LessOrEqual(t, ends[dep], event.TS)
				edges++
			}
		}
	}
	assert.GreaterOrEqual(t, edges, 4)
	assert.Contains(t, p.Read("report.html"), "<td>gfx942:xnack-<td>code-object")

	p.Remove("build")
	assert.Equal(t, 1, strings.Count(p.MustRun("build").Stderr, "warning: unused"), "a hit replays it")
}
