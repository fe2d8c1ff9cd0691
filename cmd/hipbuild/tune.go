package main

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/app/tune"
	"github.com/hipbuild/hipbuild/internal/app/variants"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

func newTuneCommand() *cobra.Command {
	var f variantFlags
	var benchmark tune.Benchmark
	command := &cobra.Command{
		Use:     "tune NAME --problem P",
		Short:   "Time a code object's variants on a GPU, and record the fastest",
		Example: "  hipbuild tune gemm --problem 4096",
		Args:    cobra.ExactArgs(1),
	}
	f.addRequest(command, "try only this value of a parameter, as `K=V`")
	f.addCommon(command)
	flags := command.Flags()
	flags.IntVar(&benchmark.Warmups, "warmups", 1, "run the benchmark `N` times first, and ignore those times")
	flags.IntVar(&benchmark.Repeats, "repeats", 5, "take the median of `N` runs")
	flags.DurationVar(&benchmark.Timeout, "timeout", 5*time.Minute, "a variant is out when one run takes this `DURATION`")
	command.RunE = func(command *cobra.Command, args []string) error {
		switch {
		case f.problem == "":
			return diag.Usagef("name the problem to tune for with --problem")
		case benchmark.Warmups < 0 || benchmark.Repeats < 1 || benchmark.Timeout <= 0:
			return diag.Usagef("--repeats and --timeout must be positive, and --warmups not negative")
		}
		return f.with(command, func(v *variants.Variants) error {
			result, err := v.Tune(command.Context(), args[0], v.Requests[0], benchmark)
			if result != nil {
				printTrials(command.OutOrStdout(), result.Trials)
			}
			if err == nil {
				w := result.Winner
				fmt.Fprintf(command.OutOrStdout(), "fastest for %q on %s: %s, recorded in %s\n", w.Problem, v.Requests[0].Device, w.Params, result.File)
			}
			return err
		})
	}
	return command
}

func printTrials(out io.Writer, trials []variants.Trial) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, trial := range trials {
		if trial.Err != nil {
			reason, _, _ := strings.Cut(trial.Err.Error(), "\n")
			fmt.Fprintf(table, "%s\tout: %s\n", trial.Params, reason)
		} else {
			fmt.Fprintf(table, "%s\t%.4g s\n", trial.Params, trial.Seconds)
		}
	}
	_ = table.Flush()
}
