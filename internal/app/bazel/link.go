package bazel

import (
	"context"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/linkinputs"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

func (e *exporter) addLink(ctx context.Context, t *planner.Target, objects []string) {
	link := t.Link
	var libraries []string
	for _, library := range t.Libraries {
		if dep := e.targetOf(t, library); dep != nil {
			libraries = append(libraries, dep.Output)
		} else {
			libraries = append(libraries, linkinputs.Operands(e.runner, library.Path)...)
		}
	}
	// Prebuilt libraries stay in the project, which is not where $ORIGIN leads here.
	link.RunPaths = slices.Clone(link.RunPaths)
	for _, file := range e.prebuiltFiles(t) {
		if dir := filepath.Dir(e.Abs(file)); linkinputs.IsShared(file) && !e.isMade(file) && !slices.Contains(link.RunPaths, dir) {
			link.RunPaths = append(link.RunPaths, dir)
		}
	}
	device, host, err := e.drivers[t.Vendor].(driver.StockLinker).StockLink(ctx, link, []string{objectsMark}, libraries, outputMark)
	e.fail(err)
	attrs := e.linkAttributes(t, objects, device, host)
	attrs["out"] = e.name(t.Output)
	kind := "hip_binary"
	switch {
	case t.Link.Shared:
		kind = "hip_shared_library"
	case t.Test:
		kind, attrs["args"] = "hip_test", e.testArgs(t)
		attrs["data"] = e.labels(e.relocate(t.Vendor, t.TestArgs).files)
	}
	e.addRule(kind, t, "", attrs)
}

// testArgs undoes what Bazel will do to them: expand variables, and split as a shell would.
func (e *exporter) testArgs(t *planner.Target) (args []string) {
	for _, arg := range e.relocate(t.Vendor, t.TestArgs).words {
		arg = strings.ReplaceAll(arg, binMark+"/", "") // a test sees outputs and sources in one tree
		args = append(args, "'"+strings.NewReplacer("'", `'\''`, "$", "$$").Replace(arg)+"'")
	}
	return args
}

// addSealedObject merges a target's objects with the RDC archives that it needs.
func (e *exporter) addSealedObject(ctx context.Context, t *planner.Target, objects []string) []string {
	var libraries []string
	for _, library := range t.Libraries {
		if dep := e.targetOf(t, library); dep != nil && isOpenRDC(dep) {
			libraries = append(libraries, dep.Output)
		}
	}
	device, host, err := e.drivers[t.Vendor].(driver.StockLinker).StockMerge(ctx, t.Link, []string{objectsMark}, libraries, outputMark)
	e.fail(err)
	attrs := e.linkAttributes(t, objects, device, host)
	attrs["out"] = strings.TrimSuffix(e.name(t.Output), ".a") + ".o"
	return []string{e.addRule("hip_sealed_object", t, "sealed", attrs)}
}

func isOpenRDC(t *planner.Target) bool { return t.Kind == manifest.Static && !t.Sealed && t.Link.RDC }

func (e *exporter) linkAttributes(t *planner.Target, objects, device, host []string) attributes {
	c := e.relocate(t.Vendor, host)
	deps := slices.Concat(e.libraryLabels(t), e.labels(c.files), e.labels(e.prebuiltFiles(t)))
	slices.Sort(deps)
	attrs := attributes{"objects": objects, "command": c.words, "deps": slices.Compact(deps)}
	if device == nil || t.Vendor == gpu.AMD && !canLinkArchsApart(t) {
		return attrs
	}
	archs := map[string][]string{}
	for _, arch := range t.Link.Archs {
		if t.Vendor == gpu.AMD {
			archs[arch] = []string{"--offload-arch=" + arch}
		} else if !strings.HasPrefix(arch, "compute_") {
			archs[arch] = nil
		}
	}
	// A sealed archive's device code is linked already.
	for _, library := range t.Libraries {
		if dep := e.targetOf(t, library); dep != nil && !isOpenRDC(dep) {
			device = slices.DeleteFunc(device, func(word string) bool { return word == dep.Output })
		}
	}
	attrs["archs"], attrs["device_link"] = archs, e.relocate(t.Vendor, device).words
	return attrs
}

// canLinkArchsApart reports whether clang's --override-image serves. It drops a
// target ID's features and knows no SPIR-V, and would hide the device code of a prebuilt archive.
func canLinkArchsApart(t *planner.Target) bool {
	isArchive := func(file string) bool { return strings.HasSuffix(file, ".a") || strings.HasSuffix(file, ".o") }
	return !slices.ContainsFunc(t.Link.Archs, func(arch string) bool { return strings.Contains(arch, ":") || arch == gpu.SPIRV }) &&
		!slices.ContainsFunc(t.Libraries, func(library planner.Library) bool { return library.Path != "" && !library.Shared }) &&
		!slices.ContainsFunc(t.Link.Flags, func(flag string) bool { return isArchive(flag) || strings.HasPrefix(flag, "-L") }) &&
		len(t.Link.LibDirs) == 0
}

// targetOf is nil for a prebuilt library.
func (e *exporter) targetOf(user *planner.Target, library planner.Library) *planner.Target {
	return e.targets[planner.ID{Name: library.Target, Vendor: user.Vendor}]
}

// libraryLabels lists the project's libraries that linking or running t needs.
func (e *exporter) libraryLabels(t *planner.Target) (labels []string) {
	for _, library := range t.Libraries {
		if dep := e.targetOf(t, library); dep != nil {
			labels = append(labels, ":"+ruleName(dep.ID))
		}
	}
	return labels
}

// prebuiltFiles lists the libraries that t takes from the project's folders, by path or by name.
func (e *exporter) prebuiltFiles(t *planner.Target) (found []string) {
	for _, library := range t.Libraries {
		if isOurs(library.Path) {
			found = append(found, library.Path)
		}
	}
	dirs, names := linkinputs.Searches(t.Link.Flags)
	for _, dir := range slices.Concat(t.Link.LibDirs, dirs) {
		for _, name := range slices.Concat(t.Link.Libs, names) {
			for _, file := range linkinputs.FileNames(name) {
				file = path.Join(dir, file)
				if e.generated[file] || isOurs(file) && !strings.HasPrefix(file, runner.Build) && e.Files.Exists(e.Abs(file)) {
					found = append(found, file)
				}
			}
		}
	}
	return found
}
