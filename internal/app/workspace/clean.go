package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/files"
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
	if _, err := os.Stat(filepath.Join(dir, StateFolder)); err != nil {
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
	return filepath.Join(dir, StateFolder, "profiles", profile)
}

func builtFiles(dir string) []string {
	var paths []string
	if _, err := os.Stat(filepath.Join(dir, StateFolder, ownedMark)); err == nil {
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			if entry.Name() != StateFolder {
				paths = append(paths, filepath.Join(dir, entry.Name()))
			}
		}
	}
	profiles, _ := os.ReadDir(profileState(dir, ""))
	for _, profile := range profiles {
		paths = append(paths, profileFiles(dir, profile.Name())...)
	}
	// The state goes last, so that a clean that is cut short can be repeated.
	return append(paths, filepath.Join(dir, CompileCommandsFile), filepath.Join(dir, StateFolder))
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

const ReceiptVersion = "generated 1"

func ReceiptDir(buildDir string) string { return filepath.Join(buildDir, StateFolder, "generated") }

// generatedFiles returns the outputs of generators that still hold what a build put there.
func generatedFiles(root, buildDir string) []string {
	w := Workspace{Project: &manifest.Project{Dir: root}, BuildDir: buildDir}
	view := files.Open("")
	var paths []string
	for _, name := range view.List(ReceiptDir(buildDir)) {
		data, _ := os.ReadFile(filepath.Join(ReceiptDir(buildDir), name))
		if fields := files.DecodeFields(data); len(fields) == 3 && fields[0] == ReceiptVersion {
			if digest, err := view.Digest(w.Abs(fields[1])); err == nil && digest.String() == fields[2] {
				paths = append(paths, w.Abs(fields[1]))
			}
		}
	}
	return paths
}
