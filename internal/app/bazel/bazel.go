// Package bazel writes a plan as a Bazel workspace.
//
// The commands in it are the drivers' stock ones. The rules that split them
// into an action per arch are in rules/defs.bzl, and need no hipbuild to run.
package bazel

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/compiler/deviceheader"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

// Export writes the named targets, or all, into dir, by default "bazel" in the
// build folder. It returns the workspace's absolute path.
func Export(ctx context.Context, w *workspace.Workspace, targets []string, dir string) (string, error) {
	if w.Project.CMake != nil {
		return "", diag.Usagef("a project with a [cmake] table has no targets to export")
	}
	plan, err := w.Plan(ctx, targets)
	if err != nil {
		return "", err
	}
	if err := w.FindToolchains(ctx); err != nil {
		return "", err
	}
	e, err := gather(ctx, w, plan)
	if err != nil {
		return "", err
	}
	for _, warning := range e.warnings {
		w.Progress.Warn(warning)
	}
	if dir, err = filepath.Abs(cmp.Or(dir, filepath.Join(w.BuildDir, "bazel"))); err != nil {
		return "", err
	}
	return dir, e.write(dir)
}

func gather(ctx context.Context, w *workspace.Workspace, plan *planner.Plan) (e *exporter, err error) {
	err = w.DryRun(ctx, func(r *runner.Runner) error {
		// Files above the project widen the tree that is mirrored, which renames them all.
		for top := w.Project.Dir; e == nil || e.needsTop != e.top; top = e.needsTop {
			e = newExporter(w, plan, r, top)
			e.addAll(ctx)
		}
		return e.err
	})
	return e, err
}

// exporter gathers a workspace in memory, so that a failure writes nothing.
type exporter struct {
	*workspace.Workspace
	plan    *planner.Plan
	runner  *runner.Runner
	drivers map[gpu.Vendor]driver.Driver
	targets map[planner.ID]*planner.Target

	top, needsTop      string          // the folder that sourceFolder mirrors
	generated          map[string]bool // paths of the plan
	generatesInProject bool

	file     buildFile
	contents map[string][]byte // other files to write
	links    map[string]string // from the workspace to the project
	copied   map[string]bool   // support folders
	warnings []string
	err      error // the first
}

func newExporter(w *workspace.Workspace, plan *planner.Plan, r *runner.Runner, top string) *exporter {
	e := &exporter{
		Workspace: w, plan: plan, runner: r, drivers: w.Drivers(r), targets: map[planner.ID]*planner.Target{},
		top: top, needsTop: top, generated: map[string]bool{},
		contents: map[string][]byte{}, links: map[string]string{}, copied: map[string]bool{},
	}
	for _, t := range plan.Targets {
		e.targets[t.ID] = t
	}
	for _, g := range plan.Generators {
		for _, output := range g.Outputs {
			e.generated[path.Clean(output)] = true
			e.generatesInProject = e.generatesInProject || !strings.HasPrefix(output, runner.Build)
		}
	}
	return e
}

func (e *exporter) fail(err error) { e.err = cmp.Or(e.err, err) }

func (e *exporter) warn(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(e.warnings, warning) {
		e.warnings = append(e.warnings, warning)
	}
}

func ruleName(id planner.ID) string { return string(id.Vendor) + "/" + id.Name }

func toolchainName(vendor gpu.Vendor) string { return "toolchain/" + string(vendor) }

func (e *exporter) addAll(ctx context.Context) {
	e.addFrame()
	for _, g := range e.plan.Generators {
		e.addGenerator(g)
	}
	var names []string
	builds, isTest := map[string][]string{}, map[string]bool{}
	for _, t := range e.plan.Targets {
		if !e.addTarget(ctx, t) {
			continue
		}
		if builds[t.Name] == nil {
			names = append(names, t.Name)
		}
		builds[t.Name], isTest[t.Name] = append(builds[t.Name], ":"+ruleName(t.ID)), t.Test
	}
	for _, name := range names {
		if isTest[name] {
			e.file.add("test_suite", name, attributes{"tests": builds[name]})
		} else {
			e.file.add("filegroup", name, attributes{"srcs": builds[name]})
		}
	}
	for _, vendor := range e.GPUs.Vendors() {
		e.addToolchain(vendor)
	}
}

