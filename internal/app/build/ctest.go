package build

import (
	"context"
	"io"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/internal/app/suite"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

func allCMakeTargets([]*cmakeTree) ([]string, error) { return nil, nil }

// buildCMakeTests builds everything, and returns ctest's tests for the vendor whose GPU is here, or else for each.
func (w *Workspace) buildCMakeTests(ctx context.Context, named, ctestArgs []string) ([]suite.Test, error) {
	_, trees, err := w.buildCMake(ctx, allCMakeTargets)
	if err != nil {
		return nil, err
	}
	w.adviseOnVisibleGPUs(ctx)
	here := w.vendorHere(ctx)
	if i := slices.IndexFunc(trees, func(t *cmakeTree) bool { return t.vendor == here }); i >= 0 {
		trees = trees[i : i+1]
	}
	var tests []suite.Test
	var known []string
	for _, tree := range trees {
		listed, err := tree.Tests(ctx)
		if err != nil {
			return nil, err
		}
		for _, test := range listed {
			if known = append(known, test.Name); len(named) > 0 && !slices.Contains(named, test.Name) {
				continue
			}
			if len(trees) > 1 {
				test.Name = string(tree.vendor) + "/" + test.Name
			}
			tests = append(tests, suite.Test{
				Name: test.Name, Command: append(test.Command, ctestArgs...), Dir: tree.Dir,
				SkipTexts: []string{"The following tests did not run:", "No tests were found!!!"},
			})
		}
	}
	for _, name := range named {
		if closest := diag.Closest(name, known); !slices.Contains(known, name) && closest != "" {
			return nil, diag.Usagef("unknown test %q; did you mean %q?", name, closest)
		} else if !slices.Contains(known, name) {
			return nil, diag.Usagef("unknown test %q", name)
		}
	}
	if len(tests) == 0 {
		w.Progress.Warn("there are no tests; a CMake project declares them with enable_testing() and add_test()")
	}
	return tests, nil
}

// InstallCMake builds a project with a [cmake] table and runs its own install
// rules: into prefix, or with two vendors into a folder for each below it.
func (w *Workspace) InstallCMake(ctx context.Context, prefix string, named []string) error {
	if len(named) > 0 {
		return diag.Usagef("a CMake project installs as a whole; name no target")
	}
	_, trees, err := w.buildCMake(ctx, allCMakeTargets)
	for i := 0; err == nil && i < len(trees); i++ {
		dir := prefix
		if len(trees) > 1 {
			dir = filepath.Join(prefix, string(trees[i].vendor))
		}
		err = w.streamed(func(out io.Writer) error { return trees[i].Install(ctx, out, dir) })
	}
	return err
}
