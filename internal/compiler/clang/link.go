package clang

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/linkinputs"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

const (
	inputsStandIn    = "hipbuild-inputs.o"
	linkedName       = "linked"
	registrationName = "registration.o"
)

// linking is one link on its way: device links per arch, an object that
// registers their bundle, and then a link that knows nothing of GPUs.
type linking struct {
	*Driver
	label     runner.Label
	flags     []string // the compiler and its flags, without inputs and libraries
	typed     bool     // the command is the user's own, and the next three are not set
	archs     []string
	archFlags map[string][]string // for one arch's device link
	compress  bool
	unsplit   bool // the driver links, and the inputs are only being sorted
	// named is the form of RDC that the link must have, or hostOnly if it follows its inputs.
	named form

	// typedFor are the archs of a typed link, for only some of which an input may have been compiled on purpose.
	typedFor []string

	own       []ownInput
	device    []deviceInput
	form      form           // of the relocatable device code found
	hostFiles []runner.Input // of own, as the host's linker gets them
	finished  int64          // bytes of device code that is linked already
	result    runner.Result
}

// ownInput is an object or a library that this build made.
type ownInput struct {
	runner.Input
	shown   string
	parts   []*parts // nil where the file must be taken apart
	archive bool
}

func (d *Driver) newLinking(ctx context.Context, link *driver.Link) (*linking, error) {
	link.Codegen = d.supported(link.Codegen)
	l := &linking{
		Driver: d, label: runner.Label{Kind: runner.Link, Vendor: "amd", Target: link.Target, Subject: link.Name},
		flags: slices.Concat(d.linkFlags(link.Link), link.Flags), archs: link.Archs, archFlags: map[string][]string{}, compress: link.Compress,
	}
	for _, arch := range link.Archs {
		l.archFlags[arch] = spellForLink(link.Legacy, inheritedFlags(link.Link, arch))
	}
	if link.RDC {
		l.named = map[bool]form{false: embedded, true: bundled}[link.Legacy]
	}
	for _, object := range link.Objects {
		in := ownInput{Input: runner.Input{Name: "objects/" + object.Name}, shown: object.Name}
		var err error
		if p, ok := object.Parts.(*parts); ok {
			in.File, in.parts = p.linkable(), []*parts{p}
		} else if in.File, err = object.File(ctx); err != nil {
			return nil, err
		}
		l.own = append(l.own, in)
	}
	for i, library := range link.Libraries {
		if library.Path == "" {
			name := "libraries/" + strconv.Itoa(i) + "/" + filepath.Base(library.Name)
			in := ownInput{Input: runner.Input{Name: name, File: library.File}, shown: library.Name, archive: !library.Shared, parts: []*parts{}}
			for _, member := range library.Members {
				if member.Final {
					l.finished += member.Bytes
					continue
				}
				p, ok := member.Parts.(*parts)
				if !ok {
					in.parts = nil
					break
				}
				in.parts = append(in.parts, p)
			}
			l.own = append(l.own, in)
		}
	}
	for _, in := range l.own {
		l.hostFiles = append(l.hostFiles, in.Input)
	}
	return l, nil
}

// operands lists a link's inputs in order, as the driver and the linker take them.
func (l *linking) operands(link driver.Link) (args []string) {
	own := l.own
	for range link.Objects {
		args, own = append(args, inWork(own[0].Name)), own[1:]
	}
	for _, library := range link.Libraries {
		if library.Path != "" {
			args = append(args, linkinputs.Operands(l.r, operand(library.Path))...)
		} else {
			args, own = append(args, inWork(own[0].Name)), own[1:]
		}
	}
	return args
}

// Link makes a program or a shared library.
func (d *Driver) Link(ctx context.Context, link driver.Link) (runner.Artifact, error) {
	l, err := d.newLinking(ctx, &link)
	if err != nil {
		return runner.Artifact{}, err
	}
	libraries := slices.Concat(prefixed("-L", link.LibDirs), prefixed("-l", link.Libs), link.Flags, d.runtimeFlags())
	return d.splitOrWhole(ctx, func(ctx context.Context) (runner.Artifact, error) {
		return l.run(ctx, slices.Concat(d.linkFlags(link.Link), []string{inWork(inputsStandIn)}, libraries), l.operands(link))
	}, func(ctx context.Context) (runner.Artifact, error) {
		a, err := l.wholeLink(ctx, link, filepath.Base(link.Name), l.operands(link), libraries)
		if err != nil {
			return runner.Artifact{}, err
		}
		return d.output(ctx, a, wholeOutput)
	})
}

// LinkCommand links as typed: args are the compiler, flags and inputs, without
// -o. The offload driver follows from the inputs, as do the archs if none are
// named. The error may be a *cmdline.CannotSplitError.
func (d *Driver) LinkCommand(ctx context.Context, label runner.Label, args []string) (file runner.Artifact, consulted runner.Result, err error) {
	line := cmdline.GCC.Parse(args[1:])
	l := &linking{Driver: d, label: label.With(runner.Link, "", ""), flags: args[:1:1], typed: true}
	for _, arg := range line.Without(cmdline.Library) {
		// What is no file is the value of a flag that the table lacks.
		if path := d.r.Abs(arg.Value); !arg.Is(cmdline.Input) || !d.r.Files().Exists(path) || d.r.Files().IsDir(path) {
			l.flags = append(l.flags, arg.Text...)
		}
	}
	file, err = driver.TrySplit(ctx, func(ctx context.Context) (runner.Artifact, error) { return l.run(ctx, args, nil) })
	return file, l.result, err
}

