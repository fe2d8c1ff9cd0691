package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/app/builder"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/show/ui"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

func newPlanCommand() *cobra.Command {
	options := workspace.Options{Display: ui.Options{Quiet: true}}
	var format string
	var asJSON, asDot, verbose bool
	command := &cobra.Command{
		Use:     "plan [TARGET...]",
		Short:   "Show what each GPU will get and the actions of a build, without compiling",
		Example: "  hipbuild plan --gpus mi210,a100\n  hipbuild plan --dot | dot -Tsvg > plan.svg",
	}
	addProjectFlags(command, &options)
	flags := command.Flags()
	flags.StringVar(&format, "format", "text", "print as `FORMAT`: text, json or dot")
	flags.BoolVar(&asJSON, "json", false, "short for --format json")
	flags.BoolVar(&asDot, "dot", false, "short for --format dot")
	flags.BoolVarP(&verbose, "verbose", "v", false, "show each action's commands")
	flags.BoolVar(&options.Stock, "stock", false, "plan as build --stock does")
	command.MarkFlagsMutuallyExclusive("format", "json", "dot")
	command.RunE = func(command *cobra.Command, targets []string) error {
		if !slices.Contains([]string{"text", "json", "dot"}, format) {
			return diag.Usagef("unknown format %q; the formats are text, json and dot", format)
		}
		return withWorkspace(command, options, func(w *workspace.Workspace) error {
			graph, err := builder.Builder{Workspace: w}.Graph(command.Context(), targets)
			switch out := command.OutOrStdout(); {
			case err != nil:
				return err
			case asJSON || format == "json":
				return printJSON(out, graph)
			case asDot || format == "dot":
				return printPlanDot(out, graph)
			default:
				return printPlanText(out, graph, verbose)
			}
		})
	}
	return command
}

func printPlanText(out io.Writer, graph *builder.Graph, verbose bool) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s, profile %s\n\nGPUs\n", graph.Project, graph.Profile)
	for _, coverage := range graph.GPUs {
		fmt.Fprintf(table, "  %s\n", coverage)
	}
	fmt.Fprint(table, "\nActions\n")
	for _, action := range graph.Actions {
		var after []string
		for _, dep := range action.Deps {
			after = append(after, strconv.Itoa(dep))
		}
		subject := action.Subject
		if step := ui.Step(runner.Label{Kind: action.Kind, Step: action.Step}); step != "" {
			subject += " (" + step + ")"
		}
		if len(after) > 0 {
			subject += ", after " + strings.Join(after, " ")
		}
		fmt.Fprintf(table, "  %d\t%s\t%s\t%s\t%s\t%s\n", action.ID, action.Kind, action.Vendor, action.Arch, action.Target, subject)
		for _, args := range action.Commands {
			if verbose {
				fmt.Fprintf(table, "      %s\n", ui.Quote(args))
			}
		}
	}
	fmt.Fprint(table, "\nOutputs\n")
	for _, output := range graph.Outputs {
		fmt.Fprintf(table, "  %s\n", output.Path)
	}
	return table.Flush()
}

func printPlanDot(out io.Writer, graph *builder.Graph) error {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "&", "&amp;").Replace
	var text strings.Builder
	fmt.Fprintf(&text, "digraph \"%s\" {\n  rankdir=LR;\n  node [shape=box];\n", escape(graph.Project))
	for _, action := range graph.Actions {
		what := strings.Join(strings.Fields(strings.Join([]string{string(action.Kind), action.Vendor, action.Arch, action.Step}, " ")), " ")
		fmt.Fprintf(&text, "  a%d [label=\"%s\"];\n", action.ID, escape(what+"\n"+action.Subject))
		for _, dep := range action.Deps {
			fmt.Fprintf(&text, "  a%d -> a%d;\n", dep, action.ID)
		}
	}
	_, err := fmt.Fprintln(out, text.String()+"}")
	return err
}
