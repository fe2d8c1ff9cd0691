package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const spillingKernel = `
#include "k.hip"
__global__ __attribute__((amdgpu_num_vgpr(24))) void crowded(volatile int *p) {
  int held[64];
#pragma unroll
  for (int i = 0; i < 64; i++) held[i] = p[i];
#pragma unroll
  for (int i = 0; i < 64; i++) p[i] = held[63 - i];
}`

func (b verifyBench) inspect(args string) string {
	b.t.Helper()
	return b.MustRun(strings.Fields("inspect " + args)...).Stdout
}

func TestInspectFiltersSortsAndSums(t *testing.T) {
	b := newVerifyBench(t)
	b.Write("spill.hip", spillingKernel)
	b.Write("lib/README", "")
	b.clang(19, "-c spill.hip -o lib/a.o --offload-arch=gfx908 --offload-arch=gfx90a:xnack-")
	b.clang(19, "-c k.hip -o lib/b.o --offload-arch=gfx908")

	text := b.inspect("lib/a.o --arch mi210 --spills")
	assert.Regexp(t, `gfx90a:xnack- +code object v5 +1 +[\d.]+ KiB +1 +1\n(?s).*crowded`, text)
	assert.NotRegexp(t, "gfx908|scale", text)
	assert.Contains(t, b.inspect("lib/a.o --arch gfx90a:xnack+"), "no code for gfx90a:xnack+")
	assert.NotContains(t, b.inspect("lib/b.o --name generic<l"), "plain")
	assert.Regexp(t, `Total of 2 files:\n.*\n +gfx908 +code object v5 +2 +[\d.]+ KiB +9 +1\n`, b.inspect("lib"))
	assert.Regexp(t, `KERNEL\n.* 384 .*v2::scale\(int\*\)  in lib/a.o\n$`, b.inspect("lib --arch gfx908 --sort lds --top 1"))
	assert.Regexp(t, `(?s)gfx908 .*gfx90a.*COPIES +KERNEL\n[^\n]* 2 +crowded\n.* 3 +generic\n`, b.inspect("lib --space"))

	var report struct {
		Files []struct {
			Name    string
			Modules []struct {
				Images []struct{ Kernels []struct{ Name string } }
			}
		}
		Total []struct{ Kernels int }
	}
	require.NoError(t, json.Unmarshal([]byte(b.inspect("lib --json --arch gfx908 --name ^plain")), &report))
	assert.Equal(t, "{[{lib/a.o [{[{[{plain}]}]}]} {lib/b.o [{[{[{plain}]}]}]}] [{2}]}", fmt.Sprint(report))
	for _, bad := range []string{"--sort=speed", "--name=scale(int", "--arch=mi120", "--top=-1", "--worse", "--diff"} {
		assert.Equal(t, 2, b.Run("inspect", "lib", bad).Exit, bad)
	}
}

func TestInspectDiffTellsWhichKernelsChanged(t *testing.T) {
	b := newVerifyBench(t)
	const link = " --hip-link -fgpu-rdc --offload-arch=gfx90a"
	b.clang(19, "k.hip -cuid=one -o old"+link)
	b.clang(19, "k.hip -cuid=two -o same"+link)
	b.Replace("k.hip", "tile[96]", "tile[128]")
	b.clang(19, "k.hip -DEXTRA -o new --offload-arch=gfx908"+link)
	diff := func(args string, exit int) string {
		t.Helper()
		result := b.Run(strings.Fields("inspect --diff " + args)...)
		assert.Equal(t, exit, result.Exit, "%s\n%s", args, result.Output())
		return result.Stdout
	}
	assert.Equal(t, "Kernels: 0 changed, 0 added, 0 removed, 4 the same\n", diff("old same", 0))
	assert.Equal(t, "gfx908: target added\ngfx90a: extra(int*)\n    added\ngfx90a: v2::scale(int*)\n    lds 384 -> 512\n"+
		"Kernels: 1 changed, 1 added, 0 removed, 3 the same\n", diff("old new", 1))
	assert.Contains(t, diff("old new --json", 1), `"lds_bytes": 512`)
	diff("old new --worse", 1)
	diff("old new --worse --sort spills", 0)
	diff("new old --worse --arch gfx90a", 0)
	diff("old gone", 2)
	diff("old new --arch gfx942", 2)
}

func TestInspectSummarisesManyKernels(t *testing.T) {
	b := newVerifyBench(t)
	var source strings.Builder
	source.WriteString("#include \"k.hip\"\n")
	for i := range 600 {
		fmt.Fprintf(&source, "__global__ void numbered%d() {}\n", i)
	}
	b.Write("many.hip", source.String())
	b.clang(19, "-c many.hip --cuda-device-only --offload-arch=gfx90a -o bundle")
	assert.Contains(t, b.inspect("bundle"), "604 kernels are not listed")
	assert.Contains(t, b.inspect("bundle --sort size"), "and 584 more")
	assert.Equal(t, 600, strings.Count(b.inspect("bundle --kernels"), "numbered"))
}
