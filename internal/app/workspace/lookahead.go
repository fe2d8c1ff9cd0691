package workspace

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/app/cacheconfig"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// Only a build from scratch looks ahead: a later one has most of its results at hand.

// buildName is the same in every checkout.
func (w *Workspace) buildName() string {
	return fmt.Sprintln(w.Project.Name, w.Profile.Name, w.Project.CMake != nil, w.Options.Stock, w.GPUs.Targets)
}

func (w *Workspace) lookAhead(options runner.Options) (save func()) {
	if !options.Cache.HasRemote() || options.DryRun || w.Project.CMake != nil || runner.HasHistory(options.StateDir) {
		return func() {}
	}
	return options.Cache.LookAhead(w.buildName())
}

// LookAheadForLaunchers fetches what a build tool's launchers will ask for, while the
// tree is configured. They must be started with the settings that w.Cache has afterwards.
func (w *Workspace) LookAheadForLaunchers(ctx context.Context) (finish func(built bool)) {
	if w.Cache.Remote == "" || w.Options.Stock {
		return func(bool) {}
	}
	scratch, err := cache.NewScratch(filepath.Join(profileState(w.BuildDir, w.Profile.Name), "tmp"))
	if err != nil {
		return func(bool) {}
	}
	w.Cache.Journal = filepath.Join(scratch.Dir, "journal")
	_ = os.WriteFile(w.Cache.Journal, nil, 0o666) // without it, no list is saved
	c, err := cache.Open(cacheconfig.AmongLaunchers(w.Cache))
	if err != nil {
		return func(bool) { scratch.Remove() }
	}
	save := c.LookAhead(w.buildName())
	return func(built bool) {
		defer context.AfterFunc(ctx, c.StopTransfers)()
		if built {
			save()
		}
		_ = c.Close()
		scratch.Remove()
	}
}
