package nvcc

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// kind is how a tool's steps are shown, and a guess at the work from there to the object.
func (t tool) kind() (runner.Kind, time.Duration) {
	switch t {
	case preprocess:
		return runner.Preprocess, 2 * time.Second
	case cudafe:
		return runner.Compile, 1800 * time.Millisecond
	case cicc:
		return runner.FrontEnd, 1300 * time.Millisecond
	case ptxas:
		return runner.BackEnd, 800 * time.Millisecond
	case embed:
		return runner.Bundle, 0
	case fatbinary, emptyFatbinary:
		return runner.Bundle, 700 * time.Millisecond
	case nvlink:
		return runner.DeviceLink, 700 * time.Millisecond
	case hostLink:
		return runner.Link, 100 * time.Millisecond
	default:
		return runner.Compile, 600 * time.Millisecond
	}
}

// labelOf shows a pass for compute_80 under sm_80, if that is what it is compiled for.
func (p *pipeline) labelOf(st *step) runner.Label {
	kind, _ := st.tool.kind()
	arch, name := st.arch, string(st.tool)
	if st.tool == preprocess || st.tool == cicc {
		arch = p.jobs.realArch(arch)
	}
	if st.tool == ptxas && len(st.inputs) == 1 {
		if virtual := p.jobs.steps[st.inputs[0].from].arch; numberOf(virtual) != numberOf(arch) {
			name += " from " + virtual
		}
	}
	if st.tool == preprocess {
		name = ""
	}
	return p.label.With(kind, arch, strings.TrimSpace(name+" "+p.label.Step))
}

// numberOf is "90a" for sm_90a, compute_90a and lto_90a.
func numberOf(arch string) string { return arch[strings.IndexByte(arch, '_')+1:] }

func (jobs *jobList) realArch(virtual string) string {
	real := "sm_" + numberOf(virtual)
	for _, st := range jobs.steps {
		if st.arch == real || st.tool == cicc && st.arch == virtual && writesLTO(st) {
			return real
		}
	}
	return virtual
}

// argsOf puts the real source and seed in a step's arguments.
func (p *pipeline) argsOf(st *step) []string {
	args, source := slices.Clone(st.args), anySource+filepath.Ext(p.inv.source)
	seed := p.inv.seed
	if st.tool == preprocess || st.tool == cicc && p.jobs.has(cudafe) {
		seed = anySeed // it goes only into the module's ID, which cicc takes from cudafe++
	}
	for i, arg := range args {
		switch {
		case arg == source && st.tool.isHostCompiler():
			args[i] = p.inv.source
		case arg == source && args[i-1] == "--orig_src_path_name": // which is only hashed
			args[i] = p.checkout.Relative(shownName(p.inv.source))
		case arg == source || arg == "--ident="+source:
			args[i] = strings.TrimSuffix(arg, source) + shownName(p.inv.source)
		default:
			args[i] = strings.ReplaceAll(arg, anySeed, seed)
		}
	}
	return args
}

// shownName is a source's name without the folders that marks stand for.
func shownName(source string) string {
	return strings.NewReplacer(runner.Root+"/", "", runner.Build+"/", "build/").Replace(source)
}

// action returns what runs a step.
func (s *Splitter) action(ctx context.Context, p *pipeline, st *step, inputs []runner.Input) (a *runner.Action, err error) {
	label, args := p.labelOf(st), p.argsOf(st)
	switch st.tool {
	case preprocess:
		a, err = s.preprocess(ctx, p, st, args)
	case hostCompile:
		if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-fsanitize=") }) {
			a, err = s.compileSanitized(ctx, p, st, args, inputs)
		} else {
			a, err = s.host.Compile(ctx, label, args)
		}
	case hostLink:
		a, err = s.host.Link(ctx, label, args)
	case nvlink:
		a, err = s.linkDevice(ctx, p, st, args)
	default:
		a = &runner.Action{Label: label, Commands: [][]string{inPrivateFolder(args)}}
	}
	if err != nil {
		return nil, err
	}
	a.Env, a.Reads = append(a.Env, p.jobs.env...), append(a.Reads, st.reads...)
	if st.tool == hostCompile && p.jobs.namesOutput() != nil {
		s.host.AtRealPath(a, resultName, p.inv.output)
	}
	_, a.Weight = st.tool.kind()
	a.Inputs, a.Outputs, a.Reproduce = append(a.Inputs, inputs...), append(a.Outputs, st.outputs...), p.reproduce
	if st.tool == cudafe || st.tool == cicc {
		a.Shortcut = func(ctx context.Context, a *runner.Action) (runner.Forker, error) {
			return s.fromSnapshot(ctx, p, st, a)
		}
	}
	if st.tool == cudafe {
		a.Meanwhile = func(ctx context.Context) { s.startDeviceSnapshots(ctx, p) }
	}
	return a, nil
}

// inPrivateFolder makes names relative, since NVIDIA's tools write them into their outputs.
func inPrivateFolder(args []string) []string {
	for i, arg := range args {
		args[i] = strings.ReplaceAll(arg, runner.Work+"/", "")
	}
	return args
}
