package launch

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/internal/compiler/checkouts"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/hostcc"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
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
	shared := checkouts.New(g.r, a.Label, readName, slices.Concat([]string{described.Identity}, described.CompileTools, described.SearchDirs)...)
	shared.AddDriver(args)
	shared.Test("", slices.Concat(c.spell(c.compileFlags(src)), []string{src.path}), nil)
	if !described.IsPlainGCC || precompiled || src.isHeader() || c.namesOutput() { // a wrapper's own flags are not to be seen
		shared.Refuse()
	}
	return g.run(ctx, a, name, p, shared.Sharing())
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
	return g.run(ctx, a, name, c.linkProduct(), nil)
}

// readName is the list of the files that a command read, beside its outputs.
const readName = "files read"

func (g *gccCompiler) run(ctx context.Context, a *runner.Action, name string, p product, sharing *runner.Sharing) (product, error) {
	a.Outputs, a.Reproduce = append(a.Outputs, name), g.typed
	listed := sharing != nil || p.depfile.wanted || p.depfile.ofLink
	made, err := g.r.Share(ctx, sharing, func(ctx context.Context) (map[string]runner.Artifact, error) {
		result, err := g.r.Run(ctx, a)
		if err != nil || !listed {
			return result.Files, err
		}
		read, err := readBy(ctx, g.r, result)
		result.Files[readName] = g.r.Bytes(files.EncodeFields(read))
		return result.Files, err
	})
	p.file, p.sideFiles = made[name], hostcc.SideFilesIn(made, g.command.line, p.path)
	if err != nil || !listed {
		return p, err
	}
	list, err := g.r.Read(ctx, made[readName])
	p.read = files.DecodeFields(list)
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
