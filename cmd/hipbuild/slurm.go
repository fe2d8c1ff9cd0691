package main

import (
	"context"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/app/cacheconfig"
	"github.com/hipbuild/hipbuild/internal/app/launch"
	"github.com/hipbuild/hipbuild/internal/engine/slurm"
	"github.com/hipbuild/hipbuild/manifest"
)

func newSlurmCommand() *cobra.Command {
	var options launch.ToolOptions
	var sallocArgs []string
	command := &cobra.Command{
		Use:     "slurm [flags] COMMAND [ARG...]",
		Short:   "Run ninja, make or another build tool so that its launchers share one Slurm allocation",
		Example: "  hipbuild slurm --salloc=--nodes=4 ninja -C build\n  hipbuild slurm make CXX=\"hipbuild launch hipcc\"",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			if path, none := manifest.Find("."); none == nil {
				project, err := manifest.Load(path, manifest.Options{})
				if err != nil {
					return err
				}
				options.Request = slurm.Request(project.Slurm)
			}
			if options.Cache, err = cacheconfig.ForFolder("."); err != nil {
				return err
			}
			options.Request.Args, options.Stderr = append(options.Request.Args, sallocArgs...), os.Stderr
			return launch.RunToolOnCluster(command.Context(), args, options)
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.StringArrayVar(&sallocArgs, "salloc", nil, "give salloc this `ARG`, after those of the manifest's [slurm] table")
	flags.StringVar(&options.Scratch, "scratch", ".", "keep temporary files below `DIR`, which the nodes must see")
	flags.IntVarP(&options.LocalJobs, "jobs", "j", 0, "run `N` actions at once on this machine (default every core)")
	return command
}

// newTurnCommand runs its arguments in their turn. With none, the turn is the calling shell's.
func newTurnCommand() *cobra.Command {
	return &cobra.Command{Use: slurm.TurnCommand, Hidden: true, DisableFlagParsing: true, RunE: func(command *cobra.Command, args []string) error {
		slurm.AwaitTurn(command.Context(), len(args) == 0)
		if err := command.Context().Err(); err != nil || len(args) == 0 {
			return err
		}
		return become(args)
	}}
}

// slurmRole makes a command that only salloc or srun starts.
func slurmRole(name string, run func(context.Context, io.Reader, io.Writer) error) func() *cobra.Command {
	return func() *cobra.Command {
		return &cobra.Command{Use: name, Hidden: true, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error {
			return run(command.Context(), command.InOrStdin(), command.OutOrStdout())
		}}
	}
}
