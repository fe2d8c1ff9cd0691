package nvcc

import (
	"context"
	"fmt"
	"slices"

	"github.com/hipbuild/hipbuild/internal/compiler/checkouts"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// sharing says how other checkouts may take the object of a compile.
func (s *Splitter) sharing(ctx context.Context, p *pipeline) *runner.Sharing {
	// Link-time IR has the paths of files even without debug information.
	if s.r.Checkout().Folders == nil || p.jobs.hasDeviceDebugInfo() || p.jobs.namesOutput() != nil || slices.ContainsFunc(p.jobs.steps, writesLTO) {
		return nil
	}
	key := append([]string{p.inv.seed, p.jobs.libdevice, s.r.Checkout().Mark(p.inv.source), fmt.Sprint(p.inv.listsHeaders)}, p.jobs.env...)
	var hostSteps []*step
	for _, st := range p.jobs.steps {
		if !st.tool.isHostCompiler() {
			key = append(key, st.args...)
			continue
		}
		host, err := s.host.Describe(ctx, st.args)
		if err != nil || host.IsWrapper { // its own flags are not to be seen
			return nil
		}
		key, hostSteps = slices.Concat(key, []string{host.Identity}, host.SearchDirs), append(hostSteps, st)
	}
	shared := checkouts.New(s.r, p.label, headersName, key...)
	for _, st := range hostSteps {
		args := p.argsOf(st)
		if shared.AddDriver(args); st.tool == preprocess || len(p.jobs.steps) == 1 {
			flags := cmdline.GCC.Parse(args[1:]).Without(cmdline.Output | cmdline.CompileOnly | cmdline.NoObject)
			shared.Test(st.arch, append(args[:1:1], flags.Words()...), p.jobs.env)
		}
	}
	return shared.Sharing()
}

// voidCalls finds the __FILE__ of an assertion: a string that is passed straight to a function that returns
// nothing. It can steer no constant and no type, so it reaches device code only by way of the lowered C.
type voidCalls struct {
	checkout     runner.Checkout
	isVoid       map[string]bool
	callees      [][]byte // before each open parenthesis
	last, second []byte
}

// withoutFolder must see every token.
func (v *voidCalls) withoutFolder(token []byte) []byte {
	if v.checkout.Folders == nil {
		return token
	}
	last, second, open := v.last, v.second, len(v.callees)-1
	v.last, v.second = token, last
	switch token[0] {
	case '(':
		if v.callees = append(v.callees, last); string(second) == "void" {
			v.isVoid[string(last)] = true
		}
	case ')':
		v.callees = v.callees[:max(open, 0)]
	case '"':
		if open >= 0 && v.checkout.ShowsIn(token) && v.isVoid[string(v.callees[open])] {
			return []byte(v.checkout.Anywhere(string(token))[0])
		}
	}
	return token
}
