package launch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// compiler is one family of compilers.
type compiler interface {
	// compile makes the object of src, which the command wants at output.
	compile(ctx context.Context, c *command, src source, output string) (product, error)
	// link takes objects for the command's sources.
	link(ctx context.Context, c *command, objects []string) (product, error)
	// isWrapper reports whether the command's program stands in front of the compiler.
	isWrapper(ctx context.Context, c *command) bool
}

// product is an output that is not on disk yet.
type product struct {
	path      string
	file      runner.Artifact
	vendor    gpu.Vendor
	sideFiles map[string]runner.Artifact // by path
	archs     []string                   // that a linked file must load on

	depfile    depfile
	first      string   // the source
	read       []string // what any pass read
	systemDirs []string // where the compiler's own headers lie
}

// linkProduct is the command's linked file, less its content.
func (c *command) linkProduct() product {
	p := product{path: c.outputs()[0], first: c.inputs()[0]}
	if c.depfile.ofLink { // -MD means nothing to a link
		p.depfile = depfile{ofLink: true, phony: true, path: c.depfile.path}
	}
	return p
}

func (l *launcher) identify(ctx context.Context, r *runner.Runner) (compiler, error) {
	amd, nvidia, err := toolchain.Describe(ctx, r.Files(), l.typed[0])
	if err != nil {
		return nil, cmdline.CannotSplit(cmdline.UnknownCompiler, err.Error())
	}
	if table := map[bool]*cmdline.Table{false: cmdline.GCC, true: cmdline.NVCC}[nvidia != nil]; table != l.table {
		// The variables that this reading takes in are not in the record's key, so the view must see them.
		if err = l.readAs(table, l.view.Getenv); err == nil {
			err = l.checkFiles()
		}
	}
	if err != nil {
		return nil, err
	} else if nvidia != nil {
		return newNVCC(l, r, nvidia), nil
	}
	if amd != nil {
		return newClang(l, r, amd), checkOwnPrecompiled(r, l.command)
	}
	return newGCC(l, r), nil
}

// make turns a command with several sources, or with sources and a link, into single steps.
func (l *launcher) make(ctx context.Context, r *runner.Runner, cc compiler) ([]product, error) {
	c := l.command
	if err := checkWrapper(ctx, r, cc, c); err != nil {
		return nil, err
	}
	sources, paths := c.sources, c.outputs()
	if !c.compileOnly {
		paths = temporaryObjects(paths[0], len(sources))
	}
	objects := make([]product, len(sources))
	err := r.Parallel(ctx, len(sources), func(ctx context.Context, i int) (err error) {
		objects[i], err = cc.compile(ctx, c, sources[i], paths[i])
		return err
	})
	if err != nil || c.compileOnly {
		return objects, err
	}
	for _, object := range objects {
		defer func() { _ = os.Remove(object.path) }()
		if err := r.Write(ctx, object.file, object.path); err != nil {
			return nil, err
		}
	}
	linked, err := cc.link(ctx, c, paths)
	if err != nil {
		return nil, err
	}
	linked.read = slices.DeleteFunc(linked.read, func(path string) bool { return slices.Contains(paths, path) })
	return []product{linked}, l.verify(ctx, r, linked)
}

// temporaryObjects lie beside the output, under names that repeat, so that their link can be a hit.
func temporaryObjects(output string, n int) []string {
	dir, name := filepath.Split(output)
	paths := make([]string, n)
	for i := range paths {
		paths[i] = fmt.Sprintf("%s.%.200s.hipbuild%d.o", dir, name, i)
	}
	return paths
}

func (l *launcher) verify(ctx context.Context, r *runner.Runner, p product) error {
	if len(p.archs) == 0 {
		return nil
	}
	selection, err := gpu.Resolve(p.archs, nil, nil, nil)
	if err != nil {
		r.Log().Info("not verified", "file", p.path, "error", err) // the compiler knows archs that we do not
		return nil
	}
	inputs := func() []string { return staticInputs(l.line) }
	return driver.VerifyLink(ctx, r, runner.Label{Vendor: string(p.vendor), Subject: p.path}, p.file, selection, inputs)
}

// readBy lists the files that an action's tools reported.
func readBy(ctx context.Context, r *runner.Runner, result runner.Result) (paths []string, err error) {
	sets, err := r.Sets(ctx, result)
	for _, set := range sets {
		paths = append(paths, set.Read...)
	}
	return paths, err
}
