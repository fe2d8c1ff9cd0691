package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"
)

// slurmCommand makes a command that only "build --slurm" starts.
func slurmCommand(name string, run func(context.Context, io.Reader, io.Writer) error) func() *cobra.Command {
	return func() *cobra.Command {
		return &cobra.Command{Use: name, Hidden: true, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error {
			return run(command.Context(), command.InOrStdin(), command.OutOrStdout())
		}}
	}
}
