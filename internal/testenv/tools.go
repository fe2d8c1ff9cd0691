package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

const mendHint = "`make setup` installs it"

// needsTools skips a test under -short, which is for those that need nothing but Go.
func needsTools(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it runs real tools")
	}
}

func prefixes() string { return toolchain.Prefixes(files.Open("")) }

// Tool is the path of one of the set-up's servers, or else of a program on PATH or among the set-up's tools.
func Tool(t testing.TB, name string) string {
	t.Helper()
	needsTools(t)
	if path := filepath.Join(prefixes(), "servers", "bin", name); isFile(path) {
		return path
	}
	if path, err := exec.LookPath(name); err == nil {
		return path
	}
	if path := filepath.Join("/usr/sbin", name); isFile(path) {
		return path
	}
	return PrefixTool(t, "tools", name)
}

// PrefixTool is the path of a program in one of the set-up's prefixes:
// PrefixTool(t, "tools", "cmake") is CMake 4, where Tool(t, "cmake") is the system's.
func PrefixTool(t testing.TB, prefix, name string) string {
	t.Helper()
	needsTools(t)
	path := filepath.Join(prefixes(), prefix, "bin", name)
	require.FileExists(t, path, mendHint)
	return path
}

// LLVMTool is the path of a program of LLVM 19 or 22, such as "clang++" or "llvm-nm".
func LLVMTool(t testing.TB, major int, name string) string {
	t.Helper()
	return Tool(t, name+"-"+strconv.Itoa(major))
}

// CUDATool is the path of a program of CUDA 12 or 13, such as "nvcc" or "cuobjdump".
func CUDATool(t testing.TB, major int, name string) string {
	t.Helper()
	return PrefixTool(t, "cuda-"+strconv.Itoa(major), name)
}

// AMD is the toolchain of clang 19 or 22. Its Compiler and Flags make a stock command.
func AMD(t testing.TB, major int) *toolchain.AMD {
	t.Helper()
	found, err := toolchain.FindAMD(t.Context(), view(), toolchain.Overrides{Compiler: LLVMTool(t, major, "clang++")}, nil)
	require.NoError(t, err)
	return found
}

// NVIDIA is the toolchain of CUDA 12 or 13.
func NVIDIA(t testing.TB, major int) *toolchain.NVIDIA {
	t.Helper()
	found, err := toolchain.FindNVIDIA(t.Context(), view(), toolchain.Overrides{Compiler: CUDATool(t, major, "nvcc")}, nil)
	require.NoError(t, err)
	return found
}

// view remembers probes for the whole suite, where there is one.
func view() *files.View {
	if dir := os.Getenv(suiteVariable); dir != "" {
		return files.Open(filepath.Join(dir, "memo"))
	}
	return files.Open("")
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}
