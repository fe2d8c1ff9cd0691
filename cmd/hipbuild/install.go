package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/app/cmakebuild"
	"github.com/hipbuild/hipbuild/internal/app/install"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

func newInstallCommand() *cobra.Command {
	var options workspace.Options
	var prefix string
	command := &cobra.Command{
		Use:     "install [TARGET...] --prefix DIR",
		Short:   "Build, then install programs, libraries, headers and a CMake package",
		Example: "  hipbuild install --gpus mi210,a100 --prefix ~/opt/md",
	}
	addBuildFlags(command, &options)
	command.Flags().StringVar(&prefix, "prefix", "", "install into `DIR`, below $DESTDIR if that is set")
	command.RunE = func(command *cobra.Command, targets []string) (err error) {
		if prefix == "" {
			return diag.Usagef("say where to install, as in --prefix ~/.local")
		}
		if prefix, err = filepath.Abs(prefix); err != nil {
			return err
		}
		return withWorkspace(command, options, func(w *workspace.Workspace) error {
			if w.Project.CMake != nil {
				return cmakebuild.Builder{Workspace: w}.Install(command.Context(), prefix, targets)
			}
			installed, err := install.Run(command.Context(), w, filepath.Join(os.Getenv("DESTDIR"), prefix), targets)
			for _, path := range installed {
				fmt.Fprintln(command.OutOrStdout(), path)
			}
			return err
		})
	}
	return command
}
