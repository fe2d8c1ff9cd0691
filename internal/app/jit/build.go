package jit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/tune"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/planner"
)

// Build makes a target's default and tuned variants for every GPU named, with
// their index and recipe, and the bundle if one is asked for.
func Build(ctx context.Context, r *runner.Runner, d driver.Driver, t Target) error {
	recipe, index, err := Capture(r, t)
	if err != nil {
		return err
	}
	index.Prebuilt = t.variants(index, recipe.UsesDevice)
	dir := path.Join(t.VendorDir, "code")
	objects, loadable := make([]runner.Artifact, len(index.Prebuilt)), make([]runner.Artifact, len(index.Prebuilt))
	err = r.Parallel(ctx, len(objects), func(ctx context.Context, i int) (err error) {
		p := index.Prebuilt[i]
		name := index.stem(p.Params)
		if objects[i], err = codeObject(ctx, d, name, withParams(t.Sources, name, p.Params), p.Target); err == nil {
			loadable[i], err = makeLoadable(ctx, r, d, recipe, p, objects[i])
		}
		return err
	})
	if err != nil {
		return err
	}

	encoded, err := encodeRecipe(recipe)
	if err != nil {
		return err
	}
	earlier, _ := ReadIndex(r.Abs(dir), index.Name)
	contents := slices.Concat(loadable, []runner.Artifact{r.Bytes(encoded), r.Bytes(index.encode())})
	for i, file := range index.Files() {
		if err := r.Write(ctx, contents[i], path.Join(dir, file)); err != nil {
			return err
		}
	}
	if !r.DryRun() {
		err = index.removeDropped(earlier, r.Abs(dir))
	}
	if err != nil || t.Manifest.Output == "" {
		return err
	}
	return writeBundle(ctx, r, d, index, objects, path.Join(t.VendorDir, t.Manifest.Output))
}

// codeObject compiles one variant.
func codeObject(ctx context.Context, d driver.Driver, name string, sources []planner.Compile, t gpu.Target) (runner.Artifact, error) {
	sources = edited(sources, func(s *planner.Settings) { s.Archs = []string{t.String()} })
	return d.CodeObject(ctx, name, sources, t.String())
}

// makeLoadable returns the checked file that hipModuleLoad takes, which for SPIR-V is a bundle.
func makeLoadable(ctx context.Context, r *runner.Runner, d driver.Driver, recipe *Recipe, p Prebuilt, object runner.Artifact) (_ runner.Artifact, err error) {
	if p.Target.Processor == gpu.SPIRV {
		if object, err = d.BundleCodeObjects(ctx, recipe.Name, p.File, map[string]runner.Artifact{gpu.SPIRV: object}); err != nil {
			return object, err
		}
	}
	code, err := r.Read(ctx, object)
	if err == nil {
		err = check(code, p.Target, recipe.Kernels)
	}
	if err != nil && !errors.Is(err, runner.ErrDryRun) {
		return object, fmt.Errorf("%s: %w", p.File, err)
	}
	return object, nil
}

// Files names the variants that Build makes, without building.
func (t Target) Files(view *files.View) []string {
	index, _ := t.index(view) // Build reports a bad tuning file
	var names []string
	for _, p := range t.variants(index, false) {
		names = append(names, p.File)
	}
	return names
}

// Signature is what Build takes from the manifest besides Sources, fit for JSON.
func (t Target) Signature() any {
	named, _ := t.Project.Toolchain(string(t.Vendor))
	return []any{t.passes(), named, t.Manifest.TuningFile, t.Manifest.Kernels}
}

func writeBundle(ctx context.Context, r *runner.Runner, d driver.Driver, index *Index, objects []runner.Artifact, output string) error {
	byArch := map[string]runner.Artifact{}
	for i, p := range index.Prebuilt {
		if maps.Equal(p.Params, index.Defaults) {
			byArch[p.Target.String()] = objects[i]
		}
	}
	bundle, err := d.BundleCodeObjects(ctx, index.Name, path.Base(output), byArch)
	if err != nil {
		return err
	}
	return r.Write(ctx, bundle, output)
}

// variants lists what to prebuild, in the order that a lookup tries them.
func (t Target) variants(index *Index, usesDevice bool) []Prebuilt {
	targets := slices.DeleteFunc(slices.Clone(t.Selection.Targets), func(target gpu.Target) bool { return target.Vendor != t.Vendor })
	slices.SortStableFunc(targets, gpu.ComparePreference)
	var variants []Prebuilt
	for _, target := range targets {
		choices := []tune.Params{index.Defaults}
		var madeFor []int
		for _, d := range t.Selection.Devices {
			if !IsNativeOn(target, d) {
				continue
			}
			if usesDevice {
				madeFor = append(madeFor, d.ComputeUnits)
			}
			choices = append(choices, t.tunedFor(index, d)...)
		}
		for _, params := range distinct(choices) {
			file := index.stem(params) + "-" + strings.ReplaceAll(target.String(), ":", "_") + extension(target)
			variants = append(variants, Prebuilt{Target: target, MadeFor: madeFor, File: file, Params: params})
		}
	}
	return variants
}

// tunedFor lists the winners on a named GPU. A bare arch stands for every GPU that has it.
func (t Target) tunedFor(index *Index, d gpu.Device) []tune.Params {
	_, notArch := gpu.ParseTarget(d.Name)
	var found []tune.Params
	for _, w := range index.Tuned {
		if w.Fits(d) || (notArch == nil && w.Arch == d.Arch) {
			found = append(found, w.Params)
		}
	}
	if len(found) == 0 && len(index.Defaults) > 0 {
		t.Warn(fmt.Sprintf("%s: no tuning entry for %s in %s; it gets the defaults, %s",
			index.Name, d, filepath.Base(tune.FileOf(t.Project, t.Manifest)), index.Defaults))
	}
	return found
}

// IsNativeOn reports whether t is machine code made for d's own processor.
func IsNativeOn(t gpu.Target, d gpu.Device) bool {
	return plainTarget(t).Processor == d.Arch && loads(t, d)
}

var readableParams = lazyregexp.New(`^[A-Za-z0-9_=,]{1,64}$`)

// stem names a variant in file names and in a build's progress.
func (x *Index) stem(params tune.Params) string {
	switch text := params.String(); {
	case maps.Equal(params, x.Defaults):
		return x.Name
	case readableParams.MatchString(text):
		return x.Name + "." + strings.NewReplacer("=", "-", ",", ".").Replace(text)
	default:
		return x.Name + "." + cache.Sum([]byte(text)).String()[:16]
	}
}

func extension(t gpu.Target) string {
	nvidia := map[gpu.Kind]string{gpu.Native: ".cubin", gpu.JIT: ".ptx"}
	if t.Vendor == gpu.NVIDIA {
		return nvidia[t.Kind()]
	}
	return ".hsaco"
}
