// Package planner turns a project and the GPUs to build for into a plan: what
// to generate, compile and link for each vendor, and with which settings.
//
// A plan is plain data, and equal requests give equal plans. Its paths are
// relative to the project or start with a mark for the build folder, so the
// plan of a second checkout is the same too. Drivers expand it into actions.
package planner

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/manifest"
)

// Request is all that a plan follows from, besides the names of the project's files.
type Request struct {
	Project  *manifest.Project
	Profile  manifest.Profile
	Archs    map[gpu.Vendor][]string // canonical target IDs
	BuildDir string                  // absolute
	Targets  []string                // targets and generators to build; none means all targets
	Flags    EnvironmentFlags
	// Package answers as pkg-config does. It is called only for projects that name packages.
	Package func(name string) (Package, error)
}

// EnvironmentFlags are the words of CPPFLAGS, CFLAGS, CXXFLAGS, HIPFLAGS and LDFLAGS.
type EnvironmentFlags struct {
	CPP, C, CXX, HIP, LD []string
}

// Package is what it takes to use an installed library.
type Package struct {
	CompileFlags, LinkFlags []string
}

// Plan lists the work of one build. In both lists, what is needed comes first.
type Plan struct {
	Generators []*Generator
	Targets    []*Target
}

// Generator is a project's command, ready to run.
type Generator struct {
	Name    string
	Command []string
	Inputs  []string
	Outputs []string
	Always  bool
	After   []string // generators
	Tools   []ID     // programs of this project that it runs
}

// ID names a target as built for one vendor.
type ID struct {
	Name   string
	Vendor gpu.Vendor
}

// Target is a program, library or code object as built for one vendor.
type Target struct {
	ID
	Kind   manifest.Kind
	Output string // empty for a code object with no bundle
	Sealed bool

	Generators []string // to run before any source compiles
	Sources    []manifest.Source
	Settings   map[Language]*Settings
	Params     []manifest.Param // of a code object

	// Link lacks the objects and libraries, which exist only during a build.
	// Of an archive that is not sealed, it tells what its users will need.
	Link      Link
	Libraries []Library // each once, dependents first
	// CodeObjects are the targets that it or its libraries may load while running.
	CodeObjects []string

	Test     bool
	TestArgs []string

	project string
}

// Library is another target of the same vendor, or else a prebuilt file.
type Library struct {
	Target string
	Path   string
	Shared bool
}

// Compiles returns one compile per source.
func (t *Target) Compiles() []Compile {
	compiles := make([]Compile, len(t.Sources))
	for i, source := range t.Sources {
		compiles[i] = Compile{
			Settings: t.Settings[Language(source.Language)],
			Target:   t.Name,
			Source:   source.Path,
			Unit:     t.project + ":" + t.Name + ":" + source.Path,
		}
	}
	return compiles
}

// Signature differs between any two plans that differ.
func (p *Plan) Signature() (string, error) {
	hash := sha256.New()
	encoder := json.NewEncoder(hash)
	err := encoder.Encode(p.Generators)
	for i := 0; err == nil && i < len(p.Targets); i++ {
		err = encoder.Encode([]any{p.Targets[i].project, p.Targets[i]})
	}
	return hex.EncodeToString(hash.Sum(nil)), err
}
