package driver

import (
	"context"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
)

// PauseLibrary builds the library that snapshots need with a C compiler. It is nil if that fails.
func PauseLibrary(ctx context.Context, r *runner.Runner, vendor string, compiler ...string) ([]byte, error) {
	const source, library = "pause.c", "pause.so"
	result, err := r.Run(ctx, &runner.Action{
		Label:    runner.Label{Kind: runner.Precompile, Vendor: vendor, Subject: library, Step: compiler[0]},
		Commands: [][]string{append(compiler, "-w", "-shared", "-fPIC", "-nostdlib", "-o", library, "-x", "c", source)},
		Inputs:   []runner.Input{{Name: source, File: r.Bytes(snapshot.LibrarySource)}},
		Outputs:  []string{library}, Optional: true, Local: true, Weight: runner.Urgent,
	})
	file, built := result.Files[library]
	if !built {
		return nil, err
	}
	return r.Read(ctx, file)
}
