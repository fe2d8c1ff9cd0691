package cmake

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/nvcc"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

// Identity changes when a build tree has to be configured afresh.
func (t Toolchain) Identity() string {
	if t.Vendor == gpu.AMD {
		return strings.Join([]string{t.Compiler, t.Version, t.ROCm, t.cxx()}, "|")
	}
	return strings.Join([]string{t.Compiler, t.Version, t.cxx()}, "|")
}

func (t Toolchain) settings() []setting {
	vendor := t.amdSettings
	if t.Vendor == gpu.NVIDIA {
		vendor = t.nvidiaSettings
	}
	return append(vendor(), []setting{
		{"PROGRAM", t.Program},
		{"ARCHS", t.archs()},
		{"ARCH_VARIABLES", list(t.archVariables()...)},
		{"COMPILERS", t.Identity()},
		{"HIP_COMPILER", t.Compiler},
		{"CXX_COMPILER", t.cxx()},
		{"C_COMPILER", cCompilerBeside(t.cxx())},
		{"ROCM", t.ROCm},
		{"HIP_INCLUDE", t.HIPInclude},
		{"HIP_VERSION", t.HIPVersion},
		{"HIP_FLAGS", strings.Join(t.Flags, " ")},
		{"HOST_OPTIONS", shellWords(t.HostFlags...)},
		{"CXX", t.CXX},
		{"RDC", only(t.RDC, "ON")},
		{"DEVICE_LTO", only(t.deviceLTO(), "ON")},
	}...)
}

// Without RDC the compiler sees the whole device program anyway.
func (t Toolchain) deviceLTO() bool { return t.RDC && t.LTO.Device }

func only(condition bool, words ...string) string {
	if !condition {
		return ""
	}
	return shellWords(words...)
}

// cxx is clang on AMD unless the user asks otherwise, since hip::device hands HIP flags to the C++ compiler.
func (t Toolchain) cxx() string {
	switch {
	case t.Vendor == gpu.NVIDIA || t.CXX == "host":
		return t.HostCompiler
	case t.CXX == "hip":
		return t.Compiler
	}
	return cmp.Or(t.HostCompiler, t.Compiler)
}

func (t Toolchain) amdSettings() []setting {
	// Only the new offload driver links RDC with LTO through archives.
	options := strings.TrimSpace(only(t.RDC, "-fgpu-rdc", "--offload-new-driver") + " " + only(t.deviceLTO(), "-foffload-lto"))
	var clang int
	_, _ = fmt.Sscanf(t.Version, "%d.", &clang)
	runtime := "amdhip64"
	if t.LibDir != "" {
		runtime = filepath.Join(t.LibDir, "libamdhip64.so")
	}
	return []setting{
		{"RUNTIME_LIBRARIES", list(runtime)},
		{"GPU_OPTIONS", strings.TrimSpace(options + " " + only(t.LTO.Host, "-flto"))},
		{"GPU_LINK_OPTIONS", options},
		{"HIPCC", t.hipcc()},
		{"NEEDS_ANCHOR", only(t.RDC && clang < 22, "ON")},
		{"HOST_LTO", only(t.LTO.Host, "Clang")},
		{"LTO_LINK_OPTIONS", "-flto -fuse-ld=lld"},
	}
}

func (t Toolchain) nvidiaSettings() []setting {
	var driver []string
	// HIP's module and context calls are the GPU driver's.
	if stubs := filepath.Join(t.LibDir, "stubs"); exists(filepath.Join(stubs, "libcuda.so")) {
		driver = []string{"-L" + stubs, "-Wl,--push-state,--as-needed", "-lcuda", "-Wl,--pop-state"}
	}
	runtime := append([]string{filepath.Join(t.LibDir, "libcudadevrt.a"), filepath.Join(t.LibDir, "libcudart_static.a"), "rt", "pthread", "dl"}, driver...)
	return []setting{
		{"RUNTIME_LIBRARIES", list(runtime...)},
		{"DRIVER_LIBRARY", shellWords(driver...)},
		{"GPU_OPTIONS", only(t.RDC, "-rdc=true")},
		{"GPU_LINK_OPTIONS", ""},
		{"HOST_LTO", only(t.LTO.Host, "GNU")},
		{"LTO_LINK_OPTIONS", "-flto=auto"},
	}
}

// hipcc is ROCm's, or "".
func (t Toolchain) hipcc() string {
	if path := filepath.Join(t.ROCm, "bin", "hipcc"); exists(path) {
		return path
	}
	return ""
}

// archiver is the start of the paths of an ar and ranlib that can index this clang's bitcode.
func (t Toolchain) archiver() string {
	if t.Vendor != gpu.AMD {
		return ""
	}
	if prefix := filepath.Join(t.BinDir, "llvm-"); exists(prefix+"ar") && exists(prefix+"ranlib") {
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
		fmt.Fprintf(out, "  if(\"=${HIPBUILD_PROFILE}\" STREQUAL %s)\n", quote("="+p.Name))
		fmt.Fprintf(out, set, "    ", "OPTIONS", quote(shellWords(p.Flags...)))
		fmt.Fprintf(out, set, "    ", "LINK_OPTIONS", quote(shellWords(planner.RuntimeFlags(p.Flags)...)))
		for _, language := range []string{"C", "CXX", "HIP", "CUDA"} {
			flags := level
			if t.Vendor == gpu.NVIDIA && (language == "HIP" || language == "CUDA") {
				flags = nvcc.Translate(level)
			}
			if level != nil {
				fmt.Fprintf(out, "    _hipbuild_offer(CMAKE_%s_FLAGS_%s STRING %s)\n",
					language, strings.ToUpper(p.CMakeBuildType), quote(strings.Join(flags, " ")))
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
