package cmakebuild

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/cmake"
	"github.com/hipbuild/hipbuild/gpu"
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
func (b Builder) WritePresets(ctx context.Context, defines, undefines []string) ([]Written, error) {
	if err := b.FindToolchains(ctx); err != nil {
		return nil, err
	}
	release, err := b.Lock(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	if err := b.recoverDefines(); err != nil {
		return nil, err
	}
	if err := b.keepDefines(defines, undefines); err != nil {
		return nil, err
	}
	profiles := b.usableProfiles()
	if b.Options.Profile != "" {
		profiles = []manifest.Profile{b.Profile}
	}
	var written []Written
	var wanted []presets.Preset
	for _, vendor := range b.GPUs.Vendors() {
		t, file, err := b.writeToolchain(vendor)
		if err != nil {
			return nil, err
		}
		passed := map[string]presets.TypedValue{}
		for name, value := range t.Variables() {
			passed[name] = presets.TypedValue{Type: cmake.PassedType, Value: value}
		}
		b.warnOfOldCMake(ctx, vendor)
		written = append(written, Written{ToolchainFile: b.Shorten(file)})
		for _, profile := range profiles {
			wanted = append(wanted, presets.Preset{
				Name:        string(vendor) + "-" + profile.Name,
				DisplayName: fmt.Sprintf("%s, %s", strings.Join(b.GPUs.Archs(vendor), " "), profile.Name),
				Generator:   b.generator(), BinaryDir: b.treeDir(vendor, profile.Name), ToolchainFile: file, Typed: passed,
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
		expanded = append(expanded, manifest.Fill(word, manifest.BuildDir, b.BuildDir))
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
