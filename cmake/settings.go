package cmake

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/cmakelang"
	"github.com/hipbuild/hipbuild/internal/compiler/nvcc"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

var cacheName = lazyregexp.New(`^[A-Za-z0-9_./+-]+$`)

// ArchList is a vendor's archs as projects' own variables take them: "gfx90a;gfx942" or "80;90".
func ArchList(archs []string) string {
	var list []string
	for _, arch := range archs {
		if arch = strings.TrimPrefix(strings.TrimPrefix(arch, "sm_"), "compute_"); !slices.Contains(list, arch) {
			list = append(list, arch)
		}
	}
	return cmakelang.List(list...)
}

// Identity changes when a build tree has to be configured afresh.
func (t Toolchain) Identity() string {
	if t.Vendor == gpu.AMD {
		return strings.Join([]string{t.AMD.Compiler, t.AMD.Version, t.AMD.ROCm, t.amdCXX()}, "|")
	}
	return strings.Join([]string{t.NVIDIA.Compiler, t.NVIDIA.Version, t.NVIDIA.HostCompiler}, "|")
}

func (t Toolchain) settings() []setting {
	vendor := t.amdSettings
	if t.Vendor == gpu.NVIDIA {
		vendor = t.nvidiaSettings
	}
	return append(vendor(),
		setting{"PROGRAM", t.Program},
		setting{"COMPILERS", t.Identity()},
		setting{"HIP_FLAGS", strings.Join(t.compilerFlags(), " ")},
		setting{"CXX", t.CXX},
		setting{"RDC", only(t.RDC, "ON")},
		setting{"DEVICE_LTO", only(t.deviceLTO(), "ON")})
}

// Without RDC the compiler sees the whole device program anyway.
func (t Toolchain) deviceLTO() bool { return t.RDC && t.LTO.Device }

func only(condition bool, words ...string) string {
	if !condition {
		return ""
	}
	return cmakelang.Words(words...)
}

func (t Toolchain) compilerFlags() []string {
	if t.Vendor == gpu.AMD {
		return slices.Concat(t.AMD.Flags, t.AMD.ArchFlags(t.GPUs.Archs(gpu.AMD)))
	}
	flags := slices.Clone(t.NVIDIA.Flags)
	if at := slices.Index(flags, "-ccbin"); at >= 0 { // CMake passes the host compiler itself
		flags = slices.Delete(flags, at, at+2)
	}
	return flags
}

// amdCXX is clang unless the user asks otherwise, since hip::device hands HIP flags to the C++ compiler.
func (t Toolchain) amdCXX() string {
	switch t.CXX {
	case "hip":
		return t.AMD.Compiler
	case "host":
		return t.AMD.HostCompiler
	}
	return cmp.Or(t.AMD.HostCompiler, t.AMD.Compiler)
}

func (t Toolchain) amdSettings() []setting {
	// Only the new offload driver links RDC with LTO through archives.
	options := strings.TrimSpace(only(t.RDC, "-fgpu-rdc", "--offload-new-driver") + " " + only(t.deviceLTO(), "-foffload-lto"))
	runtime := "amdhip64"
	if t.AMD.LibDir != "" {
		runtime = filepath.Join(t.AMD.LibDir, "libamdhip64.so")
	}
	return []setting{
		{"ARCHS", cmakelang.List(t.GPUs.Archs(gpu.AMD)...)},
		{"HIP_COMPILER", t.AMD.Compiler},
		{"CXX_COMPILER", t.amdCXX()},
		{"C_COMPILER", cCompilerBeside(t.amdCXX())},
		{"ROCM", t.AMD.ROCm},
		{"HIP_INCLUDE", filepath.Join(t.AMD.ROCm, "include")},
		{"HIP_VERSION", t.AMD.HIPVersion},
		{"RUNTIME_LIBRARIES", cmakelang.List(runtime)},
		{"HOST_OPTIONS", cmakelang.Words(t.AMD.HostFlags...)},
		{"GPU_OPTIONS", strings.TrimSpace(options + " " + only(t.LTO.Host, "-flto"))},
		{"GPU_LINK_OPTIONS", options},
		{"NEEDS_ANCHOR", only(t.RDC && t.AMD.Major < 22, "ON")},
		{"HOST_LTO", only(t.LTO.Host, "Clang")},
		{"LTO_LINK_OPTIONS", "-flto -fuse-ld=lld"},
	}
}

