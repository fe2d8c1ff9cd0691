package cmakebuild

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/cmake"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
)

const toolchainFolder = ".hipbuild-cmake"

// toolchain is what the manifest says for a vendor.
func (b Builder) toolchain(vendor gpu.Vendor) (cmake.Toolchain, error) {
	table, archs := b.table(), b.GPUs.Archs(vendor)
	t := cmake.Toolchain{
		Vendor: vendor, GPUs: b.GPUs, RDC: table.RDC, LTO: table.LTO, CXX: table.CXX, Profiles: b.usableProfiles(),
	}
	if amd, nvidia := b.AMD, b.NVIDIA; vendor == gpu.AMD {
		t.Compiler, t.Version, t.HostCompiler, t.BinDir, t.LibDir = amd.Compiler, amd.Version, amd.HostCompiler, amd.BinDir, amd.LibDir
		t.Flags, t.HostFlags = slices.Concat(amd.Flags, amd.ArchFlags(archs)), amd.HostFlags
		t.ROCm, t.HIPInclude, t.HIPVersion = amd.ROCm, filepath.Join(amd.ROCm, "include"), amd.HIPVersion
	} else {
		t.Compiler, t.Version, t.HostCompiler, t.LibDir = nvidia.Compiler, nvidia.Version, nvidia.HostCompiler, nvidia.LibDir
		t.Flags, t.HostFlags = slices.Clone(nvidia.Flags), nvidia.HostCFlags
		if at := slices.Index(t.Flags, "-ccbin"); at >= 0 { // CMake passes the host compiler itself
			t.Flags = slices.Delete(t.Flags, at, at+2)
		}
		// CMake adds ROCm/include to every compile, and /usr/include would break nvcc.
		t.ROCm, t.HIPInclude, t.HIPVersion = strings.TrimSuffix(nvidia.HIPInclude, "/include"), nvidia.HIPInclude, nvidia.HIPVersion
	}
	options, err := table.Options(string(vendor), archs, cmake.ArchsMark)
	if err != nil {
		return t, err
	}
	for _, text := range b.withBuildDir(options) {
		option, err := cmake.ParseOption(text)
		if err != nil {
			return t, err
		}
		t.Options = append(t.Options, option)
	}
	t.Program, err = os.Executable()
	return t, err
}

// writeToolchain returns the toolchain with the defines that were kept, and the path of its file.
func (b Builder) writeToolchain(vendor gpu.Vendor) (cmake.Toolchain, string, error) {
	t, err := b.toolchain(vendor)
	if err != nil {
		return t, "", err
	}
	kept, err := b.readDefines()
	if err != nil {
		return t, "", err
	}
	t.Options = append(t.Options, b.applicable(kept[b.definesKey()], t)...)
	file, err := t.Write(b.toolchainDir())
	return t, file, err
}

// toolchainDir lies beside the manifest, so that presets outlive `rm -r build`. A build folder of the user's choice may have other toolchains.
func (b Builder) toolchainDir() string {
	if b.definesKey() != "" {
		return filepath.Join(b.BuildDir, workspace.StateFolder, "cmake")
	}
	return filepath.Join(b.Project.Dir, toolchainFolder)
}
