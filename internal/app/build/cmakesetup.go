package build

import (
	"cmp"
	"context"
	"errors"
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

// loadProject reads the manifest in or above the current folder.
func loadProject(options Options) (*manifest.Project, error) {
	path, err := manifest.Find(".")
	if options.AnyFolder && errors.Is(err, manifest.ErrNotFound) {
		return manifest.Default(".")
	} else if err != nil {
		return nil, err
	}
	project, err := manifest.Load(path, manifest.Options{Set: options.Set})
	if err != nil || !options.AnyFolder || project.CMake != nil {
		return project, err
	}
	// A CMake project below a manifest of targets is a project of its own.
	if here, _ := physicalPath("."); here != project.Dir {
		if _, err := os.Stat("CMakeLists.txt"); err == nil {
			return manifest.Default(".")
		}
	}
	return project, nil
}

// CMakeFiles is what WritePresets made for one vendor.
type CMakeFiles struct {
	ToolchainFile string
	Presets       []string
}

// WritePresets writes a toolchain file for each vendor, and presets for each profile or the one chosen.
func (w *Workspace) WritePresets(ctx context.Context, defines []string) ([]CMakeFiles, error) {
	if err := w.FindToolchains(ctx); err != nil {
		return nil, err
	}
	release, err := w.Lock(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	profiles := w.usableProfiles()
	if w.options.Profile != "" {
		profiles = []manifest.Profile{w.Profile}
	}
	var written []CMakeFiles
	var wanted []presets.Preset
	for _, vendor := range w.GPUs.Vendors() {
		_, file, err := w.writeToolchain(vendor, defines)
		if err != nil {
			return nil, err
		}
		w.warnOfOldCMake(ctx, vendor)
		written = append(written, CMakeFiles{ToolchainFile: w.shorten(file)})
		for _, profile := range profiles {
			wanted = append(wanted, presets.Preset{
				Name:        string(vendor) + "-" + profile.Name,
				DisplayName: fmt.Sprintf("%s, %s", strings.Join(w.GPUs.Archs(vendor), " "), profile.Name),
				Generator:   w.cmakeGenerator(), BinaryDir: w.cmakeTreeDir(vendor, profile.Name), ToolchainFile: file,
				Variables: map[string]string{"CMAKE_BUILD_TYPE": profile.CMakeBuildType, profileVariable: profile.Name},
			})
		}
	}
	names, err := presets.Write(w.cmakeTable().Source, wanted)
	if err != nil {
		return nil, err
	}
	for i, name := range names {
		if name != wanted[i].Name {
			w.Progress.Warn(fmt.Sprintf("the project has a preset %q of its own, so hipbuild's is %q", wanted[i].Name, name))
		}
		vendor := &written[i/len(profiles)]
		vendor.Presets = append(vendor.Presets, name)
	}
	return written, nil
}

func (w *Workspace) warnOfOldCMake(ctx context.Context, vendor gpu.Vendor) {
	onPath, _ := w.Files.LookPath("cmake")
	if program, err := w.findCMake(ctx, vendor); err != nil {
		w.Progress.Warn(err.Error())
	} else if program != onPath {
		w.Progress.Warn(fmt.Sprintf("PATH has no CMake that is new enough for the %s presets; use %s", vendor, program))
	}
}

func (w *Workspace) cmakeTable() *manifest.CMake {
	return cmp.Or(w.Project.CMake, &manifest.CMake{Source: w.Project.Dir})
}

// usableProfiles leaves out those that need a variable which is unset.
func (w *Workspace) usableProfiles() []manifest.Profile {
	var profiles []manifest.Profile
	for _, name := range w.Project.Profiles() {
		if profile, err := w.Project.Profile(name); err == nil {
			profile.Flags = w.withBuildDir(profile.Flags)
			profiles = append(profiles, profile)
		}
	}
	return profiles
}

func (w *Workspace) withBuildDir(words []string) (expanded []string) {
	for _, word := range words {
		expanded = append(expanded, strings.ReplaceAll(word, manifest.BuildDir, w.BuildDir))
	}
	return expanded
}

func (w *Workspace) cmakeTreeDir(vendor gpu.Vendor, profile string) string {
	return filepath.Join(w.BuildDir, "cmake", string(vendor)+"-"+profile)
}

// cmakeGenerator prefers Ninja, since a preset's build with Make runs one job at a time.
func (w *Workspace) cmakeGenerator() string {
	if _, found := w.Files.LookPath("ninja"); found && os.Getenv("CMAKE_GENERATOR") == "" {
		return "Ninja"
	}
	return ""
}

func (w *Workspace) writeToolchain(vendor gpu.Vendor, defines []string) (cmake.Toolchain, string, error) {
	table, archs := w.cmakeTable(), w.GPUs.Archs(vendor)
	t := cmake.Toolchain{
		Vendor: vendor, AMD: w.AMD, NVIDIA: w.NVIDIA, GPUs: w.GPUs,
		RDC: table.RDC, LTO: table.LTO, CXX: table.CXX, Profiles: w.usableProfiles(),
	}
	options, err := table.Options(string(vendor), archs, cmake.ArchList(archs))
	if err != nil {
		return t, "", err
	}
	t.Options = w.withBuildDir(options)
	for _, define := range defines {
		t.Options = append(t.Options, strings.ReplaceAll(define, "${archs}", cmake.ArchList(archs)))
	}
	if t.Program, err = os.Executable(); err != nil {
		return t, "", err
	}
	// Beside the manifest, presets outlive `rm -r build`. A build folder of the user's choice may have other toolchains.
	dir := filepath.Join(w.Project.Dir, ".hipbuild-cmake")
	if w.BuildDir != filepath.Join(w.Project.Dir, "build") && w.options.BuildDir != "" {
		dir = filepath.Join(w.BuildDir, stateFolder, "cmake")
	}
	file, err := t.Write(dir)
	return t, file, err
}
