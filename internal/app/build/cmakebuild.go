package build

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/cmake"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/sharedlibs"
	"github.com/hipbuild/hipbuild/manifest"
)

// cmakeProduct is a file that a tree has built.
type cmakeProduct struct {
	Output
	tree *cmakeTree
}

// buildCMake builds the targets that choose names, or all if it names none.
func (w *Workspace) buildCMake(ctx context.Context, choose func([]*cmakeTree) ([]string, error)) (*Report, []*cmakeTree, error) {
	var summary runner.Summary
	var outputs []Output
	var built []*cmakeTree
	err := w.withCMakeTrees(ctx, func(trees []*cmakeTree) error {
		built = trees
		named, err := choose(trees)
		if err != nil {
			return err
		}
		products, err := w.runCMakeBuilds(ctx, trees, named)
		if err == nil {
			summary, outputs, err = w.finishCMakeProducts(ctx, products)
		}
		return err
	})
	report := w.newReport(summary, outputs, err)
	if err = w.Progress.Finish(summary, err); err == nil {
		err = w.writeTimelines(summary, outputs)
	}
	return report, built, err
}

func (t *cmakeTree) has(name string) bool {
	return slices.ContainsFunc(t.targets, func(target cmake.Target) bool { return target.Name == name })
}

func (w *Workspace) runCMakeBuilds(ctx context.Context, trees []*cmakeTree, named []string) (products []cmakeProduct, err error) {
	var errs []error
	for _, tree := range trees {
		// A name that no tree lists may be a custom target, so the build tool judges it.
		own := slices.DeleteFunc(slices.Clone(named), func(name string) bool {
			return !tree.has(name) && slices.ContainsFunc(trees, func(other *cmakeTree) bool { return other.has(name) })
		})
		if len(own) == 0 && len(named) > 0 {
			continue
		}
		err := w.streamed(func(out io.Writer) error {
			return tree.Build(ctx, out, cmake.BuildOptions{Targets: own, Jobs: w.options.Jobs, KeepGoing: w.options.KeepGoing, Verbose: w.options.Display.Verbose})
		})
		if err == nil { // the build may have configured again
			tree.targets, err = tree.Targets()
		}
		if errs = append(errs, err); err != nil && !w.options.KeepGoing {
			break
		}
		products = append(products, tree.products(own)...)
	}
	return products, errors.Join(errs...)
}

func (t *cmakeTree) products(named []string) (products []cmakeProduct) {
	kinds := map[string]manifest.Kind{
		"EXECUTABLE": manifest.Executable, "STATIC_LIBRARY": manifest.Static, "SHARED_LIBRARY": manifest.Shared, "MODULE_LIBRARY": manifest.Shared,
	}
	for _, target := range t.targets {
		wanted := slices.Contains(named, target.Name) || target.InAll && (len(named) == 0 || slices.Contains(named, "all"))
		if kind := kinds[target.Type]; wanted && kind != "" {
			products = append(products, cmakeProduct{Output{Target: target.Name, Kind: kind, Vendor: t.vendor, Path: target.Path}, t})
		}
	}
	return products
}

// fileName is the product's own, unless another target of its tree has the same.
func (p cmakeProduct) fileName() string {
	name := filepath.Base(p.Path)
	if slices.ContainsFunc(p.tree.targets, func(t cmake.Target) bool { return t.Name != p.Target && filepath.Base(t.Path) == name }) {
		return p.Target
	}
	return name
}

