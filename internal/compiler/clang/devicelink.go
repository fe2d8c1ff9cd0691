package clang

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// linkedImage is one arch's result of a device link, with what the driver's jobs say of the rest of the link.
type linkedImage struct {
	image
	hostTriple string
	compress   []string // flags for the bundler
}

// deviceLink links one arch, with the commands that the driver names for that arch alone.
func (l *linking) deviceLink(ctx context.Context, arch string) (linkedImage, error) {
	if cmdline.GCC.Parse(l.flags[1:]).Has("-gsplit-dwarf") {
		return linkedImage{}, cmdline.CannotSplit(cmdline.UnmodelledFlag, "-gsplit-dwarf in a device link")
	}
	flags := slices.DeleteFunc(cmdline.GCC.Parse(l.flags[1:]), func(arg cmdline.Arg) bool {
		return arg.Is(cmdline.Arch) || hasPrefix(arg.Text[0], "--no-offload-arch=", "-fgpu-rdc", "-fno-gpu-rdc",
			newDriverFlag, oldDriverFlag, "--offload-jobs", "-Wl,--wrapper-jobs")
	})
	command := slices.Concat(l.flags[:1], flags.Words(), l.archFlags[arch], rdcFlags(l.form == bundled), []string{
		"--hip-link", "--offload-arch=" + arch, "-Qunused-arguments", inWork(inputsStandIn), "-o", inWork(linkedName),
	})
	answer, err := l.query(ctx, l.label, command, nil, runner.Input{Name: inputsStandIn, File: l.r.Bytes(emptyObject())})
	if err != nil {
		return linkedImage{}, err
	}
	a := &runner.Action{Label: l.label.With(runner.DeviceLink, arch, ""), Observe: process.Fully}
	if l.form == bundled {
		return l.deviceLinkOld(ctx, a, answer.jobs)
	}
	return l.deviceLinkNew(ctx, a, answer.jobs)
}

// CheckSameDeviceLink refuses to link a command's sources as objects, if the driver would then generate their code with other flags.
func (d *Driver) CheckSameDeviceLink(ctx context.Context, label runner.Label, ofSources, ofObjects []string) error {
	var flags [2][]string
	for i, command := range [][]string{ofSources, ofObjects} {
		answer, err := d.query(ctx, label, append(slices.Clone(command), "-o", inWork(linkedName)), nil)
		if err != nil {
			return err
		}
		for _, j := range slices.DeleteFunc(answer.jobs, job.isCC1) {
			for k, arg := range j[1:] {
				if j[k] == "-mllvm" || hasPrefix(arg, "-plugin-opt=", "--lto-", "--device-", "--opt-level=", "--offload-opt=") {
					flags[i] = append(flags[i], arg)
				}
			}
		}
		flags[i] = slices.Compact(slices.Sorted(slices.Values(flags[i])))
	}
	if !slices.Equal(flags[0], flags[1]) {
		return cmdline.CannotSplit(cmdline.UnmodelledFlag, "a wrapper that links device code with other flags when it also compiles")
	}
	return nil
}

// readsMentioned keys a device link on the files that its jobs name.
func (l *linking) readsMentioned(a *runner.Action, jobs ...job) error {
	for _, j := range jobs {
		a.Reads = append(a.Reads, l.mentionedFiles(j)...)
	}
	if slices.ContainsFunc(a.Reads, isRelative) {
		return cmdline.CannotSplit(cmdline.UnmodelledFlag, "a device link that names a file by a relative path")
	}
	return nil
}

// emptyObject is an ELF object without sections: the old driver reads its inputs even under -###.
func emptyObject() []byte {
	header := make([]byte, 64)
	copy(header, "\x7fELF\x02\x01\x01")
	header[16], header[18], header[20], header[52], header[58] = 1, 62, 1, 64, 64 // type, machine, version and two sizes
	return header
}

// splitWrapperJob parts the linker wrapper's own options from the host's link.
func splitWrapperJob(jobs []job) (wrapper, host job, err error) {
	const linkerFlag = "--linker-path="
	end := -1
	if len(jobs) == 1 && jobs[0].is(linkerWrapper) {
		end = slices.IndexFunc(jobs[0], func(arg string) bool { return strings.HasPrefix(arg, linkerFlag) })
	}
	if end < 0 {
		return nil, nil, unknownJobs("a link of an unknown shape")
	}
	wrapper, host = withoutPrefixed(jobs[0][:end], "--should-extract="), job{strings.TrimPrefix(jobs[0][end], linkerFlag)}
	for rest := jobs[0][end+1:]; len(rest) > 0; rest = rest[1:] {
		switch arg := rest[0]; {
		case arg == "-mllvm" && len(rest) > 1:
			wrapper, rest = append(wrapper, rest[:2]...), rest[1:]
		case hasPrefix(arg, "--offload-opt=", "--device-linker=", "--device-compiler=", "--wrapper-jobs="), isCompressFlag(arg):
			wrapper = append(wrapper, arg)
		case arg != "--":
			host = append(host, arg)
		}
	}
	return wrapper, host, nil
}

