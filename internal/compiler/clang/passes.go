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
	a.Shortcut = func(ctx context.Context, a *runner.Action) (*runner.Action, error) { return c.precompiled(ctx, a, s) }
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
	file, assembled, err := c.deviceCode(ctx, pass)
	if err == nil {
		err = c.noteHandler(ctx, pass, file)
	}
	name := pass.parse.output()
	for i := 0; err == nil && i < len(pass.then); i++ {
		j := pass.then[i]
		a := c.jobAction(c.Label.With(runner.BackEnd, pass.arch, "link-"+strconv.Itoa(i)), map[string]runner.Artifact{name: file}, j)
		name = j.output()
		file, err = c.output(ctx, a, name)
	}
	if err == nil && pass.generate != nil {
		err = c.generate(ctx, pass, file, assembled)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.made[name] = file
	return err
}

// generate turns a pass's bitcode into its code object.
func (c *compilation) generate(ctx context.Context, pass devicePass, bitcode, assembled runner.Artifact) error {
	a := c.jobAction(c.Label.With(runner.BackEnd, pass.arch, "code"), map[string]runner.Artifact{pass.output(): bitcode}, pass.generate...)
	a.Weight = time.Duration(bitcode.Size) * 10 * time.Microsecond
	if assembled.Size > 0 { // the files that assembly names are relative to the project
		a.Commands, a.InProject = [][]string{pass.generate[0], pass.generate[1]}, true
	}
	takeImage(a, a.Outputs[0], pass.arch)
	made, err := c.runForImage(ctx, a)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.images[pass.arch] = made
	return err
}

// deviceCode runs a device pass as front end and back end, so that an edit
// which leaves the IR alone stops between the two. It also returns the list of assembled files.
func (c *compilation) deviceCode(ctx context.Context, pass devicePass) (code, assembled runner.Artifact, err error) {
	label := c.Label.With(runner.Compile, pass.arch, "")
	back, unknown := backEnd(pass.parse.job)
	if unknown != "" {
		label.Step = runner.WholePass
	} else if back != nil {
		front, err := c.parse(ctx, c.sourceAction(c.Label.With(runner.FrontEnd, pass.arch, ""), sourceJob{frontEnd(pass.parse.job), pass.parse.reads}, nil))
		if err != nil {
			return code, assembled, err
		}
		// Assembly that names files is read by the back end, in the project's folder.
		if front.Files[assembledFile].Size <= 0 {
			if code, done, err := c.optimise(ctx, pass, back, front); done || err != nil {
				return code, assembled, err
			}
		}
	}
	result, err := c.parse(ctx, c.sourceAction(label, pass.parse, nil))
	if err == nil && unknown != "" {
		c.r.Count("whole pass: " + unknown)
		c.r.WarnRarely(ctx, "device passes with "+unknown+" are not split into front end and back end, so edits to host code rerun them in full")
	}
	return result.Files[pass.parse.output()], result.Files[assembledFile], err
}

// optimise runs a pass's back end. If that fails, or has a warning that matters, it is not done.
func (c *compilation) optimise(ctx context.Context, pass devicePass, back job, front runner.Result) (file runner.Artifact, done bool, err error) {
	const wordsName = "warnings"
	ir := front.Files[irName]
	a := c.backEndAction(pass.arch, "", back, ir)
	// IR has neither the source's lines nor its diagnostic pragmas, so only the whole pass may fail or warn.
	a.Optional, a.Stderr, a.Outputs = true, wordsName, append(a.Outputs, wordsName)
	leftOut, err := c.leaveOutIdleHandler(ctx, pass, a, ir)
	if err != nil {
		return file, false, err
	}
	result, err := c.r.Run(ctx, a)
	if file, done = result.Files[pass.parse.output()]; done && result.Files[wordsName].Size > 0 {
		done, err = c.sourceSilences(ctx, result.Files[wordsName], front)
	}
	if done && leftOut {
		c.note(fullIRFile+pass.arch, ir)
	}
	return file, done, err
}

func (c *compilation) backEndAction(arch, step string, back job, ir runner.Artifact) *runner.Action {
	a := c.jobAction(c.Label.With(runner.BackEnd, arch, step), map[string]runner.Artifact{irName: ir}, back)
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

// backEnd is the rest of the job. It is nil if the job is best left in one piece,
// or has a flag that is not known to survive the split, which is then named.
func backEnd(j job) (back job, unknown string) {
	// SPIR-V is not optimised here, so there is nothing to save. Remarks quote the source, which IR lacks.
	if hasPrefix(valueOf(j, "-triple"), "spirv") || anyHasPrefix(j, "-Rpass") {
		return nil, ""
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
			unknown, _, _ = strings.Cut(arg.Text[0], "=")
			return nil, unknown
		}
	}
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
		name := c.plan.joined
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
