package install

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/sourcetree"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

// addHeaders installs the content of a target's public include folders. It
// returns, as they are, those that lie elsewhere on this machine.
func (in *installer) addHeaders(t *manifest.Target, vendor gpu.Vendor, lists manifest.Lists) (foreign []string, err error) {
	for _, dir := range lists.PublicIncludes {
		if filepath.IsAbs(dir) {
			foreign = append(foreign, dir)
			continue
		}
		destination := "include"
		if slices.ContainsFunc(in.GPUs.Vendors(), func(other gpu.Vendor) bool {
			theirs, err := t.For(string(other))
			return err == nil && !slices.Contains(theirs.PublicIncludes, dir)
		}) {
			destination = in.cmake.VendorHeaders(vendor)
		}
		if err := in.addFolder(destination, in.Abs(strings.Replace(dir, manifest.BuildDir, in.BuildDir, 1))); err != nil {
			return nil, err
		}
	}
	return foreign, nil
}

// addFolder takes all of a folder named include, and only the headers of one that may hold anything.
func (in *installer) addFolder(destination, dir string) error {
	if _, err := os.Stat(dir); err != nil {
		return nil // a compiler passes over it too
	}
	names, err := sourcetree.New(dir, in.BuildDir).Glob("**/*")
	if err != nil {
		return err
	}
	for _, name := range names {
		if filepath.Base(dir) == "include" || sourcetree.IsHeader(name) {
			if err := in.add(filepath.Join(destination, name), filepath.Join(dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// addOwnHeaders installs <hipbuild/device.h> and its kin, which public headers may include.
func (in *installer) addOwnHeaders(vendor gpu.Vendor) error {
	return in.addFolder(in.cmake.VendorHeaders(vendor), in.Abs(planner.IncludeDir(vendor)))
}