// finishCMakeProducts verifies what was linked, and puts everything where a manifest's build would.
func (w *Workspace) finishCMakeProducts(ctx context.Context, products []cmakeProduct) (runner.Summary, []Output, error) {
	outputs := []Output{}
	var programs [][]cmakeProduct
	for _, p := range products {
		if i := slices.IndexFunc(outputs, func(o Output) bool { return o.Path == p.Path }); i >= 0 {
			return runner.Summary{}, nil, fmt.Errorf("the project writes %s for both vendors, outside their build trees; build for one vendor at a time", p.Path)
		}
		outputs = append(outputs, p.Output)
		i := slices.IndexFunc(programs, func(builds []cmakeProduct) bool { return builds[0].Target == p.Target })
		if p.Kind == manifest.Executable && i >= 0 {
			programs[i] = append(programs[i], p)
		} else if p.Kind == manifest.Executable {
			programs = append(programs, []cmakeProduct{p})
		}
	}
	signature, err := json.Marshal([]any{w.GPUs, w.NVIDIA, outputs})
	if err != nil {
		return runner.Summary{}, nil, err
	}
	summary, err := w.Do(ctx, []string{string(signature)}, func(ctx context.Context, r *runner.Runner) error {
		err := r.Parallel(ctx, len(products), func(ctx context.Context, i int) error { return w.verifyCMakeProduct(ctx, r, products[i]) })
		if err != nil {
			return err
		}
		return r.Parallel(ctx, len(programs), func(ctx context.Context, i int) error { return w.packCMakeProgram(ctx, r, programs[i]) })
	})
	if err != nil {
		return summary, nil, err
	}
	for _, builds := range programs {
		outputs = append(outputs, Output{Target: builds[0].Target, Kind: manifest.Executable, Path: w.ProgramPath(builds[0].fileName())})
	}
	return summary, outputs, w.linkCMakeProducts(products, programs)
}

func (w *Workspace) linkCMakeProducts(products []cmakeProduct, programs [][]cmakeProduct) (err error) {
	for _, p := range products {
		folder := "lib"
		if p.Kind == manifest.Executable {
			folder = "bin"
		}
		err = errors.Join(err, symlink(p.Path, filepath.Join(w.BuildDir, w.Profile.Name, string(p.Vendor), folder, p.fileName())))
	}
	for _, builds := range programs {
		if len(builds) == 1 {
			err = errors.Join(err, symlink(builds[0].Path, w.ProgramPath(builds[0].fileName())))
		}
	}
	// clangd understands clang's flags, and AMD's tree comes first.
	commands := filepath.Join(w.cmakeTreeDir(w.GPUs.Vendors()[0], w.Profile.Name), compileCommandsFile)
	if _, missing := os.Stat(commands); missing == nil {
		err = errors.Join(err, symlink(commands, filepath.Join(w.BuildDir, compileCommandsFile)))
	}
	return err
}

func (w *Workspace) verifyCMakeProduct(ctx context.Context, r *runner.Runner, p cmakeProduct) error {
	if p.Kind == manifest.Static {
		r.Files().Touch(p.Path)
		return nil
	}
	file, err := r.Import(ctx, p.Path)
	if err != nil {
		return err
	}
	return driver.VerifyLink(ctx, r, runner.Label{Vendor: string(p.Vendor), Target: p.Target, Subject: filepath.Base(p.Path)}, file, w.GPUs)
}

// packCMakeProgram joins both vendors' builds of a program, each with the shared libraries of its tree.
func (w *Workspace) packCMakeProgram(ctx context.Context, r *runner.Runner, builds []cmakeProduct) error {
	if len(builds) == 1 {
		return nil
	}
	var parts []vendorPart
	for _, p := range builds {
		needed, err := sharedlibs.Needed(p.Path, sharedlibs.Env{Getenv: func(string) string { return "" }, Exists: r.Files().Exists})
		if err != nil {
			return err
		}
		part := vendorPart{Vendor: p.Vendor, Archs: w.GPUs.Archs(p.Vendor)}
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
	program, err := packOneFile(ctx, r, builds[0].Target, w.NVIDIA.HostCompiler, parts)
	if err != nil {
		return err
	}
	return r.Write(ctx, program, w.ProgramPath(builds[0].fileName()))
}

// buildCMakeProgram is BuildProgram for a project with a [cmake] table.
func (w *Workspace) buildCMakeProgram(ctx context.Context, named []string) (string, error) {
	report, _, err := w.buildCMake(ctx, func(trees []*cmakeTree) ([]string, error) {
		var all []string
		for _, tree := range trees {
			for _, t := range tree.targets {
				if t.Type == "EXECUTABLE" && (t.InAll || len(named) > 0) {
					all = append(all, t.Name)
				}
			}
		}
		slices.Sort(all)
		switch all = slices.Compact(all); {
		case len(all) == 0:
			return nil, diag.Usagef("the project has no executable to run")
		case len(named) == 0 && len(all) == 1:
			named = all
		case len(named) == 0 || !slices.Contains(all, named[0]):
			return nil, diag.Usagef("name the program to run: %s", strings.Join(all, ", "))
		}
		return named, nil
	})
	if err != nil {
		return "", err
	}
	w.adviseOnVisibleGPUs(ctx)
	return report.Program(named[0]), nil
}
