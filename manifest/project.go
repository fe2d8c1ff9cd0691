// Package manifest turns a hipbuild.toml into a validated project.
//
// Paths in a project use slashes. They are absolute, relative to Project.Dir,
// or start with BuildDir. Every error of this package leads to exit status 2.
//
// An unset ${env:NAME} is an error only where its value is needed, so a machine
// without CUDA can read a manifest that names it. That is why the parts that
// a build may not need are reached through methods that can fail.
package manifest

import "github.com/hipbuild/hipbuild/gpu"

// FileName is the name of a project's manifest.
const FileName = "hipbuild.toml"

// BuildDir stands for the build folder in paths and arguments.
const BuildDir = "${build}"

// Project is a manifest with its options applied.
type Project struct {
	At   Place  // the top of the file
	Path string // absolute path of the manifest
	Dir  string // the folder that holds it

	Name    string
	Version string   // of the installed CMake package; may be empty
	GPUs    []string // one name each, ["native"] by default
	Std     string
	CStd    string

	Targets    []*Target    // dependencies first, otherwise by name
	Generators []*Generator // by name
	Devices    map[string]gpu.Device
	Options    map[string]string // the value that each option has
	Cache      Cache
	Slurm      Slurm
	CMake      *CMake // nil without a [cmake] table

	profiles   map[string]deferred[Profile]
	byName     map[string]*Target
	toolchains map[string]deferred[Toolchain]
}

// deferred is a value whose error matters only to those who ask for it.
type deferred[T any] struct {
	value T
	err   error
}

// Generator is a command that makes sources or headers.
type Generator struct {
	At      Place
	Name    string
	Command []string // runs in Project.Dir
	Inputs  []string // patterns, for Project.Inputs
	Outputs []string
	// Deps are the generators and executables that must be built first.
	// They include each NAME that the command mentions as ${target:NAME},
	// which stays in Command and stands for the path of that program.
	Deps   []string
	Always bool
	Err    error // set if a variable that it needs is unset
}

// Toolchain overrides discovery. A value is empty, a bare program name or an absolute path.
type Toolchain struct {
	Compiler     string
	HostCompiler string
	ROCm         string // AMD only
	DeviceLibs   string // AMD only
}

// Cache says where results are kept. Zero values mean the defaults.
type Cache struct {
	Dir               string // absolute
	MaxSize           int64  // bytes
	Remote            string // a URL or an absolute path
	RemoteReadOnly    bool
	RemoteTrustedKeys []string
}

// Slurm describes the allocation that a build asks for. Zero values leave the choice to Slurm.
type Slurm struct {
	Partition string
	Account   string
	Nodes     int
	Time      string   // in Slurm's own format
	Args      []string // further arguments for the allocation
}

// Profile is a profile with what it inherits filled in.
type Profile struct {
	Name           string
	Opt            string // what follows -O
	DebugInfo      bool
	Asserts        bool // false means -DNDEBUG
	Flags          []string
	CMakeBuildType string
}

// CMake stands in for targets in a project that keeps its CMakeLists.txt.
type CMake struct {
	At     Place
	Source string // absolute folder of the top CMakeLists.txt
	RDC    bool
	LTO    LTO
	CXX    string // "hip", "host", or empty for the default

	options []clause[[]string]
}

// Target returns the target of that name, or nil.
func (p *Project) Target(name string) *Target { return p.byName[name] }

// Generator returns the generator of that name, or nil.
func (p *Project) Generator(name string) *Generator {
	for _, g := range p.Generators {
		if g.Name == name {
			return g
		}
	}
	return nil
}

// Toolchain returns the overrides for a vendor, "amd" or "nvidia".
func (p *Project) Toolchain(vendor string) (Toolchain, error) {
	d := p.toolchains[vendor]
	return d.value, d.err
}
