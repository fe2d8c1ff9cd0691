package verify

import (
	"fmt"
	"path/filepath"

	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

const (
	cudaLibraries = `cublas|cudnn|cufft|curand|cusolver|cusparse|cutensor|nccl|npp`
	rocmLibraries = `(roc|hip)(alution|blas|blaslt|fft|rand|shmem|solver|sparse|sparselt|tensor|decode|jpeg)|rccl|MIOpen|migraphx\w*`
)

var (
	runtimeLibrary = lazyregexp.New(`^lib(amdhip64|hsa-runtime64|amd_comgr|hiprtc|cuda|cudart|nvrtc|nvidia-[\w-]+)\.so`)
	// These hold modules for single archs on purpose, and pick among them at run time.
	dispatchingLibrary = lazyregexp.New(`^lib(` + cudaLibraries + `)\w*\.so`)

	// A vendor's files go by a library's name, the folder of its code objects, or the installation's.
	rocmFile = lazyregexp.New(`/lib(` + rocmLibraries + `)\.(so[.\d]*|a)$|/(rocblas|hipblaslt|hipsparselt)/(.*/)?library(/|$)|^/opt/rocm[-.\d]*/|/_rocm_sdk\w*/`)
	cudaFile = lazyregexp.New(`/lib(` + cudaLibraries + `|nvshmem|nvjpeg|nvinfer)\w*\.(so[.\d]*|a)$|^/usr/local/cuda[-.\d]*/`)
)

// IsRuntime reports whether a library is a GPU runtime or driver. These bring
// their own code, and are often absent where one builds.
func IsRuntime(name string) bool { return runtimeLibrary.MatchString(name) }

// supplierOf returns "ROCm" or "CUDA" for a file that users install and do not build, and else "".
func supplierOf(path string) string {
	if !filepath.IsAbs(path) {
		path = "./" + path
	}
	switch {
	case rocmFile.MatchString(path):
		return "ROCm"
	case cudaFile.MatchString(path):
		return "CUDA"
	}
	return ""
}

func obtainFor(path, arch string) string {
	if supplier := supplierOf(path); supplier != "" {
		return fmt.Sprintf("it is one of %s's libraries: install a release or package of it that supports %s on the nodes", supplier, arch)
	}
	return rebuildFor(arch)
}
