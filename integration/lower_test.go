package integration

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/testenv"
)

const lowerProject = `
-- kernel.h --
#define KERNEL extern "C" __attribute__((global)) void
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, struct ihipStream_t *);
-- first.hip --
#include "kernel.h"
KERNEL first(int *p) { *p = 1; }
int main() {}
-- second.hip --
#include "kernel.h"
KERNEL second(int *p) { *p = 2; }
`

const spirvFlags = " --offload-arch=amdgcnspirv -use-spirv-backend -Xarch_amdgcnspirv -fvisibility=default "

// newLowerBench has a stand-in for ROCm's translator, which no package here holds.
// It answers with bitcode that has the module's kernel; all other tools are real.
func newLowerBench(t *testing.T) verifyBench {
	t.Parallel()
	b := verifyBench{testenv.New(t, lowerProject), t}
	b.Env = append(b.Env, "HIP_CLANG_PATH="+testenv.AMD(t, 22).BinDir, "PATH="+b.Path("tools")+":"+os.Getenv("PATH"))
	b.Write("tools/amd-llvm-spirv", fmt.Sprintf(`#!/bin/sh
[ "$1" = -r ] || exec echo --spirv-preserve-auxdata
if grep -q second "$4"; then kernel=second; else kernel=first; fi
exec cp '%s'/$kernel.bc "$6"
`, b.Path("tools")))
	require.NoError(t, os.Chmod(b.Path("tools/amd-llvm-spirv"), 0o755))
	b.translateTo("amdgcn-amd-amdhsa", "first", "first")
	b.translateTo("amdgcn-amd-amdhsa", "second", "second")
	return b
}

func (b verifyBench) translateTo(triple, module, kernel string) {
	b.Write("tools/k.ll", fmt.Sprintf("target triple = %q\ndefine amdgpu_kernel void @%s() { ret void }\n", triple, kernel))
	b.MustExec(testenv.LLVMTool(b.t, 22, "opt"), "tools/k.ll", "-o", "tools/"+module+".bc")
}

func (b verifyBench) stat(name string) fs.FileInfo {
	info, err := os.Stat(b.Path(name))
	require.NoError(b.t, err)
	return info
}

func TestLowerAddsCodeForEveryModuleOnce(t *testing.T) {
	b := newLowerBench(t)
	b.clang(22, "first.hip second.hip -o app --offload-arch=gfx90a:xnack+"+spirvFlags)
	b.MustExec("cp", "app", "copy")
	require.NoError(t, os.Chmod(b.Path("app"), 0o750|fs.ModeSetgid))
	require.NoError(t, os.Symlink("app", b.Path("link")))

	result := b.MustRun("lower", "link", "--gpus", "mi210,mi300x,a100")
	assert.Equal(t, "link: added gfx90a:xnack-, gfx942 to 2 modules\n", result.Stdout)
	assert.Contains(t, result.Stderr, "6 actions ran")
	assert.Equal(t, 0o750|fs.ModeSetgid, b.stat("app").Mode())
	assert.NoDirExists(t, b.Path("build"))
	lowered := b.stat("app")
	assert.Equal(t, "app: nothing to add\n", b.MustRun("lower", "app", "--gpus", "mi210,mi300x").Stdout)
	assert.True(t, os.SameFile(lowered, b.stat("app")))

	unlowered := b.Read("copy")
	assert.Contains(t, b.MustRun("lower", "copy", "--gpus", "mi210,mi300x", "-o", "out").Stderr, "0 actions ran")
	assert.True(t, unlowered == b.Read("copy") && b.Read("app") == b.Read("out"))

	b.MustRun("lower", "copy", "--gpus", "mi210", "-o", "out")
	b.Write("notes", "mine")
	assert.Contains(t, b.Run("lower", "copy", "--gpus", "mi210", "-o", "notes").Stderr, "notes is in the way")
	assert.Equal(t, "mine", b.Read("notes"))

	b.MustExec("strip", "app")
	b.MustRun("lower", ".", "--gpus", "mi100")
	b.MustExec(b.Path("app"))
	b.expect("app --gpus mi100,mi210,mi300x,gfx1100", 0,
		"gfx908, native code", "gfx90a:xnack-, native code", "gfx942, native code", "amdgcnspirv, compiled at first launch")
}

func TestLowerLeavesAFileAloneUnlessTheResultIsSound(t *testing.T) {
	b := newLowerBench(t)
	b.clang(22, "first.hip -o app"+spirvFlags)
	b.clang(22, "-c first.hip --offload-arch=gfx908")
	b.clang(22, "first.o -o native")
	before := b.Read("app")
	refused := func(args string, exit int, texts ...string) {
		t.Helper()
		b.Cache = t.TempDir()
		result := b.Run(strings.Fields("lower " + args)...)
		assert.Equal(t, exit, result.Exit, result.Output())
		for _, text := range texts {
			assert.Contains(t, result.Stderr, text)
		}
		assert.True(t, before == b.Read("app"))
	}
	refused("native --gpus mi210", 1, "native holds no SPIR-V")
	refused("first.o first.hip gone --gpus mi210", 1, "first.o: not a program", "first.hip: not a program", "gone: no such file")
	refused("app --gpus amdgcnspirv", 2, "portable target")
	refused("app native --gpus mi210 -o out", 2, "one file")

	b.translateTo("amdgcn-amd-amdhsa", "first", "another")
	refused("app --gpus mi210", 1, "app is left as it was", "no gfx90a code for first")
	b.translateTo("spir64-unknown-unknown", "first", "first") // as Khronos's translator answers
	refused("app --gpus mi210", 1, "is not ROCm's SPIR-V translator", "install ROCm 6.4")

	require.NoError(t, os.Rename(b.Path("tools/amd-llvm-spirv"), b.Path("tools/llvm-spirv")))
	b.Env = append(b.Env, "PATH="+b.Path("tools"))
	refused("app --gpus mi210", 1, "Khronos's llvm-spirv is no substitute", "rocm-llvm")
}

