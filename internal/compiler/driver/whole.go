package driver

import (
	"context"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// RanWhole counts a command that had to be left to the compiler, and tells the user of each cause once.
// Call it once that command has succeeded: a failure speaks for itself.
func RanWhole(ctx context.Context, r *runner.Runner, cause *cmdline.CannotSplitError) {
	r.Count("uncached: " + string(cause.Reason))
	r.WarnRarely(ctx, WholeWarning(cause))
}

// WholeWarning names no source, so that one cause is one message.
func WholeWarning(cause *cmdline.CannotSplitError) string {
	return "some commands run whole, neither split nor cached: " + cause.Error()
}
