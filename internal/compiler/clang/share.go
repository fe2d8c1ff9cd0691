package clang

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/checkouts"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// sharing says how other checkouts may take the object of a typed command.
func (c *compilation) sharing() *runner.Sharing {
	p := c.plan
	if !c.typed || c.r.Checkout().Folders == nil {
		return nil
	}
	c.shared = checkouts.New(c.r, c.Label, headersFile, slices.Concat([]string{c.unitID()}, slices.Concat(p.joins...), p.compress)...)
	add := func(arch string, j job) {
		if back, _ := backEnd(j); back == nil { // a flag that is not known might write a path
			c.shared.Refuse()
		}
		command := append(slices.Clone(j[:len(j)-1]), operand(c.Source))
		c.shared.Add(cmdline.CC1, command)
		c.shared.Test(arch, withoutPrefixed(command.without("-o"), "-emit-obj", "-emit-llvm"), nil)
	}
	if p.host.job != nil {
		add("", p.host.job)
	}
	for _, pass := range p.passes {
		add(pass.arch, pass.parse.job)
		for _, j := range slices.Concat(pass.then, pass.generate) {
			c.shared.Add(cmdline.CC1, j)
		}
	}
	return c.shared.Sharing()
}

// noteWholePass hears of a job whose output comes straight from the source. Bitcode then has the source's path, and not as text.
func (c *compilation) noteWholePass(j job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.shared != nil && !slices.Contains(j, "-emit-obj") {
		c.shared.Refuse()
	}
}

// fromSourceAnywhere runs a backEndFromSource, or takes another checkout's. This checkout's own front end has shown that the IR is the same.
func (c *compilation) fromSourceAnywhere(ctx context.Context, a *runner.Action) (runner.Result, error) {
	key := slices.Clone(a.Salt[len(c.plan.salt):])
	for _, input := range a.Inputs {
		key = append(key, input.File.Digest.String())
	}
	shared := checkouts.New(c.r, a.Label, "", key...)
	if shared.Add(cmdline.CC1, a.Commands[0]); !slices.Contains(a.Commands[0], "-emit-obj") {
		shared.Refuse()
	}
	made, err := c.r.Share(ctx, shared.Sharing(), func(ctx context.Context) (map[string]runner.Artifact, error) {
		result, err := c.r.Run(ctx, a)
		return result.Files, err
	})
	return runner.Result{Files: made}, err
}

// withMapsMarked keeps a map of the checkout's folder out of a back end's key. The front end has applied it to the IR.
func (c *compilation) withMapsMarked(back job) job {
	const flag = "-fdebug-prefix-map="
	marked := slices.Clone(back)
	for i, arg := range back {
		if pair, isMap := strings.CutPrefix(arg, flag); isMap && strings.Contains(pair, "=") {
			from, to, _ := strings.Cut(pair, "=")
			marked[i] = flag + c.Checkout.Mark(from) + "=" + to
		}
	}
	return marked
}

// irHead is how a front end's IR names its source.
func irHead(source string) []byte {
	return fmt.Appendf(nil, "; ModuleID = '%s'\nsource_filename = \"%s\"\n", source, escapeIR(source))
}

// withSourceNamed gives the module another name, of which machine code shows the last element alone.
func withSourceNamed(ir []byte, source, name string) []byte {
	if rest, found := bytes.CutPrefix(ir, irHead(source)); found && name != source {
		return append(irHead(name), rest...)
	}
	return ir
}
