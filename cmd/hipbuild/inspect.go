package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/show/inspect"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

func newInspectCommand() *cobra.Command {
	var options inspect.Options
	var space, diff bool
	command := &cobra.Command{
		Use:   "inspect FILE...",
		Short: "List the device code in programs, libraries, archives, objects or folders",
		Example: "  hipbuild inspect librocblas.so --arch mi210 --sort spills --top 10\n" +
			"  hipbuild inspect --space /opt/md\n  hipbuild inspect --diff old/md new/md",
		Args: cobra.MinimumNArgs(1),
	}
	flags := command.Flags()
	flags.BoolVar(&options.JSON, "json", false, "print JSON, with every module and image")
	flags.BoolVar(&options.Summary, "summary", false, "leave out the kernels")
	flags.BoolVar(&options.Kernels, "kernels", false, "list the kernels however many there are")
	flags.BoolVar(&options.Mangled, "mangled", false, "show kernels by their symbol names")
	flags.StringArrayVar(&options.Archs, "arch", nil, "only the code for this `LIST` of archs or products")
	flags.StringVar(&options.Name, "name", "", "only kernels whose name, as shown, matches `REGEXP`")
	flags.BoolVar(&options.Spills, "spills", false, "only kernels that spill registers")
	flags.StringVar(&options.Sort, "sort", "", "sort kernels by `KEY`: "+strings.Join(inspect.SortKeys(), ", "))
	flags.IntVar(&options.Top, "top", 0, "show only the first `N` kernels")
	flags.BoolVar(&space, "space", false, "show what takes the space, by target and by kernel")
	flags.BoolVar(&diff, "diff", false, "show the kernels that differ between two files, and exit 1 if any does")
	flags.BoolVar(&options.Worse, "worse", false, "with --diff, only kernels of which a figure grew, or the one given to --sort")
	command.MarkFlagsMutuallyExclusive("summary", "kernels")
	command.MarkFlagsMutuallyExclusive("space", "diff")
	command.MarkFlagsMutuallyExclusive("space", "sort")
	command.RunE = func(command *cobra.Command, paths []string) error {
		ctx, out := command.Context(), command.OutOrStdout()
		switch {
		case diff && len(paths) != 2:
			return diag.Usagef("--diff takes two files or folders, OLD and NEW")
		case diff:
			return inspect.Diff(ctx, out, paths[0], paths[1], options)
		case options.Worse:
			return diag.Usagef("--worse goes with --diff")
		case space:
			return inspect.Space(ctx, out, paths, options)
		}
		return inspect.List(ctx, out, paths, options)
	}
	return command
}
