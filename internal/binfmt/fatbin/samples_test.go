package fatbin_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/testenv"
)

const (
	hipFlags = "-x hip -nogpuinc -nogpulib -O2 --offload-arch=gfx1030 --offload-arch=gfx90a:xnack- kernels.cu "
	rocrand  = "/usr/lib/x86_64-linux-gnu/librocrand.so.1"
)

var sampleKernels = []string{"hidden(int*)", "plain", "v2::scale(int*)", "void generic<long>(long*)"}

// workshop is a folder in which real tools make samples from kernels.cu.
type workshop struct {
	t   testing.TB
	dir string
}

func newWorkshop(t testing.TB) workshop {
	w := workshop{t, t.TempDir()}
	require.NoError(t, os.CopyFS(w.dir, os.DirFS("testdata")))
	return w
}

func (w workshop) command(program, args string) *exec.Cmd {
	command := exec.Command(program, strings.Fields(args)...)
	command.Dir = w.dir
	return command
}

func (w workshop) run(program, args string) string {
	w.t.Helper()
	return testenv.MustExec(w.t, w.command(program, args)).Stdout
}

func (w workshop) llvm(major int, tool, args string) string {
	w.t.Helper()
	return w.run(testenv.LLVMTool(w.t, major, tool), args)
}

func (w workshop) cuda(major int, tool, args string) string {
	w.t.Helper()
	return w.run(testenv.CUDATool(w.t, major, tool), args)
}

// clang compiles kernels.cu for two archs, and returns the output.
func (w workshop) clang(major int, flags string) []byte {
	w.t.Helper()
	w.llvm(major, "clang++", hipFlags+flags+" -c -o out.o")
	return w.read("out.o")
}

func (w workshop) path(name string) string { return filepath.Join(w.dir, name) }

func (w workshop) read(name string) []byte {
	w.t.Helper()
	data, err := os.ReadFile(w.path(name))
	require.NoError(w.t, err)
	return data
}

func (w workshop) write(name string, data []byte) {
	w.t.Helper()
	require.NoError(w.t, os.WriteFile(w.path(name), data, 0o644))
}

func mustRead(t testing.TB, data []byte) *fatbin.File {
	t.Helper()
	file, err := fatbin.Read(data, nil)
	require.NoError(t, err)
	return file
}

func demangled(kernels []fatbin.Kernel) (names []string) {
	for _, kernel := range kernels {
		names = append(names, fatbin.Demangle(kernel.Name))
	}
	return names
}
