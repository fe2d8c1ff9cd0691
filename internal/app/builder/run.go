package builder

import (
	"context"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/suite"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

// BuildProgram builds the one target named, or else the project's only program, and returns the file to run.
func (b Builder) BuildProgram(ctx context.Context, named []string) (string, error) {
	if len(named) == 0 {
		named = b.executables(func(t *manifest.Target) bool { return !t.Test })
	}
	if len(named) == 0 {
		named = b.executables(func(t *manifest.Target) bool { return t.Test })
	}
	switch {
	case len(named) == 0:
		return "", diag.Usagef("the project has no executable to run")
	case len(named) > 1:
		return "", diag.Usagef("name the program to run: %s", strings.Join(named, ", "))
	}
	name := named[0]
	if t := b.Project.Target(name); t != nil && t.Kind != manifest.Executable || b.Project.Generator(name) != nil {
		return "", diag.Usagef("%q is not an executable", name)
	}
	report, err := b.Build(ctx, named)
	if err == nil {
		b.AdviseOnVisibleGPUs(ctx)
	}
	return report.Program(name), err
}

// executables returns the names of the programs built for these GPUs that keep accepts.
func (b Builder) executables(keep func(*manifest.Target) bool) []string {
	var names []string
	for _, t := range b.Project.Targets {
		built := slices.ContainsFunc(b.GPUs.Vendors(), func(vendor gpu.Vendor) bool { return t.Builds(string(vendor)) })
		if t.Kind == manifest.Executable && built && keep(t) {
			names = append(names, t.Name)
		}
	}
	slices.Sort(names)
	return names
}

// BuildTests builds the test targets named, or all, and returns how to run them.
func (b Builder) BuildTests(ctx context.Context, named, extraArgs []string) ([]suite.Test, error) {
	for _, name := range named {
		if t := b.Project.Target(name); t != nil && !t.Test || b.Project.Generator(name) != nil {
			return nil, diag.Usagef("%q is not a test; an executable becomes one with test = true", name)
		}
	}
	if len(named) == 0 {
		if named = b.executables(func(t *manifest.Target) bool { return t.Test }); len(named) == 0 {
			b.Progress.Warn("there are no tests; an executable becomes one with test = true")
		}
	}
	plan, err := b.Plan(ctx, named)
	if err != nil {
		return nil, err
	}
	report, err := b.Build(ctx, named)
	if err != nil {
		return nil, err
	}
	b.AdviseOnVisibleGPUs(ctx)
	var tests []suite.Test
	for _, builds := range programs(plan) {
		if name := builds[0].Name; slices.Contains(named, name) {
			command := slices.Concat([]string{report.Program(name)}, b.testArgs(ctx, builds), extraArgs)
			tests = append(tests, suite.Test{Name: name, Command: command, Dir: b.Project.Dir})
		}
	}
	slices.SortFunc(tests, func(a, b suite.Test) int { return strings.Compare(a.Name, b.Name) })
	return tests, nil
}

// testArgs are those of the build that will start here, since `when` tables can add to them.
func (b Builder) testArgs(ctx context.Context, builds []*planner.Target) []string {
	chosen := builds[0]
	if last := builds[len(builds)-1]; !slices.Equal(chosen.TestArgs, last.TestArgs) && b.VendorHere(ctx) == last.Vendor {
		chosen = last
	}
	var args []string
	for _, arg := range chosen.TestArgs {
		args = append(args, b.Expand(arg))
	}
	return args
}
