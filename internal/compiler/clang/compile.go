package clang

import (
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/pch"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/planner"
)

// Invocation is a command that compiles one source.
type Invocation struct {
	Label  runner.Label
	Args   []string // the compiler and its flags, without -c, -o, the source and dependency flags
	Source string
	Unit   string // as in planner.Compile; a -cuid among Args wins
}

func (in Invocation) unitID() string {
	if typed := joinedValue(in.Args, "-cuid="); typed != "" || in.Unit == "" {
		return typed
	}
	return digestOf(in.Unit)[:16]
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
	// By arch; see handler.go.
	fullIRFile  = "full-ir-" // the front end's IR, where the device code was made without the handler
	handlerFile = "handler-" // an empty file, where the device code has it
)

// parts is a compiled source, before anything packs it into one file.
type parts struct {
	form  form
	files map[string]runner.Artifact
	// Of a source that Compile built.
	in       Invocation
	plan     *compilePlan
	restored sync.Map // see withHandler
}

// linkable is what the host's linker needs of it.
func (p *parts) linkable() runner.Artifact {
	if host, apart := p.files[hostFile]; apart {
		return host
	}
	return p.files[objectFile]
}

// Announce tells of compiles that may share precompiled headers.
func (d *Driver) Announce(compiles []planner.Compile) {
	d.AnnounceCommands(func() (all []Invocation) {
		for _, c := range compiles {
			all = append(all, d.invocation(c))
		}
		return all
	})
}

// AnnounceCommands is Announce for commands. The list is asked for only when a
// source has to be parsed. A source that is in no list is taken to have peers.
func (d *Driver) AnnounceCommands(list func() []Invocation) {
	d.prefix.Announce(func() (peers []pch.Source) {
		for _, in := range list() {
			peers = append(peers, pch.Source{Args: in.Args, Path: in.Source})
		}
		return peers
	})
}

// Compile builds one source for the host and every arch.
func (d *Driver) Compile(ctx context.Context, c planner.Compile) (driver.Object, error) {
	in := d.invocation(c)
	object := driver.Object{Name: filepath.Base(c.Source) + "-" + digestOf(c.Unit)[:8] + ".o"}
	var file runner.Artifact
	var err error
	switch {
	case d.stock:
		file, err = d.whole(ctx, in.Label, in.command(), object.Name, nil)
	case d.usesHostCompiler(c.Settings):
		file, err = d.compileWithHostCompiler(ctx, in)
	default:
		var plan *compilePlan
		if plan, err = d.planFor(ctx, in); d.runsWhole(in.Label, err) {
			file, err = d.whole(ctx, in.Label, in.command(), object.Name, nil)
		} else if err == nil {
			made, err := d.compile(ctx, in, plan, false)
			return d.objectOf(object.Name, made), err
		}
	}
	object.File = func(context.Context) (runner.Artifact, error) { return file, nil }
	return object, err
}

