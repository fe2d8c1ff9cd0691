package main

import (
	"cmp"
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/app/builder"
	"github.com/hipbuild/hipbuild/internal/app/cmakebuild"
	"github.com/hipbuild/hipbuild/internal/app/suite"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

func newBuildCommand() *cobra.Command {
	var options workspace.Options
	var asJSON bool
	command := &cobra.Command{
		Use:     "build [TARGET...]",
		Short:   "Build the project, or the targets named",
		Example: "  hipbuild build --gpus mi210,a100\n  hipbuild build --profile debug solver",
	}
	addBuildFlags(command, &options)
	command.Flags().BoolVar(&asJSON, "json", false, "print the actions and outputs as JSON")
	command.RunE = func(command *cobra.Command, targets []string) error {
		options.Reasons = asJSON
		var report *builder.Report
		err := withWorkspace(command, options, func(w *workspace.Workspace) (err error) {
			report, err = builderFor(w).Build(command.Context(), targets)
			return err
		})
		if !asJSON {
			return err
		}
		if report == nil {
			report = builder.FailedReport(err)
		}
		return cmp.Or(err, printJSON(command.OutOrStdout(), report))
	}
	return command
}

// addProjectFlags adds the flags that choose what is built, and where.
func addProjectFlags(command *cobra.Command, options *workspace.Options) {
	flags := command.Flags()
	flags.StringArrayVar(&options.GPUs, "gpus", nil, "build for this `LIST` of GPUs, such as mi210,a100")
	flags.StringVar(&options.Profile, "profile", "", "build with the profile of this `NAME` (default release)")
	flags.StringArrayVar(&options.Set, "option", nil, "set an option of the manifest, as `K=V`")
	flags.StringVar(&options.BuildDir, "build-dir", "", "put outputs in `DIR` (default build, beside the manifest)")
}

// addBuildFlags adds the flags of every command that builds.
func addBuildFlags(command *cobra.Command, options *workspace.Options) {
	addProjectFlags(command, options)
	flags := command.Flags()
	flags.IntVarP(&options.Jobs, "jobs", "j", 0, "run `N` actions at once (default make's jobserver, or every core)")
	flags.BoolVarP(&options.KeepGoing, "keep-going", "k", false, "after a failure, build all that does not depend on it")
	flags.BoolVarP(&options.Display.Verbose, "verbose", "v", false, "show each command")
	flags.BoolVarP(&options.Display.Quiet, "quiet", "q", false, "show only warnings and errors")
	flags.BoolVar(&options.Display.Explain, "explain", false, "say why each action runs")
	addAuditFlag(command, &options.Audit)
	flags.BoolVar(&options.Stock, "stock", false, "run each compiler's driver whole, without splitting its jobs")
	flags.BoolVar(&options.Slurm, "slurm", false, "run the heavy actions on the nodes of a Slurm job")
	flags.StringVar(&options.TraceFile, "trace", "", "write a Chrome trace to `FILE`")
	flags.StringVar(&options.ReportFile, "report", "", "write an HTML report to `FILE`")
}

func addAuditFlag(command *cobra.Command, audit *bool) {
	command.Flags().BoolVar(audit, "audit", os.Getenv(runner.AuditVariable) == "1", "run every hit and shortcut again the plain way, and fail on a difference")
}

func withWorkspace(command *cobra.Command, options workspace.Options, use func(*workspace.Workspace) error) error {
	options.Stderr, options.Log = os.Stderr, newLogger()
	w, err := workspace.Open(command.Context(), options)
	if err != nil {
		return err
	}
	defer w.Close()
	return use(w)
}

// projectBuilder builds a manifest of targets, or a CMake project.
type projectBuilder interface {
	Build(ctx context.Context, targets []string) (*builder.Report, error)
	BuildProgram(ctx context.Context, named []string) (string, error)
	BuildTests(ctx context.Context, named, args []string) ([]suite.Test, error)
}

func builderFor(w *workspace.Workspace) projectBuilder {
	if w.Project.CMake != nil {
		return cmakebuild.Builder{Workspace: w}
	}
	return builder.Builder{Workspace: w}
}
