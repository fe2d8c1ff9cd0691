package launch

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/hostcc"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// gccCompiler runs GCC, or a wrapper around it, as one action a command.
type gccCompiler struct {
	*launcher
	r    *runner.Runner
	host *hostcc.Host
}

func newGCC(l *launcher, r *runner.Runner) *gccCompiler { return &gccCompiler{l, r, hostcc.New(r)} }

// describe refuses compilers that only take GCC's options, since nothing says what else they read.
func (g *gccCompiler) describe(ctx context.Context, args []string) (*hostcc.Compiler, error) {
	c, err := g.host.Describe(ctx, args)
	if err != nil {
		return nil, cmdline.CannotSplit(cmdline.UnknownCompiler, err.Error())
	}
	if !slices.ContainsFunc(c.CompileTools, func(tool string) bool { return filepath.Base(tool) == "cc1plus" }) {
		return nil, cmdline.CannotSplit(cmdline.UnknownCompiler, args[0])
	}
	return c, nil
}

func (g *gccCompiler) compile(ctx context.Context, c *command, src source, output string) (product, error) {
	const name = "object.o"
	args := slices.Concat(c.spell(c.compileFlags(src)), g.folderFlags(), []string{"-fdiagnostics-color=always", "-c", src.path, "-o", runner.Work + "/" + name})
	// With this flag the depfile lists what a precompiled header read. It shows in debug information, so others go without.
	_, precompiled := forcedPrecompiled(g.r, c)
	if precompiled && !src.isHeader() {
		args = append(args, "-fpch-deps")
	}
	described, err := g.describe(ctx, args)
	if err != nil {
		return product{}, err
	}
	a, err := g.host.Compile(ctx, runner.Label{Kind: runner.Compile, Subject: src.path}, args)
	if err != nil {
		return product{}, err
	}
	if discover := a.Discover; !precompiled && !src.isHeader() {
		a.Discover = func(work string) (runner.Consulted, error) {
			consulted, err := discover(work)
			return g.withPrecompiled(consulted), err
		}
	}
	if c.namesOutput() {
		g.host.AtRealPath(a, name, output)
	}
	p := product{path: output, depfile: c.depfile, first: src.path, systemDirs: described.SearchDirs}
	return g.run(ctx, a, name, p)
}

// withPrecompiled guards against NAME.gch, which GCC reads in place of a header. The headers in it may read the clock.
func (g *gccCompiler) withPrecompiled(consulted runner.Consulted) runner.Consulted {
	for _, set := range consulted.Sets {
		for _, path := range slices.Concat(set.Read, set.Searched) {
			if g.r.Files().Exists(g.r.Abs(path + ".gch")) {
				consulted.Unrepeatable = string(cmdline.OwnPrecompiled)
			}
		}
	}
	return consulted
}

func (g *gccCompiler) link(ctx context.Context, c *command, objects []string) (product, error) {
	output := c.outputs()[0]
	name := filepath.Base(output) // the linker may write it into the file
	args := append(c.spell(c.linkLine(objects)), "-o", runner.Work+"/"+name)
	if _, err := g.describe(ctx, args); err != nil {
		return product{}, err
	}
	if c.namesOutput() && c.line.Has("-flto") {
		return product{}, c.line.Refuse(cmdline.NamesOutput)
	}
	a, err := g.host.Link(ctx, runner.Label{Kind: runner.Link, Subject: output}, args)
	if err != nil {
		return product{}, err
	}
	a.Uncached = false // flags such as --coverage only add a library
	return g.run(ctx, a, name, c.linkProduct())
}

func (g *gccCompiler) run(ctx context.Context, a *runner.Action, name string, p product) (product, error) {
	a.Outputs, a.Reproduce = append(a.Outputs, name), g.typed
	result, err := g.r.Run(ctx, a)
	if err != nil {
		return product{}, err
	}
	p.sideFiles = hostcc.SideFilesIn(result.Files, g.command.line, p.path)
	if p.file = result.Files[name]; p.depfile.wanted || p.depfile.ofLink {
		p.read, err = readBy(ctx, g.r, result)
	}
	return p, err
}

// checkOwnPrecompiled leaves to clang the making of a precompiled header, and
// -include NAME where the driver would take NAME.gch or NAME.pch instead.
func checkOwnPrecompiled(r *runner.Runner, c *command) error {
	if slices.ContainsFunc(c.sources, source.isHeader) {
		return cmdline.CannotSplit(cmdline.OwnPrecompiled, c.sources[0].path)
	}
	if name, found := forcedPrecompiled(r, c); found {
		return cmdline.CannotSplit(cmdline.OwnPrecompiled, name)
	}
	return nil
}

func forcedPrecompiled(r *runner.Runner, c *command) (name string, found bool) {
	for _, name := range c.line.Unwrap(cmdline.ToCompiler).Values(cmdline.ForcedHeader) {
		if r.Files().Exists(r.Abs(name+".gch")) || r.Files().Exists(r.Abs(name+".pch")) {
			return name, true
		}
	}
	return "", false
}
