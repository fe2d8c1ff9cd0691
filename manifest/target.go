package manifest

import (
	"path"
	"slices"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

// Kind is what a target makes.
type Kind string

// The kinds of target.
const (
	Executable Kind = "executable"
	Static     Kind = "static"
	Shared     Kind = "shared"
	Headers    Kind = "headers"
	CodeObject Kind = "code-object"
)

// LTO says which code is optimised at link time.
type LTO struct{ Host, Device bool }

// Target is a program, a library or a code object.
type Target struct {
	At       Place
	Name     string
	Kind     Kind
	Vendors  []string     // empty means every vendor
	GPUs     []gpu.Target // empty means all of the build's
	Output   string       // relative to build/<profile>/<vendor>/; empty for the default
	HIP      bool         // language = "hip": C++ sources are GPU sources
	Std      string       // the project's unless the target sets its own
	CStd     string
	RDC      bool
	LTO      LTO
	ThinLTO  bool
	Legacy   bool // offload-driver = "legacy"
	Sealed   bool
	OpenMP   bool
	Compress bool
	Test     bool

	// The rest of the exported fields are for code objects.
	Params     []Param  // by name
	Kernels    []string // that every variant must hold
	Benchmark  []string // the command that times one variant
	TuningFile string   // empty for the default

	clauses []clause[settings]
	project *Project
}

// Param is a macro with the values to try. The first is the default.
type Param struct {
	Name   string
	Values []string
}

// Lists holds the keys of a target that a `when` table can add to.
type Lists struct {
	Sources, Exclude            []string // patterns, for Project.Sources
	Deps                        []string // targets and generators
	Includes, PublicIncludes    []string
	Defines, PublicDefines      []string
	Flags, PublicFlags          []string
	GPUFlags, HostFlags, CFlags []string
	LinkFlags                   []string
	Libs, LibDirs, Packages     []string
	TestArgs                    []string
}

// ArchSettings is what one device pass gets beyond the rest.
type ArchSettings struct {
	Defines []string
	Flags   []string
}

// Builds reports whether the target is built for a vendor.
func (t *Target) Builds(vendor string) bool {
	return len(t.Vendors) == 0 || slices.Contains(t.Vendors, vendor)
}

// File is the path of what the target makes, relative to build/<profile>/<vendor>/.
// It is empty for headers, and for a code object with no `output`.
func (t *Target) File() string {
	switch {
	case t.Output != "":
		return t.Output
	case t.Kind == Executable:
		return path.Join("bin", t.Name)
	case t.Kind == Static:
		return path.Join("lib", "lib"+t.Name+".a")
	case t.Kind == Shared:
		return path.Join("lib", "lib"+t.Name+".so")
	}
	return ""
}

// settings is the content of a target's table or of one of its `when` tables.
type settings struct {
	Lists
	device ArchSettings
}

// byKey gives each list under its key in the manifest.
func (l *Lists) byKey() map[string]*[]string {
	return map[string]*[]string{
		"sources": &l.Sources, "exclude": &l.Exclude, "deps": &l.Deps,
		"includes": &l.Includes, "public-includes": &l.PublicIncludes,
		"defines": &l.Defines, "public-defines": &l.PublicDefines,
		"flags": &l.Flags, "public-flags": &l.PublicFlags,
		"gpu-flags": &l.GPUFlags, "host-flags": &l.HostFlags, "c-flags": &l.CFlags, "link-flags": &l.LinkFlags,
		"libs": &l.Libs, "lib-dirs": &l.LibDirs, "packages": &l.Packages, "test-args": &l.TestArgs,
	}
}

// For returns the target's lists with its `when` tables for that vendor and for the options applied.
func (t *Target) For(vendor string) (Lists, error) {
	var merged Lists
	lists := merged.byKey()
	for _, c := range t.clauses {
		if c.arch != nil || !c.holdsFor(gpu.Vendor(vendor)) {
			continue
		}
		if c.err != nil {
			return Lists{}, c.err
		}
		for key, list := range c.value.byKey() {
			*lists[key] = append(*lists[key], *list...)
		}
	}
	merged.Deps = unique(merged.Deps)
	for _, name := range merged.Deps {
		if dep := t.project.Target(name); dep != nil && t.Builds(vendor) && !dep.Builds(vendor) {
			return Lists{}, t.At.Key("deps").Item(name).Errorf(
				"move it under [target."+t.Name+".when."+dep.Vendors[0]+"], or limit this target with `vendors` too",
				"%q is not built for %s", name, vendor)
		}
	}
	return merged, nil
}

// ForArch returns the device-defines and device-flags for the device pass of one target ID.
func (t *Target) ForArch(arch string) (ArchSettings, error) {
	target, err := gpu.ParseTarget(arch)
	if err != nil {
		return ArchSettings{}, diag.Usage(err)
	}
	var merged ArchSettings
	for _, c := range t.clauses {
		if !c.holdsFor(target.Vendor, target) {
			continue
		}
		if c.err != nil {
			return ArchSettings{}, c.err
		}
		if target.Vendor == gpu.NVIDIA && len(c.value.device.Flags) > 0 {
			return ArchSettings{}, c.at.Key("device-flags").errorAtKey("move it under [target."+t.Name+".when.amd]", noDeviceFlags)
		}
		merged.Defines = append(merged.Defines, c.value.device.Defines...)
		merged.Flags = append(merged.Flags, c.value.device.Flags...)
	}
	return merged, nil
}

// unique keeps the first of equal items.
func unique(items []string) []string {
	seen := make(map[string]bool, len(items))
	return slices.DeleteFunc(items, func(item string) bool {
		repeated := seen[item]
		seen[item] = true
		return repeated
	})
}

// Archs lists the archs that the target has a `when` table for.
func (t *Target) Archs() []gpu.Target {
	var archs []gpu.Target
	for _, c := range t.clauses {
		if c.arch != nil {
			archs = append(archs, *c.arch)
		}
	}
	return archs
}