func TestInstallLowersWhatItInstalls(t *testing.T) {
	for name, project := range map[string]map[string]string{
		"one-file program": {"hipbuild.toml": `
[project]
name = "p"
gpus = ["amdgcnspirv", "a100"]
[target.app]
kind = "executable"
sources = ["first.hip"]`},
		"CMake": {"hipbuild.toml": "[project]\nname = 'p'\ngpus = ['amdgcnspirv']\n[cmake]", "CMakeLists.txt": `
cmake_minimum_required(VERSION 3.25)
project(p HIP)
add_executable(app first.hip)
install(TARGETS app)`},
	} {
		t.Run(name, func(t *testing.T) {
			b := newLowerBench(t)
			b.Write("first.hip", "#include <hip/hip_runtime.h>\nextern \"C\" __global__ void first(int *p) { *p = 1; }\nint main() {}")
			for name, text := range project {
				b.Write(name, text)
			}
			b.Env = append(b.Env, "DESTDIR="+b.Path("stage"), "HIPBUILD_VENDOR=amd", "HIPBUILD_UNPACK_DIR="+t.TempDir())
			assert.Equal(t, 2, b.Run("install", "--prefix", "/opt/p", "--gpus", "mi100", "--lower", "mi210").Exit)
			b.MustRun("install", "--prefix", "/opt/p", "--lower", "mi210")
			first := b.Read("stage/opt/p/bin/app")
			b.MustRun("install", "--prefix", "/opt/p", "--lower", "mi210")
			assert.True(t, first == b.Read("stage/opt/p/bin/app"), "a second installation gives the same file")
			b.expect("stage/opt/p/bin/app --gpus mi210,mi100", 0, "gfx90a, native code", "amdgcnspirv, compiled at first launch")
			b.MustExec(b.Path("stage/opt/p/bin/app"))
		})
	}
}

const comparedKernels = `
#include "kernel.h"
#define SHARED __attribute__((shared))
#define LANE __builtin_amdgcn_workitem_id_x()
KERNEL barrier(int *p) {
  SHARED int tile[64];
  if (LANE & 1) tile[LANE] = p[LANE];
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
  if (LANE & 1) p[LANE] = tile[LANE ^ 2];
}
KERNEL atomic(int *p) { p[1] = __hip_atomic_fetch_add(p, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); }
extern "C" __attribute__((device)) float __ocml_exp_f32(float);
KERNEL maths(float *p) { p[0] = __ocml_exp_f32(p[0]) / p[1]; }
#ifdef __CLANG_RDC__
__attribute__((device)) int triple(int);
KERNEL linked(int *p) { *p = triple(*p); }
#endif
int main() {}
`

func TestLoweredKernelsEqualNativeOnes(t *testing.T) {
	t.Parallel()
	var overrides toolchain.Overrides
	if translator, err := exec.LookPath("amd-llvm-spirv"); err == nil {
		overrides.Compiler = filepath.Join(filepath.Dir(translator), "clang++")
	}
	amd, err := toolchain.FindAMD(t.Context(), files.Open(""), overrides, []string{"gfx90a"})
	if err != nil || !amd.SPIRV || amd.SPIRVBackend {
		t.Skip("ROCm's amd-llvm-spirv is not installed beside a clang")
	}
	p := testenv.New(t, lowerProject, testenv.Env("HIP_CLANG_PATH="+amd.BinDir))
	p.Write("k.hip", comparedKernels)
	p.Write("triple.hip", "__attribute__((device)) int triple(int x) { return 3 * x; }")
	instructions := func(file string) []string {
		p.MustExec(testenv.LLVMTool(t, 22, "llvm-objcopy"), "--dump-section=.hip_fatbin=bundle", file)
		p.MustExec(testenv.LLVMTool(t, 22, "clang-offload-bundler"), "-unbundle", "-type=o", "-input=bundle", "-targets=hipv4-amdgcn-amd-amdhsa--gfx90a", "-output=code")
		text := p.MustExec(testenv.LLVMTool(t, 22, "llvm-objdump"), "-d", "code").Stdout
		all := regexp.MustCompile(`(?m)^\t\w+.*?  `).FindAllString(text, -1)
		padding := regexp.MustCompile(`s_nop 0|s_mov_b32 s33, 0`) // and the frame pointer, which SPIR-V keeps
		return slices.Sorted(slices.Values(slices.DeleteFunc(all, padding.MatchString)))
	}
	for _, sources := range []string{"k.hip", "k.hip triple.hip -fgpu-rdc --hip-link"} {
		compile := slices.Concat(amd.Flags, strings.Fields("--no-default-config -nogpuinc -no-hip-rt -fuse-ld=lld -O3 -L"+amd.LibDir+" -lamdhip64 "+sources))
		p.MustExec(amd.Compiler, append(compile, "--offload-arch=gfx90a", "-o", "native")...)
		p.MustExec(amd.Compiler, append(compile, "--offload-arch=amdgcnspirv", "-o", "lowered")...)
		p.MustRun("lower", "lowered", "--gpus", "mi210")
		p.MustExec(p.Path("lowered"))
		native := instructions("native")
		assert.Contains(t, strings.Join(native, ""), "s_barrier")
		assert.Equal(t, native, instructions("lowered"), sources)
	}
}
