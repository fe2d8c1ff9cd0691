package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/app/cmakebuild"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
)

func newCleanCommand() *cobra.Command {
	options := workspace.Options{Stderr: os.Stderr}
	command := &cobra.Command{
		Use:   "clean",
		Short: "Remove what builds have made; the cache stays",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return workspace.Clean(command.Context(), options, cmakebuild.CleanTree)
		},
	}
	command.Flags().StringVar(&options.Profile, "profile", "", "remove only the outputs of the profile of this `NAME`")
	command.Flags().StringVar(&options.BuildDir, "build-dir", "", "clean `DIR` (default build, beside the manifest)")
	return command
}
