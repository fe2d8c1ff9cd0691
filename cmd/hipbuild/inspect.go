package main

import (
	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/show/inspect"
)

func newInspectCommand() *cobra.Command {
	var style inspect.Style
	var asJSON bool
	command := &cobra.Command{
		Use:   "inspect FILE...",
		Short: "List the device code in a program, library, archive or object",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, paths []string) error {
			report, err := inspect.Files(paths...)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(command.OutOrStdout(), report)
			}
			return report.WriteText(command.OutOrStdout(), style)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print every module and image as JSON")
	command.Flags().BoolVar(&style.Summary, "summary", false, "leave out the kernels")
	command.Flags().BoolVar(&style.Mangled, "mangled", false, "show kernels by their symbol names")
	return command
}
