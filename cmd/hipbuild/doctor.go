package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/app/doctor"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

func newDoctorCommand() *cobra.Command {
	var gpus []string
	var asJSON bool
	command := &cobra.Command{
		Use:     "doctor",
		Short:   "Check compilers, headers, device libraries, linker, CMake and GPUs, and tell how to mend them",
		Example: "  hipbuild doctor\n  hipbuild doctor --gpus mi300x,h100",
		Args:    cobra.NoArgs,
	}
	command.Flags().StringArrayVar(&gpus, "gpus", nil, "check for this `LIST` of GPUs, not the project's or this machine's")
	command.Flags().BoolVar(&asJSON, "json", false, "print the findings as JSON")
	command.RunE = func(command *cobra.Command, _ []string) error {
		findings, err := doctor.Run(command.Context(), gpus)
		if err != nil {
			return err
		}
		healthy := doctor.Healthy(findings)
		if asJSON {
			err = printJSON(command.OutOrStdout(), map[string]any{"version": 1, "ok": healthy, "findings": findings})
		} else {
			printFindings(command.OutOrStdout(), findings)
		}
		if err == nil && !healthy {
			return diag.Exit(1)
		}
		return err
	}
	return command
}

func printFindings(out io.Writer, findings []doctor.Finding) {
	const row = "  %-8s %-14s %s\n"
	indent := "\n" + strings.Repeat(" ", 26)
	for i, f := range findings {
		if i == 0 || f.Area != findings[i-1].Area {
			fmt.Fprintln(out, f.Area)
		}
		fmt.Fprintf(out, row, f.Status, f.Subject, strings.ReplaceAll(f.Detail, "\n", indent))
		if f.Cure != "" {
			fmt.Fprintf(out, row, "", "to mend it:", f.Cure)
		}
	}
}
