package manifest

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/manifest/internal/tomldoc"
)

const noDeviceFlags = "nvcc has no flags for one device pass, so device-flags is for AMD only"

func (r *reader) readTarget(n *tomldoc.Node, p *Project) *Target {
	t := &Target{
		At:        r.place(n),
		Name:      r.name(n, "a target"),
		Kind:      Kind(r.choice(n.Field("kind"))),
		Vendors:   r.readVendors(n.Field("vendors")),
		HIP:       r.choice(n.Field("language")) == "hip",
		Std:       cmp.Or(r.standard(n.Field("std"), "c++", cxxStandard), p.Std),
		CStd:      cmp.Or(r.standard(n.Field("c-std"), "c", cStandard), p.CStd),
		RDC:       r.boolean(n.Field("rdc")),
		LTO:       r.lto(n.Field("lto")),
		ThinLTO:   r.choice(n.Field("lto-mode")) == "thin",
		Legacy:    r.choice(n.Field("offload-driver")) == "legacy",
		Sealed:    r.boolean(n.Field("sealed")),
		OpenMP:    r.boolean(n.Field("openmp")),
		Compress:  r.boolean(n.Field("compress")),
		Test:      r.boolean(n.Field("test")),
		Output:    r.readOutput(n.Field("output")),
		Params:    r.readParams(n.Field("params")),
		Kernels:   r.list(n.Field("kernels")),
		Benchmark: r.list(n.Field("benchmark"), buildPlaceholder, targetPlaceholder),
		clauses:   readClauses(r, n, condition{}, r.readSettings),
		project:   p,
	}
	if file := n.Field("tuning-file"); file != nil {
		t.TuningFile = r.cleanPath(file, r.text(file))
	}
	r.readTargetGPUs(t, n.Field("gpus"))
	r.checkKeysFitKind(t)
	return t
}

// readTargetGPUs also leaves the target out for a vendor none of whose GPUs it names.
func (r *reader) readTargetGPUs(t *Target, n *tomldoc.Node) {
	if n == nil {
		return
	}
	if t.Kind == Headers || t.Kind == CodeObject {
		r.failAtKey(n, "remove it, or use vendors", "a target of the kind %q is for all GPUs", t.Kind)
	}
	selection, _ := gpu.Resolve(r.readGPUs(n, t.project.Devices), t.project.Devices, nil, nil)
	var vendors []string
	for _, vendor := range selection.Vendors() {
		if t.Builds(string(vendor)) {
			vendors = append(vendors, string(vendor))
		}
	}
	if t.GPUs, t.Vendors = selection.Targets, vendors; vendors == nil {
		r.fail(n, "name products or archs of the target's vendors", "the list leaves %q no GPU", t.Name)
	}
}

func (r *reader) readSettings(n *tomldoc.Node, c condition) settings {
	var s settings
	lists := s.byKey()
	lists["device-defines"], lists["device-flags"] = &s.device.Defines, &s.device.Flags
	for _, field := range n.Ordered() {
		if list := lists[field.Name]; list != nil {
			*list = r.list(field, buildPlaceholder)
		}
	}
	for i, lib := range s.Libs {
		s.Libs[i] = strings.TrimPrefix(lib, "-l")
		if strings.HasPrefix(s.Libs[i], "-") {
			r.fail(r.place(n).Key("libs").Item(lib).node, "folders go in lib-dirs, other flags in link-flags", "%q is no library's name or path", lib)
		}
	}
	if len(s.device.Flags) > 0 && c.vendor == gpu.NVIDIA {
		r.failAtKey(n.Field("device-flags"), "use device-defines, or gpu-flags under when.nvidia", noDeviceFlags)
	}
	return s
}

func (r *reader) readVendors(n *tomldoc.Node) []string {
	list := r.list(n)
	for i, written := range list {
		if list[i] = strings.ToLower(written); !slices.Contains(vendors(), list[i]) {
			r.fail(r.place(n).Item(written).node, suggest(written, vendors()), "unknown vendor %q", written)
		}
	}
	if n != nil && len(list) == 0 {
		r.fail(n, "leave the key out to build for all", "the list of vendors is empty")
	}
	return unique(list)
}

