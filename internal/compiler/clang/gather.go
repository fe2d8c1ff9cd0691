package clang

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/compiler/linkinputs"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// deviceInput is the relocatable device code in one object or archive.
type deviceInput struct {
	shown   string
	path    string // as the host's linker gets it
	form    form
	members []map[string]runner.Artifact // by arch: an offload binary, or bare bitcode for the old driver
	archive bool
	whole   bool // every member of the archive counts
}

// gatherOwn collects the device code of what this build made.
func (l *linking) gatherOwn(ctx context.Context) error {
	for _, in := range l.own {
		found := deviceInput{shown: in.shown, path: inWork(in.Name), archive: in.archive}
		for _, p := range in.parts {
			l.finished += max(0, p.files[bundleFile].Size)
			if p.form == embedded || p.form == bundled {
				byArch := map[string]runner.Artifact{}
				for name, file := range p.files {
					if arch, isDevice := strings.CutPrefix(name, deviceFile); isDevice {
						byArch[arch] = file
					}
				}
				found.form, found.members = p.form, append(found.members, byArch)
			}
		}
		if in.parts == nil && !l.r.DryRun() {
			data, err := l.r.Read(ctx, in.File)
			if err == nil {
				_, err = l.unpack(&found, data, nil)
			}
			if err != nil {
				return err
			}
		}
		if err := l.add(found); err != nil {
			return err
		}
	}
	return nil
}

// gatherPrebuilt collects the device code in the files that a linker job names,
// and returns the job with bundles, which no linker reads, swapped for their host's part.
func (l *linking) gatherPrebuilt(ctx context.Context, host job) (job, error) {
	line := cmdline.Linker.Parse(host[1:])
	var consulted runner.Set
	defer func() { runner.Depend(ctx, consulted) }()
	whole, static, seen := false, false, map[string]bool{}
	for i, arg := range line {
		path := ""
		switch {
		case arg.Name == "--whole-archive" || arg.Name == "--no-whole-archive":
			whole = arg.Name == "--whole-archive"
		case arg.Name == "-Bstatic" || arg.Name == "-Bdynamic":
			static = arg.Name == "-Bstatic"
		case arg.Is(cmdline.Library):
			path = l.findLibrary(arg.Value, line.Values(cmdline.LibraryDir), static, &consulted)
		case arg.Is(cmdline.Input):
			path = arg.Value
		}
		view, abs := l.r.Files(), l.r.Abs(path)
		if path == "" || hasPrefix(path, runner.Work) || linkinputs.IsShared(path) ||
			seen[path] || !view.Exists(abs) || view.IsDir(abs) {
			continue
		}
		seen[path], consulted.Read = true, append(consulted.Read, path)
		found := deviceInput{shown: l.r.Expand([]string{path})[0], path: path, whole: whole}
		hostPart, err := l.unpackFile(&found, &consulted)
		if err != nil {
			return nil, err
		}
		if hostPart != nil {
			name := "unbundled/" + strconv.Itoa(i) + ".o"
			l.hostFiles = append(l.hostFiles, runner.Input{Name: name, File: l.r.Bytes(hostPart)})
			host, found.path = host.replaced(path, inWork(name)), inWork(name)
		}
		if err := l.add(found); err != nil {
			return nil, err
		}
	}
	return host, nil
}

func (l *linking) findLibrary(name string, dirs []string, static bool, consulted *runner.Set) string {
	for _, dir := range dirs {
		for _, file := range linkinputs.FileNames(name) {
			path := includes.Join(dir, file)
			consulted.Searched = append(consulted.Searched, path)
			if (!static || !strings.HasSuffix(file, ".so")) && l.r.Files().Exists(l.r.Abs(path)) {
				return path
			}
		}
	}
	return ""
}

func (l *linking) unpackFile(found *deviceInput, consulted *runner.Set) (hostPart []byte, err error) {
	abs := l.r.Abs(found.path)
	// Hashed first, so that a change after this reading is noticed when the link ends.
	if _, err := l.r.Files().Digest(abs); err != nil {
		return nil, err
	}
	err = fatbin.WithMapped(abs, func(data []byte) error {
		hostPart, err = l.unpack(found, data, func(name string) ([]byte, error) {
			path := includes.Join(includes.DirOf(found.path), name)
			consulted.Read = append(consulted.Read, path)
			return l.r.Files().ReadFile(l.r.Abs(path))
		})
		return err
	})
	return hostPart, err
}

