package toolchain

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// answerTimeout allows for a cold start from a cluster's shared file system.
const answerTimeout = 2 * time.Minute

// ask runs a compiler and returns all that it printed.
func ask(ctx context.Context, program string, args ...string) (string, error) {
	return askBy(ctx, process.Run, program, args)
}

// askAndDepend is ask for an answer that is remembered. That of a script depends on all that it consults.
func askAndDepend(ctx context.Context, v *files.View, program string, args ...string) (string, error) {
	if v.Text(program) == nil {
		return ask(ctx, program, args...)
	}
	v.EnvironmentDigest()
	return askBy(ctx, v.Run, program, args)
}

func askBy(ctx context.Context, run func(context.Context, process.Command) (process.Outcome, error), program string, args []string) (string, error) {
	limited, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	var out strings.Builder
	outcome, err := run(limited, process.Command{Args: append([]string{program}, args...), Env: append(os.Environ(), "LC_ALL=C"), Stdout: &out, Stderr: &out})
	if err == nil && outcome.ExitCode != 0 {
		err = fmt.Errorf("exit status %d", outcome.ExitCode)
	}
	switch {
	case err == nil:
		return out.String(), nil
	case ctx.Err() != nil:
		return "", ctx.Err()
	case errors.Is(limited.Err(), context.DeadlineExceeded):
		return "", fmt.Errorf("%s gave no answer in %s", program, answerTimeout)
	}
	return "", errors.New(strings.TrimSpace(fmt.Sprintf("%s %s: %v\n%s", program, strings.Join(args, " "), err, &out)))
}

// dependOnProgram ties a remembered answer to a program, and to the variables
// by which the usual wrappers choose the compiler behind them.
func dependOnProgram(v *files.View, path string) {
	v.Touch(path)
	for _, name := range []string{
		"PATH", "ROCM_PATH", "HIP_PATH", "HIP_CLANG_PATH", "HIP_PLATFORM", "DEVICE_LIB_PATH", "CUDA_PATH",
		"OMPI_CXX", "MPICH_CXX", "I_MPI_CXX", "PE_ENV", "LOADEDMODULES",
		"NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS",
	} {
		v.Getenv(name)
	}
}

// locate makes a program that the user named an absolute path. Links stay, as
// clang takes its mode from the name it is called by.
func locate(v *files.View, name string) (string, error) {
	if !strings.Contains(name, "/") {
		path, ok := v.LookPath(name)
		if !ok {
			return "", fmt.Errorf("compiler %q is not on PATH", name)
		}
		return path, nil
	}
	path, err := filepath.Abs(name)
	if err == nil && !v.Exists(path) {
		err = fmt.Errorf("compiler %s does not exist", path)
	}
	return path, err
}

// firstHolding returns the first of dirs that holds name, or "".
func firstHolding(v *files.View, name string, dirs ...string) string {
	for _, dir := range dirs {
		if dir != "" && v.Exists(filepath.Join(dir, name)) {
			return filepath.Clean(dir)
		}
	}
	return ""
}

// capture returns the first group of pattern's first match in text, or "".
func capture(pattern, text string) string {
	if m := regexp.MustCompile(pattern).FindStringSubmatch(text); m != nil {
		return m[1]
	}
	return ""
}

// versionPart returns the nth number of a dotted version, or 0.
func versionPart(version string, n int) int {
	parts := strings.Split(version, ".")
	if n >= len(parts) {
		return 0
	}
	number, _ := strconv.Atoi(parts[n])
	return number
}

// Describe tells what a given compiler is, with no Flags and no search for HIP.
// Both results are nil for one that is neither clang nor nvcc.
func Describe(ctx context.Context, v *files.View, compiler string) (*AMD, *NVIDIA, error) {
	path, err := locate(v, compiler)
	if err != nil {
		return nil, nil, err
	}
	type answer struct {
		AMD    *AMD
		NVIDIA *NVIDIA
	}
	a, err := files.Remember(v, []string{"compiler", path}, func(v *files.View) (answer, error) {
		dependOnProgram(v, path)
		banner, err := askAndDepend(ctx, v, path, "--version")
		switch {
		case err != nil:
			return answer{}, err
		case strings.Contains(banner, "Cuda compilation tools"):
			nvcc, err := describeNVCC(ctx, v, path, "")
			return answer{NVIDIA: nvcc}, err
		case strings.Contains(banner, "clang version"):
			clang, err := describeClang(ctx, v, path)
			return answer{AMD: &clang.AMD}, err
		}
		return answer{}, nil
	})
	if err != nil {
		return nil, nil, err
	}
	return a.AMD, a.NVIDIA, nil
}

// searchKey names a search among the remembered answers.
func searchKey(vendor string, o Overrides) []string {
	key := []string{"toolchain", vendor}
	for _, path := range []string{o.Compiler, o.HostCompiler, o.ROCm, o.DeviceLibs} {
		if path != "" && !filepath.IsAbs(path) {
			absolute, _ := filepath.Abs(path) // its meaning may depend on the current folder
			path += "\x00" + absolute
		}
		key = append(key, path)
	}
	return key
}
