package integration

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/integration/harness"
)

// The sources differ in all that follows their first header, and in what they use of CUDA's.
const nvidiaUnlikeSources = `
-- hipbuild.toml --
[project]
name = "unlike"
gpus = ["sm_80"]
[target.app]
kind = "executable"
sources = ["*.hip"]
host-flags = ["-Wall"]
-- managed.hip --
#include <stdio.h>
__managed__ int shared;
namespace { __global__ void count() { printf("%d", ++shared); } }
void managed() { count<<<1, 1>>>(); }
-- template.hip --
#include <stdio.h>
#include <vector>
template <class T> __global__ void fill(T *x) { *x = sinf(*x); }
void templated() { std::vector<float> x(3); fill<<<1, 1>>>(x.data()); }
-- quiet.hip --
#include <stdio.h>
#pragma nv_diag_suppress 177
void quiet() { int unused; }
-- warns.hip --
#include <stdio.h>
bool warns(int a, unsigned b) { return a < b; }
-- empty.hip --
#include <stdio.h>
-- main.hip --
#include <stdio.h>
int main() { printf("%s", __FILE__); }
`

func TestNVIDIAHostCodeSharesItsPrecompiledStart(t *testing.T) {
	t.Parallel()
	for _, major := range []int{12, 13} {
		t.Run(fmt.Sprint("CUDA ", major), func(t *testing.T) {
			t.Parallel()
			p := harness.New(t, nvidiaUnlikeSources, harness.CUDA(major), harness.Env("HIPBUILD_LOG=info"))
			report := p.Build("-v")
			assert.Len(t, report.Ran("precompile"), 2, "<vector> makes cudafe++ call an earlier function inline")
			assert.Regexp(t, `(?s)shortcut was refused[^\n]*warns\.hip`, report.Stderr)
			assert.NotRegexp(t, `shortcut was refused[^\n]*(managed|template|quiet|main)\.hip`, report.Stderr)
			assert.Contains(t, report.Stderr, "[-Wsign-compare]")
			assert.Contains(t, report.Stderr, "start.h -Werror")

			program := "build/release/nvidia/bin/app"
			precompiled := p.Read(program)
			p.Replace("hipbuild.toml", `"-Wall"`, `"-Wall", "-include/dev/null"`)
			assert.NotContains(t, p.Build("-v").Stderr, "start.h", "a forced header must come first")
			assert.True(t, precompiled == p.Read(program), "the same bytes as from the whole text")
		})
	}
}
