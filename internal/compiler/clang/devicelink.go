package clang

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

const imageName = "image"

// image is one arch's linked device code.
type image struct {
	file runner.Artifact
	arch string
	// The rest is the same for every arch, as the driver's job list has it.
	hostTriple string
	wrapper    string   // of the new driver
	compress   []string // flags for the bundler
}

// deviceLink links one arch, with the commands that the driver names for that arch alone.
func (l *linking) deviceLink(ctx context.Context, arch string) (image, error) {
	flags := withoutPrefixed(l.flags, "--offload-arch=", "--amdgpu-target=", "--cuda-gpu-arch=", "-fgpu-rdc", "-fno-gpu-rdc",
		"--offload-new-driver", "--no-offload-new-driver", "--offload-jobs", "-Wl,--wrapper-jobs")
	command := slices.Concat(flags, rdcFlags(l.form == bundled), []string{
		"--hip-link", "--offload-arch=" + arch, "-Qunused-arguments", inWork(inputsStandIn), "-o", inWork(linkedName),
	})
	standIn := runner.Input{Name: inputsStandIn, File: l.r.Bytes(emptyObject())}
	jobs, err := l.query(ctx, l.label, command, nil, standIn)
	if err != nil {
		return image{}, err
	}
	a := &runner.Action{Label: l.label.With(runner.DeviceLink, arch, ""), Outputs: []string{imageName}, Observe: process.Fully}
	made := image{arch: arch}
	if l.form == bundled {
		err = l.deviceLinkOld(a, jobs, &made)
	} else {
		err = l.deviceLinkNew(a, jobs, &made)
	}
	if err == nil {
		made.file, err = l.output(ctx, l.withResponseFile(a), imageName)
	}
	return made, err
}

// emptyObject is an ELF object without sections: the old driver reads its inputs even under -###.
func emptyObject() []byte {
	header := make([]byte, 64)
	copy(header, "\x7fELF\x02\x01\x01")
	header[16], header[18], header[20], header[52], header[58] = 1, 62, 1, 64, 64 // type, machine, version and two sizes
	return header
}

// deviceLinkNew lets the linker wrapper link inputs that hold this arch alone,
// and takes the code object out of what it hands to the host's linker.
func (l *linking) deviceLinkNew(a *runner.Action, jobs []job, made *image) error {
	end := -1
	if len(jobs) == 1 && jobs[0].is(linkerWrapper) {
		end = slices.IndexFunc(jobs[0], func(arg string) bool { return strings.HasPrefix(arg, "--linker-path=") })
	}
	if end < 0 {
		return unknownJobs("a device link of an unknown shape")
	}
	options, rest := job(withoutPrefixed(jobs[0][:end], "--should-extract=")), jobs[0][end:]
	made.wrapper, made.hostTriple, made.compress = options[0], joinedValue(options, "--host-triple="), compressFlags(rest)
	for i, arg := range rest {
		if arg == "-mllvm" && i+1 < len(rest) {
			options = append(options, arg, rest[i+1])
		} else if hasPrefix(arg, "--offload-opt=", "--device-linker=", "--device-compiler=") {
			options = append(options, arg)
		}
	}
	for _, path := range l.mentionedFiles(options) {
		if a.Reads = append(a.Reads, path); isRelative(path) {
			return cmdline.CannotSplit(cmdline.UnmodelledFlag, "a device link that names a file by a relative path")
		}
	}
	const holder = "holder.so"
	command := append(options, "--linker-path="+l.tool("ld.lld"), "-o", holder, "-shared", "--format=binary")
	onlyArchives := !slices.ContainsFunc(l.device, func(in deviceInput) bool { return !in.archive })
	archives := map[string][]string{}
	for i, in := range l.device {
		names, err := addCode(a, in, i, made.arch)
		if err != nil {
			return err
		}
		if in.archive && !in.whole && !onlyArchives {
			// The wrapper chooses among an archive's members as it would have anyway.
			archive := strconv.Itoa(i) + ".a"
			archives[archive], names = names, []string{archive}
		}
		command = append(command, names...)
	}
	a.Commands, a.Tools = [][]string{command}, l.wrapperTools()
	a.Before = func(work string) error { return writeArchives(work, archives) }
	a.Func = func(_ context.Context, work string) error { return extractImage(work, holder, made.arch) }
	return nil
}

