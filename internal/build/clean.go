package build

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/diag"
	"github.com/hipbuild/hipbuild/manifest"
)

// Clean removes what builds have made: all of it, or one profile's. From a
// build folder that held other files first, only hipbuild's own go.
func Clean(ctx context.Context, options Options) error {
	path, err := manifest.Find(".")
	if err != nil {
		return err
	}
	root := filepath.Dir(path)
	dir, err := resolveBuildDir(root, options.BuildDir)
	if err != nil {
		return err
	}
	// A manifest that does not load is no reason to refuse.
	project, _ := manifest.Load(path, manifest.Options{Set: options.Set})
	if options.Profile != "" && project != nil {
		if _, err := project.Profile(options.Profile); err != nil {
			return err
		}
	} else if options.Profile != "" && !filepath.IsLocal(options.Profile) {
		return diag.Usagef("unknown profile %q", options.Profile)
	}
	note := func(line string) { fmt.Fprintln(options.Stderr, line) }
	if _, err := os.Stat(filepath.Join(dir, stateFolder)); err != nil {
		note("nothing to clean: hipbuild has not built in " + dir)
		return nil
	}
	release, err := claimFolder(ctx, dir, note)
	if err != nil {
		return err
	}
	defer release()

	if options.Profile != "" {
		return removeAll(dir, profileFiles(dir, options.Profile))
	}
	return removeAll(dir, append(generatedFiles(project, dir), builtFiles(dir)...))
}

func profileFiles(dir, profile string) []string {
	paths := []string{profileState(dir, profile)}
	for _, folder := range []string{string(gpu.AMD), string(gpu.NVIDIA), "bin"} {
		paths = append(paths, filepath.Join(dir, profile, folder))
	}
	for _, vendor := range []gpu.Vendor{gpu.AMD, gpu.NVIDIA} {
		paths = append(paths, filepath.Join(dir, "cmake", string(vendor)+"-"+profile))
	}
	return paths
}

func profileState(dir, profile string) string {
	return filepath.Join(dir, stateFolder, "profiles", profile)
}

func builtFiles(dir string) []string {
	var paths []string
	if _, err := os.Stat(filepath.Join(dir, stateFolder, ownedMark)); err == nil {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.Name() != stateFolder {
				paths = append(paths, filepath.Join(dir, entry.Name()))
			}
		}
	}
	profiles, _ := os.ReadDir(profileState(dir, ""))
	for _, profile := range profiles {
		paths = append(paths, profileFiles(dir, profile.Name())...)
	}
	// The state goes last, so that a clean that is cut short can be repeated.
	return append(paths, filepath.Join(dir, compileCommandsFile), filepath.Join(dir, stateFolder))
}

func generatedFiles(project *manifest.Project, dir string) []string {
	if project == nil {
		return nil
	}
	w := Workspace{Project: project, BuildDir: dir}
	var paths []string
	for _, g := range project.Generators {
		for _, output := range g.Outputs {
			path := w.Abs(strings.Replace(output, manifest.BuildDir, dir, 1))
			if info, err := os.Lstat(path); err == nil && !info.IsDir() {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// removeAll removes paths, and the folders in dir that this leaves empty.
func removeAll(dir string, paths []string) error {
	var errs []error
	for _, path := range paths {
		errs = append(errs, os.RemoveAll(path))
		for parent := filepath.Dir(path); strings.HasPrefix(parent+"/", dir+"/"); parent = filepath.Dir(parent) {
			if os.Remove(parent) != nil {
				break
			}
		}
	}
	return errors.Join(errs...)
}
