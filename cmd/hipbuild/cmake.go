package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/app/cmakebuild"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/compiler/nvcc"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

func newCMakeCommand() *cobra.Command {
	options := workspace.Options{AnyFolder: true}
	var defines, undefines []string
	command := &cobra.Command{
		Use:     "cmake",
		Short:   "Write toolchain files and presets for a CMake project",
		Example: "  hipbuild cmake --gpus mi210,a100\n  cmake --preset amd-release && cmake --build --preset amd-release",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return withWorkspace(command, options, func(w *workspace.Workspace) error {
				written, err := cmakebuild.Builder{Workspace: w}.WritePresets(command.Context(), defines, undefines)
				for _, vendor := range written {
					fmt.Fprintf(command.OutOrStdout(), "toolchain %s\n", vendor.ToolchainFile)
					for _, name := range vendor.Presets {
						fmt.Fprintf(command.OutOrStdout(), "preset    %s\n", name)
					}
				}
				return err
			})
		},
	}
	addProjectFlags(command, &options)
	command.Flags().StringArrayVarP(&defines, "define", "D", nil, "set a cache variable from now on, as `NAME=VALUE`")
	command.Flags().StringArrayVarP(&undefines, "undefine", "U", nil, "forget the -D of this `NAME`")
	return command
}

// The toolchain file for NVIDIA puts this before each C++ compile, since CMake has one C++ compiler for all targets.
func newNVCCForCXXCommand() *cobra.Command {
	return &cobra.Command{
		Use:                "nvcc-for-cxx NVCC [LAUNCHER...] -- COMPILER ARG...",
		Short:              "Run a C++ compile, with nvcc if it says -x hip",
		Hidden:             true,
		DisableFlagParsing: true,
		RunE: func(command *cobra.Command, args []string) error {
			dash := slices.Index(args, "--")
			if dash < 1 || dash == len(args)-1 {
				return diag.Usagef("usage: %s", command.Use)
			}
			return become(slices.Concat(args[1:dash], nvcc.FromHostCommand(args[0], args[dash+1:])))
		},
	}
}
