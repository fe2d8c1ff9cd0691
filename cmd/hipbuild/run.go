package main

import (
	"fmt"
	"os"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

func newRunCommand() *cobra.Command {
	var options workspace.Options
	command := &cobra.Command{
		Use:     "run [TARGET] [-- ARG...]",
		Short:   "Build a program and run it",
		Example: "  hipbuild run\n  hipbuild run solver -- --steps 100",
	}
	addBuildFlags(command, &options)
	command.RunE = func(command *cobra.Command, args []string) error {
		targets, programArgs := splitAtDash(command, args)
		if len(targets) > 1 {
			return diag.Usagef("run takes one target; put -- before the program's arguments")
		}
		var program string
		err := withWorkspace(command, options, func(w *workspace.Workspace) (err error) {
			program, err = builderFor(w).BuildProgram(command.Context(), targets)
			return err
		})
		if err != nil {
			return err
		}
		// The program takes this process over, with its terminal, signals and exit status.
		err = syscall.Exec(program, append([]string{program}, programArgs...), os.Environ())
		return fmt.Errorf("cannot run %s: %w", program, err)
	}
	return command
}

func splitAtDash(command *cobra.Command, args []string) (before, after []string) {
	if dash := command.ArgsLenAtDash(); dash >= 0 {
		return args[:dash], args[dash:]
	}
	return args, nil
}
