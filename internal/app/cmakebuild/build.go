package cmakebuild

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/app/builder"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/show/journal"
	"github.com/hipbuild/hipbuild/internal/sys/sharedlibs"
	"github.com/hipbuild/hipbuild/manifest"
)

// product is a file that a tree has built.
type product struct {
	builder.Output
	tree *Tree
}

// Build builds the named targets, or all.
func (b Builder) Build(ctx context.Context, targets []string) (*builder.Report, error) {
	report, _, err := b.build(ctx, func([]*Tree) ([]string, error) { return targets, nil })
	return report, err
}

// build builds the targets that choose names, or all if it names none.
func (b Builder) build(ctx context.Context, choose func([]*Tree) ([]string, error)) (*builder.Report, []*Tree, error) {
	var summary runner.Summary
	var outputs []builder.Output
	var built []*Tree
	var commands []journal.Command
	err := b.withTrees(ctx, func(trees []*Tree) error {
		built = trees
		named, err := choose(trees)
		if err != nil {
			return err
		}
		var products []product
		commands, err = b.withLaunchers(ctx, func(ctx context.Context, l *launchers) (err error) {
			products, err = b.buildTrees(ctx, l, trees, named)
			return err
		})
		if err == nil {
			summary, outputs, err = b.finish(ctx, products)
		}
		return err
	})
	summary, tally := withCommands(summary, commands), journal.Count(commands)
	b.Progress.SetCommands(tally.String())
	report, err := builder.Conclude(b.Workspace, summary, outputs, err)
	report.Commands = &tally
	return report, built, err
}

func (t *Tree) has(name string) bool {
	return slices.ContainsFunc(t.targets, func(target Target) bool { return target.Name == name })
}

func (b Builder) buildTrees(ctx context.Context, l *launchers, trees []*Tree, named []string) (products []product, err error) {
	var errs []error
	for _, tree := range trees {
		// A name that no tree lists may be a custom target, so the build tool judges it.
		own := slices.DeleteFunc(slices.Clone(named), func(name string) bool {
			return !tree.has(name) && slices.ContainsFunc(trees, func(other *Tree) bool { return other.has(name) })
		})
		if len(own) == 0 && len(named) > 0 {
			continue
		}
		err := b.runBuildTool(ctx, l, tree, own)
		if err == nil { // the build may have configured again
			tree.targets, err = tree.Targets()
		}
		if errs = append(errs, err); err != nil && !b.Options.KeepGoing {
			break
		}
		products = append(products, tree.products(own)...)
	}
	return products, errors.Join(errs...)
}

func (t *Tree) products(named []string) (products []product) {
	kinds := map[string]manifest.Kind{
		"EXECUTABLE": manifest.Executable, "STATIC_LIBRARY": manifest.Static, "SHARED_LIBRARY": manifest.Shared, "MODULE_LIBRARY": manifest.Shared,
	}
	for _, target := range t.targets {
		wanted := slices.Contains(named, target.Name) || target.InAll && (len(named) == 0 || slices.Contains(named, "all"))
		if kind := kinds[target.Type]; wanted && kind != "" {
			products = append(products, product{builder.Output{Target: target.Name, Kind: kind, Vendor: t.vendor, Path: target.Path}, t})
		}
	}
	return products
}

// fileName is the product's own, unless another target of its tree has the same.
func (p product) fileName() string {
	name := filepath.Base(p.Path)
	if slices.ContainsFunc(p.tree.targets, func(t Target) bool { return t.Name != p.Target && filepath.Base(t.Path) == name }) {
		return p.Target
	}
	return name
}

