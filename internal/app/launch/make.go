package launch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// compiler is one family of compilers.
type compiler interface {
	// compile makes the object of src, which the command wants at output.
	compile(ctx context.Context, c *command, src word, output string) (product, error)
	// link takes objects for the command's sources.
	link(ctx context.Context, c *command, objects []string) (product, error)
}

// product is an output that is not on disk yet.
type product struct {
	path   string
	file   runner.Artifact
	vendor gpu.Vendor // set if the file is linked, and so can be verified

	depfile    depfile
	first      string   // the source
	read       []string // what any pass read
	systemDirs []string // where the compiler's own headers lie
}

// linkProduct is the command's linked file, less its content.
func (c *command) linkProduct() product {
	p := product{path: c.outputs()[0], first: c.words[slices.IndexFunc(c.words, word.isFile)].text[0]}
	if c.depfile.ofLink { // -MD means nothing to a link
		p.depfile = depfile{ofLink: true, phony: true, path: c.depfile.path}
	}
	return p
}

func (l *launcher) identify(ctx context.Context, r *runner.Runner) (compiler, error) {
	amd, nvidia, err := toolchain.Describe(ctx, r.Files(), l.typed[0])
	switch {
	case err != nil:
		return nil, &refusal{reasonCompiler, err.Error()}
	case nvidia != nil:
		return newNVCC(l, r, nvidia), nil
	case l.command == nil:
		return nil, l.refused
	}
	if err := checkForcedIncludes(r, l.expanded); err != nil {
		return nil, err
	}
	if amd != nil {
		return newClang(l, r, amd), nil
	}
	return newGCC(l, r), nil
}

// make turns a command with several sources, or with sources and a link, into single steps.
func (l *launcher) make(ctx context.Context, r *runner.Runner, cc compiler) ([]product, error) {
	c := l.command
	if whole, ok := cc.(*nvccCompiler); ok && (c == nil || len(c.sources()) == 0 || c.compileOnly && len(c.sources()) == 1) {
		p, err := whole.build(ctx, l.expanded)
		if err == nil {
			err = l.verify(ctx, r, p)
		}
		return []product{p}, err
	}
	sources, paths := c.sources(), c.outputs()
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

// verify checks a linked file against the archs that its own command names.
func (l *launcher) verify(ctx context.Context, r *runner.Runner, p product) error {
	archs := namedArchs(l.expanded)
	if p.vendor == "" || len(archs) == 0 {
		return nil
	}
	selection, err := gpu.Resolve(archs, nil, nil, nil)
	if err != nil {
		r.Log().Info("not verified", "file", p.path, "error", err) // the compiler knows archs that we do not
		return nil
	}
	return driver.VerifyLink(ctx, r, runner.Label{Vendor: string(p.vendor), Subject: p.path}, p.file, selection)
}

// namedArchs reads clang's --offload-arch, and the real archs of nvcc's -arch, -code and -gencode.
func namedArchs(args []string) (archs []string) {
	for i, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) {
			value = args[i+1]
		}
		switch name {
		case "--offload-arch", "--cuda-gpu-arch", "--amdgpu-target":
			archs = append(archs, strings.Split(value, ",")...)
		case "--no-offload-arch", "--no-cuda-gpu-arch":
			return nil
		case "-arch", "--gpu-architecture", "-code", "--gpu-code", "-gencode", "--generate-code":
			for part := range strings.FieldsFuncSeq(value, func(r rune) bool { return strings.ContainsRune(`=,[]"\`, r) }) {
				if strings.HasPrefix(part, "sm_") {
					archs = append(archs, part)
				}
			}
		}
	}
	return archs
}

// readBy lists the files that an action's tools reported.
func readBy(ctx context.Context, r *runner.Runner, result runner.Result) (paths []string, err error) {
	sets, err := r.Sets(ctx, result)
	for _, set := range sets {
		paths = append(paths, set.Read...)
	}
	return paths, err
}