func (e *exporter) addToolchain(vendor gpu.Vendor) {
	for name, content := range deviceheader.Files(e.GPUs, vendor) {
		e.contents[path.Join(headerFolder(vendor), name)] = content
	}
	attrs := attributes{"vendor": string(vendor), "support": []string{"//" + ownFolder + ":" + string(vendor) + "_headers"}}
	if vendor == gpu.NVIDIA {
		attrs["version"] = fmt.Sprintf("nvcc %s, HIP %s", e.NVIDIA.Version, e.NVIDIA.HIPVersion)
		attrs["tools"] = map[string]string{"archiver": "ar"}
	} else {
		tool := func(name string) string { return filepath.Join(e.AMD.BinDir, name) }
		packager := tool("llvm-offload-binary")
		if _, err := os.Stat(packager); err != nil {
			packager = tool("clang-offload-packager") // its name before LLVM 22
		}
		attrs["version"] = fmt.Sprintf("clang %s, HIP %s", e.AMD.Version, e.AMD.HIPVersion)
		attrs["tools"] = map[string]string{
			"archiver": tool("llvm-ar"), "bundler": tool("clang-offload-bundler"), "objcopy": tool("llvm-objcopy"), "packager": packager,
		}
	}
	e.file.add("hip_toolchain", toolchainName(vendor), attrs)
}

// addTarget reports whether the target could be exported.
func (e *exporter) addTarget(ctx context.Context, t *planner.Target) bool {
	switch t.Kind {
	case manifest.CodeObject:
		return e.addCodeObject(t)
	case manifest.Static:
		objects := e.addObjects(t)
		if t.Sealed && (t.Link.RDC || t.Link.HostLTO) {
			objects = e.addSealedObject(ctx, t, objects)
		}
		e.addRule("hip_static_library", t, "", attributes{"objects": objects, "out": e.name(t.Output)})
	default:
		e.addLink(ctx, t, e.addObjects(t))
	}
	return true
}

// addRule adds the target's rule or, with a suffix, a helper of it. It returns the label.
func (e *exporter) addRule(kind string, t *planner.Target, suffix string, attrs attributes) string {
	name := path.Join(ruleName(t.ID), suffix)
	attrs["toolchain"] = ":" + toolchainName(t.Vendor)
	for _, key := range []string{"command", "device_link"} {
		if words, given := attrs[key].([]string); given {
			attrs[key] = spellMarks(words)
		}
	}
	byArch, _ := attrs["archs"].(map[string][]string)
	for arch, flags := range byArch {
		byArch[arch] = spellMarks(flags)
	}
	e.file.add(kind, name, attrs)
	return ":" + name
}

func (e *exporter) addGenerator(g *planner.Generator) {
	if g.Always {
		e.warn("generate.%s: Bazel runs it only when its inputs change, despite always = true", g.Name)
	}
	var srcs, outs, words []string
	inputs := slices.Clone(g.Inputs)
	if program := g.Command[0]; strings.Contains(program, "/") && !e.isMade(program) {
		inputs = append(inputs, program)
	}
	for _, input := range inputs {
		if isOurs(input) {
			srcs = append(srcs, e.label(input))
		}
	}
	for _, id := range g.Tools {
		srcs = append(append(srcs, ":"+ruleName(id)), e.libraryLabels(e.targets[id])...)
	}
	for _, output := range g.Outputs {
		if !isOurs(output) {
			e.fail(fmt.Errorf("generate.%s: Bazel cannot write %s, which is outside the project", g.Name, output))
			return
		}
		outs = append(outs, e.name(output))
	}
	buildFolder, _ := filepath.Rel(e.name("."), outputFolder) // both are relative and clean
	for _, word := range g.Command {
		words = append(words, strings.NewReplacer(runner.Build, buildFolder, runner.Root, ".").Replace(word))
	}
	slices.Sort(srcs)
	e.file.add("hip_generate", "generate/"+g.Name, attributes{"srcs": slices.Compact(srcs), "outs": outs, "command": words, "folder": e.name(".")})
}
