package clang

import (
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// Seal links an archive's device code now, and hides its registration from
// other links. What it links from other RDC archives becomes part of it.
func (d *Driver) Seal(ctx context.Context, link driver.Link) (runner.Artifact, error) {
	l, err := d.newLinking(ctx, &link)
	if err != nil {
		return runner.Artifact{}, err
	}
	unsplit := *l
	unsplit.unsplit = true
	sealed, err := d.splitOrWhole(ctx,
		func(ctx context.Context) (runner.Artifact, error) { return l.seal(ctx, link) },
		func(ctx context.Context) (runner.Artifact, error) { return unsplit.sealWhole(ctx, link) })
	if err != nil {
		return runner.Artifact{}, err
	}
	return d.archive(ctx, l.label, []runner.Input{{Name: strings.TrimSuffix(filepath.Base(link.Name), ".a") + ".o", File: sealed}})
}

func (l *linking) gatherSealed(ctx context.Context, link driver.Link) error {
	if err := l.gatherOwn(ctx); err != nil {
		return err
	}
	var prebuilt []string
	for _, library := range link.Libraries {
		if library.Path != "" {
			prebuilt = append(prebuilt, library.Path)
		}
	}
	_, err := l.gatherPrebuilt(ctx, slices.Concat(job{""}, prebuilt, prefixed("-L", link.LibDirs), prefixed("-l", link.Libs)))
	return err
}

// sealedOperands are the target's objects, and all of the RDC archives that it uses.
func (l *linking) sealedOperands(link driver.Link, linkerPrefix string) (operands []string) {
	for _, in := range l.own[:len(link.Objects)] {
		operands = append(operands, inWork(in.Name))
	}
	operands = append(operands, linkerPrefix+"--whole-archive")
	for _, in := range l.device {
		if in.archive {
			operands = append(operands, in.path)
		}
	}
	return append(operands, linkerPrefix+"--no-whole-archive")
}

// seal joins the operands and their registration into one object of machine code.
func (l *linking) seal(ctx context.Context, link driver.Link) (runner.Artifact, error) {
	if err := l.gatherSealed(ctx, link); err != nil {
		return runner.Artifact{}, err
	}
	if err := l.register(ctx); err != nil {
		return runner.Artifact{}, err
	}
	j := job{l.tool("ld.lld"), "-r", "-o", inWork(linkedName)}
	if level, err := strconv.Atoi(link.Opt); err == nil {
		j = append(j, "--lto-O"+strconv.Itoa(min(level, 3)))
	}
	if l.form != hostOnly {
		j = append(j, inWork(registrationName))
	}
	a, err := l.hostLinkAction(ctx, append(j, l.sealedOperands(link, "")...))
	if err != nil {
		return runner.Artifact{}, err
	}
	return l.output(ctx, l.hidingRegistration(a, linkedName), linkedName)
}

// sealWhole leaves the same to the driver's own partial link.
func (l *linking) sealWhole(ctx context.Context, link driver.Link) (runner.Artifact, error) {
	if err := l.gatherSealed(ctx, link); err != nil {
		return runner.Artifact{}, err
	}
	link.Link = partialLink(link.Link)
	a, err := l.wholeLink(ctx, link, "", l.sealedOperands(link, "-Wl,"), link.Flags)
	if err != nil {
		return runner.Artifact{}, err
	}
	return l.output(ctx, l.hidingRegistration(a, wholeOutput), wholeOutput)
}

// hidingRegistration adds a step that keeps later links from seeing, or sharing, the object's device code.
func (l *linking) hidingRegistration(a *runner.Action, object string) *runner.Action {
	fields := []string{l.label.Target, l.label.Subject}
	for _, input := range a.Inputs {
		fields = append(fields, input.File.Digest.String())
	}
	suffix := "_" + digestOf(fields...)[:16]
	hide := []string{l.tool("llvm-objcopy"), inWork(object), "--wildcard", "--remove-section=" + offloadSection,
		"--remove-section=__CLANG_OFFLOAD_BUNDLE__*", "--localize-symbol=__hip_fatbin_*", "--localize-symbol=__hip_gpubin_handle*"}
	for _, section := range entrySections {
		hide = append(hide, "--rename-section="+section+"="+section+suffix)
		for _, end := range []string{"__start_", "__stop_"} {
			hide = append(hide, "--redefine-sym="+end+section+"="+end+section+suffix)
		}
	}
	a.Commands = append(a.Commands, hide)
	return a
}
