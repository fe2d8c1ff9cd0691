package jit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/tune"
	"github.com/hipbuild/hipbuild/internal/compiler/deviceheader"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/engine/sched"
	"github.com/hipbuild/hipbuild/internal/show/ui"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// Maker compiles variants into the library, on the same runner and cache as a build.
type Maker struct {
	Drivers func(*runner.Runner, *toolchain.AMD, *toolchain.NVIDIA) map[gpu.Vendor]driver.Driver
	Cache   cache.Options
	Files   *files.View
	Jobs    int // variants at once; 0 means every core
	Stderr  io.Writer
	Log     hclog.Logger

	printing sync.Mutex
}

// Warn writes a warning.
func (m *Maker) Warn(message string) { m.printf("warning: %s\n", message) }

func (m *Maker) printf(format string, args ...any) {
	m.printing.Lock()
	defer m.printing.Unlock()
	fmt.Fprintf(m.Stderr, format, args...)
}

// order is one variant for the library.
type order struct {
	code   *Code
	device gpu.Device
	target gpu.Target
	params tune.Params
	name   string // of its file
}

// newOrder computes the library's key, as <hipbuild/jit.h> does. A real GPU's
// other properties follow from its arch and compute units.
func newOrder(c *Code, request Request, params tune.Params) order {
	d := request.Device
	o := order{code: c, device: d, params: params, target: plainTarget(d.Target())}
	for _, t := range c.Named {
		if IsNativeOn(t, d) {
			o.target = t
			break
		}
	}
	key := fmt.Sprintf("hipbuild-jit 1\n%s\n%s\n%d\n%s\n", c.Digest, o.target, d.ComputeUnits, params)
	usual, _ := gpu.Complete(gpu.Device{Arch: d.Arch, Chiplets: gpu.UsualChiplets(d.Arch, d.ComputeUnits)})
	others := func(d gpu.Device) string { return fmt.Sprintln(d.Chiplets, d.WaveSize, d.SharedBytes) }
	if request.Described && others(d) != others(usual) {
		key += others(d)
	}
	o.name = c.Name + "-" + cache.Sum([]byte(key)).String()[:32] + extension(o.target)
	return o
}

// Obtain returns a variant from the library, and compiles it first on a miss.
func (m *Maker) Obtain(ctx context.Context, c *Code, request Request, params tune.Params) (Variant, error) {
	library, err := DefaultLibrary()
	if err == nil {
		err = library.open()
	}
	if err != nil {
		return Variant{}, err
	}
	o := newOrder(c, request, params)
	v := Variant{Path: filepath.Join(library.Dir, o.name), Params: params, Target: o.target.String(), From: "library"}

	// What is there serves a node that has no compiler, or no recipe.
	var tools compiler
	recipe, unable := c.Recipe()
	if unable == nil {
		tools, unable = recipe.findCompiler(ctx, m.Files, o.target)
	}
	isThere := func() bool {
		code, madeBy, ok := library.use(o.name)
		return ok && check(code, o.target, nil) == nil && (unable != nil || madeBy == tools.id(m.Files))
	}
	if isThere() {
		return v, nil
	}
	if err = unable; err == nil {
		defer library.lock(ctx, o.name)()
		if isThere() {
			return v, nil
		}
		err = m.make(ctx, library, o, recipe, tools)
	}
	if err != nil {
		return Variant{}, fmt.Errorf("cannot compile %s for %s: %w", describe(c.Name, params), o.target, err)
	}
	if _, err := library.Prune(); err != nil {
		m.Warn(err.Error())
	}
	v.From = "compiled"
	return v, nil
}

// ObtainAll obtains variants in parallel. One that fails stops no other.
func (m *Maker) ObtainAll(ctx context.Context, c *Code, request Request, choices []tune.Params) ([]Variant, []error) {
	variants, errs := make([]Variant, len(choices)), make([]error, len(choices))
	var group errgroup.Group
	group.SetLimit(cmp.Or(m.Jobs, sched.Cores()))
	for i, params := range choices {
		group.Go(func() error {
			if errs[i] = ctx.Err(); errs[i] == nil {
				variants[i], errs[i] = m.Obtain(ctx, c, request, params)
			}
			return nil
		})
	}
	_ = group.Wait()
	return variants, errs
}

func (m *Maker) make(ctx context.Context, library Library, o order, recipe *Recipe, tools compiler) error {
	private, err := os.MkdirTemp(library.Dir, privatePrefix)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(private) }()
	m.printf("compiling %s for %s\n", describe(recipe.Name, o.params), o.target)
	code, err := m.compile(ctx, private, o, recipe, tools)
	if err != nil {
		return err
	}
	if err := check(code, o.target, recipe.Kernels); err != nil {
		return err
	}
	return library.publish(private, o.name, code, tools.id(m.Files))
}

func (m *Maker) compile(ctx context.Context, private string, o order, recipe *Recipe, tools compiler) (code []byte, err error) {
	compiles, err := recipe.compiles(o.target, o.params)
	if err != nil {
		return nil, err
	}
	progress := ui.New(m.Stderr, ui.Options{Quiet: true})
	options := runner.Options{Files: m.Files, Observer: progress, Log: m.Log, StateDir: filepath.Join(private, "state")}
	if options.Root, options.BuildDir, err = recipe.unpack(private); err != nil {
		return nil, err
	}
	if options.Cache, err = cache.Open(m.Cache); err != nil {
		return nil, err
	}
	defer func() { _ = options.Cache.Close() }()

	summary, err := runner.Do(ctx, options, func(ctx context.Context, r *runner.Runner) error {
		only := gpu.Selection{Targets: []gpu.Target{o.target}, Devices: []gpu.Device{o.device}}
		for name, text := range deviceheader.Files(only, recipe.Vendor) {
			if err := files.WriteAtomic(filepath.Join(r.Abs(recipe.HeaderDir), name), text, 0o600); err != nil {
				return err
			}
		}
		object, err := codeObject(ctx, m.Drivers(r, tools.amd, tools.nvidia)[recipe.Vendor], recipe.Name, compiles, o.target)
		if err == nil {
			code, err = r.Read(ctx, object)
		}
		return err
	})
	var failure *runner.Failure
	if errors.As(err, &failure) {
		failure.Reproduce = nil // it names the private folder, which is about to go
	}
	if err = progress.Finish(summary, err); errors.As(err, new(diag.Exit)) {
		err = failure // the compiler's words have been shown
	}
	return code, err
}
