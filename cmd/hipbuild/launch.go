package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hipbuild/hipbuild/internal/app/cacheconfig"
	"github.com/hipbuild/hipbuild/internal/app/launch"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

func newLaunchCommand() *cobra.Command {
	var options launch.Options
	var printPath bool
	command := &cobra.Command{
		Use:   "launch [flags] COMPILER [ARG...]",
		Short: "Run a compile or link per arch, in parallel and cached, in the manner of ccache",
		Example: `  make CXX="hipbuild launch hipcc"
  PATH="$(hipbuild launch --print-path):$PATH" make`,
		Args: func(command *cobra.Command, args []string) error {
			if printPath {
				return cobra.ExactArgs(0)(command, args)
			}
			return cobra.MinimumNArgs(1)(command, args)
		},
		RunE: func(command *cobra.Command, args []string) (err error) {
			if printPath {
				dir, err := launch.NamesFolder()
				if err == nil {
					_, err = fmt.Fprintln(command.OutOrStdout(), dir)
				}
				return err
			}
			options.Cache, err = cacheconfig.ForLauncher(".")
			if errors.Is(err, cacheconfig.ErrKeysUnknown) {
				return become(args)
			} else if err != nil {
				return err
			}
			if options.BaseDir != "" && !filepath.IsAbs(options.BaseDir) {
				return diag.Usagef("the base folder must be an absolute path, not %q", options.BaseDir)
			}
			options.Stderr, options.Log = os.Stderr, newLogger()
			instead, err := launch.Run(command.Context(), args, options)
			if instead == nil {
				return err
			}
			return become(instead)
		},
	}
	flags := command.Flags()
	flags.SetInterspersed(false)
	flags.StringVar(&options.BaseDir, "base-dir", os.Getenv(launch.BaseDirVariable), "make paths below `DIR` relative, so that checkouts share results")
	flags.BoolVar(&options.Explain, "explain", os.Getenv(launch.ExplainVariable) == "1", "say why each action runs, or why the command is not cached")
	addAuditFlag(command, &options.Audit)
	flags.BoolVar(&printPath, "print-path", false, "print a folder of compilers' names that launch, to put first on PATH")
	return command
}

// executeAs runs hipbuild as the compiler whose name it was called by.
func executeAs(name string, args []string) int {
	compiler, err := launch.Behind(name)
	if err != nil {
		fmt.Fprintln(os.Stderr, "hipbuild:", err)
		return notFound
	}
	return execute(append([]string{"launch", compiler}, args...))
}

// The statuses that a shell gives.
const cannotRun, notFound = 126, 127

// become replaces this process, so that streams, signals and status are the program's own.
// It returns only on failure, with the status that a shell would give.
func become(args []string) error {
	path, err := exec.LookPath(args[0])
	if err == nil || errors.Is(err, exec.ErrDot) {
		err = syscall.Exec(path, args, os.Environ())
	}
	if errors.Is(err, syscall.ENOEXEC) { // a script with no "#!"
		err = syscall.Exec("/bin/sh", append([]string{"sh", path}, args[1:]...), os.Environ())
	}
	if lookup := new(exec.Error); errors.As(err, &lookup) {
		err = lookup.Err
	}
	fmt.Fprintf(os.Stderr, "hipbuild: cannot run %s: %v\n", args[0], err)
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, os.ErrNotExist) {
		return diag.Exit(notFound)
	}
	return diag.Exit(cannotRun)
}
