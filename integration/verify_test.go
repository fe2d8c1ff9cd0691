package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// verifyBench makes binaries with the stock compilers, from a source that needs no headers.
type verifyBench struct {
	*testenv.Project
	t *testing.T
}

func newVerifyBench(t *testing.T) verifyBench {
	t.Parallel()
	source, err := os.ReadFile(testenv.Repository("internal", "binfmt", "fatbin", "testdata", "kernels.cu"))
	require.NoError(t, err)
	files := map[string]string{"k.hip": string(source), "k.cu": string(source), "main.cpp": "int run(); int main() { return run(); }"}
	return verifyBench{testenv.FromMap(t, files), t}
}

func (b verifyBench) clang(major int, args string) {
	b.t.Helper()
	const common = "-nogpuinc -nogpulib -no-hip-rt -O1 -fPIC -fuse-ld=lld -lamdhip64 "
	b.MustExec(testenv.LLVMTool(b.t, major, "clang++"), strings.Fields(common+args)...)
}

func (b verifyBench) nvcc(args string) {
	b.t.Helper()
	tools := testenv.NVIDIA(b.t, 12)
	b.MustExec(tools.Compiler, append(strings.Fields(args), "-L"+tools.LibDir)...)
}

// expect runs verify, and requires its exit status and each of the texts.
func (b verifyBench) expect(args string, exit int, texts ...string) {
	b.t.Helper()
	result := b.Run(strings.Fields("verify " + args)...)
	assert.Equal(b.t, exit, result.Exit, "verify %s\n%s", args, result.Output())
	for _, text := range texts {
		assert.Contains(b.t, result.Output(), text, "verify %s", args)
	}
}

func TestVerifyAppliesHIPsRulesToEveryBundle(t *testing.T) {
	b := newVerifyBench(t)
	b.clang(19, "k.hip -o app -mcode-object-version=6 --offload-arch=gfx90a:xnack+ --offload-arch=gfx908 --offload-arch=gfx11-generic")
	b.expect("app --gpus mi100,gfx1101,gfx11-generic,gfx90a:xnack+", 0, "app: gfx908, native code", "app: gfx11-generic, generic code")
	b.expect("app --gpus mi100,mi210,gfx90a:xnack+", 1,
		"MI210 (gfx90a): will not load", "no code for gfx90a:sramecc+:xnack-", "--offload-arch=gfx90a", "HSA_XNACK=1")
	b.expect("app --gpus gfx10-3-generic", 1, "every GPU of gfx10-3-generic: will not load")
	b.expect("app --gpus a100", 1, "app holds AMD code only")

	b.clang(19, "-c k.hip -o wide.o --offload-arch=gfx908 --offload-arch=gfx90a")
	b.clang(19, "-c k.hip -o narrow.o --offload-arch=gfx908 -DENTRY=run -Dv2=v3 -Dplain=other -Dbias=b")
	b.clang(19, "wide.o narrow.o -o mixed")
	b.MustExec("ar", "rc", "libmixed.a", "wide.o", "narrow.o")
	b.expect("mixed --gpus mi100", 0)
	b.expect("mixed --gpus mi210", 1, "in 1 of its 2 modules; only gfx908")
	b.expect("libmixed.a --gpus mi210", 1, "in narrow.o; only gfx908")

	b.clang(19, "-c k.hip --cuda-device-only --no-gpu-bundle-output --offload-arch=gfx90a:xnack+ -o k.co")
	b.MustExec(testenv.LLVMTool(t, 19, "clang-offload-bundler"),
		"-type=o", "-targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--gfx90a", "-input=/dev/null", "-input=k.co", "-output=mislabelled")
	b.expect("mislabelled --gpus mi210", 1, "labelled gfx90a that was built for gfx90a:xnack+")
}

func TestVerifyFollowsASharedLibraryThatLacksTheArch(t *testing.T) {
	b := newVerifyBench(t)
	b.clang(19, "k.hip -DENTRY=run -shared -o libinner.so --offload-arch=gfx908")
	b.clang(19, "-shared -o libouter.so -L. -linner -Wl,-rpath,$ORIGIN")
	b.clang(19, "k.hip -o app --offload-arch=gfx908 --offload-arch=gfx90a -L. -louter -Wl,-rpath,$ORIGIN")
	b.expect("app --gpus mi100", 0, "libinner.so: gfx908")
	b.expect("app --gpus mi210", 1, "MI210", "libinner.so has no code for gfx90a", "--offload-arch=gfx90a")
	b.Remove("libinner.so")
	b.expect("app --gpus mi100", 1, "needs libinner.so, which was not found")

	b.Write("host.cpp", "int main() {}")
	b.clang(19, "host.cpp -o host")
	b.clang(19, "host.cpp -o random -l:librocrand.so.1")
	b.expect("host --gpus mi210", 1, "host holds no AMD code")
	b.expect("random --gpus mi210,gfx90a:xnack+", 0, "librocrand.so.1: gfx90a:xnack-", "librocrand.so.1: gfx90a:xnack+")
	b.expect("random --gpus mi300x", 1, "librocrand.so.1 has no code for gfx942")
}

