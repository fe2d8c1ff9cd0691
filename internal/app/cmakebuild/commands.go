package cmakebuild

import (
	"context"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/app/suite"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

func allTargets([]*Tree) ([]string, error) { return nil, nil }

// BuildTests builds everything, and returns ctest's tests for the vendor whose GPU is here, or else for each.
func (b Builder) BuildTests(ctx context.Context, named, ctestArgs []string) ([]suite.Test, error) {
	_, trees, err := b.build(ctx, allTargets)
	if err != nil {
		return nil, err
	}
	b.AdviseOnVisibleGPUs(ctx)
	here := b.VendorHere(ctx)
	if i := slices.IndexFunc(trees, func(t *Tree) bool { return t.vendor == here }); i >= 0 {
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
		b.Progress.Warn("there are no tests; a CMake project declares them with enable_testing() and add_test()")
	}
	return tests, nil
}

// Install builds a project with a [cmake] table and runs its own install
// rules: into prefix, or with two vendors into a folder for each below it.
func (b Builder) Install(ctx context.Context, prefix string, named []string) (installed []string, err error) {
	if len(named) > 0 {
		return nil, diag.Usagef("a CMake project installs as a whole; name no target")
	}
	_, trees, err := b.build(ctx, allTargets)
	for i := 0; err == nil && i < len(trees); i++ {
		dir := prefix
		if len(trees) > 1 {
			dir = filepath.Join(prefix, string(trees[i].vendor))
		}
		err = b.streamed(func(out io.Writer) error { return trees[i].Install(ctx, out, dir) })
		installed = append(installed, trees[i].installed()...)
	}
	return installed, err
}

// BuildProgram builds the one target named, or else the project's only program, and returns the file to run.
func (b Builder) BuildProgram(ctx context.Context, named []string) (string, error) {
	report, _, err := b.build(ctx, func(trees []*Tree) ([]string, error) {
		var all []string
		for _, tree := range trees {
			for _, t := range tree.targets {
				if t.Type == "EXECUTABLE" && (t.InAll || len(named) > 0) {
					all = append(all, t.Name)
				}
			}
		}
		slices.Sort(all)
		switch all = slices.Compact(all); {
		case len(all) == 0:
			return nil, diag.Usagef("the project has no executable to run")
		case len(named) == 0 && len(all) == 1:
			named = all
		case len(named) == 0 || !slices.Contains(all, named[0]):
			return nil, diag.Usagef("name the program to run: %s", strings.Join(all, ", "))
		}
		return named, nil
	})
	if err != nil {
		return "", err
	}
	b.AdviseOnVisibleGPUs(ctx)
	return report.Program(named[0]), nil
}
