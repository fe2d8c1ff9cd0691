// Package toolchain describes an installed compiler and what it needs here.
package toolchain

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

	// Flags are valid at compile and link, and hold no -x and no arch.
	Flags []string
	// HostFlags let a plain C or C++ source call the HIP runtime API.
	HostFlags []string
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
	HIPVersion   string
	Archs        []string // such as "sm_80"

	// Flags are valid at compile and link, and hold no -x and no arch.
	Flags []string
	// HostFlags let a plain C++ source call the HIP runtime API; HostCFlags a C source.
	HostFlags, HostCFlags []string
}