func (r *reader) readOutput(n *tomldoc.Node) string {
	if n == nil {
		return ""
	}
	written := r.text(n)
	output := r.cleanPath(n, written)
	if !filepath.IsLocal(output) || output == "." || strings.HasSuffix(written, "/") {
		r.fail(n, `write one such as "bin/name"`, "an output must be a file below build/<profile>/<vendor>/, which %q is not", written)
	}
	return output
}

func (r *reader) readParams(table *tomldoc.Node) []Param {
	var params []Param
	for _, n := range sortedFields(table) {
		if !identifier.MatchString(n.Name) {
			r.failAtKey(n, "use letters, digits and _", "%q cannot name a macro", n.Name)
		}
		param := Param{Name: n.Name, Values: unique(r.scalars(n))}
		if len(param.Values) == 0 {
			r.fail(n, "give at least its default", "the parameter %s has no values", n.Name)
		}
		params = append(params, param)
	}
	return params
}

// checkKeysFitKind refuses keys that the target's kind would have to ignore.
func (r *reader) checkKeysFitKind(t *Target) {
	n := t.At.node
	for _, rule := range []struct {
		key  string
		set  bool
		kind Kind
	}{
		{"sealed", t.Sealed, Static},
		{"test", t.Test, Executable},
		{"params", t.Params != nil, CodeObject},
		{"kernels", t.Kernels != nil, CodeObject},
		{"benchmark", t.Benchmark != nil, CodeObject},
		{"tuning-file", t.TuningFile != "", CodeObject},
	} {
		if rule.set && t.Kind != rule.kind {
			r.failAtKey(n.Field(rule.key), `remove it, or write kind = "`+string(rule.kind)+`"`, "%q is only for targets of the kind %q", rule.key, rule.kind)
		}
	}
	sources, hasDeps := findKey(n, "sources"), findKey(n, "deps") != nil || findKey(n, "libs") != nil
	hasSources := slices.ContainsFunc(sources, func(list *tomldoc.Node) bool { return len(itemsOf(list)) > 0 })
	switch {
	case t.Kind == Headers && hasSources:
		r.failAtKey(sources[0], `name the folder in public-includes, or write kind = "static"`, "a headers target compiles no sources")
	case t.Kind == Headers && t.Output != "":
		r.failAtKey(n.Field("output"), "remove it", "a headers target has no output")
	case t.Kind != Headers && !hasSources && (!hasDeps || t.Kind == CodeObject):
		r.failAtKey(n, `add sources = ["src/*.hip"]`, "the target %q has no sources", t.Name)
	}
}

var targetReference = lazyregexp.New(`\$\{target:([^}]*)\}`)

func (r *reader) readGenerator(n *tomldoc.Node) *Generator {
	d := lazily(r, func() *Generator {
		return &Generator{
			At:      r.place(n),
			Name:    r.name(n, "a generator"),
			Command: r.list(n.Field("command"), buildPlaceholder, targetPlaceholder),
			Inputs:  r.list(n.Field("inputs"), buildPlaceholder),
			Outputs: unique(r.list(n.Field("outputs"), buildPlaceholder)),
			Deps:    r.list(n.Field("deps")),
			Always:  r.boolean(n.Field("always")),
		}
	})
	g := d.value
	g.Err = d.err
	if len(g.Command) == 0 || g.Command[0] == "" {
		r.fail(n.Field("command"), `write one such as ["python3", "gen.py"]`, "the command of %q is empty", g.Name)
	}
	if len(g.Outputs) == 0 {
		r.fail(n.Field("outputs"), "list each file that the command writes", "the generator %q has no outputs", g.Name)
	}
	for _, output := range g.Outputs {
		at := g.At.Key("outputs").Item(output).node
		switch inside := strings.TrimPrefix(output, BuildDir+"/"); {
		case strings.ContainsAny(output, "*?"):
			r.fail(at, "list each file that the command writes", "an output cannot be a pattern")
		case !filepath.IsLocal(inside) || inside == "." || inside == BuildDir:
			r.fail(at, `write one such as "${build}/gen/name.h"`, "an output must be a file in the project or in ${build}, which %q is not", output)
		case slices.Contains(g.Inputs, output) || output == FileName:
			r.fail(at, "write to another file", "the generator %q would overwrite its own input %q", g.Name, output)
		}
	}
	return g
}
