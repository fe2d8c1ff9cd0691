// Package driver is the interface between the planner and a vendor's compiler.
//
// A driver has two layers. The upper one turns these neutral descriptions into
// the command line that a person would type. The lower one splits such a
// command line into actions, and serves `hipbuild launch` as well.
//
// Paths are relative to the project, absolute, or start with runner.Build.
package driver

import (
	"context"

	"github.com/hipbuild/hipbuild/internal/runner"
)

// Language is how a source is compiled.
type Language string

// The languages.
const (
	C   Language = "c"
	CXX Language = "c++"
	HIP Language = "hip"
)

// Codegen holds the settings that a compile and its link must agree on.
type Codegen struct {
	Archs     []string // canonical target IDs of this vendor
	Opt       string   // what follows -O
	DebugInfo bool
	RDC       bool
	DeviceLTO bool
	HostLTO   bool
	ThinLTO   bool
	Legacy    bool // clang's old offload driver
	OpenMP    bool
	Compress  bool
}

// Settings is how a target compiles its sources of one language. Sources share it by pointer.
type Settings struct {
	Codegen
	Language       Language
	Std            string
	PIC            bool
	Includes       []string
	SystemIncludes []string
	Defines        []string
	Flags          []string            // as the user gave them for this language
	HostFlags      []string            // for host code alone
	ArchDefines    map[string][]string // by entry of Archs
	ArchFlags      map[string][]string
}

// Compile is one source to compile.
type Compile struct {
	*Settings
	Target string
	Source string
	// Unit differs between any two objects of a program, and is the same in every checkout.
	Unit string
}

// Object is a compiled source.
type Object struct {
	Name string // unique in its target, without folders, ending in ".o"
	// File is the ordinary object, as the stock driver makes it. It is made on first call.
	File func(context.Context) (runner.Artifact, error)
	// Parts is the driver's own, to spare a link from taking File apart again.
	Parts any
}

// Library is a link input other than the target's own objects. One of File and Path is set.
type Library struct {
	Name    string // file name
	File    runner.Artifact
	Members []Object // of an archive that Driver.Archive made; nil if sealed
	Path    string   // a prebuilt file
	Shared  bool
}

// Link is a program, shared library or sealed archive to make.
type Link struct {
	Codegen
	Target    string
	Name      string // file name, and soname of a shared library
	Shared    bool
	Objects   []Object
	Libraries []Library // each once, dependents first
	LibDirs   []string
	Libs      []string // names for -l, which may turn out to be RDC archives
	RunPaths  []string
	Flags     []string
}

// Driver builds for one vendor. Its methods block, and are called from many goroutines.
type Driver interface {
	// Command is the stock command that compiles c to output.
	Command(c Compile, output string) []string
	// Announce tells of compiles that will follow, so that they can share work.
	// Their sources and generated headers exist by then.
	Announce(compiles []Compile)
	Compile(ctx context.Context, c Compile) (Object, error)
	Archive(ctx context.Context, target, name string, members []Object) (runner.Artifact, error)
	// Seal makes an archive whose device code is linked already and private to it.
	Seal(ctx context.Context, l Link) (runner.Artifact, error)
	Link(ctx context.Context, l Link) (runner.Artifact, error)
	// CodeObject makes a standalone code object for hipModuleLoad, for one entry of Archs.
	CodeObject(ctx context.Context, name string, sources []Compile, arch string) (runner.Artifact, error)
	// BundleCodeObjects packs code objects, by arch, into one file that hipModuleLoad takes.
	BundleCodeObjects(ctx context.Context, target, name string, byArch map[string]runner.Artifact) (runner.Artifact, error)
}
