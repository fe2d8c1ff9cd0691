package manifest

import (
	"path"
	"slices"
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
	Vendors  []string // empty means every vendor
	Output   string   // relative to build/<profile>/<vendor>/; empty for the default
	HIP      bool     // language = "hip": C++ sources are GPU sources
	Std      string   // the project's unless the target sets its own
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
	Benchmark  []string // the command that times one variant
	TuningFile string   // empty for the default

	lists map[string]deferred[Lists] // by vendor; "" for all
	archs []deferred[ArchSettings]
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
	DeviceDefines, DeviceFlags  []string // for every device pass
}

// ArchSettings is a `when.<arch>` table.
type ArchSettings struct {
	At      Place
	Arch    string // canonical processor or target ID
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
