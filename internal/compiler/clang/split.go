package clang

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// A pass runs as front end and back end. So an edit that leaves its IR alone stops
// between the two, and the front end can start from a snapshot.

const (
	irName = "front-end.ll"
	// wordsName holds a back end's warnings. IR has neither the source's lines nor its diagnostic
	// pragmas, so a back end that reads it is ended at its first word, and one that reads the source has the say.
	wordsName = "warnings"
)

// pass runs the job of an arch, or of the host for "". Its files are the job's output and assembledFile.
func (c *compilation) pass(ctx context.Context, arch string, whole sourceJob, inputs []runner.Input) (map[string]runner.Artifact, error) {
	label := c.Label.With(runner.Compile, arch, "")
	back, unknown := backEnd(whole.job)
	if back != nil && c.r.Uses(runner.CutOff) && c.plan.form != hostOnly { // C and C++ sources are too varied, and often too small, to gain
		if made, err := c.inTwoSteps(ctx, arch, whole, back, inputs); made != nil || err != nil {
			return made, err
		}
	}
	if arch == "" && c.plan.form != hostOnly {
		label.Step = "in one piece"
		c.r.Log().Info("a host pass runs in one piece", "source", c.Source, "flag", unknown)
	} else if arch != "" && unknown != "" {
		label.Step = runner.WholePass
	}
	c.noteWholePass(whole.job)
	a := c.sourceAction(label, whole, inputs)
	a.ObserveLate = back != nil && c.plan.form == hostOnly // each flag is known, so only assembly reads more than the depfile lists
	result, err := c.parse(ctx, a)
	if err == nil && label.Step == runner.WholePass {
		c.r.Count("whole pass: " + unknown)
		c.r.WarnRarely(ctx, "device passes with "+unknown+" are not split into front end and back end, so edits to host code rerun them in full")
	}
	return result.Files, err
}

// inTwoSteps returns nil if the pass has to run whole after all.
func (c *compilation) inTwoSteps(ctx context.Context, arch string, whole sourceJob, back job, inputs []runner.Input) (map[string]runner.Artifact, error) {
	frontLabel, backLabel := c.Label.With(runner.FrontEnd, arch, ""), c.Label.With(runner.BackEnd, arch, "")
	if arch == "" {
		frontLabel, backLabel = c.Label.With(runner.Compile, "", ""), c.Label.With(runner.Compile, "", "back end")
	}
	front, err := c.parse(ctx, c.frontEndAction(frontLabel, whole, inputs))
	// The files that assembly names are relative to the project.
	if err != nil || front.Files[assembledFile].Size > 0 {
		return nil, err
	}
	ir := front.Files[irName]
	run := func(a *runner.Action, how func(context.Context, *runner.Action) (runner.Result, error)) (made map[string]runner.Artifact, words runner.Artifact, err error) {
		a.Optional, a.Stderr, a.Outputs = true, wordsName, []string{whole.output(), wordsName}
		a.Weight = time.Duration(ir.Size) * time.Microsecond / 5
		result, err := how(ctx, a)
		if code, done := result.Files[whole.output()]; done {
			made = map[string]runner.Artifact{whole.output(): code, assembledFile: front.Files[assembledFile]}
		}
		return made, result.Files[wordsName], err
	}
	if !fusesAnyMultiplyAdd(whole.job) {
		a := c.jobAction(backLabel, map[string]runner.Artifact{irName: ir}, c.withMapsMarked(back))
		a.EndsAtStderr = true
		if made, words, err := run(a, c.r.Run); made != nil && words.Size <= 0 || err != nil {
			return made, err
		}
	}
	sets, err := c.r.Sets(ctx, front)
	if err != nil {
		return nil, err
	}
	backLabel.Step = strings.TrimSpace(backLabel.Step + " from source")
	c.noteWholePass(whole.job)
	made, words, err := run(c.backEndFromSource(backLabel, whole, inputs, front, append(sets, runner.Set{Read: []string{c.Source}})), c.fromSourceAnywhere)
	if err == nil && words.Size > 0 {
		var text []byte
		text, err = c.r.Read(ctx, words)
		c.r.Say(ctx, backLabel.With(backLabel.Kind, arch, backLabel.Step+", warnings"), string(text))
	}
	return made, err
}

// frontEnd stops a job before its first LLVM pass. The order of each value's
// uses is kept, since passes depend on it; ThinLTO's writer would lose it.
func frontEnd(j job) job {
	front := job(withoutPrefixed(j, "-emit-obj", "-emit-llvm-", "-flto=")).renamed(map[string]string{j.output(): irName})
	return slices.Insert(front, 2, "-emit-llvm", "-emit-llvm-uselists", "-disable-llvm-passes")
}