// finish verifies what was linked, and puts everything where a manifest's build would.
func (b Builder) finish(ctx context.Context, products []product) (runner.Summary, []builder.Output, error) {
	outputs := []builder.Output{}
	var programs [][]product
	for _, p := range products {
		if i := slices.IndexFunc(outputs, func(o builder.Output) bool { return o.Path == p.Path }); i >= 0 {
			return runner.Summary{}, nil, fmt.Errorf("the project writes %s for both vendors, outside their build trees; build for one vendor at a time", p.Path)
		}
		outputs = append(outputs, p.Output)
		i := slices.IndexFunc(programs, func(builds []product) bool { return builds[0].Target == p.Target })
		if p.Kind == manifest.Executable && i >= 0 {
			programs[i] = append(programs[i], p)
		} else if p.Kind == manifest.Executable {
			programs = append(programs, []product{p})
		}
	}
	signature, err := json.Marshal([]any{b.GPUs, b.NVIDIA, outputs})
	if err != nil {
		return runner.Summary{}, nil, err
	}
	options := b.RunnerOptions()
	options.Signature = []string{string(signature)}
	summary, err := b.DoLocally(ctx, options, func(ctx context.Context, r *runner.Runner) error {
		err := r.Parallel(ctx, len(products), func(ctx context.Context, i int) error { return b.verify(ctx, r, products[i]) })
		if err != nil {
			return err
		}
		return r.Parallel(ctx, len(programs), func(ctx context.Context, i int) error { return b.pack(ctx, r, programs[i]) })
	})
	if err != nil {
		return summary, nil, err
	}
	for _, builds := range programs {
		outputs = append(outputs, builder.Output{Target: builds[0].Target, Kind: manifest.Executable, Path: b.ProgramPath(builds[0].fileName())})
	}
	return summary, outputs, b.link(products, programs)
}

func (b Builder) link(products []product, programs [][]product) (err error) {
	for _, p := range products {
		folder := "lib"
		if p.Kind == manifest.Executable {
			folder = "bin"
		}
		err = errors.Join(err, b.Symlink(p.Path, filepath.Join(b.BuildDir, b.Profile.Name, string(p.Vendor), folder, p.fileName())))
	}
	for _, builds := range programs {
		if len(builds) == 1 {
			err = errors.Join(err, b.Symlink(builds[0].Path, b.ProgramPath(builds[0].fileName())))
		}
	}
	// clangd understands clang's flags, and AMD's tree comes first.
	commands := filepath.Join(b.treeDir(b.GPUs.Vendors()[0], b.Profile.Name), workspace.CompileCommandsFile)
	if _, missing := os.Stat(commands); missing == nil {
		err = errors.Join(err, b.Symlink(commands, filepath.Join(b.BuildDir, workspace.CompileCommandsFile)))
	}
	return err
}

func (b Builder) verify(ctx context.Context, r *runner.Runner, p product) error {
	if p.Kind == manifest.Static {
		r.Files().Touch(p.Path)
		return nil
	}
	file, err := r.Import(ctx, p.Path)
	if err != nil {
		return err
	}
	driver.WarnOfLibraries(r, p.Path, b.BuildDir, p.Vendor, b.GPUs)
	inputs := func() []string { return objectsBelow(b.treeDir(p.Vendor, b.Profile.Name)) }
	return driver.VerifyLink(ctx, r, runner.Label{Vendor: string(p.Vendor), Target: p.Target, Subject: filepath.Base(p.Path)}, file, b.GPUs, inputs)
}

func objectsBelow(dir string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Ext(path) == ".o" {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// pack joins both vendors' builds of a program, each with the shared libraries of its tree.
func (b Builder) pack(ctx context.Context, r *runner.Runner, builds []product) error {
	if len(builds) == 1 {
		return nil
	}
	var parts []builder.VendorPart
	for _, p := range builds {
		needed, err := sharedlibs.Needed(p.Path, sharedlibs.Env{Getenv: func(string) string { return "" }, Exists: r.Files().Exists})
		if err != nil {
			return err
		}
		part := builder.VendorPart{Vendor: p.Vendor, Archs: b.GPUs.Archs(p.Vendor)}
		for i, library := range append([]sharedlibs.Library{{Path: p.Path}}, needed...) {
			name, inTree := strings.CutPrefix(filepath.Clean(library.Path), p.tree.Dir+"/")
			if !inTree && i > 0 {
				continue
			} else if !inTree {
				name = filepath.Base(name)
			}
			file, err := r.Import(ctx, library.Path)
			if err != nil {
				return err
			}
			part.Files = append(part.Files, runner.Input{Name: name, File: file})
		}
		parts = append(parts, part)
	}
	program, err := builder.PackOneFile(ctx, r, builds[0].Target, b.NVIDIA.HostCompiler, parts)
	if err != nil {
		return err
	}
	return r.Write(ctx, program, b.ProgramPath(builds[0].fileName()))
}
