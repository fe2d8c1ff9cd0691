package builder

import (
	"context"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/deviceheader"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/planner"
)

// execution is one run of a plan. All its steps start at once, and each waits
// only for those whose results it reads; the runner limits what really runs.
type execution struct {
	Builder
	r       *runner.Runner
	drivers map[gpu.Vendor]driver.Driver

	steps      []*step
	generators map[string]*step
	targets    map[planner.ID]*product
}

type step struct {
	work func(context.Context) error
	done chan struct{}
	ok   bool // read only after done
}

// product is a target being built. Its results are set once its step is done.
type product struct {
	*planner.Target
	*step
	compiles []planner.Compile
	library  driver.Library
}

func (b Builder) newExecution(r *runner.Runner, plan *planner.Plan) *execution {
	e := &execution{Builder: b, r: r, drivers: b.Drivers(r), generators: map[string]*step{}, targets: map[planner.ID]*product{}}
	e.addSteps(plan)
	return e
}

func (e *execution) addSteps(plan *planner.Plan) {
	for _, g := range plan.Generators {
		e.generators[g.Name] = e.add(func(ctx context.Context) error { return e.generate(ctx, g) })
	}
	for _, t := range plan.Targets {
		p := &product{Target: t, compiles: t.Compiles()}
		e.targets[t.ID] = p
		p.step = e.add(func(ctx context.Context) error {
			if err := e.awaitGenerators(ctx, t.Generators); err != nil {
				return err
			}
			return e.buildTarget(ctx, p)
		})
	}
	for _, builds := range programs(plan) {
		if len(builds) > 1 {
			e.add(func(ctx context.Context) error { return e.packPrograms(ctx, builds) })
		}
	}
}

func (e *execution) add(work func(context.Context) error) *step {
	s := &step{work: work, done: make(chan struct{})}
	e.steps = append(e.steps, s)
	return s
}

func (e *execution) run(ctx context.Context) error {
	return e.r.Parallel(ctx, len(e.steps), func(ctx context.Context, i int) error {
		s := e.steps[i]
		defer close(s.done)
		err := s.work(ctx)
		s.ok = err == nil
		return err
	})
}

func (s *step) wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-s.done:
	}
	if !s.ok {
		return runner.ErrSkipped
	}
	return nil
}

func (e *execution) awaitGenerators(ctx context.Context, names []string) error {
	for _, name := range names {
		// A generator with no step has run before this execution.
		if s := e.generators[name]; s != nil {
			if err := s.wait(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// writeHeaders supplies <hipbuild/device.h>.
func (e *execution) writeHeaders(ctx context.Context) error {
	for _, vendor := range e.GPUs.Vendors() {
		headers := deviceheader.Files(e.GPUs, vendor)
		for _, name := range slices.Sorted(maps.Keys(headers)) {
			if err := e.r.Write(ctx, e.r.Bytes(headers[name]), path.Join(planner.IncludeDir(vendor), name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *execution) buildTarget(ctx context.Context, p *product) error {
	e.warnOfArchMacros(p)
	if p.Kind == manifest.CodeObject {
		return e.buildCodeObjects(ctx, p)
	}
	var err error
	p.library = driver.Library{Name: p.Link.Name, Shared: p.Link.Shared}
	if p.Kind == manifest.Static && !p.Sealed {
		err = e.archive(ctx, p)
	} else {
		link := driver.Link{Link: p.Link}
		if link.Objects, err = e.compile(ctx, p); err == nil {
			p.library.File, err = e.link(ctx, p, link)
		}
	}
	if err != nil {
		return err
	}
	if err = e.r.Write(ctx, p.library.File, p.Output); err == nil && p.Kind != manifest.Static {
		driver.WarnOfLibraries(e.r, e.Abs(p.Output), e.BuildDir, p.Vendor, e.GPUs)
	}
	return err
}

func (e *execution) compile(ctx context.Context, p *product) ([]driver.Object, error) {
	objects := make([]driver.Object, len(p.compiles))
	err := e.r.Parallel(ctx, len(p.compiles), func(ctx context.Context, i int) (err error) {
		objects[i], err = e.drivers[p.Vendor].Compile(ctx, p.compiles[i])
		return err
	})
	return objects, err
}

// link makes a program, shared library or sealed archive, and checks that it will load.
func (e *execution) link(ctx context.Context, p *product, link driver.Link) (runner.Artifact, error) {
	var narrower []runner.Artifact
	for _, library := range p.Libraries {
		if library.Target == "" {
			link.Libraries = append(link.Libraries, driver.Library{Name: path.Base(library.Path), Path: library.Path, Shared: library.Shared})
			continue
		}
		dep := e.targets[planner.ID{Name: library.Target, Vendor: p.Vendor}]
		if err := dep.wait(ctx); err != nil {
			return runner.Artifact{}, err
		}
		link.Libraries = append(link.Libraries, dep.library)
		if !slices.Equal(dep.Link.Archs, link.Archs) {
			narrower = append(narrower, dep.library.File)
		}
	}
	makeFile := e.drivers[p.Vendor].Link
	if p.Kind == manifest.Static {
		makeFile = e.drivers[p.Vendor].Seal
	}
	file, err := makeFile(ctx, link)
	if err != nil {
		return file, err
	}
	return file, driver.VerifyLink(ctx, e.r, runner.Label{Vendor: string(p.Vendor), Target: p.Name, Subject: link.Name}, file, e.gpusOf(p.Target), e.pathsOf(ctx, narrower))
}

// pathsOf is nil without files. It leaves out those that cannot be had, since they only serve a message.
func (e *execution) pathsOf(ctx context.Context, files []runner.Artifact) func() []string {
	if files == nil {
		return nil
	}
	return func() (paths []string) {
		for _, file := range files {
			if path, err := e.r.Path(ctx, file); err == nil {
				paths = append(paths, path)
			}
		}
		return paths
	}
}

// gpusOf narrows the build's GPUs to those that a target is for.
func (e *execution) gpusOf(t *planner.Target) gpu.Selection {
	isOther := func(target gpu.Target) bool {
		return target.Vendor == t.Vendor && !slices.Contains(t.Link.Archs, target.String())
	}
	targets := slices.DeleteFunc(slices.Clone(e.GPUs.Targets), isOther)
	return gpu.Selection{Targets: targets, Devices: slices.DeleteFunc(slices.Clone(e.GPUs.Devices), func(device gpu.Device) bool {
		_, _, loads := gpu.Pick(device, targets)
		return !loads && len(targets) < len(e.GPUs.Targets)
	})}
}

// warnOfArchMacros looks through the project's own GPU sources and headers, if they are built for SPIR-V.
func (e *execution) warnOfArchMacros(p *product) {
	settings := p.Settings[planner.HIP]
	if settings == nil || !slices.Contains(settings.Archs, gpu.SPIRV) {
		return
	}
	var sources, dirs []string
	for _, c := range p.compiles {
		if c.Language == planner.HIP {
			sources = append(sources, e.Abs(c.Source))
		}
	}
	for _, dir := range settings.Includes {
		if !filepath.IsAbs(dir) {
			dirs = append(dirs, e.Abs(dir))
		}
	}
	for _, warning := range includes.SPIRVWarnings(e.r.Files(), sources, dirs) {
		e.r.Warn(strings.TrimPrefix(warning, e.Project.Dir+"/"))
	}
}
