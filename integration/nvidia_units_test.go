package integration

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// nvccOf runs nvcc for sm_80, after the words of launcher.
func nvccOf(t *testing.T, p *testenv.Project, launcher ...string) func(line string) testenv.Result {
	command := append(launcher, testenv.NVIDIA(t, 12).Compiler, "-arch=sm_80")
	return func(line string) testenv.Result {
		t.Helper()
		return p.MustExec(command[0], launchLine(command[1:], line)...)
	}
}

// nvidiaUnnamed has no external definition, so nvcc names its module after the seed.
const nvidiaUnnamed = `
-- k.cu --
namespace { __device__ REAL scale = 2; __global__ void k(REAL *p) { *p *= scale; } }
static REAL kept[4];
static void *volatile used[] = {(void *)k, kept};
`

func TestNVIDIAOneSourceBuiltTwiceWithOtherFlagsLinksTogether(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, nvidiaUnnamed)
	ours := nvccOf(t, p, testenv.Binary(t), "launch")
	for _, real := range []string{"float", "double"} {
		ours("-dc k.cu -DREAL=" + real)
		p.Write(real+".o", p.Read("k.o"))
	}
	ours("-dlink float.o double.o -o linked.o")
	assert.Len(t, testenv.MachineCode(t, p.Path("linked.o"))["sm_80"], 2)
	p.MustExec("ld", "-r", "float.o", "double.o", "linked.o", "-o", "all.o")

	// CMake's CUDA_RESOLVE_DEVICE_SYMBOLS puts a device link's output into an archive, and links that again.
	p.MustExec("ar", "rc", "libk.a", "linked.o", "float.o", "double.o")
	ours("-dlink libk.a -o again.o")
	assert.NotContains(t, p.MustExec("nm", "again.o").Stdout, "__cudaRegisterLinkedBinary_")
}

func TestNVIDIASeedNamesWhatItNamesUnderNVCC(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, nvidiaUnnamed)
	const line = "-dc k.cu -DREAL=int --frandom-seed=7 -Xcudafe --orig_src_path_name=k.cu -o "
	nvccOf(t, p)(line + "stock.o")
	nvccOf(t, p, testenv.Binary(t), "launch")(line + "ours.o")
	assert.Equal(t, p.MustExec("nm", "stock.o").Stdout, p.MustExec("nm", "ours.o").Stdout)
	assert.Equal(t, testenv.MachineCode(t, p.Path("stock.o")), testenv.MachineCode(t, p.Path("ours.o")))
}

func TestNVIDIAObjectsNameNoScratchFolder(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, `
-- k.cu --
int table[4];
static __global__ void k(int *p) { *p = 1; }
int main(int argc, char **) { if (argc > 1) k<<<1, 1>>>(0); return table[argc + 3]; }
`)
	ours := nvccOf(t, p, testenv.Binary(t), "launch")
	for _, flags := range []string{"-G -g", "-g -Xcompiler -fsanitize=address,-fsanitize=undefined"} {
		ours(flags + " -dc k.cu")
		ours(flags + " k.o -o app")
		for _, name := range []string{"k.o", "app"} {
			assert.False(t, strings.Contains(p.Read(name), filepath.Join(p.Cache, "tmp")) || strings.Contains(p.Read(name), "hipbuild-run-"), "%s with %s", name, flags)
		}
	}
	assert.Contains(t, p.Exec("./app").Stderr, "k.cu:3:", "the sanitizer finds the overflow")
}

func TestNVIDIAStockSealsWithoutSplittingOrCaching(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, strings.Replace(nvidiaOneKernel, "executable", "static", 1)+`rdc = true
sealed = true
-- one.hip --
__global__ void one(int *x) { *x = 1; }
`)
	for range 2 {
		report := p.Build("--stock")
		assert.Len(t, report.Ran("whole-driver"), 2, "the compile and the device link")
		assert.Empty(t, report.Ran("query", "preprocess", "front-end", "back-end", "device-link"))
	}
}