func TestVerifyChecksFormatsAgainstAnOlderRuntime(t *testing.T) {
	b := newVerifyBench(t)
	b.clang(22, "k.hip -o new --offload-compress --offload-arch=gfx90a --offload-arch=gfx11-generic")
	b.expect("new --gpus mi210,gfx1100 --rocm 7.0.1", 0)
	b.expect("new --gpus mi210 --rocm 6.2", 1, "code object v6, which needs ROCm 6.3", "-mcode-object-version=5", "bundle of version 3")
	b.expect("new --gpus gfx1100 --rocm 6.4", 1, "generic code in a compressed bundle")
	b.clang(19, "k.hip -o old --offload-compress --offload-arch=gfx90a")
	b.expect("old --gpus mi210 --rocm 6.2", 0)
	b.expect("old --gpus mi210 --rocm 6", 1, "bundle of version 2")
	b.clang(22, "k.hip -o spirv --offload-arch=amdgcnspirv -use-spirv-backend -Xarch_amdgcnspirv -fvisibility=default")
	b.expect("spirv --gpus mi210,amdgcnspirv", 0, "amdgcnspirv, compiled at first launch")
	b.expect("spirv --gpus mi210 --rocm 6.3", 1, "SPIR-V, which needs ROCm 6.4")

	assert.Regexp(t, `(?s)compressed v3, zstd.*gfx90a +code object v6 .* 384 .*v2::scale\(int\*\)`, b.MustRun("inspect", "new").Stdout)
}

func TestVerifyFindsKernelsWithoutCode(t *testing.T) {
	b := newVerifyBench(t)
	const archs = " --offload-arch=gfx908 --offload-arch=gfx90a"
	for i, flags := range []string{"", "-s", "-fgpu-rdc", "-fgpu-rdc --offload-new-driver -s"} {
		b.Write("only.h", "#ifndef __gfx90a__\n#define EXTRA\n#endif")
		name := fmt.Sprint("app", i)
		b.clang(19, "--hip-link k.hip -include only.h "+flags+archs+" -o "+name)
		b.expect(name+" --gpus mi100", 0)
		b.expect(name+" --gpus mi210", 1, "has no gfx90a code for extra(int*), which the host registers")
	}
	b.clang(19, "k.hip -Xarch_host -DEXTRA -o nowhere"+archs)
	b.expect("nowhere --gpus mi100", 1, "extra(int*)")
	b.clang(19, "k.hip -Xarch_gfx908 -DEXTRA -o unregistered"+archs)
	b.expect("unregistered --gpus mi100,mi210", 0)

	// clang 19 links this without a word, and without device code.
	b.clang(19, "-c main.cpp")
	for _, flags := range []string{"", "-flto", "-flto -s"} {
		rdc := " -fgpu-rdc --offload-new-driver " + flags + archs
		b.clang(19, "-c k.hip -DENTRY=run"+rdc)
		b.MustExec(testenv.LLVMTool(t, 19, "llvm-ar"), "rc", "libk.a", "k.o")
		b.clang(19, "--hip-link main.o libk.a -o lost"+rdc)
		b.expect("lost --gpus mi210", 1, "lost has lost its device code", "--whole-archive")
		b.expect("libk.a --gpus mi210", 0)
	}
}

// scripts/nvidia-verdicts.sh compares such verdicts with what a real GPU does.
func TestVerifyAppliesCUDAsRules(t *testing.T) {
	b := newVerifyBench(t)
	b.Write("only.h", "#if __CUDA_ARCH__ != 800\n#define EXTRA\n#endif")
	b.nvcc("k.cu -include only.h -o app -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90a,code=[sm_90a,compute_90a]")
	b.expect("app --gpus h100", 0, "sm_90a, native code")
	b.expect("app --gpus b200", 1, "-gencode arch=compute_100,code=sm_100")
	b.expect("app --gpus l4", 1, "has no sm_89 code for extra(int*)")
	b.expect("app --gpus mi210", 1, "app holds NVIDIA code only")

	b.nvcc("-dc k.cu -gencode arch=compute_80,code=[lto_80,compute_80]")
	b.nvcc("k.o -dlto -gencode arch=compute_80,code=sm_80 -o rdc")
	b.expect("rdc --gpus a100,l4,h100,compute_80", 0, "sm_80, native code", "compute_80, compiled at first launch")
	b.expect("rdc --gpus t4", 1, "no code for sm_75")
	// nvlink only warns that the object is too new.
	b.nvcc("k.o -gencode arch=compute_75,code=sm_75 -o empty")
	b.expect("empty --gpus t4", 1, "has empty code for sm_75")
}

func TestVerifyAndInspectUsage(t *testing.T) {
	b := newVerifyBench(t)
	b.clang(19, "-c k.hip --offload-arch=gfx942")
	b.Write("cut.o", b.Read("k.o")[:6000])
	b.expect("k.o --gpus mi120", 2, `unknown GPU "mi120"`)
	b.expect("k.o --gpus mi300x --rocm new", 2, "no ROCm version")
	b.expect("--gpus mi210", 2)
	b.expect("cut.o --gpus mi210", 1, "cut.o: truncated or corrupt")
	b.expect("k.hip --gpus mi210", 1, "k.hip: not a program")
	assert.Equal(t, 1, b.Run("inspect", "cut.o").Exit)

	b.Write("hipbuild.toml", "[project]\nname = 'p'\ngpus = ['lab']\n[device.lab]\narch = 'gfx942'\n[target.p]\nkind = 'executable'\nsources = ['k.hip']")
	b.expect("k.o", 0, "lab (gfx942): ok")
	result := b.Run("verify", "k.o", "--gpus", "lab; AMD Instinct MI210", "--json")
	assert.Equal(t, 1, result.Exit)
	var report struct {
		Version int
		GPUs    []struct{ OK bool }
	}
	require.NoError(t, json.Unmarshal([]byte(result.Stdout), &report))
	assert.Equal(t, "{1 [{true} {false}]}", fmt.Sprint(report))
	assert.Contains(t, b.MustRun("inspect", "k.o", "--json").Stdout, `"lds_bytes": 384`)
}