// addCode makes an input's code for one arch an input of the action.
func addCode(a *runner.Action, in deviceInput, position int, arch string) (names []string, err error) {
	code, err := in.codeFor(arch)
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

func extractImage(work, holder, arch string) error {
	return fatbin.WithMapped(filepath.Join(work, holder), func(data []byte) error {
		section, err := fatbin.Section(data, fatbinSection)
		if err != nil {
			return err
		}
		bundles, err := fatbin.ParseBundles(section)
		if err != nil {
			return err
		}
		var code []byte
		for _, bundle := range bundles {
			// Inputs that leave a feature open give a second image, of themselves alone.
			for _, entry := range bundle.Entries {
				if entry.Kind() != "host" && (code == nil || entry.Target() == arch) {
					code = entry.Data
				}
			}
		}
		if code == nil {
			return fmt.Errorf("the device link for %s made no code", arch)
		}
		return os.WriteFile(filepath.Join(work, imageName), code, 0o666)
	})
}

// deviceLinkOld runs the driver's jobs between unbundling and bundling. That
// driver links every member of an archive.
func (l *linking) deviceLinkOld(a *runner.Action, jobs []job, made *image) error {
	var names []string
	for i, in := range l.device {
		more, err := addCode(a, in, i, made.arch)
		if err != nil {
			return err
		}
		names = append(names, more...)
	}
	jobs = slices.DeleteFunc(slices.Clone(jobs), func(j job) bool { return slices.Contains(j, "-unbundle") })
	end := slices.IndexFunc(jobs, func(j job) bool { return j.is("clang-offload-bundler") })
	if end < 1 || len(jobs[0].inputs()) != 1 || end+1 >= len(jobs) {
		return unknownJobs("a device link of an unknown shape")
	}
	made.compress = compressFlags(jobs[end])
	made.hostTriple = valueOf(jobs[end+1], "-triple") + valueOf(jobs[end+1], "-target")
	renames := map[string]string{}
	for i, j := range jobs[:end] {
		renames[j.output()] = "step-" + strconv.Itoa(i) + filepath.Ext(j.output())
	}
	renames[jobs[end-1].output()] = imageName
	for _, j := range jobs[:end] {
		a.Reads = append(a.Reads, l.mentionedFiles(j)...)
		a.Commands = append(a.Commands, j.replaced(inWork(jobs[0].inputs()[0]), names...).renamed(renames).local())
	}
	if slices.ContainsFunc(a.Reads, isRelative) {
		return cmdline.CannotSplit(cmdline.UnmodelledFlag, "a device link that names a file by a relative path")
	}
	return nil
}

func compressFlags(args []string) (flags []string) {
	for _, arg := range args {
		if flag := "-" + strings.TrimLeft(arg, "-"); flag == "-compress" || strings.HasPrefix(flag, "-compression-level=") {
			flags = append(flags, flag)
		}
	}
	return flags
}

// bundle packs code objects as the driver does. kind is "hip" or "hipv4", which the runtime takes alike.
func (d *Driver) bundle(ctx context.Context, label runner.Label, kind string, images []image) (runner.Artifact, error) {
	const name = "bundle.hipfb"
	a := &runner.Action{Label: label.With(runner.Bundle, "", "bundle"), Outputs: []string{name}}
	targets, inputs := []string{"host-x86_64-unknown-linux-gnu"}, []string{"-input=/dev/null"}
	for _, image := range images {
		id := kind + "-amdgcn-amd-amdhsa--" + image.arch
		if image.arch == "amdgcnspirv" {
			id = "hip-spirv64-amd-amdhsa--" + image.arch
		}
		targets, inputs = append(targets, id), append(inputs, "-input="+image.arch)
		a.Inputs = append(a.Inputs, runner.Input{Name: image.arch, File: image.file})
	}
	a.Commands = [][]string{slices.Concat(
		[]string{d.bundler(), "-type=o", "-bundle-align=4096", "-targets=" + strings.Join(targets, ","), "-output=" + name}, inputs, images[0].compress)}
	return d.output(ctx, a, name)
}

// BundleCodeObjects packs code objects into one file that hipModuleLoad takes.
func (d *Driver) BundleCodeObjects(ctx context.Context, target, name string, byArch map[string]runner.Artifact) (runner.Artifact, error) {
	var images []image
	for _, arch := range slices.Sorted(maps.Keys(byArch)) {
		images = append(images, image{arch: arch, file: byArch[arch]})
	}
	return d.bundle(ctx, runner.Label{Vendor: "amd", Target: target, Subject: name}, "hipv4", images)
}