// unpack fills in found from an object or an archive. If the object is a bundle, it returns its host's part.
func (l *linking) unpack(found *deviceInput, data []byte, readThin func(string) ([]byte, error)) (hostPart []byte, err error) {
	members := []fatbin.Member{{Data: data}}
	if found.archive = fatbin.IsArchive(data); found.archive {
		if members, err = fatbin.ArchiveMembers(data, readThin); err != nil {
			return nil, l.unreadable(found, err.Error())
		}
	}
	for _, member := range members {
		images, imagesErr := fatbin.OffloadImages(member.Data)
		entries, entriesErr := fatbin.LegacyEntries(member.Data)
		if err := errors.Join(imagesErr, entriesErr); err != nil {
			return nil, l.unreadable(found, err.Error())
		}
		byArch := map[string]runner.Artifact{}
		for _, image := range images {
			if image.Kind != "hip" {
				return nil, l.unreadable(found, "offloading other than HIP")
			}
			found.form, byArch[image.Arch] = embedded, l.r.Bytes(image.Alone())
		}
		for _, entry := range entries {
			switch isBundle := fatbin.IsBundle(member.Data); {
			case entry.Kind() != "host":
				found.form, byArch[entry.Target()] = bundled, l.r.Bytes(bytes.Clone(entry.Data))
			case isBundle && found.archive:
				return nil, fmt.Errorf("%s(%s) was compiled with -flto by the old offload driver, and no linker can read that from an archive: "+
					"compile it without -flto, or with --offload-new-driver", found.shown, member.Name)
			case isBundle:
				hostPart = bytes.Clone(entry.Data)
			}
		}
		if len(byArch) > 0 {
			found.members = append(found.members, byArch)
		}
	}
	return hostPart, nil
}

// unreadable leaves a link to the driver. Where that has it already, the input is taken to have device code.
func (l *linking) unreadable(in *deviceInput, cause string) error {
	if !l.unsplit {
		return cmdline.CannotSplit(cmdline.UnknownFormat, cause)
	}
	in.form, in.members = l.named, append(in.members, nil)
	return nil
}

// add takes an input's device code, unless it is from the other driver.
func (l *linking) add(in deviceInput) error {
	if len(in.members) == 0 {
		return nil
	}
	wanted := max(l.form, l.named)
	if wanted != hostOnly && in.form != wanted {
		if in.form == bundled {
			return fmt.Errorf(`%s was built with clang's old offload driver, and the rest of %s with the new one: `+
				`set offload-driver = "legacy" (or compile everything with --no-offload-new-driver)`, in.shown, l.label.Subject)
		}
		return fmt.Errorf(`%s was built with clang's new offload driver, and the rest of %s with the old one: `+
			`remove offload-driver = "legacy" (or compile everything with --offload-new-driver)`, in.shown, l.label.Subject)
	}
	l.form, l.device = in.form, append(l.device, in)
	return nil
}

// codeFor picks each member's code for an arch, and passes over a member that has only one of the others.
func (in deviceInput) codeFor(arch string, others []string) ([]runner.Artifact, error) {
	var picked []runner.Artifact
	for _, byArch := range in.members {
		held := slices.Sorted(maps.Keys(byArch))
		at := serving(held, arch)
		if at < 0 && slices.ContainsFunc(others, func(other string) bool { return serving(held, other) >= 0 }) {
			continue
		} else if at < 0 {
			return nil, fmt.Errorf("%s has no device code for %s, only for %s: rebuild it with --offload-arch=%s, or set gpus to what it has",
				in.shown, arch, strings.Join(held, ", "), arch)
		}
		picked = append(picked, byArch[held[at]])
	}
	return picked, nil
}

// serving finds the code for an arch. Code that leaves a feature open serves either mode.
func serving(held []string, arch string) int {
	wanted, _ := gpu.ParseTarget(arch)
	return slices.IndexFunc(held, func(id string) bool {
		has, _ := gpu.ParseTarget(id)
		return id == arch || has.Processor == wanted.Processor && has.Processor != "" &&
			(has.XNACK == gpu.Any || has.XNACK == wanted.XNACK) && (has.SRAMECC == gpu.Any || has.SRAMECC == wanted.SRAMECC)
	})
}
