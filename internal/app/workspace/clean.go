package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/owned"
	"github.com/hipbuild/hipbuild/manifest"
)

// ExportRecord is where a folder that hipbuild exports to keeps its record.
func ExportRecord(dir string) *owned.Record {
	return owned.Open(dir, filepath.Join(dir, ".hipbuild-"+RecordFile))
}

// Clean removes what builds have written and nobody has changed since: all of
// it, or one profile's. cleanTree removes CMake's own files from a build tree.
func Clean(ctx context.Context, options Options, cleanTree func(dir string) error) error {
	path, err := manifest.Find(".")
	if err != nil {
		return err
	}
	root, err := physicalPath(filepath.Dir(path))
	if err != nil {
		return err
	}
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
	f := newFolder(root, dir)
	if _, err := os.Stat(filepath.Join(dir, StateFolder)); err == nil {
		release, err := f.lock(ctx, note)
		if err != nil {
			return err
		}
		defer release()
	} else if !f.generated.Exists() && !files.Open("").IsDir(filepath.Join(dir, "cmake")) {
		note("nothing to clean: hipbuild has not built in " + dir)
		return nil
	}
	if options.Profile != "" {
		return f.cleanProfile(options.Profile, cleanTree)
	}
	if err := f.clean(cleanTree); err != nil {
		return err
	}
	// A folder behind a link stays, or the link would lead nowhere.
	if _, notLink := os.Readlink(filepath.Clean(cmp.Or(options.BuildDir, filepath.Join(root, "build")))); notLink != nil {
		_ = syscall.Rmdir(dir)
	}
	if kept := f.firstFile(); kept != "" {
		note("kept what hipbuild did not write, or has changed since, such as " + kept)
	}
	return nil
}

func (f *folder) cleanProfile(profile string, cleanTree func(dir string) error) error {
	errs := []error{os.RemoveAll(profileState(f.dir, profile))}
	paths := f.built.Paths(filepath.Join(f.dir, profile))
	for _, vendor := range []string{"amd", "nvidia"} {
		tree := filepath.Join(f.dir, "cmake", vendor+"-"+profile)
		errs, paths = append(errs, cleanTree(tree)), append(paths, f.built.Paths(tree)...)
		defer owned.RemoveEmpty(tree, f.dir)
	}
	if errs = append(errs, f.built.Remove(paths...)); files.Open("").IsDir(filepath.Join(f.dir, StateFolder)) {
		errs = append(errs, f.built.Start())
	}
	return errors.Join(errs...)
}

func (f *folder) clean(cleanTree func(dir string) error) error {
	view := files.Open("")
	bazel, trees, state := filepath.Join(f.dir, "bazel"), filepath.Join(f.dir, "cmake"), filepath.Join(f.dir, StateFolder)
	errs := []error{f.generated.RemoveAll(), ExportRecord(bazel).RemoveAll()}
	owned.RemoveEmpty(bazel, f.dir)
	for _, name := range view.List(trees) {
		if strings.HasPrefix(name, "amd-") || strings.HasPrefix(name, "nvidia-") {
			errs = append(errs, cleanTree(filepath.Join(trees, name)))
			owned.RemoveEmpty(filepath.Join(trees, name), f.dir)
		}
	}
	// A changed output keeps its line in the record, so that the next build may replace it.
	for _, name := range slices.DeleteFunc(view.List(state), func(name string) bool { return name == RecordFile }) {
		errs = append(errs, os.RemoveAll(filepath.Join(state, name)))
	}
	errs = append(errs, f.built.RemoveAll())
	owned.RemoveEmpty(state, f.dir)
	return errors.Join(errs...)
}

func (f *folder) firstFile() (found string) {
	_ = filepath.WalkDir(f.dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
		case !entry.IsDir():
			found = path
			return fs.SkipAll
		case entry.Name() == StateFolder:
			return fs.SkipDir
		}
		return nil
	})
	return found
}
