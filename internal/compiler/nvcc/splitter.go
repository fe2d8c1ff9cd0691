package nvcc

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/hostcc"
	"github.com/hipbuild/hipbuild/internal/compiler/preamble"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

const vendor = "nvidia"

// Splitter runs nvcc command lines as actions. It serves one build, and is safe for concurrent use.
type Splitter struct {
	// Scope tells apart equal commands whose objects may meet in one program.
	Scope string

	r         *runner.Runner
	tc        *toolchain.NVIDIA
	host      *hostcc.Host
	preambles *preamble.Finder
	jobLists  sync.Map // of func() (*jobList, error)
	// anticipated has the job lists for which startDeviceSnapshots has run.
	anticipated sync.Map
}

// NewSplitter needs no more of tc than toolchain.Describe tells.
func NewSplitter(r *runner.Runner, tc *toolchain.NVIDIA) *Splitter {
	return &Splitter{r: r, tc: tc, host: hostcc.New(r), preambles: preamble.NewFinder(r.Files(), r.Abs)}
}

// Output is what a command line makes. Nothing of it is on disk yet.
type Output struct {
	File        runner.Artifact
	SideFiles   map[string]runner.Artifact // by path: what flags such as --coverage write beside File
	LinkedArchs []string                   // of a program or a shared library
	Headers     []string                   // with -MD: what any pass included, or the linker read; they may start with a mark
}

// Build runs a command line that compiles one source, links device code, or
// links objects into a program or shared library. It is taken to be typed in the
// runner's root folder, and its paths may start with the Root and Build marks.
// The error is a *cmdline.CannotSplitError if the caller should run nvcc itself.
func (s *Splitter) Build(ctx context.Context, program string, line cmdline.Line) (Output, error) {
	inv, err := s.newInvocation(program, line)
	if err != nil {
		return Output{}, err
	}
	// One source may be built to one place twice, with other flags, and both objects be linked.
	inv.seed = cmp.Or(inv.seed, seedOf(fmt.Sprintf("%q", s.r.Checkout().Anywhere(append(inv.flags.Without(cmdline.Arch).Words(), s.Scope, inv.source, inv.output)...))))
	label := runner.Label{Kind: runner.Compile, Vendor: vendor, Target: inv.output, Subject: inv.source}
	if inv.source == "" {
		label = runner.Label{Kind: runner.Link, Vendor: vendor, Subject: inv.output}
	}
	jobs, err := s.jobs(ctx, label, inv)
	if err == nil && inv.source == "" {
		err = jobs.namesOutput().Refuse(cmdline.NamesOutput)
	}
	if err != nil {
		return Output{}, err
	}
	result, err := driver.TrySplit(ctx, func(ctx context.Context) (runner.Result, error) {
		return s.run(ctx, &pipeline{label: label, inv: inv, jobs: jobs, typed: true, checkout: s.r.Checkout(), reproduce: append([]string{program}, line.Words()...)})
	})
	if err != nil {
		return Output{}, err
	}
	output := Output{File: result.Files[resultName], SideFiles: hostcc.SideFilesIn(result.Files, jobs.namesOutput(), inv.output)}
	for _, st := range jobs.steps {
		if st.tool == nvlink && jobs.has(hostLink) {
			output.LinkedArchs = append(output.LinkedArchs, st.arch)
		}
	}
	if list, listed := result.Files[headersName]; listed {
		text, err := s.r.Read(ctx, list)
		if err != nil {
			return Output{}, err
		}
		output.Headers = files.DecodeFields(text)
	}
	return output, nil
}

