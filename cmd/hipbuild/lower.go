package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/app/lower"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

func newLowerCommand() *cobra.Command {
	options := workspace.Options{AnyFolder: true}
	var output string
	command := &cobra.Command{
		Use:     "lower FILE...",
		Short:   "Add native code to built programs and libraries, made from their SPIR-V",
		Example: "  hipbuild lower /opt/md/bin/md /opt/md/lib --gpus native\n  hipbuild lower md --gpus mi210,mi300x -o md-lowered",
		Args:    cobra.MinimumNArgs(1),
	}
	flags := command.Flags()
	flags.StringArrayVar(&options.GPUs, "gpus", nil, "add code for this `LIST` of GPUs (default: the project's, or this machine's)")
	flags.StringVarP(&output, "output", "o", "", "write the result to `FILE`, and leave the input as it is")
	flags.IntVarP(&options.Jobs, "jobs", "j", 0, "run `N` actions at once (default make's jobserver, or every core)")
	flags.BoolVarP(&options.Display.Verbose, "verbose", "v", false, "show each command")
	flags.BoolVarP(&options.Display.Quiet, "quiet", "q", false, "show no progress")
	command.RunE = func(command *cobra.Command, paths []string) error {
		if flags.Changed("output") {
			if info, err := os.Stat(paths[0]); output == "" || strings.HasSuffix(output, "/") || len(paths) > 1 || err == nil && info.IsDir() {
				return diag.Usagef("-o takes the name of a file, and one file to lower")
			}
		}
		return withWorkspace(command, options, func(w *workspace.Workspace) error {
			return lower.Files(command.Context(), w, fatbin.Find(paths...), output, command.OutOrStdout())
		})
	}
	return command
}
