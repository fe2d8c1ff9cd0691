package integration

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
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
-- main.hip --
#include <stdio.h>
int main() { printf("%s", __FILE__); }
`

func TestNVIDIAHostCodeSharesItsPrecompiledStart(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, nvidiaUnlikeSources, testenv.Env("HIPBUILD_LOG=info"))
	for i := range 4 {
		p.Write(fmt.Sprint(i, ".hip"), "#include <stdio.h>\n")
	}
	report := p.Build("-v")
	assert.Len(t, slices.DeleteFunc(report.Ran("precompile"), isPreamble), 2, "<vector> makes cudafe++ call an earlier function inline")
	assert.Contains(t, report.Stderr, "start.h -Werror")
	assert.Equal(t, 1, strings.Count(report.Stderr, "shortcut was refused"), "for the source that warns")
	assert.Contains(t, report.Stderr, "warning: comparison of integer")

	program := nvidiaOutput(p, "bin/app")
	precompiled, err := os.ReadFile(program)
	require.NoError(t, err)
	p.Replace("hipbuild.toml", `"-Wall"`, `"-Wall", "-include/dev/null"`)
	assert.NotContains(t, p.Build("-v").Stderr, "start.h", "a forced header must come first")
	whole, err := os.ReadFile(program)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(precompiled, whole))
}

func TestNVIDIAProjectHeadersStayOutOfThePrecompiledStart(t *testing.T) {
	t.Parallel()
	const rest = `
struct Packed { char c; int i; };
extern "C" const char blob;
int main() { printf("%zu %c", sizeof(Packed), blob); }
`
	const header = `asm(".data\nblob: .incbin \"blob.txt\"\n.text");` + "\n#pragma pack(1)\n"
	for name, files := range map[string]map[string]string{
		"named like a standard header": {
			"main.hip":     "#include <stdio.h>\n#include \"util/stdio.h\"" + rest,
			"util/stdio.h": header,
		},
		"reached from a standard header": {
			"main.hip": "#include <stdio.h>" + rest,
			"include/bits/types/cookie_io_functions_t.h": "#include_next <bits/types/cookie_io_functions_t.h>\n" + header,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			files["hipbuild.toml"] = `
[project]
name = "packed"
gpus = ["sm_80"]
[target.app]
kind = "executable"
sources = ["*.hip"]
includes = ["include"]
`
			files["blob.txt"], files["include/unused.h"] = "a", ""
			for i := range 9 {
				files[fmt.Sprint(i, ".hip")] = "#include <stdio.h>\n"
			}
			p := testenv.FromMap(t, files)
			p.Build()
			assert.Equal(t, "5 a", p.MustExec(nvidiaOutput(p, "bin/app")).Stdout)

			p.Write("blob.txt", "b")
			p.Build()
			assert.Equal(t, "5 b", p.MustExec(nvidiaOutput(p, "bin/app")).Stdout)
		})
	}
}