// Headers lists what a compile would read. It runs only the preprocessing steps, which the compile shares.
func (s *Splitter) Headers(ctx context.Context, program string, line cmdline.Line) ([]string, error) {
	inv, err := s.newInvocation(program, line)
	if err != nil {
		return nil, err
	}
	p := &pipeline{label: runner.Label{Kind: runner.Compile, Vendor: vendor, Subject: inv.source}, inv: inv}
	if p.jobs, err = s.jobs(ctx, p.label, inv); err != nil {
		return nil, err
	}
	steps := p.jobs.stepsOf(preprocess)
	if len(steps) == 0 {
		return nil, cmdline.CannotSplit(cmdline.MakesNoObject, "-M")
	}
	passes := make([]runner.Result, len(steps))
	err = s.r.Parallel(ctx, len(steps), func(ctx context.Context, i int) error {
		a, err := s.action(ctx, p, steps[i], nil)
		if err == nil {
			passes[i], err = s.r.Run(ctx, a)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.readBy(ctx, passes)
}

// headersName is the list of files that a compile read, beside resultName.
const headersName = "headers"

// pipeline is one run through a job list.
type pipeline struct {
	label     runner.Label
	inv       *invocation
	jobs      *jobList
	reproduce []string
	typed     bool // by a person or a build tool
	checkout  runner.Checkout
	// archDefines go to the passes for a virtual arch, such as compute_80.
	archDefines map[string][]string
	// code stands for anyInput in a device link.
	code []*deviceInput
	// results waits for a step.
	results []func() (runner.Result, error)
}

func (s *Splitter) run(ctx context.Context, p *pipeline) (runner.Result, error) {
	if p.inv.source == "" {
		made, err := s.runSteps(ctx, p)
		return runner.Result{Files: made}, err
	}
	key := []string{p.jobs.digest, p.inv.source, p.inv.seed, fmt.Sprintf("%q", p.archDefines), fmt.Sprint(p.inv.listsHeaders), p.checkout.Relative(p.inv.source)}
	if strings.HasPrefix(p.inv.source, "@") || p.jobs.hasDeviceDebugInfo() {
		key = append(key, s.foldersShown(p)...)
	}
	if p.jobs.namesOutput() != nil {
		key = append(key, s.r.Root(), p.inv.output)
	}
	return s.r.Group(ctx, p.label, key, nil, func(ctx context.Context) (map[string]runner.Artifact, error) {
		return s.r.Share(ctx, s.sharing(ctx, p), func(ctx context.Context) (map[string]runner.Artifact, error) { return s.runSteps(ctx, p) })
	})
}

// foldersShown names folders that the output holds although the flags alone do not tell.
func (s *Splitter) foldersShown(p *pipeline) []string {
	if p.jobs.hasDeviceDebugInfo() {
		return []string{s.r.Root(), s.r.Abs(runner.Build)}
	}
	return s.host.FolderSalt(append(slices.Clone(p.jobs.steps[0].args), p.inv.source))
}

// runSteps starts each step as soon as those that it reads from are done.
func (s *Splitter) runSteps(ctx context.Context, p *pipeline) (map[string]runner.Artifact, error) {
	steps := p.jobs.steps
	results := make([]func() (runner.Result, error), len(steps))
	p.results = results
	for i, st := range steps {
		results[i] = sync.OnceValues(func() (runner.Result, error) {
			inputs := make([]runner.Input, len(st.inputs))
			for i, input := range st.inputs {
				var err error
				if inputs[i], err = p.await(input); err != nil {
					return runner.Result{}, err
				}
			}
			return s.runStep(ctx, p, st, inputs)
		})
	}
	err := s.r.Parallel(ctx, len(steps), func(_ context.Context, i int) error {
		if t := steps[i].tool; t == cicc || t == ptxas {
			s.r.Identify(steps[i].args[0]) // while the steps before it run
		}
		_, err := results[i]()
		return err
	})
	if err != nil {
		return nil, err
	}
	made := map[string]runner.Artifact{}
	var passes []runner.Result
	for i, st := range steps {
		result, _ := results[i]()
		if slices.Contains(st.outputs, resultName) {
			made[resultName] = result.Files[resultName]
			if st.tool == hostCompile && p.jobs.namesOutput() != nil {
				maps.Copy(made, result.Files)
			}
		}
		if st.tool == preprocess || st.tool == hostLink || len(steps) == 1 {
			passes = append(passes, result)
		}
	}
	if p.inv.listsHeaders {
		var read []string
		read, err = s.readBy(ctx, passes)
		made[headersName] = s.r.Bytes(files.EncodeFields(read))
	}
	return made, err
}

func (p *pipeline) await(input stepInput) (runner.Input, error) {
	from, err := p.results[input.from]()
	return runner.Input{Name: input.name, File: from.Files[input.output]}, err
}

func (s *Splitter) runStep(ctx context.Context, p *pipeline, st *step, inputs []runner.Input) (runner.Result, error) {
	if st.tool == cicc {
		return s.compileDevice(ctx, p, st, inputs)
	}
	if st.tool == embed {
		return s.embedCode(ctx, p, st, inputs)
	}
	a, err := s.action(ctx, p, st, inputs)
	if err != nil {
		return runner.Result{}, err
	}
	return s.r.Run(ctx, a)
}

// preprocessed returns the result of the pass whose text a step reads, directly or through cudafe++.
func (p *pipeline) preprocessed(st *step) runner.Result {
	for _, t := range []tool{preprocess, cudafe} {
		for _, input := range st.inputs {
			if from := p.jobs.steps[input.from]; from.tool == t && t == cudafe {
				return p.preprocessed(from)
			} else if from.tool == t {
				result, _ := p.results[input.from]()
				return result
			}
		}
	}
	return runner.Result{}
}

func (s *Splitter) readBy(ctx context.Context, passes []runner.Result) (read []string, err error) {
	for _, pass := range passes {
		sets, err := s.r.Sets(ctx, pass)
		if err != nil {
			return nil, err
		}
		for _, set := range sets {
			read = append(read, set.Read...)
		}
	}
	slices.Sort(read)
	return slices.Compact(read), nil
}
