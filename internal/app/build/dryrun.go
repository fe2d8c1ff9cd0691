package build

import (
	"context"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// DryRun lends a runner that builds nothing, for asking drivers about their commands.
func (w *Workspace) DryRun(ctx context.Context, work func(*runner.Runner) error) error {
	options := w.runnerOptions()
	options.DryRun = true
	_, err := w.do(ctx, options, func(_ context.Context, r *runner.Runner) error { return work(r) })
	return err
}
