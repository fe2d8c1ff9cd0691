package build

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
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
	if options.Profile != "" {
		project, err := manifest.Load(path, manifest.Options{})
		if err == nil {
			_, err = project.Profile(options.Profile)
		}
		if err != nil {
			return err
		}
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
	return removeAll(dir, append(generatedFiles(root, dir), builtFiles(dir)...))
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
