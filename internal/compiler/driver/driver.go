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

	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/planner"
)

// Object is a compiled source.
type Object struct {
	Name string // unique in its target, without folders, ending in ".o"
	// File is the ordinary object, as the stock driver makes it. It is made on first call.
	File func(context.Context) (runner.Artifact, error)
	// Parts is the driver's own, to spare a link from taking File apart again.
	Parts any
	DeviceCode
}

// DeviceCode is what a link needs to know of an object without reading it.
type DeviceCode struct {
	Final bool  // it is known to have none that still needs a device link
	Bytes int64 // of the final code, where a binary's room for that is checked
}

// Library is a link input other than the target's own objects. One of File and Path is set.
type Library struct {
	Name    string // file name
	File    runner.Artifact
	Members []Object // of an archive that Driver.Archive made, or one with the DeviceCode of all; nil if sealed
	Path    string   // a prebuilt file
	Shared  bool
}

// Link is a planned link with its inputs.
type Link struct {
	planner.Link
	Objects   []Object
	Libraries []Library // each once, dependents first
}

// Driver builds for one vendor. Its methods block, and are called from many goroutines.
type Driver interface {
	// Command is the stock command that compiles c to output.
	Command(c planner.Compile, output string) []string
	// Fingerprint sums up what Compile learns from the compiler, which is the same for all sources with
	// c's settings and file ending. It is empty where they are not cached, or will fail.
	Fingerprint(ctx context.Context, c planner.Compile) string
	Compile(ctx context.Context, c planner.Compile) (Object, error)
	Archive(ctx context.Context, target, name string, members []Object) (runner.Artifact, error)
	// Seal makes an archive whose device code is linked already and private to it.
	Seal(ctx context.Context, l Link) (runner.Artifact, error)
	Link(ctx context.Context, l Link) (runner.Artifact, error)
	// CodeObject makes a standalone code object for hipModuleLoad, for one entry of Archs.
	CodeObject(ctx context.Context, name string, sources []planner.Compile, arch string) (runner.Artifact, error)
	// BundleCodeObjects packs code objects, by arch, into one file that hipModuleLoad takes.
	BundleCodeObjects(ctx context.Context, target, name string, byArch map[string]runner.Artifact) (runner.Artifact, error)
}