func (d *Driver) objectOf(name string, p *parts) driver.Object {
	return driver.Object{Name: name, Parts: p, File: func(ctx context.Context) (runner.Artifact, error) {
		return d.object(ctx, p.in.Label, p.plan, p)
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

// CompileCommand builds a command as typed, and also returns the files that any
// of its passes read, the source first. The error may be a *cmdline.CannotSplitError.
func (d *Driver) CompileCommand(ctx context.Context, in Invocation) (object runner.Artifact, read []string, err error) {
	plan, err := d.planFor(ctx, in)
	if err != nil {
		return object, nil, err
	}
	made, err := d.compile(ctx, in, plan, true)
	if err != nil {
		return object, nil, err
	}
	list, err := d.r.Read(ctx, made.files[headersFile])
	return made.files[objectFile], d.r.Expand(files.DecodeFields(list)), err
}

// compilation is one source on its way through a plan.
type compilation struct {
	*Driver
	Invocation
	plan *compilePlan
	// typed is set for a command whose object goes to links that this build does not see.
	typed bool

	mu     sync.Mutex
	made   map[string]runner.Artifact // by the plan's names
	parsed []runner.Result            // of the actions that read the source
	noted  map[string]runner.Artifact // files of the group that the passes add
}

func (c *compilation) note(name string, file runner.Artifact) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.noted[name] = file
}

func (d *Driver) newCompilation(in Invocation, plan *compilePlan) *compilation {
	return &compilation{Driver: d, Invocation: in, plan: plan, made: map[string]runner.Artifact{}, noted: map[string]runner.Artifact{}}
}

func (d *Driver) compile(ctx context.Context, in Invocation, plan *compilePlan, typed bool) (*parts, error) {
	if plan.form == hostOnly {
		in.Unit = ""
	}
	key := []string{plan.digest, in.Source, in.unitID(), strconv.FormatBool(typed)}
	label := in.Label.With(runner.Compile, "", "")
	result, err := d.r.Group(ctx, label, key, nil, func(ctx context.Context) (map[string]runner.Artifact, error) {
		c := d.newCompilation(in, plan)
		c.typed = typed
		out, err := c.run(ctx)
		if err != nil || !typed {
			return out, err
		}
		object, err := d.object(ctx, label, plan, &parts{form: plan.form, files: out})
		if err != nil {
			return nil, err
		}
		read, err := c.filesRead(ctx)
		return map[string]runner.Artifact{objectFile: object, headersFile: d.r.Bytes(files.EncodeFields(read))}, err
	})
	return &parts{form: plan.form, files: result.Files, in: in, plan: plan}, err
}

func (c *compilation) run(ctx context.Context) (map[string]runner.Artifact, error) {
	var host runner.Result
	early := c.plan.hostRunsEarly()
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
	out := c.noted
	if c.plan.form != bundled {
		if err := c.join(ctx, out); err != nil {
			return nil, err
		}
	}
	if !early {
		if host, err = c.hostPass(ctx, c.made); err != nil {
			return nil, err
		}
	}
	object := host.Files[c.plan.host.output()]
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
func (c *compilation) join(ctx context.Context, out map[string]runner.Artifact) error {
	for i, j := range c.plan.joins {
		a := c.jobAction(c.Label.With(runner.Bundle, "", strconv.Itoa(i)), j, c.made)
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

// CodeObject makes a standalone code object for one arch.
func (d *Driver) CodeObject(ctx context.Context, name string, sources []planner.Compile, arch string) (runner.Artifact, error) {
	label := runner.Label{Kind: runner.DeviceLink, Vendor: "amd", Target: sources[0].Target, Subject: name, Arch: arch}
	linked := len(sources) > 1 || sources[0].RDC
	link := driver.Link{Link: planner.Link{Target: label.Target, Name: name}, Objects: make([]driver.Object, len(sources))}
	narrowed := make([]planner.Compile, len(sources))
	for i, c := range sources {
		settings := *c.Settings
		settings.Archs, settings.RDC, settings.HostLTO = []string{arch}, linked, false
		c.Settings, c.Target = &settings, c.Target+"/"+name+"/"+arch
		narrowed[i], link.Codegen = c, settings.Codegen
	}
	if !linked {
		return d.singleCodeObject(ctx, d.invocation(narrowed[0]), name)
	}
	err := d.r.Parallel(ctx, len(sources), func(ctx context.Context, i int) (err error) {
		link.Objects[i], err = d.Compile(ctx, narrowed[i])
		return err
	})
	if err != nil {
		return runner.Artifact{}, err
	}
	l, err := d.newLinking(ctx, &link)
	if err != nil {
		return runner.Artifact{}, err
	}
	if err := l.gatherOwn(ctx); err != nil {
		return runner.Artifact{}, err
	}
	image, err := l.deviceLink(ctx, arch)
	return image.file, err
}

func (d *Driver) singleCodeObject(ctx context.Context, in Invocation, name string) (runner.Artifact, error) {
	plan, err := d.planFor(ctx, in)
	if err == nil && (plan.form != finished || len(plan.joins) != 1) {
		err = unknownJobs("device code that is linked later")
	}
	if d.stock || d.runsWhole(in.Label, err) {
		return d.whole(ctx, in.Label, append(in.command(), "--cuda-device-only", "--no-gpu-bundle-output"), filepath.Base(name), nil)
	} else if err != nil {
		return runner.Artifact{}, err
	}
	c := d.newCompilation(in, plan)
	err = c.devicePass(ctx, plan.passes[0])
	return c.made[plan.passes[0].output()], err
}
