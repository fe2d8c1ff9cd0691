package main

import (
	"fmt"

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
		Use:   "verify FILE",
		Short: "Check that a binary and its libraries will load on the GPUs named",
		Args:  cobra.ExactArgs(1),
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
			report, err := verify.File(args[0], selection, rocm)
			if err != nil {
				return err
			}
			return printVerdicts(command, report, asJSON)
		},
	}
	command.Flags().StringArrayVar(&gpus, "gpus", nil, "the `LIST` of GPUs (default: the project's, or this machine's)")
	command.Flags().StringVar(&rocmVersion, "rocm", "", "also check the formats against this `VERSION` of ROCm")
	command.Flags().BoolVar(&asJSON, "json", false, "print the verdicts as JSON")
	return command
}

func printVerdicts(command *cobra.Command, report *verify.Report, asJSON bool) (err error) {
	for _, warning := range report.Warnings {
		fmt.Fprintln(command.ErrOrStderr(), "warning:", warning)
	}
	if asJSON {
		err = printJSON(command.OutOrStdout(), report)
	} else {
		err = report.WriteText(command.OutOrStdout())
	}
	if err == nil && !report.OK {
		return diag.Exit(1)
	}
	return err
}
