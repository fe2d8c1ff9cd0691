package clang

import (
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/internal/compiler/checkouts"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/planner"
)

// Invocation is a command that compiles one source.
type Invocation struct {
	Label  runner.Label
	Args   []string // the compiler and its flags, without -c, -o, the source and dependency flags
	Source string
	// Output is the real path of a typed command's object, where flags name other files after it.
	Output string
	Unit   string // as in planner.Compile; a -cuid among Args wins
	// Checkout has the folders that stay out of the unit's ID.
	Checkout runner.Checkout
	// Varying are the macros in which compiles of one source differ, such as the parameters of a kernel.
	Varying []string
}

const unitIDLength = 16

func (in Invocation) unitID() string {
	if typed := joinedValue(in.Args, "-cuid="); typed != "" || in.Unit == "" {
		return typed
	}
	// Two builds of one source with other options may meet in one program. The list of archs stays out, as of every key.
	options := slices.DeleteFunc(cmdline.GCC.Parse(in.Args[1:]), func(arg cmdline.Arg) bool {
		return arg.Is(cmdline.Arch|cmdline.Colour) || hasPrefix(arg.Text[0], "-W", "-Xarch_gfx", "-Xarch_"+spirvArch, "--no-offload-arch=",
			"-mcode-object-version=", "-use-spirv-backend", "--offload-compress", "--offload-jobs", "--start-no-unused", "--end-no-unused")
	})
	id := digestOf(append(in.Checkout.Anywhere(options.Words()...), in.Unit)...)[:unitIDLength]
	for len(unitHash(id)) != fullHashLength {
		id = digestOf(id)[:unitIDLength]
	}
	return id
}

// command is the whole command but for its output.
func (in Invocation) command() []string {
	args := slices.Clone(in.Args)
	if id := in.unitID(); id != "" {
		args = append(args, unitFlags(id)...)
	}
	return append(args, "-c", operand(in.Source))
}

// operand keeps a file's name from passing for a flag or a response file.
func operand(path string) string {
	if isRelative(path) && hasPrefix(path, "-", "@") {
		return "./" + path
	}
	return path
}

// The files of a source's group. Device code is under deviceFile and its arch.
const (
	objectFile    = "object"  // the finished object, where it needs no device link
	hostFile      = "host"    // else the host's part
	packageFile   = "package" // and what the new driver embeds in it
	bundleFile    = "bundle"
	deviceFile    = "device-"
	assembledFile = "assembled" // see sourceAction
	headersFile   = "headers"
)

// parts is a compiled source, before anything packs it into one file.
type parts struct {
	form  form
	files map[string]runner.Artifact
	// Of a source that Compile built.
	in   Invocation
	plan *compilePlan
}

// linkable is what the host's linker needs of it.
func (p *parts) linkable() runner.Artifact {
	if host, apart := p.files[hostFile]; apart {
		return host
	}
	return p.files[objectFile]
}

// Fingerprint is that of driver.Driver.
func (d *Driver) Fingerprint(ctx context.Context, c planner.Compile) string {
	in := d.invocation(c)
	if d.stock {
		return ""
	} else if d.usesHostCompiler(c.Settings) {
		return d.host.Fingerprint(ctx, in.command())
	}
	plan, err := driver.TrySplit(ctx, func(ctx context.Context) (*compilePlan, error) { return d.planFor(ctx, in) })
	if err != nil {
		return ""
	}
	return plan.digest
}

// Compile builds one source for the host and every arch.
func (d *Driver) Compile(ctx context.Context, c planner.Compile) (driver.Object, error) {
	in := d.invocation(c)
	name := filepath.Base(c.Source) + "-" + digestOf(c.Unit)[:8] + ".o"
	var made *parts
	file, err := d.splitOrWhole(ctx, func(ctx context.Context) (none runner.Artifact, err error) {
		if d.usesHostCompiler(c.Settings) {
			return d.compileWithHostCompiler(ctx, in)
		}
		made, err = d.compile(ctx, in, false)
		return none, err
	}, func(ctx context.Context) (runner.Artifact, error) {
		made = nil
		return d.compileWhole(ctx, in, name)
	})
	if made != nil {
		return d.objectOf(name, made), err
	}
	return driver.Object{Name: name, File: func(context.Context) (runner.Artifact, error) { return file, nil }}, err
}

