package cmakebuild

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/cmake"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/presets"
)

// profileVariable tells a toolchain file which profile its tree is for.
const profileVariable = "HIPBUILD_PROFILE"

// Written is what WritePresets made for one vendor.
type Written struct {
	ToolchainFile string
	Presets       []string
}

// WritePresets writes a toolchain file for each vendor, and presets for each profile or the one chosen.
func (b Builder) WritePresets(ctx context.Context, defines []string) ([]Written, error) {
	if err := b.FindToolchains(ctx); err != nil {
		return nil, err
	}
	release, err := b.Lock(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	profiles := b.usableProfiles()
	if b.Options.Profile != "" {
		profiles = []manifest.Profile{b.Profile}
	}
	var written []Written
	var wanted []presets.Preset
	for _, vendor := range b.GPUs.Vendors() {
		_, file, err := b.writeToolchain(vendor, defines)
		if err != nil {
			return nil, err
		}
		b.warnOfOldCMake(ctx, vendor)
		written = append(written, Written{ToolchainFile: b.Shorten(file)})
		for _, profile := range profiles {
			wanted = append(wanted, presets.Preset{
				Name:        string(vendor) + "-" + profile.Name,
				DisplayName: fmt.Sprintf("%s, %s", strings.Join(b.GPUs.Archs(vendor), " "), profile.Name),
				Generator:   b.generator(), BinaryDir: b.treeDir(vendor, profile.Name), ToolchainFile: file,
				Variables: map[string]string{"CMAKE_BUILD_TYPE": profile.CMakeBuildType, profileVariable: profile.Name},
			})
		}
	}
	names, err := presets.Write(b.table().Source, wanted)
	if err != nil {
		return nil, err
	}
	for i, name := range names {
		if name != wanted[i].Name {
			b.Progress.Warn(fmt.Sprintf("the project has a preset %q of its own, so hipbuild's is %q", wanted[i].Name, name))
		}
		vendor := &written[i/len(profiles)]
		vendor.Presets = append(vendor.Presets, name)
	}
	return written, nil
}

func (b Builder) warnOfOldCMake(ctx context.Context, vendor gpu.Vendor) {
	onPath, _ := b.Files.LookPath("cmake")
	if program, err := b.findCMake(ctx, vendor); err != nil {
		b.Progress.Warn(err.Error())
	} else if program != onPath {
		b.Progress.Warn(fmt.Sprintf("PATH has no CMake that is new enough for the %s presets; use %s", vendor, program))
	}
}

func (b Builder) table() *manifest.CMake {
	return cmp.Or(b.Project.CMake, &manifest.CMake{Source: b.Project.Dir})
}

// usableProfiles leaves out those that need a variable which is unset.
func (b Builder) usableProfiles() []manifest.Profile {
	var profiles []manifest.Profile
	for _, name := range b.Project.Profiles() {
		if profile, err := b.Project.Profile(name); err == nil {
			profile.Flags = b.withBuildDir(profile.Flags)
			profiles = append(profiles, profile)
		}
	}
	return profiles
}

func (b Builder) withBuildDir(words []string) (expanded []string) {
	for _, word := range words {
		expanded = append(expanded, strings.ReplaceAll(word, manifest.BuildDir, b.BuildDir))
	}
	return expanded
}

func (b Builder) treeDir(vendor gpu.Vendor, profile string) string {
	return filepath.Join(b.BuildDir, "cmake", string(vendor)+"-"+profile)
}

// generator prefers Ninja, since a preset's build with Make runs one job at a time.
func (b Builder) generator() string {
	if _, found := b.Files.LookPath("ninja"); found && os.Getenv("CMAKE_GENERATOR") == "" {
		return "Ninja"
	}
	return ""
}

func (b Builder) writeToolchain(vendor gpu.Vendor, defines []string) (cmake.Toolchain, string, error) {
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
	options, err := table.Options(string(vendor), archs, cmake.ArchList(archs))
	if err != nil {
		return t, "", err
	}
	t.Options = b.withBuildDir(options)
	for _, define := range defines {
		t.Options = append(t.Options, strings.ReplaceAll(define, "${archs}", cmake.ArchList(archs)))
	}
	if t.Program, err = os.Executable(); err != nil {
		return t, "", err
	}
	// Beside the manifest, presets outlive `rm -r build`. A build folder of the user's choice may have other toolchains.
	dir := filepath.Join(b.Project.Dir, ".hipbuild-cmake")
	if b.BuildDir != filepath.Join(b.Project.Dir, "build") && b.Options.BuildDir != "" {
		dir = filepath.Join(b.BuildDir, workspace.StateFolder, "cmake")
	}
	file, err := t.Write(dir)
	return t, file, err
}