// run makes the link of a command, in which inputsStandIn stands for operands.
func (l *linking) run(ctx context.Context, command, operands []string) (runner.Artifact, error) {
	host, err := l.hostJob(ctx, command)
	if err != nil {
		return runner.Artifact{}, err
	}
	host = host.replaced(inWork(inputsStandIn), operands...)
	// The device links are asked for inside the group, and the environment steers them too.
	var steered runner.Action
	l.keyOnEnvironment(&steered, command)
	key := slices.Concat(host, l.flags, l.archs, []string{fmt.Sprint(l.named, l.archFlags)}, steered.Salt)
	var inputs []runner.Artifact
	for _, in := range l.own {
		inputs = append(inputs, in.File)
		for _, p := range in.parts {
			for _, arch := range l.archs {
				inputs = append(inputs, p.files[deviceFile+arch])
			}
		}
	}
	result, err := l.r.Group(ctx, l.label, key, inputs, func(ctx context.Context) (map[string]runner.Artifact, error) {
		file, err := l.link(ctx, host)
		return map[string]runner.Artifact{linkedName: file}, err
	})
	l.result = result
	return result.Files[linkedName], err
}

// hostJob asks for the link as if no input had device code to link.
func (l *linking) hostJob(ctx context.Context, command []string) (job, error) {
	if err := cmdline.GCC.Parse(command[1:]).Without(cmdline.NamesOutput).Refuse(cmdline.Uncacheable); err != nil {
		return nil, err
	}
	plain := withoutPrefixed(command, "-fgpu-rdc", newDriverFlag, "--offload-jobs", "-Wl,--wrapper-jobs", "-foffload-lto")
	plain = append(plain, oldDriverFlag, "-Qunused-arguments", "-o", inWork(linkedName))
	answer, err := l.query(ctx, l.label, plain, []string{inputsStandIn})
	if err != nil {
		return nil, err
	}
	host, err := plainLinkJob(answer.jobs)
	if err == nil && l.typed { // the driver has more to say of the command as it stands, and -Werror may make that fatal
		answer, err = l.query(ctx, l.label, append(slices.Clone(command), "-o", inWork(linkedName)), nil)
	}
	if err == nil {
		l.relay(ctx, answer)
	}
	return host, err
}

// plainLinkJob is the linker's job. A clang that has lost its old driver hands every link to the linker wrapper.
func plainLinkJob(jobs []job) (host job, err error) {
	if len(jobs) == 1 && !jobs[0].is(linkerWrapper) {
		host = jobs[0]
	} else if _, host, err = splitWrapperJob(jobs); err != nil {
		return nil, err
	}
	if host.isCC1() || valueOf(host, "-o") != inWork(linkedName) {
		return nil, unknownJobs("a link of an unknown shape")
	}
	if anyHasPrefix(host, splitDebugFolderFlag) {
		return nil, cmdline.CannotSplit(cmdline.UnmodelledFlag, "-gsplit-dwarf with LTO")
	}
	return host, cmdline.Linker.Parse(host[1:]).Refuse(cmdline.Uncacheable | cmdline.NoObject)
}

func (l *linking) link(ctx context.Context, host job) (runner.Artifact, error) {
	if err := l.gatherOwn(ctx); err != nil {
		return runner.Artifact{}, err
	}
	host, err := l.gatherPrebuilt(ctx, host)
	if err != nil {
		return runner.Artifact{}, err
	}
	if err := l.register(ctx); err != nil {
		return runner.Artifact{}, err
	}
	if l.form != hostOnly {
		// Where the wrapper puts it: its constructor must run before the program's.
		host = host.replaced(inWork(linkedName), inWork(linkedName), inWork(registrationName))
	}
	a, err := l.hostLinkAction(ctx, host)
	if err != nil {
		return runner.Artifact{}, err
	}
	return l.output(ctx, a, linkedName)
}

func (l *linking) hostLinkAction(ctx context.Context, host job) (*runner.Action, error) {
	const depfile = "link.d"
	a := &runner.Action{
		Label: l.label, Commands: [][]string{append(slices.Clone(host), "--dependency-file="+inWork(depfile))}, InProject: true,
		Inputs: l.hostFiles, Outputs: []string{linkedName}, Observe: process.Fully,
		Discover: func(work string) (runner.Consulted, error) {
			return linkinputs.Listed(l.r, filepath.Join(work, depfile)), nil
		},
	}
	return l.withResponseFile(a), nil
}

// deviceCodeLimit is how far x86-64 code reaches its data, which lies behind the device code.
const deviceCodeLimit = 1 << 31

func checkDeviceCodeSize(name string, bytes int64) error {
	if bytes < deviceCodeLimit {
		return nil
	}
	return fmt.Errorf("%s would hold %.1f GiB of device code, and a binary can address 2 GiB: set compress = true (--offload-compress), "+
		"name generic targets such as gfx11-generic in place of several archs, or split it into shared libraries", name, float64(bytes)/(1<<30))
}
