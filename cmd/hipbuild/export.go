package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/app/bazel"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/show/ui"
)

func newExportCommand() *cobra.Command {
	export := &cobra.Command{Use: "export", Short: "Write the project for another build system"}
	export.AddCommand(newExportBazelCommand())
	return export
}

func newExportBazelCommand() *cobra.Command {
	options := workspace.Options{Display: ui.Options{Quiet: true}}
	var output string
	command := &cobra.Command{
		Use:     "bazel [TARGET...]",
		Short:   "Write a Bazel workspace that builds the targets, and print its path",
		Example: `  cd "$(hipbuild export bazel --gpus mi210,a100)" && bazel build //...`,
		RunE: func(command *cobra.Command, targets []string) error {
			return withWorkspace(command, options, func(w *workspace.Workspace) error {
				dir, err := bazel.Export(command.Context(), w, targets, output)
				if err == nil {
					_, err = fmt.Fprintln(command.OutOrStdout(), dir)
				}
				return err
			})
		},
	}
	addProjectFlags(command, &options)
	command.Flags().StringVarP(&output, "output", "o", "", "write the workspace to `DIR` (default bazel, in the build folder)")
	return command
}
