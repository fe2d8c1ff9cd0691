package build

import (
	"context"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/app/suite"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

// BuildTests builds the test targets named, or all, and returns how to run them.
func (w *Workspace) BuildTests(ctx context.Context, named, extraArgs []string) ([]suite.Test, error) {
	if w.Project.CMake != nil {
		return w.buildCMakeTests(ctx, named, extraArgs)
	}
	for _, name := range named {
		if t := w.Project.Target(name); t != nil && !t.Test || w.Project.Generator(name) != nil {
			return nil, diag.Usagef("%q is not a test; an executable becomes one with test = true", name)
		}
	}
	if len(named) == 0 {
		if named = w.executables(func(t *manifest.Target) bool { return t.Test }); len(named) == 0 {
			w.Progress.Warn("there are no tests; an executable becomes one with test = true")
		}
	}
	plan, err := w.Plan(ctx, named)
	if err != nil {
		return nil, err
	}
	report, err := w.Build(ctx, named)
	if err != nil {
		return nil, err
	}
	w.adviseOnVisibleGPUs(ctx)
	var tests []suite.Test
	for _, builds := range programs(plan) {
		if name := builds[0].Name; slices.Contains(named, name) {
			command := slices.Concat([]string{report.Program(name)}, w.testArgs(ctx, builds), extraArgs)
			tests = append(tests, suite.Test{Name: name, Command: command, Dir: w.Project.Dir})
		}
	}
	slices.SortFunc(tests, func(a, b suite.Test) int { return strings.Compare(a.Name, b.Name) })
	return tests, nil
}

// testArgs are those of the build that will start here, since `when` tables can add to them.
func (w *Workspace) testArgs(ctx context.Context, builds []*planner.Target) []string {
	chosen := builds[0]
	if last := builds[len(builds)-1]; !slices.Equal(chosen.TestArgs, last.TestArgs) && w.vendorHere(ctx) == last.Vendor {
		chosen = last
	}
	var args []string
	for _, arg := range chosen.TestArgs {
		args = append(args, w.expand(arg))
	}
	return args
}
