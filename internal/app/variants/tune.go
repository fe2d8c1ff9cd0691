package variants

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/jit"
	"github.com/hipbuild/hipbuild/internal/app/tune"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/manifest"
)

// Trial is one variant of a tuning run. It is out if Err is set.
type Trial struct {
	Params  tune.Params
	Seconds float64
	Err     error
}

// Tuning is the outcome of a tuning run.
type Tuning struct {
	Trials []Trial
	Winner tune.Winner
	File   string // where the winner is recorded, relative to the project if it lies there
}

// Tune compiles a target's variants in parallel, times them one after another
// with its benchmark, and records the fastest. request.Set fixes parameters.
// The trials are returned even if none passed.
func (v *Variants) Tune(ctx context.Context, name string, request jit.Request, benchmark tune.Benchmark) (*Tuning, error) {
	w, device := v.Workspace, request.Device
	if err := tune.CheckProblem(request.Problem); err != nil {
		return nil, diag.Usage(err)
	}
	if device.ComputeUnits == 0 {
		return nil, diag.Usagef("the compute units of %s are not known; give them with --compute-units", device)
	}
	code, err := v.Code(ctx, name, device)
	if err != nil {
		return nil, err
	}
	target := w.Project.Target(name)
	choices, err := code.Combinations(request.Set)
	if err != nil {
		return nil, err
	}
	path := tune.FileOf(w.Project, target)
	benchmark.Dir, benchmark.Problem = w.Project.Dir, request.Problem
	if benchmark.Command, err = benchmarkCommand(ctx, w, target, device); err != nil {
		return nil, err
	}

	result := &Tuning{File: w.Shorten(path)}
	_, errs := v.ObtainAll(ctx, code, request, choices)
	for i, params := range choices {
		trial := Trial{Params: params, Err: errs[i]}
		var variant jit.Variant
		if trial.Err == nil {
			// Asked for again, since a long run may outlast its place in the library.
			variant, trial.Err = v.Obtain(ctx, code, request, params)
		}
		if trial.Err == nil {
			fmt.Fprintf(w.Options.Stderr, "[%d/%d] timing %s\n", i+1, len(choices), params)
			trial.Seconds, trial.Err = benchmark.Time(ctx, variant.Path, params)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		result.Trials = append(result.Trials, trial)
		if trial.Err == nil && (result.Winner.Params == nil || trial.Seconds < result.Winner.Seconds) {
			result.Winner = tune.Winner{
				Problem: request.Problem, Arch: device.Arch, ComputeUnits: device.ComputeUnits, Chiplets: device.Chiplets,
				Params: params, Seconds: trial.Seconds, GPU: device.Name,
			}
		}
	}
	if result.Winner.Params == nil {
		return result, fmt.Errorf("no variant of %s passed, so %s is unchanged", name, result.File)
	}
	return result, tune.Record(path, result.Winner)
}

var programReference = lazyregexp.New(`\$\{target:([^}]*)\}`)

// benchmarkCommand builds the programs that a benchmark names, for the device alone.
func benchmarkCommand(ctx context.Context, w *workspace.Workspace, target *manifest.Target, device gpu.Device) ([]string, error) {
	if len(target.Benchmark) == 0 {
		return nil, target.At.Errorf(`add one, as in benchmark = ["${target:bench}"]`, "target %q has no benchmark to tune with", target.Name)
	}
	var programs []string
	for _, match := range programReference.FindAllStringSubmatch(strings.Join(target.Benchmark, "\x00"), -1) {
		if t := w.Project.Target(match[1]); t == nil || t.Kind != manifest.Executable {
			return nil, target.At.Key("benchmark").Errorf("", "%q is not an executable of this project", match[1])
		}
		programs = append(programs, match[1])
	}
	var replacements []string
	if len(programs) > 0 {
		release, err := w.Lock(ctx) // makes the build folder as a build would
		if err != nil {
			return nil, err
		}
		release()
		report, err := aside(w, device).Build(ctx, programs)
		if err != nil {
			return nil, err
		}
		for _, name := range programs {
			replacements = append(replacements, "${target:"+name+"}", report.Program(name))
		}
	}
	command := slices.Clone(target.Benchmark)
	for i := range command {
		command[i] = manifest.AfterTargets(manifest.Fill(strings.NewReplacer(replacements...).Replace(command[i]), manifest.BuildDir, w.BuildDir))
	}
	return command, nil
}
