package testenv_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

// The differential tests are worth only as much as this reader sees.
func TestMachineCodeSeesEveryArchSourceAndConstant(t *testing.T) {
	p := testenv.New(t, `
-- a.hip --
extern "C" __attribute__((global)) void first(int *p) { *p = VALUE; }
-- b.hip --
extern "C" __attribute__((global)) void second(int *p) { p[1] = 7; }
-- launch.h --
#ifdef __HIP__
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
#endif
`)
	clang := []string{testenv.LLVMTool(t, 19, "clang++"), "-nogpuinc", "-nogpulib", "-fPIC", "-include", "launch.h", "--offload-arch=gfx90a:xnack-,gfx1100"}
	for name, c := range map[string]struct{ command, archs []string }{
		"amd":        {clang, []string{"gfx1100", "gfx90a:xnack-"}},
		"compressed": {append(slices.Clone(clang), "--offload-compress"), []string{"gfx1100", "gfx90a:xnack-"}},
		"nvidia":     {[]string{testenv.CUDATool(t, 13, "nvcc"), "-x", "cu", "-Xcompiler=-fPIC", "-arch=sm_80"}, []string{"sm_80"}},
	} {
		t.Run(name, func(t *testing.T) {
			p := p.For(t)
			compile := func(args ...string) {
				p.MustExec(c.command[0], slices.Concat(c.command[1:], []string{"-O2", "-c"}, args)...)
			}
			compile("-DVALUE=1001", "a.hip", "b.hip")
			compile("-DVALUE=1002", "a.hip", "-o", "other.o")
			p.MustExec("g++", "-shared", "a.o", "b.o", "-o", "both.so")

			both, other := testenv.MachineCode(t, p.Path("both.so")), testenv.MachineCode(t, p.Path("other.o"))
			assert.ElementsMatch(t, c.archs, slices.Collect(maps.Keys(both)))
			for arch, functions := range both {
				assert.ElementsMatch(t, []string{"first", "second"}, slices.Collect(maps.Keys(functions)))
				assert.NotEqual(t, functions["first"], other[arch]["first"])
				assert.Contains(t, testenv.Disassembly(t, p.Path("a.o"))[arch]["first"], "0x3e9")
			}
		})
	}
}