func (c *compilation) frontEndAction(label runner.Label, whole sourceJob, inputs []runner.Input) *runner.Action {
	a := c.sourceAction(label, sourceJob{frontEnd(whole.job), whole.reads}, inputs)
	if at := slices.Index(a.Commands[0], "-main-file-name"); at >= 0 {
		a.Commands[0][at+1] = unitNameStandIn
	}
	name := c.Checkout.Relative(c.Source)
	a.Salt = append(slices.Clone(a.Salt), name)
	a.Func = func(_ context.Context, work string) error { return settleIR(work, c.Source, name) }
	a.Discover = func(work string) (runner.Consulted, error) {
		consulted, err := c.consulted(work, a.Commands[0])
		consulted.Complete = consulted.Complete || consulted.Unrepeatable == "" // it runs no assembler
		return consulted, err
	}
	a.Shortcut, a.ObserveLate = c.fromSnapshot, true
	return a
}

// fusesAnyMultiplyAdd tells -ffp-contract=fast, which -ffast-math implies. The code generator
// learns of that mode from the language's options, and a job that reads IR has none.
func fusesAnyMultiplyAdd(j job) bool {
	hasNoSuchInstruction := valueOf(j, "-target-cpu") == "x86-64" && !slices.Contains(j, "-target-feature")
	return joinedValue(j, "-ffp-contract=") == "fast" && !hasNoSuchInstruction
}

// backEndFromSource is the whole pass under a key of its IR, so that it too runs only when that has changed.
func (c *compilation) backEndFromSource(label runner.Label, whole sourceJob, inputs []runner.Input, front runner.Result, sets []runner.Set) *runner.Action {
	a := c.sourceAction(label, whole, append(slices.Clone(inputs), runner.Input{Name: irName, File: front.Files[irName]}))
	a.Reads, a.Observe = whole.reads, process.Unobserved
	a.Discover = func(work string) (runner.Consulted, error) {
		// Its warnings show lines, so they last only as long as the files that they name.
		words, err := os.ReadFile(filepath.Join(work, wordsName))
		var named runner.Set
		for _, set := range sets {
			for _, path := range set.Read {
				if bytes.Contains(words, []byte(filepath.Base(path)+":")) {
					named.Read = append(named.Read, path)
				}
			}
		}
		return runner.Consulted{Sets: []runner.Set{named}, Unkeyed: sets}, err
	}
	a.Salt = append(slices.Clone(a.Salt), digestOf(front.Output))
	// Pragmas decide what the back end warns of, and leave no trace in IR.
	for _, text := range c.textsMentioning(sets, "diagnostic") {
		a.Salt = append(a.Salt, digestOf(string(text)))
	}
	// Machine code for a GPU shows no file's name, but for debug information and these macros, which a fork may get wrong.
	if label.Arch != "" && slices.Contains(whole.job, "-emit-obj") && !anyHasPrefix(whole.job, "-debug-info-kind=") {
		a.Commands[0][slices.Index(a.Commands[0], "-main-file-name")+1] = unitNameStandIn
		a.Shortcut = func(ctx context.Context, a *runner.Action) (runner.Forker, error) {
			macros := []string{"__BASE_FILE__", "__DATE__", "__TIME__", "__TIMESTAMP__"}
			if mentionsAny([]byte(strings.Join(whole.job, " ")), macros) || c.textsMentioning(sets, macros...) != nil {
				return nil, nil
			}
			return c.fromSnapshot(ctx, a)
		}
	}
	return a
}

func (c *compilation) textsMentioning(sets []runner.Set, words ...string) (texts [][]byte) {
	for _, set := range sets {
		for _, path := range set.Read {
			if text, _ := os.ReadFile(c.r.Abs(path)); mentionsAny(text, words) {
				texts = append(texts, text)
			}
		}
	}
	return texts
}

func mentionsAny(text []byte, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return bytes.Contains(text, []byte(word)) })
}

// backEnd is the rest of the job. It is nil if the job is best left in one piece,
// or has a flag that is not known to survive the split, which is then named.
func backEnd(j job) (back job, unknown string) {
	// SPIR-V is not optimised here, so there is nothing to save. Remarks quote the source, which IR lacks.
	if hasPrefix(valueOf(j, "-triple"), "spirv") || anyHasPrefix(j, "-Rpass") || hasSideFiles(j) {
		return nil, ""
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
