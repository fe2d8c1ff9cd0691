package main

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/binfmt/verify"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

func newVerifyCommand() *cobra.Command {
	var gpus []string
	var rocmVersion string
	var asJSON bool
	command := &cobra.Command{
		Use:     "verify FILE...",
		Short:   "Check that binaries and their libraries will load on the GPUs named",
		Example: "  hipbuild verify build/release/bin/md --gpus mi210,a100\n  hipbuild verify /opt/md /opt/rocm/lib --gpus cluster",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			var rocm verify.ROCm
			if command.Flags().Changed("rocm") {
				if rocm, err = verify.ParseROCm(rocmVersion); err != nil {
					return diag.Usagef("--rocm: %w", err)
				}
			}
			selection, err := workspace.GPUsToCheck(command.Context(), workspace.Options{GPUs: gpus, Stderr: command.ErrOrStderr()})
			if err != nil {
				return err
			}
			if info, err := os.Stat(args[0]); len(args) > 1 || err == nil && info.IsDir() {
				report, err := verify.Stack(command.Context(), args, selection, rocm)
				if err != nil {
					return err
				}
				return printVerdicts(command, report, report.Warnings, report.OK, asJSON)
			}
			report, err := verify.File(args[0], selection, rocm)
			if err != nil {
				return err
			}
			return printVerdicts(command, report, report.Warnings, report.OK, asJSON)
		},
	}
	command.Flags().StringArrayVar(&gpus, "gpus", nil, "the `LIST` of GPUs (default: the project's, or this machine's)")
	command.Flags().StringVar(&rocmVersion, "rocm", "", "also check the formats against this `VERSION` of ROCm")
	command.Flags().BoolVar(&asJSON, "json", false, "print the verdicts as JSON")
	return command
}

func printVerdicts(command *cobra.Command, report interface{ WriteText(io.Writer) error }, warnings []string, ok, asJSON bool) (err error) {
	for _, warning := range warnings {
		fmt.Fprintln(command.ErrOrStderr(), "warning:", warning)
	}
	if asJSON {
		err = printJSON(command.OutOrStdout(), report)
	} else {
		err = report.WriteText(command.OutOrStdout())
	}
	if err == nil && !ok {
		return diag.Exit(1)
	}
	return err
}
