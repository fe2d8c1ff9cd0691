package cmakebuild

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/app/launch"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/show/journal"
)

// launchers is what the build tools of all trees share, and what their launchers did.
type launchers struct {
	cluster  *launch.Cluster // nil without --slurm
	commands []journal.Command
}

// withLaunchers holds the cluster of --slurm while build runs.
func (b Builder) withLaunchers(ctx context.Context, build func(context.Context, *launchers) error) (commands []journal.Command, err error) {
	var l launchers
	if b.Options.Slurm {
		if ctx, l.cluster, err = launch.ShareCluster(ctx, b.ClusterConfig(), b.Cache, b.Options.Jobs); err != nil {
			return nil, err
		}
		defer func() { err = l.cluster.Close(err) }()
	}
	err = build(ctx, &l)
	return l.commands, err
}

// runBuildTool builds targets of one tree.
func (b Builder) runBuildTool(ctx context.Context, l *launchers, tree *Tree, targets []string) error {
	options := BuildOptions{Targets: targets, Jobs: b.Options.Jobs, KeepGoing: b.Options.KeepGoing, Verbose: b.Options.Display.Verbose}
	watched, settings := *tree, b.RunnerOptions()
	if l.cluster != nil {
		watched.Env, options.Jobs = append(slices.Clone(tree.Env), l.cluster.Variable), l.cluster.Jobs
	}
	// The build folder is locked, so what lies here is a killed build's.
	parent := filepath.Join(settings.StateDir, "journals")
	if err := cmp.Or(os.RemoveAll(parent), os.Mkdir(parent, 0o777)); err != nil {
		return err
	}
	commands, err := launch.Journaled(parent, watched.Env, settings.HeadersIn, b.Progress.Warn, func(env []string) error {
		watched.Env = env
		return b.streamed(func(out io.Writer) error { return watched.Build(ctx, out, options) })
	})
	for i, c := range commands {
		target := tree.targetOf(c.Outputs)
		if target.Type == "STATIC_LIBRARY" { // ar has no launcher, so its objects stand for the archive
			commands[i].Outputs = append(c.Outputs, target.Path)
		}
		for _, record := range c.Records {
			record.Vendor, record.Target, record.Subject = string(tree.vendor), target.Name, strings.TrimPrefix(record.Subject, b.Project.Dir+"/")
		}
	}
	journal.Join(commands)
	l.commands = append(l.commands, commands...)
	return err
}

// targetOf knows a target's own file, and its objects by CMake's folder for them.
func (t *Tree) targetOf(outputs []string) Target {
	for _, output := range outputs {
		for _, target := range t.targets {
			if output == target.Path || strings.Contains(output, "/CMakeFiles/"+target.Name+".dir/") {
				return target
			}
		}
	}
	return Target{}
}

// withCommands puts the launchers' actions before those of verifying and packing.
func withCommands(summary runner.Summary, commands []journal.Command) runner.Summary {
	var records []*runner.Record
	for _, c := range commands {
		records = append(records, c.Records...)
	}
	summary.Records, summary.UpToDate = append(records, summary.Records...), summary.UpToDate && len(commands) == 0
	return summary
}
