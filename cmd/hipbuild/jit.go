package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/jit"
	"github.com/hipbuild/hipbuild/internal/app/tune"
	"github.com/hipbuild/hipbuild/internal/app/variants"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

func newJITCommand() *cobra.Command {
	command := &cobra.Command{Use: "jit", Short: "Find code objects, and compile them on demand"}
	command.AddCommand(newJITGetCommand(), newJITWarmCommand(), newJITPruneCommand())
	return command
}

// variantFlags are the flags of the commands that ask for variants.
type variantFlags struct {
	options      workspace.Options
	gpus         string
	computeUnits int
	codeDir      string
	problem      string
	set          []string
}

func (f *variantFlags) addCommon(command *cobra.Command) {
	flags := command.Flags()
	flags.IntVar(&f.computeUnits, "compute-units", 0, "the GPU has `N` compute units, whatever the catalog says")
	flags.StringVar(&f.options.Profile, "profile", "", "use the profile of this `NAME` (default release)")
	flags.StringArrayVar(&f.options.Set, "option", nil, "set an option of the manifest, as `K=V`")
	flags.StringVar(&f.options.BuildDir, "build-dir", "", "the build's outputs are in `DIR` (default build, beside the manifest)")
	flags.IntVarP(&f.options.Jobs, "jobs", "j", 0, "compile `N` variants at once (default every core)")
}

func (f *variantFlags) addRequest(command *cobra.Command, setUsage string) {
	flags := command.Flags()
	flags.StringVar(&f.gpus, "gpu", "native", "the `GPU` that is to run the code; native is the first that is visible")
	flags.StringVar(&f.problem, "problem", "", "the `NAME` of a problem, under which tuned parameters are kept")
	flags.StringSliceVar(&f.set, "set", nil, setUsage)
}

func (f *variantFlags) addCodeDir(command *cobra.Command) {
	command.Flags().StringVar(&f.codeDir, "code", "",
		"use the code that is built or installed under `DIR`, and no manifest (default $HIPBUILD_CODE_DIR)")
	command.PreRun = func(command *cobra.Command, _ []string) {
		if !command.Flags().Changed("code") {
			f.codeDir = os.Getenv("HIPBUILD_CODE_DIR")
		}
	}
}

func (f *variantFlags) with(command *cobra.Command, use func(*variants.Variants) error) error {
	set, err := tune.ParseParams(f.set)
	if err != nil {
		return diag.Usagef("--set: %v", err)
	}
	f.options.GPUs, f.options.Stderr, f.options.Log = []string{f.gpus}, os.Stderr, newLogger()
	v, err := variants.Open(command.Context(), f.options, f.codeDir, f.computeUnits)
	takesOneGPU := command.Flags().Lookup("gpu") != nil
	if entry := new(gpu.EntryError); takesOneGPU && errors.As(err, &entry) {
		if f.gpus == "native" {
			entry.Hint = "name the GPU, as in --gpu mi210"
		}
		return diag.Usagef("--gpu: %w", entry)
	}
	if err != nil {
		return err
	}
	defer v.Close()
	if takesOneGPU && len(v.Requests) > 1 && f.gpus != "native" {
		return diag.Usagef("--gpu takes one GPU, and %q is %d", f.gpus, len(v.Requests))
	}
	v.Requests[0].Problem, v.Requests[0].Set = f.problem, set
	return use(v)
}

func newJITGetCommand() *cobra.Command {
	var f variantFlags
	var modeText string
	var asJSON bool
	command := &cobra.Command{
		Use:     "get NAME",
		Short:   "Print the path of a code object for a GPU",
		Example: "  hipbuild jit get gemm --gpu mi210 --problem 4096\n  HIPBUILD_JIT=1 hipbuild jit get gemm --gpu a100 --set TILE=48",
		Args:    cobra.ExactArgs(1),
	}
	f.addRequest(command, "give a parameter a value, listed or not, as `K=V`")
	f.addCommon(command)
	f.addCodeDir(command)
	command.Flags().StringVar(&modeText, "mode", "", "`0` prebuilt only, 1 compile what is missing, 2 the JIT library only (default $HIPBUILD_JIT)")
	command.Flags().BoolVar(&asJSON, "json", false, "print the path, the parameters and where it came from as JSON")
	command.RunE = func(command *cobra.Command, args []string) error {
		mode, err := jit.ParseMode(modeText)
		if err != nil {
			return diag.Usagef("--mode is 0, 1 or 2, not %q", modeText)
		}
		return f.with(command, func(v *variants.Variants) error {
			if modeText == "" {
				if mode, err = jit.ParseMode(os.Getenv("HIPBUILD_JIT")); err != nil {
					v.Warn(err.Error())
				}
			}
			code, err := v.Code(command.Context(), args[0], v.Requests[0].Device)
			if err != nil {
				return err
			}
			variant, err := v.Get(command.Context(), code, v.Requests[0], mode)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(command.OutOrStdout(), struct {
					Version int `json:"version"`
					jit.Variant
				}{1, variant})
			}
			_, err = fmt.Fprintln(command.OutOrStdout(), variant.Path)
			return err
		})
	}
	return command
}

func newJITWarmCommand() *cobra.Command {
	var f variantFlags
	var all bool
	command := &cobra.Command{
		Use:     "warm [NAME...]",
		Short:   "Fill the JIT library with the default and tuned variants for this node's GPUs",
		Example: "  hipbuild jit warm --code /opt/solver --all",
	}
	command.Flags().StringVar(&f.gpus, "gpus", "native", "warm it for this `LIST` of GPUs")
	command.Flags().BoolVar(&all, "all", false, "also every combination of the listed values")
	f.addCommon(command)
	f.addCodeDir(command)
	command.RunE = func(command *cobra.Command, names []string) error {
		return f.with(command, func(v *variants.Variants) error {
			warmed, err := v.WarmAll(command.Context(), names, all)
			for _, variant := range warmed {
				fmt.Fprintln(command.OutOrStdout(), variant.Path)
			}
			return err
		})
	}
	return command
}

func newJITPruneCommand() *cobra.Command {
	var maxSize string
	command := &cobra.Command{Use: "prune", Short: "Remove the variants used least recently, down to the size limit", Args: cobra.NoArgs}
	command.Flags().StringVar(&maxSize, "max-size", "", "prune to `SIZE`, such as 100MiB (default $HIPBUILD_JIT_MAX_SIZE, or 1GiB)")
	command.RunE = func(command *cobra.Command, _ []string) error {
		library, err := jit.DefaultLibrary()
		if err != nil {
			return err
		}
		if maxSize != "" {
			if library.MaxSize, err = diag.ParseSize(maxSize); err != nil {
				return diag.Usagef("--max-size: %v", err)
			}
		}
		pruned, err := library.Prune()
		fmt.Fprintf(command.OutOrStdout(), "removed %s (%s); %s holds %s\n",
			english.Plural(pruned.Variants, "variant", ""), diag.FormatSize(pruned.Freed), library.Dir, diag.FormatSize(pruned.Left))
		return err
	}
	return command
}
