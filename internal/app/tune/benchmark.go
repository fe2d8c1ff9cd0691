package tune

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// Benchmark is a project's own command that checks and times one variant. It
// learns of the variant from its environment alone, and prints the time in
// seconds as its last line.
type Benchmark struct {
	Command []string
	Dir     string
	Problem string
	Warmups int
	Repeats int
	Timeout time.Duration // of one run
}

// Time runs the benchmark on a code object, and returns the median of the repeats.
// Any run that fails, a warm-up too, puts the variant out.
func (b Benchmark) Time(ctx context.Context, codeObject string, params Params) (float64, error) {
	env := append(os.Environ(), "HIPBUILD_CODE_OBJECT="+codeObject, "HIPBUILD_PROBLEM="+b.Problem)
	for _, item := range params.Items() {
		env = append(env, "HIPBUILD_PARAM_"+item)
	}
	var times []float64
	for range b.Warmups + b.Repeats {
		seconds, err := b.runOnce(ctx, env)
		if err != nil {
			return 0, err
		}
		times = append(times, seconds)
	}
	return median(times[b.Warmups:]), nil
}

func (b Benchmark) runOnce(ctx context.Context, env []string) (float64, error) {
	limited, cancel := context.WithTimeout(ctx, b.Timeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	outcome, err := process.Run(limited, process.Command{Args: b.Command, Dir: b.Dir, Env: env, Stdout: &stdout, Stderr: &stderr})
	switch {
	case errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil:
		return 0, fmt.Errorf("timed out after %v", b.Timeout)
	case err != nil:
		return 0, err
	case outcome.ExitCode != 0:
		return 0, fmt.Errorf("failed with status %d: %s", outcome.ExitCode, lastLine(stdout.String()+"\n"+stderr.String()))
	}
	last := lastLine(stdout.String())
	seconds, err := strconv.ParseFloat(last, 64)
	if err != nil || !(seconds > 0) || math.IsInf(seconds, 0) {
		return 0, fmt.Errorf("the last line of its output must be the time in seconds, not %q", last)
	}
	return seconds, nil
}

func lastLine(text string) string {
	text = strings.TrimSpace(text)
	return strings.TrimSpace(text[strings.LastIndexByte(text, '\n')+1:])
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
