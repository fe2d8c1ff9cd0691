package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/app/scaffold"
)

func newInitCommand() *cobra.Command {
	var list string
	command := &cobra.Command{
		Use:   "init [DIR]",
		Short: "Write a manifest for a new project, a folder of sources or a CMake project",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			dir := filepath.Join(append([]string{""}, args...)...)
			gpus, note, err := scaffold.ChooseGPUs(cmd.Context(), cmp.Or(list, os.Getenv("HIPBUILD_GPUS")))
			if err != nil {
				return err
			}
			result, err := scaffold.Init(dir, gpus)
			for _, name := range result.Written {
				fmt.Fprintln(cmd.OutOrStdout(), "wrote", filepath.Join(dir, name))
			}
			if err != nil {
				return err
			}
			for _, note := range append(result.Notes, note) {
				if note != "" {
					fmt.Fprintln(cmd.ErrOrStderr(), "note:", note)
				}
			}
			return nil
		},
	}
	command.Flags().StringVar(&list, "gpus", "", "the GPUs to build for, as a `LIST` such as mi210,a100")
	return command
}
