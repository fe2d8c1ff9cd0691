package clang

import (
	"bytes"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/internal/binfmt/callgraph"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// HIP's header gives every source a weak definition of the handler for failed
// assertions. With RDC each back end must optimise it, which takes longer than
// a small source's own code, and the device link then keeps only the first.
//
// So a source that has no use for it is optimised without. The first source of
// each archive and link gets it back, and the linker keeps the same one, in the
// same place, as after the stock driver.

const (
	handlerName = "__assert_fail"
	handlerStep = "with " + handlerName
	// smallIR bounds what it costs to optimise a source a second time. Above it, the handler hardly counts.
	smallIR = 128 << 10
)

// leaveOutIdleHandler has a back end's first passes delete the handler, and reports whether they will.
func (c *compilation) leaveOutIdleHandler(ctx context.Context, pass devicePass, a *runner.Action, ir runner.Artifact) (bool, error) {
	packedLater := c.plan.form == bundled || c.plan.form == embedded && c.plan.hostRunsEarly()
	// After ThinLTO every source keeps the functions that its handler called.
	dropsAll := pass.parse.optimises() && !slices.Contains(pass.parse.job, "-flto=thin")
	if c.typed || c.r.DryRun() || !c.mayLeaveOutHandler() || !packedLater || len(pass.then) > 0 || !dropsAll || ir.Size > smallIR {
		return false, nil
	}
	data, err := c.r.Read(ctx, ir)
	data = bytes.Clone(data)
	if handler := idleHandler(callgraph.Read(data)); handler == nil || !handler.LetGo() {
		return false, err
	}
	a.Salt = append(a.Salt, "without "+handlerName)
	a.Before = func(work string) error { return files.WriteAtomic(filepath.Join(work, irName), data, 0o666) }
	return true, nil
}

// idleHandler returns the handler if the rest calls neither it nor anything that
// it calls. A source with printf does, and the number of callers decides what is inlined.
func idleHandler(functions []*callgraph.Function) *callgraph.Function {
	at := slices.IndexFunc(functions, func(f *callgraph.Function) bool { return f.Name == handlerName })
	if at < 0 {
		return nil
	}
	reached := []*callgraph.Function{functions[at]}
	isReached := func(f *callgraph.Function) bool { return slices.Contains(reached, f) }
	for i := 0; i < len(reached); i++ {
		for _, callee := range reached[i].Callees {
			if !isReached(callee) {
				reached = append(reached, callee)
			}
		}
	}
	// A source's own function of this name could share variables with the rest, too.
	if !slices.ContainsFunc(reached, func(f *callgraph.Function) bool { return strings.HasPrefix(f.Name, "__ockl_fprintf_") }) {
		return nil
	}
	for _, f := range functions {
		if !isReached(f) && slices.ContainsFunc(f.Callees, isReached) {
			return nil
		}
	}
	return reached[0]
}

// noteHandler marks relocatable code that has the handler, so that no later source needs it back.
func (c *compilation) noteHandler(ctx context.Context, pass devicePass, code runner.Artifact) error {
	if c.typed || c.r.DryRun() || c.plan.form == finished {
		return nil
	}
	data, err := c.r.Read(ctx, code)
	if callgraph.Defines(data, handlerName) {
		c.note(handlerFile+pass.arch, c.r.Bytes(nil))
	}
	return err
}

// handlerSearch follows a device link through its inputs.
type handlerSearch struct {
	*Driver
	found map[string]bool // by arch
	// unsure is set among archive members that the link may pass over.
	unsure bool
}

func (d *Driver) newHandlerSearch() *handlerSearch {
	return &handlerSearch{Driver: d, found: map[string]bool{}}
}

// restoreHandlers gives the handler back to whichever of a link's inputs may be the first to define it.
func (d *Driver) restoreHandlers(ctx context.Context, link *driver.Link) (err error) {
	search := d.newHandlerSearch()
	if link.Objects, err = search.through(ctx, link.Objects); err != nil {
		return err
	}
	// As in deviceLinkNew.
	search.unsure = slices.ContainsFunc(link.Objects, func(object driver.Object) bool {
		p, split := object.Parts.(*parts)
		return !split || p.form == embedded
	})
	link.Libraries = slices.Clone(link.Libraries)
	for i := 0; err == nil && i < len(link.Libraries); i++ {
		link.Libraries[i].Members, err = search.through(ctx, link.Libraries[i].Members)
	}
	return err
}

// through returns the objects, with the handler restored in those that come first.
func (s *handlerSearch) through(ctx context.Context, objects []driver.Object) ([]driver.Object, error) {
	objects = slices.Clone(objects)
	for i, object := range objects {
		p, split := object.Parts.(*parts)
		if !split {
			continue
		}
		var lacking []string
		for _, pass := range p.plan.passes {
			_, has := p.files[handlerFile+pass.arch]
			_, leftOut := p.files[fullIRFile+pass.arch]
			if leftOut && !s.found[pass.arch] {
				lacking = append(lacking, pass.arch)
			}
			if (has || leftOut) && !s.unsure {
				s.found[pass.arch] = true
			}
		}
		if len(lacking) > 0 {
			restored, err := s.withHandler(ctx, p, lacking)
			if err != nil {
				return nil, err
			}
			objects[i] = s.objectOf(object.Name, restored)
		}
	}
	return objects, nil
}

// withHandler returns a source's parts with the code for these archs made from their full IR.
func (d *Driver) withHandler(ctx context.Context, p *parts, archs []string) (*parts, error) {
	get, _ := p.restored.LoadOrStore(strings.Join(archs, " "), sync.OnceValues(func() (*parts, error) {
		inputs := []runner.Artifact{p.files[packageFile]}
		for _, arch := range archs {
			inputs = append(inputs, p.files[fullIRFile+arch])
		}
		label, key := p.in.Label.With(runner.BackEnd, "", handlerStep), append([]string{p.plan.digest}, archs...)
		result, err := d.r.Group(ctx, label, key, inputs, func(ctx context.Context) (map[string]runner.Artifact, error) {
			return d.newCompilation(p.in, p.plan).optimiseInFull(ctx, p, archs)
		})
		restored := &parts{form: p.form, files: maps.Clone(p.files), in: p.in, plan: p.plan}
		maps.Copy(restored.files, result.Files)
		return restored, err
	}))
	return get.(func() (*parts, error))()
}

// optimiseInFull returns those of p's files that change.
func (c *compilation) optimiseInFull(ctx context.Context, p *parts, archs []string) (map[string]runner.Artifact, error) {
	err := c.r.Parallel(ctx, len(c.plan.passes), func(ctx context.Context, i int) error {
		pass := c.plan.passes[i]
		if !slices.Contains(archs, pass.arch) {
			return nil
		}
		back, _ := backEnd(pass.parse.job)
		code, err := c.output(ctx, c.backEndAction(pass.arch, handlerStep, back, p.files[fullIRFile+pass.arch]), pass.output())
		c.note(deviceFile+pass.arch, code)
		return err
	})
	if err == nil && p.form == embedded {
		err = c.repackage(ctx, p.files[packageFile], c.noted)
	}
	return c.noted, err
}
