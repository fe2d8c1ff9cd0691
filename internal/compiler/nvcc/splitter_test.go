package nvcc_test

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/nvcc"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/testenv"
	"github.com/hipbuild/hipbuild/planner"
)

func inRunner(t *testing.T, p *testenv.Project, work func(context.Context, *runner.Runner) error) error {
	t.Helper()
	store, err := cache.Open(cache.Options{Dir: p.Cache})
	require.NoError(t, err)
	view := files.Open(filepath.Join(p.Cache, "memo"))
	defer view.Close()
	_, err = runner.Do(t.Context(), runner.Options{Root: p.Dir, Cache: store, Files: view}, work)
	require.NoError(t, store.Close())
	return err
}

func split(t *testing.T, p *testenv.Project, line string) (output nvcc.Output, err error) {
	t.Helper()
	tc := testenv.NVIDIA(t, 12)
	err = inRunner(t, p, func(ctx context.Context, r *runner.Runner) error {
		parsed := cmdline.NVCC.Parse(strings.Fields(line))
		if output, err = nvcc.NewSplitter(r, tc).Build(ctx, tc.Compiler, parsed); err != nil {
			return err
		}
		return r.Write(ctx, output.File, parsed.Last("-o").Value)
	})
	return output, err
}

const sources = `
-- device.h --
-- host.h --
-- f.cu --
__device__ float f(float x) { return x * x + 1; }
-- k.cu --
#ifdef __CUDA_ARCH__
#include "device.h"
#else
#include "host.h"
#endif
__device__ float f(float);
__global__ void k(float *x) { *x = f(*x); }
void launch() { k<<<1, 1>>>(nullptr); }
-- main.cu --
static __device__ int v;
__global__ void own(int *x) { *x = v++; }
void launch();
int main(int argc, char **) { if (argc > 1) launch(); }
`

func TestTypedCommandsGiveWhatNVCCGives(t *testing.T) {
	t.Parallel()
	ours, stock := testenv.New(t, sources), testenv.New(t, sources)
	both := func(line string) nvcc.Output {
		t.Helper()
		stock.MustExec(testenv.NVIDIA(t, 12).Compiler, strings.Fields(line)...)
		output, err := split(t, ours, line)
		require.NoError(t, err, line)
		return output
	}
	both("-arch=sm_80 -dc f.cu -t 2 -G -o f.o")
	compiled := both("-arch sm_80 -rdc=true -c k.cu -o kernel.o -MD -lineinfo")
	assert.Subset(t, compiled.Headers, []string{"k.cu", "device.h", "host.h"})
	both("-arch=sm_80 -c main.cu -o main.o")
	for _, p := range []*testenv.Project{ours, stock} {
		p.MustExec("ar", "rcs", "libf.a", "f.o")
	}
	assert.Empty(t, both("-arch=sm_80 -dlink kernel.o libf.a -o dlink.o").LinkedArchs)
	assert.Equal(t, []string{"sm_80"}, both("-arch=sm_80 main.o kernel.o -L. -lf -lm -o program").LinkedArchs)
	for _, name := range []string{"dlink.o", "program"} {
		assert.Equal(t, testenv.MachineCode(t, stock.Path(name)), testenv.MachineCode(t, ours.Path(name)), name)
	}
	ours.MustExec(ours.Path("program"))

	_, err := split(t, ours, "-arch=sm_75 -dlink kernel.o -L. -lf")
	assert.ErrorContains(t, err, "has no device code for sm_75")

	for line, reason := range map[string]string{
		"-c f.cu k.cu":                   "not one source",
		"f.cu -o program":                "not one source",
		"-E f.cu":                        "unmodelled option",
		"-c f.cu -Xcompiler -save-temps": "unmodelled option",
		"-c f.cu -DA=$HOME":              "unclear quoting",
		"-c f.cu --no-such-option":       "rejected by the compiler",
	} {
		_, err := split(t, ours, line)
		var refusal *cmdline.CannotSplitError
		require.ErrorAs(t, err, &refusal, line)
		assert.Equal(t, reason, string(refusal.Reason), line)
	}
}

func TestCodeObjectsAndTheirBundle(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, sources)
	settings := &planner.Settings{Language: planner.HIP}
	compiles := func(names ...string) (all []planner.Compile) {
		for _, name := range names {
			all = append(all, planner.Compile{Settings: settings, Target: "code", Source: name, Unit: name})
		}
		return all
	}
	require.NoError(t, inRunner(t, p, func(ctx context.Context, r *runner.Runner) error {
		d := nvcc.New(r, testenv.NVIDIA(t, 12), false)
		byArch := map[string]runner.Artifact{}
		for arch, sources := range map[string][]planner.Compile{
			"sm_80": compiles("k.cu", "f.cu"), "sm_90a": compiles("main.cu"), "compute_75": compiles("main.cu"),
		} {
			var err error
			byArch[arch], err = d.CodeObject(ctx, "code", sources, arch)
			require.NoError(t, err, arch)
		}
		_, err := d.CodeObject(ctx, "code", compiles("k.cu", "f.cu"), "compute_80")
		require.ErrorContains(t, err, "PTX cannot be linked")
		bundle, err := d.BundleCodeObjects(ctx, "code", "code.fatbin", byArch)
		require.NoError(t, err)
		return r.Write(ctx, bundle, "code.fatbin")
	}))
	code := testenv.MachineCode(t, p.Path("code.fatbin"))
	assert.Contains(t, code["sm_80"], "_Z1kPf")
	assert.Contains(t, code["sm_90a"], "_Z3ownPi")
	assert.Contains(t, p.MustExec(testenv.CUDATool(t, 12, "cuobjdump"), "-ptx", "code.fatbin").Stdout, ".target sm_75")
}