func (d *Driver) objectOf(name string, p *parts) driver.Object {
	code := driver.DeviceCode{Final: p.form != embedded && p.form != bundled, Bytes: max(0, p.files[bundleFile].Size)}
	return driver.Object{Name: name, Parts: p, DeviceCode: code, File: func(ctx context.Context) (runner.Artifact, error) {
		return d.splitOrWhole(ctx,
			func(ctx context.Context) (runner.Artifact, error) { return d.object(ctx, p.in.Label, p.plan, p) },
			func(ctx context.Context) (runner.Artifact, error) { return d.compileWhole(ctx, p.in, name) })
	}}
}

func (d *Driver) compileWithHostCompiler(ctx context.Context, in Invocation) (runner.Artifact, error) {
	a, err := d.host.Compile(ctx, in.Label, append(in.command(), "-o", inWork(objectName)))
	if err != nil {
		return runner.Artifact{}, err
	}
	if a.Outputs = []string{objectName}; a.Uncached {
		d.host.KeepSideFiles(a, objectName, filepath.Base(in.Source)+".o")
	}
	return d.output(ctx, a, objectName)
}

// Compiled is what a typed command makes.
type Compiled struct {
	File      runner.Artifact
	SideFiles map[string]runner.Artifact // by path
	Read      []string                   // by any of its passes
}

// CompileCommand builds a command as typed. The error may be a *cmdline.CannotSplitError.
func (d *Driver) CompileCommand(ctx context.Context, in Invocation) (Compiled, error) {
	made, err := driver.TrySplit(ctx, func(ctx context.Context) (*parts, error) { return d.compile(ctx, in, true) })
	if err != nil {
		return Compiled{}, err
	}
	list, err := d.r.Read(ctx, made.files[headersFile])
	return Compiled{made.files[objectFile], sideFilesBeside(in.Output, made.files), d.r.Expand(files.DecodeFields(list))}, err
}

// compilation is one source on its way through a plan.
type compilation struct {
	*Driver
	Invocation
	plan *compilePlan
	// typed is set for a command whose object goes to links that this build does not see.
	typed  bool
	shared *checkouts.Compile // nil outside a checkout

	mu     sync.Mutex
	made   map[string]runner.Artifact // by the plan's names
	images map[string]image           // by arch, of the passes that have generate
	parsed []runner.Result            // of the actions that read the source
}

func (d *Driver) newCompilation(in Invocation, plan *compilePlan) *compilation {
	return &compilation{
		Driver: d, Invocation: in, plan: plan,
		made: map[string]runner.Artifact{}, images: map[string]image{},
	}
}

func (d *Driver) compile(ctx context.Context, in Invocation, typed bool) (*parts, error) {
	plan, err := d.planFor(ctx, in)
	if err != nil {
		return nil, err
	}
	if plan.form == hostOnly {
		in.Unit = ""
	}
	key := []string{plan.digest, in.Source, in.unitID(), strconv.FormatBool(typed), in.Checkout.Relative(in.Source)}
	label := in.Label.With(runner.Compile, "", "")
	result, err := d.r.Group(ctx, label, key, nil, func(ctx context.Context) (map[string]runner.Artifact, error) {
		c := d.newCompilation(in, plan)
		c.typed = typed
		if !typed {
			return c.run(ctx)
		}
		return d.r.Share(ctx, c.sharing(), c.runAsTyped)
	})
	return &parts{form: plan.form, files: result.Files, in: in, plan: plan}, err
}

