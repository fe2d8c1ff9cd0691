package ui

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// words runs a script among small sources, with $HIP and $NVCC as compilers, and returns its output.
func words(t *testing.T, script string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{
		"h.h":      "inline int g() { int everywhere; return 1; }\n",
		"warn.hip": "#include \"h.h\"\n#ifdef __gfx942__\n#warning one arch\n#endif\n",
		"uses.hip": "__attribute__((device)) int f(int);\n__attribute__((device)) int (*p)(int) = f;\n",
		"vars.hip": "__attribute__((device)) int v;\n",
		"uses.cu":  "__device__ int f(int);\n__global__ void k(int* p) { int unused; *p = f(1); }\nint main() {}\n",
		"huge.c":   "char a[3000000000u], b[3000000000u];\nint main() { return a[1] + b[1]; }\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "LC_ALL=C", "HIP=clang++-19 -fcolor-diagnostics -nogpuinc -nogpulib -fPIC")
	if strings.Contains(script, "$NVCC") {
		tc, err := toolchain.FindNVIDIA(t.Context(), files.Open(""), toolchain.Overrides{}, nil)
		require.NoError(t, err)
		cmd.Env = append(cmd.Env, "NVCC="+tc.Compiler+" -arch=sm_80")
	}
	out, _ := cmd.CombinedOutput()
	return string(out)
}

func shown(t *testing.T, records ...*runner.Record) string {
	t.Helper()
	var out strings.Builder
	p := New(&out, Options{Quiet: true})
	require.NoError(t, p.Finish(play(p, records...), nil))
	return out.String()
}

func TestClangsWarningIsShownOnceWithItsArchs(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs real tools")
	}
	const compile = "$HIP -Wall -c warn.hip --offload-arch="
	const want = `a.hip (gfx90a, gfx942, host):
In file included from warn.hip:1:
./h.h:1:22: warning: unused variable 'everywhere' [-Wunused-variable]
    1 | inline int g() { int everywhere; return 1; }
      |                      ^~~~~~~~~~
a.hip (gfx942):
warn.hip:3:2: warning: one arch [-W#warnings]
    3 | #warning one arch
      |  ^
`
	assert.Equal(t, want, shown(t, pass("", runner.Ran, words(t, compile+"gfx90a,gfx942"))))
	assert.Equal(t, want, shown(t,
		pass("gfx90a", runner.Ran, words(t, compile+"gfx90a --cuda-device-only")),
		pass("gfx942", runner.Ran, words(t, compile+"gfx942 --cuda-device-only")),
		pass("", runner.Ran, words(t, compile+"gfx942 --cuda-host-only"))))
}

func TestAKernelsFiguresStayUnderItsName(t *testing.T) {
	usage := func(arch string, registers int) *runner.Record {
		return &runner.Record{Label: runner.Label{Kind: runner.Compile, Subject: "a.hip", Arch: arch}, Status: runner.Ran, Output: fmt.Sprintf(
			"a.hip:1:1: remark: Function Name: k [-Rpass-analysis=kernel-resource-usage]\n"+
				"a.hip:1:1: remark:     VGPRs: %d [-Rpass-analysis=kernel-resource-usage]\n", registers)}
	}
	one, other := usage("gfx908", 2), usage("gfx1100", 3)
	assert.Equal(t, "a.hip (gfx908):\n"+one.Output+"a.hip (gfx1100):\n"+other.Output, shown(t, one, other))
}

func TestOtherToolsLoseNoLine(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs real tools")
	}
	for _, script := range []string{"g++ -Wall -x c++ -c warn.hip", "$NVCC -ptx uses.cu", "echo a; echo a; printf b"} {
		said := words(t, script)
		got := shown(t, pass("sm_80", runner.Ran, said), pass("sm_90", runner.Ran, said))
		said, _, _ = strings.Cut(said, "Remark: The warnings can be")
		assert.Equal(t, "a.hip (sm_80, sm_90):\n"+strings.TrimSpace(said), strings.TrimSpace(got))
	}
}

func TestCrypticFailuresAreExplained(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs real tools")
	}
	const rdc = "$HIP --offload-arch=gfx90a -fgpu-rdc "
	for _, c := range []struct {
		script string
		kind   runner.Kind
		want   string
	}{
		{rdc + "-c vars.hip && g++ -shared vars.o", runner.Link, "old offload driver"},
		{rdc + "-c vars.hip && $HIP -fuse-ld=lld -shared vars.o", runner.Link, "old offload driver"},
		{"$HIP --offload-arch=gfx90a -c uses.hip", runner.WholeDriver, "set rdc = true"},
		{"$HIP --offload-arch=gfx90a -c uses.hip 2>&1 | grep -v amdgcn-link", runner.BackEnd, "set rdc = true"},
		{rdc + "--offload-new-driver -shared uses.hip", runner.DeviceLink, "no definition"},
		{"$NVCC -cubin uses.cu", runner.BackEnd, "set rdc = true"},
		{"$NVCC -rdc=true -cubin uses.cu && $NVCC -dlink uses.cubin", runner.DeviceLink, "no definition"},
		{"$NVCC -dc uses.cu && g++ uses.o", runner.Link, "no device link ran"},
		{"$HIP --offload-arch=gfx90a:xnack -c vars.hip", runner.Query, "does not know that arch"},
		{"$HIP --offload-arch=gfx950 -c vars.hip", runner.Query, "does not know that arch"},
		{"$NVCC -arch=sm_35 -c uses.cu", runner.Query, "does not know that arch"},
		{"clang++-19 -nogpuinc --rocm-path=. --offload-arch=gfx90a -c vars.hip", runner.Query, "device libraries are missing"},
		{"echo '#include <lost.h>' | $HIP --offload-arch=gfx90a -c -x hip -", runner.Compile, "add its folder to includes"},
		{"echo '#include <lost.h>' >lost.c && gcc -c lost.c", runner.Compile, "add its folder to includes"},
		{"gcc -c absent.c", runner.Compile, ""},
		{"gcc huge.c", runner.Link, "2 GiB"},
		{"clang-19 -fuse-ld=lld huge.c", runner.Link, "2 GiB"},
		{"clang-19 -fuse-ld=lld -x c /dev/null", runner.Link, ""}, // no main: nothing to do with GPUs
	} {
		t.Run(c.script, func(t *testing.T) {
			t.Parallel()
			r := pass("", runner.Failed, words(t, c.script))
			r.Kind = c.kind
			h, found := hintFor(r)
			assert.Equal(t, c.want != "", found, r.Output)
			assert.Contains(t, h.cause+h.cure, c.want, r.Output)
		})
	}
}
