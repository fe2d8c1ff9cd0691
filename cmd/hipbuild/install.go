package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/cmakebuild"
	"github.com/hipbuild/hipbuild/internal/app/install"
	"github.com/hipbuild/hipbuild/internal/app/lower"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

func newInstallCommand() *cobra.Command {
	var options workspace.Options
	var prefix string
	var lowerFor []string
	command := &cobra.Command{
		Use:     "install [TARGET...] --prefix DIR",
		Short:   "Build, then install programs, libraries, headers and a CMake package",
		Example: "  hipbuild install --gpus mi210,a100 --prefix ~/opt/md",
	}
	addBuildFlags(command, &options)
	command.Flags().StringVar(&prefix, "prefix", "", "install into `DIR`, below $DESTDIR if that is set")
	command.Flags().StringArrayVar(&lowerFor, "lower", nil, "add native code for this `LIST` of GPUs to what is installed, made from its SPIR-V")
	command.RunE = func(command *cobra.Command, targets []string) (err error) {
		if prefix == "" {
			return diag.Usagef("say where to install, as in --prefix ~/.local")
		}
		if prefix, err = filepath.Abs(prefix); err != nil {
			return err
		}
		return withWorkspace(command, options, func(w *workspace.Workspace) error {
			if !command.Flags().Changed("lower") {
				_, err := installProject(command, w, prefix, targets)
				return err
			}
			if !slices.Contains(w.GPUs.Archs(gpu.AMD), gpu.SPIRV) {
				return diag.Usagef("--lower makes code from SPIR-V; add %s to the GPUs to build for", gpu.SPIRV)
			}
			// Opened first, so that a wrong list is refused before the build.
			options.GPUs = lowerFor
			return withWorkspace(command, options, func(site *workspace.Workspace) error {
				installed, err := installProject(command, w, prefix, targets)
				if err != nil {
					return err
				}
				return lower.Installed(command.Context(), site, installed, command.ErrOrStderr())
			})
		})
	}
	return command
}

func installProject(command *cobra.Command, w *workspace.Workspace, prefix string, targets []string) ([]string, error) {
	if w.Project.CMake != nil {
		return cmakebuild.Builder{Workspace: w}.Install(command.Context(), prefix, targets)
	}
	installed, err := install.Run(command.Context(), w, filepath.Join(os.Getenv("DESTDIR"), prefix), targets)
	for _, path := range installed {
		fmt.Fprintln(command.OutOrStdout(), path)
	}
	return installed, err
}
