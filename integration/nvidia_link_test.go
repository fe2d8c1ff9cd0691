package integration

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/testenv"
)

func nvidiaOutput(p *testenv.Project, name string) string {
	return p.Path("build/release/nvidia", name)
}

func nvidiaLinks(t *testing.T, options ...testenv.Option) *testenv.Project {
	t.Helper()
	return testenv.FromDir(t, filepath.Join("testdata", "nvidia-links"), options...)
}

// nvidiaKernels counts the kernels whose symbol holds name.
func nvidiaKernels(t *testing.T, path, name string) int {
	t.Helper()
	count := 0
	for symbol := range testenv.MachineCode(t, path)["sm_80"] {
		if strings.Contains(symbol, name) {
			count++
		}
	}
	return count
}

// nvidiaImages lists the cubins and PTX of a file by NVIDIA's own tool.
func nvidiaImages(t *testing.T, p *testenv.Project, path string) string {
	t.Helper()
	return p.MustExec(testenv.CUDATool(t, 12, "cuobjdump"), "-all", "-lelf", "-lptx", path).Stdout
}

func TestNVIDIALinks(t *testing.T) {
	t.Parallel()
	p := nvidiaLinks(t, testenv.SharedCache())
	require.Zero(t, p.Build().Counts.WholeDriver)
	starts := func(t *testing.T, path string) {
		t.Helper()
		// Without a GPU, each half prints minus an error of the CUDA runtime.
		assert.Regexp(t, `^-?\d+ -?\d+\n$`, p.For(t).MustExec(path).Stdout)
	}

	t.Run("RDC and LTO through an archive inline both calls", func(t *testing.T) {
		code := testenv.Disassembly(t, nvidiaOutput(p, "bin/twelve"))["sm_80"]
		require.Contains(t, code, "compute")
		assert.NotContains(t, code["compute"], "CALL")
	})
	t.Run("every object keeps PTX for later GPUs", func(t *testing.T) {
		assert.Equal(t, 3, strings.Count(nvidiaImages(t, p, nvidiaOutput(p, "bin/twelve")), "sm_80.ptx"))
	})
	t.Run("a C++ main gets the kernels of a diamond of archives made from one source", func(t *testing.T) {
		assert.Equal(t, 2, nvidiaKernels(t, nvidiaOutput(p, "bin/diamond"), "side_kernel"))
		starts(t, nvidiaOutput(p, "bin/diamond"))
	})
	t.Run("device-linked libraries do not collide", func(t *testing.T) {
		for name, links := range map[string]int{"two-sealed": 2, "sealed-and-open": 2, "shared-and-open": 1} {
			program := nvidiaOutput(p, "bin/"+name)
			assert.Equal(t, links, strings.Count(nvidiaImages(t, p, program), "sm_80.cubin"), name)
			starts(t, program)
		}
		assert.Equal(t, 1, nvidiaKernels(t, nvidiaOutput(p, "lib/libshared-left.so"), "side_kernel"))
		assert.NotContains(t, p.MustExec("nm", "-D", nvidiaOutput(p, "lib/libshared-left.so")).Stdout, "__cudaRegisterLinkedBinary")
	})
	t.Run("a program registers its own modules, though a shared library links the same archive", func(t *testing.T) {
		assert.Equal(t, 3, strings.Count(p.MustExec("nm", "--defined-only", nvidiaOutput(p, "bin/shared-and-open")).Stdout, "__fatbinwrap"))
		assert.NotContains(t, p.MustExec("nm", "-D", nvidiaOutput(p, "lib/libshared-left.so")).Stdout, "__fatbinwrap")
	})
	t.Run("g++ and nvcc link two sealed archives", func(t *testing.T) {
		archives := []string{nvidiaOutput(p, "lib/libsealed-left.a"), nvidiaOutput(p, "lib/libsealed-right.a")}
		tc := testenv.NVIDIA(t, 12)
		p.For(t).MustExec("g++", slices.Concat([]string{"-fno-lto", "both.cpp"}, archives, []string{"-L" + tc.LibDir, "-lcudart_static", "-o", "by-gcc"})...)
		p.For(t).MustExec(tc.Compiler, slices.Concat([]string{"-arch=sm_80", "both.cpp"}, archives, []string{"-o", "by-nvcc"})...)
		for _, program := range []string{"by-gcc", "by-nvcc"} {
			assert.Equal(t, 2, nvidiaKernels(t, p.Path(program), "side_kernel"), program)
			starts(t, p.Path(program))
		}
	})
	t.Run("a prebuilt archive found by -l that lacks an arch is named before the link", func(t *testing.T) {
		q := p.For(t)
		q.Write("prebuilt/libfuncs.a", q.Read("build/release/nvidia/lib/libfuncs.a"))
		q.Write("hipbuild.toml", `
[project]
name = "user"
[target.user]
kind = "executable"
sources = ["twelve.hip"]
rdc = true
libs = ["funcs"]
lib-dirs = ["prebuilt"]
`)
		report := q.TryBuild("--gpus", "sm_75")
		assert.Equal(t, 1, report.Exit)
		assert.Regexp(t, `libfuncs\.a\(add.*no device code for sm_75, only for lto_80, compute_80`, report.Stderr)
		assert.Empty(t, report.Ran("device-link", "link"))

		q.Build("--gpus", "sm_80")
		assert.Equal(t, 1, nvidiaKernels(t, nvidiaOutput(p, "bin/user"), "compute"))
	})
}

func TestNVIDIAPortableTargetWithRDCAndAnArchive(t *testing.T) {
	t.Parallel()
	p := nvidiaLinks(t, testenv.SharedCache())
	require.Zero(t, p.Build("twelve", "--gpus", "compute_80").Counts.WholeDriver)
	assert.Equal(t, 3, strings.Count(nvidiaImages(t, p, nvidiaOutput(p, "bin/twelve")), "sm_80.ptx"))
	p.MustRun("verify", nvidiaOutput(p, "bin/twelve"), "--gpus", "h100")
}
