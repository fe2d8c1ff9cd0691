package main

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/inventory"
)

func newProbeCommand() *cobra.Command {
	var options inventory.Options
	var asJSON, catalog bool
	command := &cobra.Command{
		Use:     "probe",
		Short:   "Show the GPUs and toolchains of this machine, or a cluster's GPUs",
		Example: "  hipbuild probe --slurm\n  ssh node7 rocminfo | hipbuild probe --from - --json",
		Args:    cobra.NoArgs,
	}
	flags := command.Flags()
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	flags.StringVar(&options.From, "from", "", "read saved output of rocminfo, amd-smi, rocm-smi, amdgpu-arch, nvidia-smi, scontrol or probe --json from `FILE` (- is stdin)")
	flags.BoolVar(&options.Slurm, "slurm", false, "list the types of GPU that Slurm's nodes declare")
	flags.BoolVar(&catalog, "catalog", false, "list the products that can be named")
	command.MarkFlagsMutuallyExclusive("from", "slurm", "catalog")
	command.MarkFlagsMutuallyExclusive("json", "catalog")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if catalog {
			return printCatalog(command.OutOrStdout())
		}
		options.Stdin = os.Stdin
		found, err := inventory.Take(command.Context(), options)
		if err != nil {
			return err
		}
		for _, warning := range found.Warnings {
			fmt.Fprintln(os.Stderr, "warning:", warning)
		}
		if asJSON {
			return printJSON(command.OutOrStdout(), found)
		}
		return printInventory(command.OutOrStdout(), found)
	}
	return command
}

func printInventory(out io.Writer, found *inventory.Inventory) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if len(found.GPUs) == 0 {
		fmt.Fprintln(table, "No GPU found. To build without one, name the GPUs: --gpus mi210,a100")
	} else {
		fmt.Fprintln(table, "GPU\tTARGET\tCOMPUTE UNITS\tCHIPLETS")
	}
	for _, g := range found.GPUs {
		var remarks []string
		if g.PhysicalArch != "" {
			remarks = append(remarks, "really "+g.PhysicalArch)
		}
		if g.Integrated {
			remarks = append(remarks, "integrated")
		}
		if len(g.Nodes) > 0 {
			remarks = append(remarks, figure(g.Count)+" on "+english.Plural(len(g.Nodes), "node", ""))
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", g.Name, g.TargetID, figure(g.ComputeUnits), figure(g.Chiplets), strings.Join(remarks, ", "))
	}
	for _, note := range found.Notes {
		fmt.Fprintln(table, "note:", note)
	}
	fmt.Fprintln(table)
	for _, vendor := range []gpu.Vendor{gpu.AMD, gpu.NVIDIA} {
		if t := found.Toolchains[vendor]; t.Compiler != "" {
			fmt.Fprintf(table, "%s\t%s %s, HIP %s\n", vendor, t.Compiler, t.Version, cmp.Or(t.HIPVersion, "not installed"))
		} else {
			fmt.Fprintf(table, "%s\tno toolchain; see `hipbuild doctor`\n", vendor)
		}
	}
	return table.Flush()
}

func printCatalog(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tPRODUCT\tTARGET\tCOMPUTE UNITS\tCHIPLETS")
	for _, p := range gpu.Catalog() {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", p.ID, p.Name, p.TargetID, figure(p.ComputeUnits), figure(p.Chiplets))
	}
	return table.Flush()
}

func figure(n int) string {
	if n == 0 {
		return "?"
	}
	return strconv.Itoa(n)
}