// runAsTyped also packs the object, and lists what was read.
func (c *compilation) runAsTyped(ctx context.Context) (map[string]runner.Artifact, error) {
	out, err := c.run(ctx)
	if err != nil {
		return nil, err
	}
	object, err := c.object(ctx, c.Label, c.plan, &parts{form: c.plan.form, files: out})
	if err != nil {
		return nil, err
	}
	read, err := c.filesRead(ctx)
	out = c.sideFiles()
	out[objectFile], out[headersFile] = object, c.r.Bytes(files.EncodeFields(read))
	return out, err
}

func (c *compilation) run(ctx context.Context) (map[string]runner.Artifact, error) {
	var host map[string]runner.Artifact
	early := c.plan.hostRunsEarly() && (c.r.Uses(runner.EarlyHost) || c.plan.form == bundled || c.plan.form == hostOnly)
	err := c.r.Parallel(ctx, len(c.plan.passes)+1, func(ctx context.Context, i int) (err error) {
		if i < len(c.plan.passes) {
			return c.devicePass(ctx, c.plan.passes[i])
		} else if early {
			host, err = c.hostPass(ctx, nil)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	out := map[string]runner.Artifact{}
	if c.plan.form != bundled {
		if err := c.join(ctx, out); err != nil {
			return nil, err
		}
	}
	if c.plan.form == deviceOnly {
		return map[string]runner.Artifact{objectFile: c.made[c.plan.joined]}, nil
	}
	if !early {
		if host, err = c.hostPass(ctx, c.made); err != nil {
			return nil, err
		}
	}
	object := host[c.plan.host.output()]
	switch {
	case c.plan.form == bundled:
		out[hostFile] = object
		for _, pass := range c.plan.passes {
			out[deviceFile+pass.arch] = c.made[pass.output()]
		}
	case c.plan.form == embedded && early:
		out[hostFile] = object
	case c.plan.form == finished && early:
		out[objectFile], err = c.swapSection(ctx, c.Label, object, fatbinSection, out[bundleFile])
	default:
		out[objectFile] = object
	}
	return out, err
}

// join packs the passes' results, and adds what later steps need of them to out.
func (c *compilation) join(ctx context.Context, out map[string]runner.Artifact) (err error) {
	if len(c.images) > 0 {
		out[bundleFile], err = c.bundle(ctx, c.Label, c.images, c.plan.compress)
		c.made[c.plan.joined] = out[bundleFile]
		return err
	}
	for i, j := range c.plan.joins {
		a := c.jobAction(c.Label.With(runner.Bundle, "", strconv.Itoa(i)), c.made, j)
		if j.is(linkerWrapper) {
			a.Kind = runner.DeviceLink
		}
		if c.plan.form == embedded {
			if err := c.fillPackage(ctx, a, j); err != nil {
				return err
			}
		}
		result, err := c.r.Run(ctx, a)
		if err != nil {
			return err
		}
		c.made[j.output()] = result.Files[j.output()]
		if c.plan.form != embedded {
			out[bundleFile] = c.made[j.output()]
			continue
		}
		out[packageFile] = c.made[j.output()]
		for _, pass := range c.plan.passes {
			out[deviceFile+pass.arch] = result.Files[deviceFile+pass.arch]
		}
	}
	return nil
}

func (c *compilation) filesRead(ctx context.Context) ([]string, error) {
	read := slices.Clone(c.plan.host.reads)
	for _, pass := range c.plan.passes {
		read = append(read, pass.parse.reads...)
	}
	for _, result := range c.parsed {
		sets, err := c.r.Sets(ctx, result)
		if err != nil {
			return nil, err
		}
		for _, set := range sets {
			read = append(read, set.Read...)
		}
	}
	source := c.r.Portable(strings.TrimPrefix(c.Source, "./"))
	read = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(read))), func(path string) bool { return path == source })
	return append([]string{c.Source}, read...), nil
}
