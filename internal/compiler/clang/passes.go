package clang

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

const (
	depfileName = "headers.d"
	irName      = "front-end.bc"
)

// sourceAction is the action of a cc1 job that parses the source. Besides the job's
// output it leaves assembledFile, which is empty unless inline assembly names a file.
func (c *compilation) sourceAction(label runner.Label, s sourceJob, inputs []runner.Input) *runner.Action {
	args := slices.Clone(s.job[:len(s.job)-1])
	if at := slices.Index(args, "-main-file-name"); at >= 0 {
		args[at+1] = filepath.Base(c.Source)
	}
	if id := c.unitID(); id != "" && c.plan.form != hostOnly {
		args = append(args, "-cuid="+id)
	}
	args = append(args, "-fcolor-diagnostics", "-dependency-file", inWork(depfileName), "-MT", "out", "-sys-header-deps", operand(c.Source))
	a := &runner.Action{
		Label: label, Commands: [][]string{args}, InProject: true, Observe: process.WithoutLinks,
		Salt: c.plan.salt, Inputs: inputs, Reads: append([]string{c.Source}, s.reads...),
		Outputs:   []string{s.output(), assembledFile},
		Reproduce: append(c.command(), "-o", os.DevNull),
		Weight:    time.Duration(c.r.Files().Size(c.r.Abs(c.Source))) * 100 * time.Microsecond,
	}
	a.Discover = func(work string) (runner.Consulted, error) {
		read, err := includes.ReadDepfile(work, depfileName)
		if err != nil {
			return runner.Consulted{}, err
		}
		// It changes no result, and lies in the user's home: it would keep other users from this one.
		ordering, _ := c.orderHeader()
		read = slices.DeleteFunc(read, func(path string) bool { return path == ordering })
		consulted, err := c.headers.Consulted(read, args)
		consulted.Immaterial = []string{ordering}
		var assembled []byte
		if !consulted.Complete {
			assembled = []byte("names a file")
		}
		return consulted, errors.Join(err, os.WriteFile(filepath.Join(work, assembledFile), assembled, 0o666))
	}
	a.Shortcut = func(ctx context.Context) (*runner.Action, error) { return c.precompiled(ctx, a, s) }
	return a
}

func (c *compilation) parse(ctx context.Context, a *runner.Action) (runner.Result, error) {
	result, err := c.r.Run(ctx, a)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.parsed = append(c.parsed, result)
	return result, err
}

