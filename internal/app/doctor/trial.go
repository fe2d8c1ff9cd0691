package doctor

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// trialSource needs the headers, the device libraries and the runtime to agree.
const trialSource = `#ifdef PLAIN_CUDA
#define hipDeviceSynchronize cudaDeviceSynchronize
#else
#include <hip/hip_runtime.h>
#endif
__global__ void trial(float *x) {
  __shared__ float first;
  if (threadIdx.x == 0) first = *x;
  __syncthreads();
  x[threadIdx.x] = sinf(first);
}
int main() {
  trial<<<1, 1>>>(nullptr);
  return hipDeviceSynchronize() != 0;
}
`

// tryBuild compiles and links a program, which finds what no look at the files can.
func (c *checker) tryBuild(ctx context.Context, arch string, command []string) {
	output, ok, err := runTrial(ctx, command)
	switch {
	case err != nil:
		c.add(Failed, "trial", "", "%v", err)
	case !ok:
		lines := strings.SplitAfter(output, "\n")
		c.add(Failed, "trial", cureFor(output), "a small program does not build for %s:\n%s", arch, strings.Join(lines[:min(len(lines), 10)], ""))
	default:
		c.ok("trial", "a small program compiles and links for %s", arch)
	}
}

func runTrial(ctx context.Context, command []string) (output string, ok bool, err error) {
	dir, err := os.MkdirTemp("", "hipbuild-doctor-")
	if err != nil {
		return "", false, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if err := os.WriteFile(filepath.Join(dir, "trial.hip"), []byte(trialSource), 0o666); err != nil {
		return "", false, err
	}
	var said bytes.Buffer
	outcome, err := process.Run(ctx, process.Command{
		Args: append(command, "-O1", "trial.hip", "-o", "trial"), Dir: dir, Env: os.Environ(), Stdout: &said, Stderr: &said,
	})
	return said.String(), outcome.ExitCode == 0, err
}

// cureFor knows the usual reasons why an installation that looks complete does not work.
func cureFor(output string) string {
	if m := regexp.MustCompile(`gcc versions later than (\d+)`).FindStringSubmatch(output); m != nil {
		return toolchain.InstallPackages("GCC "+m[1], "g++-"+m[1]) + " && export NVCC_CCBIN=g++-" + m[1]
	}
	// clang takes the newest GCC's folder, whether or not its C++ library is installed.
	if regexp.MustCompile(`'cmath' file not found|standard C\+\+ header|-lstdc\+\+`).MatchString(output) {
		newest := 0
		folders, _ := filepath.Glob("/usr/lib/gcc/*-linux*/[0-9]*")
		for _, folder := range folders {
			newest = max(newest, numbers(filepath.Base(folder))[0])
		}
		return toolchain.InstallPackages("the C++ library of the newest GCC", fmt.Sprintf("libstdc++-%d-dev", newest))
	}
	if regexp.MustCompile(`Executable "ld" doesn't exist|cannot find crt1\.o`).MatchString(output) {
		return toolchain.InstallPackages("GCC's C++ compiler and binutils", "g++", "binutils")
	}
	for _, known := range [][2]string{
		{`Producer: 'LLVM|Invalid bitcode signature|file too small to contain bitcode`, "export HIP_DEVICE_LIB_PATH=ROCM_OF_THIS_COMPILER/amdgcn/bitcode"},
		{`cuda_profiler_api\.h`, "install the CUDA package cuda-profiler-api"},
		{`nv/target`, "install the CUDA package cuda-cccl"},
	} {
		if regexp.MustCompile(known[0]).MatchString(output) {
			return known[1]
		}
	}
	return ""
}
