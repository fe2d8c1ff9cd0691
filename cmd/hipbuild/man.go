package main

import (
	"io"

	"github.com/spf13/cobra"
)

const manDescription = `hipbuild reads hipbuild.toml in the current folder or one above it, and builds
the project's HIP, C++ and C sources for every GPU named, in parallel and through
a cache. Each binary is checked to load on those GPUs. No GPU is needed to build.
The manual and an example are in share/doc/hipbuild under the install prefix.`

func newManCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "man",
		Short:  "Print the manual page, in roff",
		Hidden: true, // it serves packagers
		Args:   cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			_, err := io.WriteString(command.OutOrStdout(), renderManPage(command.Root(), manDescription, manSections()...))
			return err
		},
	}
}

func manSections() []manSection {
	return []manSection{
		{Title: "EXIT STATUS", Terms: [][2]string{
			{"0", "Done."}, {"1", "The build or check failed."}, {"2", "Bad usage or a bad manifest."},
		}},
		{Title: "ENVIRONMENT", Terms: [][2]string{
			{"HIPBUILD_GPUS", "The GPUs to build for, unless --gpus names them."},
			{"HIPBUILD_CACHE_DIR", "The folder of the cache."},
			{"HIPBUILD_REMOTE_CACHE", "A cache to share with other machines."},
			{"HIPBUILD_SNAPSHOT_MEMORY, HIPBUILD_SNAPSHOT_IDLE", "How much memory paused compilers may take, and how long they stay."},
			{"HIPBUILD_LOG", "The level of the log on standard error, such as debug."},
			{"ROCM_PATH, HIP_PATH, CUDA_PATH", "The ROCm and CUDA to build with."},
			{"CPPFLAGS, CFLAGS, CXXFLAGS, HIPFLAGS, LDFLAGS", "Flags added to the project's."},
			{"NO_COLOR", "Turns colour off."},
		}},
		{Title: "FILES", Terms: [][2]string{
			{"hipbuild.toml", "The project's manifest."},
			{"build/PROFILE/bin/NAME", "The program to run."},
			{"~/.local/share/hipbuild", "Toolchains from conda-forge, and headers that hipbuild writes for HIP 5."},
		}},
	}
}