func (c *compilation) devicePass(ctx context.Context, pass devicePass) error {
	file, err := c.deviceCode(ctx, pass)
	if err == nil {
		err = c.noteHandler(ctx, pass, file)
	}
	name := pass.parse.output()
	for i := 0; err == nil && i < len(pass.then); i++ {
		j := pass.then[i]
		a := c.jobAction(c.Label.With(runner.BackEnd, pass.arch, "link-"+strconv.Itoa(i)), j, map[string]runner.Artifact{name: file})
		name = j.output()
		file, err = c.output(ctx, a, name)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.made[name] = file
	return err
}

// deviceCode runs a device pass as front end and back end, so that an edit
// which leaves the IR alone stops between the two.
func (c *compilation) deviceCode(ctx context.Context, pass devicePass) (runner.Artifact, error) {
	whole, name := pass.parse, pass.parse.output()
	back, unknown := backEnd(whole.job)
	if unknown == "" {
		front, err := c.parse(ctx, c.sourceAction(c.Label.With(runner.FrontEnd, pass.arch, ""), sourceJob{frontEnd(whole.job), whole.reads}, nil))
		if err != nil {
			return runner.Artifact{}, err
		}
		// Assembly that names files is read by the back end, in the project's folder.
		if front.Files[assembledFile].Size <= 0 {
			if file, done, err := c.optimise(ctx, pass, back, front.Files[irName]); done || err != nil {
				return file, err
			}
		}
	} else {
		c.r.Log().Info("a device pass stays whole", "source", c.Source, "flag", unknown)
	}
	result, err := c.parse(ctx, c.sourceAction(c.Label.With(runner.Compile, pass.arch, ""), whole, nil))
	return result.Files[name], err
}

// optimise runs a pass's back end. If that fails, it is not done.
func (c *compilation) optimise(ctx context.Context, pass devicePass, back job, ir runner.Artifact) (file runner.Artifact, done bool, err error) {
	a := c.backEndAction(pass.arch, "", back, ir)
	// IR has neither the source's lines nor its diagnostic pragmas, so only the whole pass may fail.
	a.Optional = true
	leftOut, err := c.leaveOutIdleHandler(ctx, pass, a, ir)
	if err != nil {
		return file, false, err
	}
	result, err := c.r.Run(ctx, a)
	if file, done = result.Files[pass.parse.output()]; done && leftOut {
		c.note(fullIRFile+pass.arch, ir)
	}
	return file, done, err
}

func (c *compilation) backEndAction(arch, step string, back job, ir runner.Artifact) *runner.Action {
	a := c.jobAction(c.Label.With(runner.BackEnd, arch, step), back, map[string]runner.Artifact{irName: ir})
	// Macros can hide from the scanner that assembly names a file.
	a.Observe = process.WithoutLinks
	a.Discover = func(string) (runner.Consulted, error) { return runner.Consulted{Complete: true}, nil }
	a.Weight = time.Duration(ir.Size) * time.Microsecond
	return a
}

// frontEnd stops a job before its first LLVM pass. The order of each value's
// uses is kept, since passes depend on it; ThinLTO's writer would lose it.
func frontEnd(j job) job {
	front := job(withoutPrefixed(j, "-emit-obj", "-emit-llvm-", "-flto=")).renamed(map[string]string{j.output(): irName})
	return slices.Insert(front, 2, "-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes")
}

// backEnd is the rest of the job, or else names a flag not known to survive the split.
func backEnd(j job) (back job, unknown string) {
	if triple := valueOf(j, "-triple"); !strings.HasPrefix(triple, "amdgcn") {
		return nil, triple // SPIR-V is not optimised here, so there is nothing to save
	}
	// The back end learns of this mode from the language's options, and IR has none.
	// Linking the IR into an empty HIP source brings them back, but reorders its functions.
	if joinedValue(j, "-ffp-contract=") == "fast" {
		return nil, "-ffp-contract=fast"
	}
	back = job{j[0]}
	for _, arg := range cmdline.CC1.Parse(j[1 : len(j)-1]) {
		if arg.Is(cmdline.BackEnd) {
			back = append(back, arg.Text...)
		} else if !arg.Is(cmdline.FrontEnd) {
			return nil, arg.Text[0]
		}
	}
	// These warnings would quote bitcode as their source line. As errors they leave the words to the whole pass.
	back = append(back, "-Werror=attribute-warning", "-Werror=inline-asm")
	return append(back, "-fcolor-diagnostics", "-o", inWork(j.output()), "-x", "ir", inWork(irName)), ""
}

func (p *compilePlan) hostIsBitcode() bool { return slices.Contains(p.host.job, "-emit-llvm-bc") }

// hostRunsEarly reports whether device code can be put into the host's object afterwards.
func (p *compilePlan) hostRunsEarly() bool {
	switch p.form {
	case finished: // a sanitizer pads the bundle's variable, and a code model places it by size
		return !p.hostIsBitcode() && !anyHasPrefix(p.host.job, "-fsanitize=", "-mcmodel=", "-ffat-lto-objects")
	case embedded:
		return !anyHasPrefix(p.host.job, "-fsplit-lto-unit", "-ffat-lto-objects")
	default:
		return true
	}
}

// hostPass compiles the host's code around the device code in made, or around a placeholder.
func (c *compilation) hostPass(ctx context.Context, made map[string]runner.Artifact) (runner.Result, error) {
	host := c.plan.host
	var inputs []runner.Input
	if c.plan.form == finished || c.plan.form == embedded {
		name := c.plan.joins[len(c.plan.joins)-1].output()
		switch {
		case made != nil:
			inputs = []runner.Input{{Name: name, File: made[name]}}
		case c.plan.hostIsBitcode():
			host.job = withoutPrefixed(host.job, "-fembed-offload-object=")
		default:
			inputs = []runner.Input{{Name: name, File: c.r.Bytes([]byte(placeholder))}}
		}
	}
	return c.parse(ctx, c.sourceAction(c.Label.With(runner.Compile, "", ""), host, inputs))
}
