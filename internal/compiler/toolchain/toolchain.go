// Package toolchain finds the installed compilers, and what each needs here.
package toolchain

import (
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
)

// Overrides are the user's choices. What is empty is searched for.
type Overrides struct {
	Compiler     string // a path, or a name on PATH
	HostCompiler string
	ROCm         string // holds include/hip
	DeviceLibs   string // AMD only
}

const spirv = gpu.SPIRV

// AMD is a clang that can compile HIP, or a wrapper around one.
type AMD struct {
	Compiler     string // absolute path of the C++ driver, as it is to be called
	HostCompiler string // for host sources and set only where the user named one
	Version      string // such as "19.1.7"
	Major        int
	BinDir       string // clang's InstalledDir, which holds llvm-ar and ld.lld
	ROCm         string // holds include/hip
	HIPVersion   string
	DeviceLibs   string
	LibDir       string   // holds libamdhip64.so
	Archs        []string // processors that the compiler knows, generic ones too
	SPIRV        bool     // whether it can build amdgcnspirv
	SPIRVBackend bool     // whether it does so with LLVM's own back end, for want of a translator

	// Flags are valid at compile and link, and hold no -x and no arch.
	Flags []string
	// HostFlags let a plain C or C++ source call the HIP runtime API.
	HostFlags []string
}

// ArchFlags are what these archs need beyond Flags, at compile and link.
func (a *AMD) ArchFlags(archs []string) []string {
	var flags []string
	isGeneric := func(arch string) bool { return strings.Contains(arch, "-generic") }
	// Generic targets came with code object v6, the default from clang 20.
	if a.Major < 20 && slices.ContainsFunc(archs, isGeneric) {
		flags = append(flags, "-mcode-object-version=6")
	}
	// LLVM's SPIR-V back end cannot express the hidden visibility that HIP asks for.
	if a.SPIRVBackend && slices.Contains(archs, spirv) {
		flags = append(flags, "-use-spirv-backend", "-Xarch_"+spirv, "-fvisibility=default")
	}
	return flags
}

// NVIDIA is an nvcc together with HIP's headers for it.
type NVIDIA struct {
	Compiler     string // absolute path of nvcc
	HostCompiler string // the C++ compiler that nvcc runs, which also links
	Version      string // such as "12.9.86"
	Major, Minor int
	BinDir       string
	IncludeDir   string // holds cuda_runtime.h
	LibDir       string // holds libcudart_static.a
	HIPInclude   string // holds hip/hip_runtime.h
	NoHIP        string // why there is none, from FindCUDA
	HIPVersion   string
	Archs        []string // such as "sm_80"

	// Flags are valid at compile and link, and hold no -x and no arch.
	Flags []string
	// HostFlags let a plain C++ source call the HIP runtime API; HostCFlags a C source.
	HostFlags, HostCFlags []string
}