// deviceLinkNew lets the linker wrapper link inputs that hold this arch alone,
// and takes the code object out of what it hands to the host's linker.
func (l *linking) deviceLinkNew(ctx context.Context, a *runner.Action, jobs []job) (made linkedImage, err error) {
	options, _, err := splitWrapperJob(jobs)
	if err != nil {
		return made, err
	}
	made.hostTriple, made.compress = joinedValue(options, "--host-triple="), compressFlags(options)
	options = slices.DeleteFunc(options, isCompressFlag)
	if err := l.readsMentioned(a, options); err != nil {
		return made, err
	}
	const holder = "holder.so"
	command := append(options, "--linker-path="+l.tool("ld.lld"), "-o", holder, "-shared", "--format=binary")
	onlyArchives := !slices.ContainsFunc(l.device, func(in deviceInput) bool { return !in.archive })
	archives := map[string][]string{}
	for i, in := range l.device {
		names, err := l.addCode(a, in, i, a.Arch)
		if err != nil {
			return made, err
		}
		if in.archive && !in.whole && !onlyArchives && names != nil {
			// The wrapper chooses among an archive's members as it would have anyway.
			archive := strconv.Itoa(i) + ".a"
			archives[archive], names = names, []string{archive}
		}
		command = append(command, names...)
	}
	a.Commands, a.Tools = [][]string{command}, l.wrapperTools()
	a.Before = func(work string) error { return writeArchives(work, archives) }
	takeImage(a, holder, a.Arch)
	made.image, err = l.runForImage(ctx, l.withResponseFile(a))
	return made, err
}

// addCode makes an input's code for one arch an input of the action.
func (l *linking) addCode(a *runner.Action, in deviceInput, position int, arch string) (names []string, err error) {
	code, err := in.codeFor(arch, l.typedFor)
	for i, file := range code {
		names = append(names, fmt.Sprintf("%d-%d.o", position, i))
		a.Inputs = append(a.Inputs, runner.Input{Name: names[i], File: file})
	}
	return names, err
}

// writeArchives writes plain ar files. They need no index, as the wrapper reads every member.
func writeArchives(work string, archives map[string][]string) error {
	for archive, members := range archives {
		out := bytes.NewBufferString("!<arch>\n")
		for _, name := range members {
			data, err := os.ReadFile(filepath.Join(work, name))
			if err != nil {
				return err
			}
			fmt.Fprintf(out, "%-16s%-12d%-6d%-6d%-8o%-10d`\n", name+"/", 0, 0, 0, 0o644, len(data))
			out.Write(data)
			out.WriteString("\n"[:len(data)%2])
		}
		if err := os.WriteFile(filepath.Join(work, archive), out.Bytes(), 0o666); err != nil {
			return err
		}
	}
	return nil
}

// oldLinkSteps picks the jobs between unbundling and bundling from the old driver's link of one arch.
func oldLinkSteps(jobs []job) (steps []job, made linkedImage, err error) {
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(j job) bool { return slices.Contains(j, "-unbundle") })
	end := slices.IndexFunc(jobs, job.isBundler)
	if end < 1 || len(jobs[0].inputs()) != 1 || end+1 >= len(jobs) {
		return nil, made, unknownJobs("a device link of an unknown shape")
	}
	made.ids, made.compress = parseIDs(joinedValue(jobs[end], "-targets=")), compressFlags(jobs[end])
	made.hostTriple = valueOf(jobs[end+1], "-triple") + valueOf(jobs[end+1], "-target")
	names := map[string]string{jobs[0].inputs()[0]: inputsStandIn}
	for i, j := range jobs[:end] {
		name := "step-" + strconv.Itoa(i) + filepath.Ext(j.output())
		if j.output() == "" {
			return nil, made, unknownJobs("%s writes no file", filepath.Base(j[0]))
		} else if i == end-1 {
			name = imageName
		}
		steps = append(steps, j.renamed(names).writing(name))
		names[j.output()] = name
	}
	return steps, made, nil
}

// deviceLinkOld links every member of an archive, as the old driver does.
func (l *linking) deviceLinkOld(ctx context.Context, a *runner.Action, jobs []job) (linkedImage, error) {
	steps, made, err := oldLinkSteps(jobs)
	if err == nil {
		err = l.readsMentioned(a, steps...)
	}
	if err != nil {
		return made, err
	}
	var names []string
	for i, in := range l.device {
		more, err := l.addCode(a, in, i, a.Arch)
		if err != nil {
			return made, err
		}
		names = append(names, more...)
	}
	for _, j := range steps {
		a.Commands = append(a.Commands, j.replaced(inWork(inputsStandIn), names...).local())
	}
	a.Outputs = []string{imageName}
	made.file, err = l.output(ctx, l.withResponseFile(a), imageName)
	return made, err
}