func (t Toolchain) nvidiaSettings() []setting {
	tc := t.NVIDIA
	var driver []string
	// HIP's module and context calls are the GPU driver's.
	if stubs := filepath.Join(tc.LibDir, "stubs"); exists(filepath.Join(stubs, "libcuda.so")) {
		driver = []string{"-L" + stubs, "-Wl,--push-state,--as-needed", "-lcuda", "-Wl,--pop-state"}
	}
	runtime := append([]string{filepath.Join(tc.LibDir, "libcudadevrt.a"), filepath.Join(tc.LibDir, "libcudart_static.a"), "rt", "pthread", "dl"}, driver...)
	return []setting{
		{"ARCHS", cmakelang.List(nvcc.CMakeArchs(t.GPUs.Archs(gpu.NVIDIA))...)},
		{"HIP_COMPILER", tc.Compiler},
		{"CXX_COMPILER", tc.HostCompiler},
		{"C_COMPILER", cCompilerBeside(tc.HostCompiler)},
		// CMake adds ROOT/include to every compile, and /usr/include would break nvcc.
		{"ROCM", strings.TrimSuffix(tc.HIPInclude, "/include")},
		{"HIP_INCLUDE", tc.HIPInclude},
		{"HIP_VERSION", tc.HIPVersion},
		{"RUNTIME_LIBRARIES", cmakelang.List(runtime...)},
		{"DRIVER_LIBRARY", cmakelang.Words(driver...)},
		{"HOST_OPTIONS", cmakelang.Words(tc.HostCFlags...)},
		{"GPU_OPTIONS", only(t.RDC, "-rdc=true")},
		{"GPU_LINK_OPTIONS", ""},
		{"HOST_LTO", only(t.LTO.Host, "GNU")},
		{"LTO_LINK_OPTIONS", "-flto=auto"},
	}
}

// archiver is the start of the paths of an ar and ranlib that can index this clang's bitcode.
func (t Toolchain) archiver() string {
	if t.Vendor != gpu.AMD {
		return ""
	}
	if prefix := filepath.Join(t.AMD.BinDir, "llvm-"); exists(prefix+"ar") && exists(prefix+"ranlib") {
		return prefix
	}
	return ""
}

func cCompilerBeside(cxx string) string {
	dir, name := filepath.Split(cxx)
	c := dir + strings.NewReplacer("clang++", "clang", "g++", "gcc", "mpicxx", "mpicc").Replace(name)
	if c == cxx || !exists(c) {
		return ""
	}
	return c
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// writeProfiles adds what each profile says beyond its build type.
func (t Toolchain) writeProfiles(out *bytes.Buffer) {
	const set = "%sset(_HIPBUILD_PROFILE_%s %s CACHE INTERNAL \"\")\n"
	fmt.Fprintf(out, set, "  ", "OPTIONS", `""`)
	fmt.Fprintf(out, set, "  ", "LINK_OPTIONS", `""`)
	for _, p := range t.Profiles {
		level := optimisation(p)
		if level == nil && p.Flags == nil {
			continue
		}
		fmt.Fprintf(out, "  if(\"=${HIPBUILD_PROFILE}\" STREQUAL %s)\n", cmakelang.Quote("="+p.Name))
		fmt.Fprintf(out, set, "    ", "OPTIONS", cmakelang.Quote(cmakelang.Words(p.Flags...)))
		fmt.Fprintf(out, set, "    ", "LINK_OPTIONS", cmakelang.Quote(cmakelang.Words(planner.RuntimeFlags(p.Flags)...)))
		for _, language := range []string{"C", "CXX", "HIP", "CUDA"} {
			flags := level
			if t.Vendor == gpu.NVIDIA && (language == "HIP" || language == "CUDA") {
				flags = nvcc.Translate(level)
			}
			if level != nil {
				fmt.Fprintf(out, "    _hipbuild_offer(CMAKE_%s_FLAGS_%s STRING %s)\n",
					language, strings.ToUpper(p.CMakeBuildType), cmakelang.Quote(strings.Join(flags, " ")))
			}
		}
		out.WriteString("  endif()\n")
	}
}

// optimisation is nil for a profile that has kept a built-in one's settings, so that its build type decides.
func optimisation(p manifest.Profile) []string {
	asRelease := p.Opt == "3" && !p.DebugInfo && !p.Asserts && p.CMakeBuildType != "Debug"
	asDebug := p.Opt == "0" && p.DebugInfo && p.Asserts && p.CMakeBuildType != "Release"
	if asRelease || asDebug {
		return nil
	}
	return strings.Fields("-O" + p.Opt + " " + only(p.DebugInfo, "-g") + " " + only(!p.Asserts, "-DNDEBUG"))
}
