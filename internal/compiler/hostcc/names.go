package hostcc

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/shlex"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// AnyFolder stands for a private folder in a question to a compiler.
const AnyFolder = "/HIPBUILD_WORK"

// IgnoresNames is true of ROCm's and MPI's wrappers, which look at a file's extension only.
func IgnoresNames(wrapper string) bool {
	name := strings.TrimSuffix(strings.TrimSuffix(filepath.Base(wrapper), ".mpich"), ".openmpi") // as Debian names them
	return slices.Contains([]string{"hipcc", "amdclang", "amdclang++", "mpicc", "mpicxx", "mpic++", "mpiCC"}, name)
}

// JobQuestion is a command that prints its jobs and runs none, with the names in it that may be replaced.
type JobQuestion struct{ Command, Names []string }

var errNotLasting = errors.New("the answer may not last")

// CheckSameJobs refuses a wrapper whose jobs for the user's file names are not those for ours.
func CheckSameJobs(ctx context.Context, r *runner.Runner, typed, ours JobQuestion) error {
	var same bool
	key := slices.Concat([]string{"same jobs", r.Root()}, typed.Command, ours.Command)
	remembered, err := files.Remember(r.Files(), key, func(v *files.View) (_ bool, unfit error) {
		v.EnvironmentDigest() // a wrapper may read any variable
		var answers [2][]string
		for i, q := range []JobQuestion{typed, ours} {
			var text bytes.Buffer
			outcome, err := v.Run(ctx, process.Command{
				Args: q.Command, Dir: r.Root(), Env: append(os.Environ(), "PWD="+r.Root()), Stdout: &text, Stderr: &text,
			})
			if err != nil || outcome.ExitCode != 0 {
				return false, errNotLasting
			} else if outcome.Seen.Incomplete != "" {
				unfit = errNotLasting
			}
			answers[i] = wordsBesidesNames(text.String(), q.Names)
		}
		same = slices.Equal(answers[0], answers[1])
		return same, unfit
	})
	if same || err == nil && remembered || ctx.Err() != nil {
		return ctx.Err()
	}
	return cmdline.CannotSplit(cmdline.WrapperReadsNames, filepath.Base(typed.Command[0]))
}

// namingFlags take a value that GCC, clang or nvcc makes of the source's or the output's name.
var namingFlags = strings.Fields(`-o -dumpdir -dumpbase -dumpbase-ext --orig_src_file_name --orig_src_path_name --include_file_name --stub_file_name`)

// wordsBesidesNames leaves out of a job list what the driver itself takes from names, and its temporary files.
func wordsBesidesNames(jobs string, names []string) (kept []string) {
	for line := range strings.Lines(jobs) {
		line = strings.TrimPrefix(strings.TrimPrefix(line, "#$ "), "COLLECT_GCC_OPTIONS=")
		words, err := shlex.Split(line)
		if err != nil {
			words = []string{line}
		}
		for i := 0; i < len(words); i++ {
			switch flag, value, _ := strings.Cut(words[i], "="); {
			case slices.Contains(namingFlags, words[i]):
				i++
			case slices.Contains(names, words[i]), slices.Contains(names, value) && (flag == "-output" || flag == "--create"):
			case flag == "-cuid", strings.HasPrefix(value, "dwo_dir="):
			case strings.Contains(words[i], AnyFolder+"/"), strings.Contains(words[i], files.RunFolderPrefix):
			default:
				kept = append(kept, words[i])
			}
		}
	}
	return kept
}
