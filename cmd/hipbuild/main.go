// Hipbuild builds HIP programs for AMD and NVIDIA GPUs.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/app/launch"
	"github.com/hipbuild/hipbuild/internal/engine/slurm"
	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

// commandsFor leaves out the others where a build tool starts a launcher for each of its sources.
func commandsFor(args []string) []func() *cobra.Command {
	if len(args) > 0 && args[0] == "launch" {
		return []func() *cobra.Command{newLaunchCommand}
	}
	return []func() *cobra.Command{
		newBuildCommand, newCacheCommand, newSnapshotsCommand, newCleanCommand, newCMakeCommand, newNVCCForCXXCommand, newDoctorCommand, newExportCommand,
		newInitCommand, newInspectCommand, newInstallCommand, newJITCommand, newLaunchCommand, newLowerCommand, newManCommand,
		newPlanCommand, newProbeCommand, newRunCommand, newSchemaCommand, newSlurmCommand, newTestCommand, newTuneCommand,
		newVerifyCommand,
		slurmRole(slurm.WorkCommand, slurm.Work), slurmRole(slurm.HoldCommand, slurm.Hold), newTurnCommand,
	}
}

func main() {
	launch.LeavePath()
	if name := filepath.Base(os.Args[0]); launch.IsCompilerName(name) {
		os.Exit(executeAs(name, os.Args[1:]))
	}
	os.Exit(execute(os.Args[1:]))
}

// execute runs one command line and returns its exit status.
func execute(args []string) int {
	ctx := cancelOnSignal()
	defer snapshot.Adopt()()
	root := newRootCommand(args...)
	root.SetArgs(args)
	accepted := false
	noteAcceptance(root, &accepted)
	command, err := root.ExecuteContextC(ctx)

	var caught interrupted
	switch {
	case err == nil:
	case errors.As(err, new(diag.Exit)):
	case errors.As(context.Cause(ctx), &caught):
		fmt.Fprintln(os.Stderr, "hipbuild: interrupted")
		return 128 + int(caught)
	case !accepted:
		command = cmp.Or(command, root)
		fmt.Fprintf(os.Stderr, "hipbuild: %v\nSee '%s --help'.\n", explainBadFlag(command, err), command.CommandPath())
		return 2
	case errors.As(err, new(positioned)):
		fmt.Fprintln(os.Stderr, err)
	default:
		fmt.Fprintln(os.Stderr, "hipbuild:", err)
	}
	return diag.Status(err)
}

// positioned is an error whose text starts with file and line, which editors
// find only at the start of a line.
type positioned interface {
	error
	Positioned()
}

func newRootCommand(args ...string) *cobra.Command {
	root := &cobra.Command{
		Use:           "hipbuild",
		Short:         "Build HIP programs for AMD and NVIDIA GPUs",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		// So that -C may precede a command that parses no flags itself.
		TraverseChildren: true,
	}
	// Cobra's own would take -v, and "hipbuild -v build" would succeed without building.
	root.Flags().Bool("version", false, "print the version and commit")
	directory := root.PersistentFlags().StringP("directory", "C", "", "change to `DIR` first")
	root.PersistentPreRunE = func(*cobra.Command, []string) error {
		if *directory == "" {
			return nil
		}
		if err := os.Chdir(*directory); err != nil {
			return err
		}
		dir, err := os.Getwd()
		if err != nil {
			return err
		}
		return os.Setenv("PWD", dir) // for the programs that run and test start
	}
	for _, command := range commandsFor(args) {
		root.AddCommand(command())
	}
	root.SetHelpCommand(newHelpCommand())
	root.InitDefaultCompletionCmd()
	explainBadUsage(root)
	return root
}

// noteAcceptance sets accepted once a command's own work starts. Any error
// before that comes from the command line, and is bad usage.
func noteAcceptance(command *cobra.Command, accepted *bool) {
	if run := command.RunE; run != nil {
		command.RunE = func(c *cobra.Command, args []string) error {
			*accepted = true
			return run(c, args)
		}
	}
	for _, child := range command.Commands() {
		noteAcceptance(child, accepted)
	}
}

type interrupted syscall.Signal

func (i interrupted) Error() string { return syscall.Signal(i).String() }

// Is lets the cause pass for the cancellation that it brings about.
func (interrupted) Is(target error) bool { return target == context.Canceled }

// cancelOnSignal returns a context that the first signal ends. A second signal kills the process.
func cancelOnSignal() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(s) { // as under nohup
			signal.Notify(signals, s)
		}
	}
	go func() {
		caught, _ := (<-signals).(syscall.Signal)
		signal.Stop(signals)
		cancel(interrupted(caught))
		exitSoon(interrupted(caught))
	}()
	return ctx
}
