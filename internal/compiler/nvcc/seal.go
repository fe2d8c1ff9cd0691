package nvcc

import (
	"context"
	"debug/elf"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// Seal makes an archive of one object: the target's own objects, their linked
// device code, and what that code took from RDC libraries. All but the target's
// own symbols are local, so two sealed archives over one library do not collide.
func (d *Driver) Seal(ctx context.Context, l driver.Link) (runner.Artifact, error) {
	inputs, err := filesOf(ctx, l.Objects)
	if err != nil {
		return runner.Artifact{}, err
	}
	own, libraries, err := d.relocatableCode(ctx, l, inputs)
	if err != nil {
		return runner.Artifact{}, err
	}
	if len(inputs) == 0 || len(own)+len(libraries) == 0 && !l.HostLTO {
		return d.Archive(ctx, l.Target, l.Name, l.Objects)
	}
	var added []runner.Input
	if len(own)+len(libraries) > 0 {
		linked, err := d.linkDeviceCode(ctx, l, slices.Concat(own, libraries))
		if err != nil {
			return runner.Artifact{}, err
		}
		added = append(added, runner.Input{Name: "device-link.o", File: linked})
	}
	for i, library := range libraries {
		added = append(added, runner.Input{Name: placeOf(i, library.name), File: library.file})
	}
	label := runner.Label{Kind: runner.Archive, Vendor: vendor, Target: l.Target, Subject: l.Name}
	merged, err := d.merge(ctx, label.With(runner.Link, "", "merge"), l, inputs, added)
	if err != nil {
		return runner.Artifact{}, err
	}
	member := withoutExtension(l.Name) + ".o"
	return d.runForResult(ctx, &runner.Action{
		Label:  label,
		Inputs: []runner.Input{{Name: mergedName, File: merged.Files[mergedName]}, {Name: privateName, File: merged.Files[privateName]}},
		Commands: [][]string{
			{"objcopy", "--localize-symbols=" + privateName, mergedName, "./" + member},
			{"ar", "qcsD", resultName, "./" + member},
		},
	})
}

const (
	ownName     = "own"
	mergedName  = "merged"
	privateName = "private-symbols"
)

// merge links in two rounds, so that the first shows which symbols are the target's own.
func (d *Driver) merge(ctx context.Context, label runner.Label, l driver.Link, objects, added []runner.Input) (runner.Result, error) {
	linker, host, err := d.hostLinker(ctx, l.Link)
	if err != nil {
		return runner.Result{}, err
	}
	if linker = append(linker, "-r", "-nostdlib"); host.LTOPlugin != "" {
		linker = append(linker, "-flinker-output=nolto-rel")
	}
	first, writeList := objectArgs(objects)
	second := []string{runner.Work + "/" + ownName}
	for _, input := range added {
		second = append(second, runner.Work+"/"+input.Name)
	}
	runtime := d.tc.LibDir + "/libcudadevrt.a"
	return d.r.Run(ctx, &runner.Action{
		Label: label, InProject: true, Observe: process.Fully, Uncached: d.stock,
		Before: writeList,
		Commands: [][]string{
			slices.Concat(linker, first, []string{"-o", second[0]}),
			slices.Concat(linker, second, []string{runtime, "-o", runner.Work + "/" + mergedName}),
		},
		Func: func(_ context.Context, work string) error {
			return errors.Join(listPrivateSymbols(work), hideModules(filepath.Join(work, mergedName)))
		},
		Tools:   host.LinkTools,
		Salt:    []string{"seal", host.Identity},
		Inputs:  slices.Concat(objects, added),
		Reads:   []string{runtime},
		Outputs: []string{mergedName, privateName},
	})
}

// hideModules makes a later nvlink pass over the object: its list of modules
// becomes that of a finished device link. Nothing reads the list at run time.
func hideModules(path string) error {
	object, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	list, err := fatbin.Section(object, moduleIDSection)
	if list == nil {
		return err
	}
	clear(list)
	copy(list, "def _sealed")
	return os.WriteFile(path, object, 0o666)
}

func listPrivateSymbols(work string) error {
	own, err := strongSymbols(filepath.Join(work, ownName))
	if err != nil {
		return err
	}
	all, err := strongSymbols(filepath.Join(work, mergedName))
	if err != nil {
		return err
	}
	list := []byte("# objcopy fails on an empty file\n")
	for _, name := range all {
		if _, isOwn := slices.BinarySearch(own, name); !isOwn || strings.HasPrefix(name, "__fatbinwrap") {
			list = append(append(list, name...), '\n')
		}
	}
	return os.WriteFile(filepath.Join(work, privateName), list, 0o666)
}

// strongSymbols leaves out weak definitions: they do not collide, and one made
// local would point into a section that a later link may discard.
func strongSymbols(path string) (names []string, err error) {
	file, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	symbols, err := file.Symbols()
	for _, symbol := range symbols {
		defined := symbol.Section != elf.SHN_UNDEF && symbol.Section != elf.SHN_COMMON
		grouped := int(symbol.Section) < len(file.Sections) && file.Sections[symbol.Section].Flags&elf.SHF_GROUP != 0
		if defined && !grouped && elf.ST_BIND(symbol.Info) == elf.STB_GLOBAL {
			names = append(names, symbol.Name)
		}
	}
	slices.Sort(names)
	return names, err
}
