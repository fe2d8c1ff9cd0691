package clang

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

const depfileName = "headers.d"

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
	redirectSideFiles(a)
	a.Discover = func(work string) (runner.Consulted, error) {
		consulted, err := c.consulted(work, args)
		return consulted, errors.Join(err, noteAssembled(work, !consulted.Complete))
	}
	return a
}

func (c *compilation) consulted(work string, command []string) (runner.Consulted, error) {
	read, err := includes.ReadDepfile(work, depfileName)
	if err != nil {
		return runner.Consulted{}, err
	}
	return c.headers.Consulted(read, command)
}

func noteAssembled(work string, namesFile bool) error {
	return os.WriteFile(filepath.Join(work, assembledFile), []byte(map[bool]string{true: "names a file"}[namesFile]), 0o666)
}

func (c *compilation) parse(ctx context.Context, a *runner.Action) (runner.Result, error) {
	result, err := c.r.Run(ctx, a)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.parsed = append(c.parsed, result)
	return result, err
}

func (c *compilation) devicePass(ctx context.Context, pass devicePass) error {
	made, err := c.pass(ctx, pass.arch, pass.parse, nil)
	name := pass.parse.output()
	file := made[name]
	for i := 0; err == nil && i < len(pass.then); i++ {
		j := pass.then[i]
		a := c.jobAction(c.Label.With(runner.BackEnd, pass.arch, "link-"+strconv.Itoa(i)), map[string]runner.Artifact{name: file}, j)
		name = j.output()
		file, err = c.output(ctx, a, name)
	}
	if err == nil && pass.generate != nil {
		err = c.generate(ctx, pass, file, made[assembledFile])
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

func (p *compilePlan) hostIsBitcode() bool { return slices.Contains(p.host.job, "-emit-llvm-bc") }

// hostRunsEarly reports whether device code can be put into the host's object afterwards.
func (p *compilePlan) hostRunsEarly() bool {
	switch p.form {
	case finished: // a sanitizer pads the bundle's variable, and a code model places it by size
		return !p.hostIsBitcode() && !anyHasPrefix(p.host.job, "-fsanitize=", "-mcmodel=", "-ffat-lto-objects")
	case embedded:
		return !anyHasPrefix(p.host.job, "-fsplit-lto-unit", "-ffat-lto-objects")
	default:
		return p.form != deviceOnly
	}
}

// hostPass compiles the host's code around the device code in made, or around a placeholder.
func (c *compilation) hostPass(ctx context.Context, made map[string]runner.Artifact) (map[string]runner.Artifact, error) {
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
	return c.pass(ctx, "", host, inputs)
}
