package main

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/app/suite"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/owned"
)

func newTestCommand() *cobra.Command {
	var options workspace.Options
	var asJSON bool
	var junitFile string
	var timeout time.Duration
	command := &cobra.Command{
		Use:     "test [TARGET...] [-- ARG...]",
		Short:   "Build the tests and run them",
		Example: "  hipbuild test --timeout 5m --junit results.xml",
	}
	addBuildFlags(command, &options)
	command.Flags().BoolVar(&asJSON, "json", false, "print the results as JSON")
	command.Flags().StringVar(&junitFile, "junit", "", "write the results to `FILE` as JUnit XML")
	command.Flags().DurationVar(&timeout, "timeout", 0, "fail a test that runs longer than `TIME`, such as 90s")
	command.RunE = func(command *cobra.Command, args []string) error {
		targets, testArgs := splitAtDash(command, args)
		var project string
		var tests []suite.Test
		err := withWorkspace(command, options, func(w *workspace.Workspace) (err error) {
			project = w.Project.Name
			tests, err = builderFor(w).BuildTests(command.Context(), targets, testArgs)
			return err
		})
		text := command.OutOrStdout()
		if asJSON {
			text = command.ErrOrStderr()
		}
		report := suite.NewReport(project, err)
		// One at a time: tests share the GPU and its memory.
		for _, test := range tests {
			result, err := suite.Run(command.Context(), test, timeout)
			if err != nil {
				return err
			}
			report.Add(result)
			printTestResult(text, result, options.Display.Verbose)
		}
		if err == nil {
			fmt.Fprintf(text, "%d passed, %d failed, %d skipped\n", report.Passed, report.Failed, report.Skipped)
		}
		if junitFile != "" {
			err = cmp.Or(err, writeJUnit(junitFile, report))
		}
		if asJSON {
			err = cmp.Or(err, printJSON(command.OutOrStdout(), report))
		}
		if err == nil && !report.OK {
			return diag.Exit(1)
		}
		return err
	}
	return command
}

func printTestResult(out io.Writer, result suite.Result, verbose bool) {
	fmt.Fprintf(out, "%-7s %s (%.2f s)", result.Status, result.Name, result.Seconds)
	if result.Reason != "" {
		fmt.Fprint(out, ": ", result.Reason)
	}
	fmt.Fprintln(out)
	if verbose || result.Status == suite.Failed {
		for line := range strings.Lines(result.Output) {
			fmt.Fprintln(out, "   ", strings.TrimSuffix(line, "\n"))
		}
	}
}

func writeJUnit(path string, report *suite.Report) error {
	content, err := report.JUnit()
	if err != nil {
		return err
	}
	return owned.WriteReport(path, content, "<testsuites>\n  <testsuite name=")
}
