package launch

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/nvcc"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

type nvccCompiler struct {
	*launcher
	tc       *toolchain.NVIDIA
	splitter *nvcc.Splitter
}

func newNVCC(l *launcher, r *runner.Runner, tc *toolchain.NVIDIA) *nvccCompiler {
	splitter := nvcc.NewSplitter(r, tc)
	splitter.Scope = l.unit(".")
	return &nvccCompiler{l, tc, splitter}
}

// with adds words to a line, and the flags that every line gets.
func (n *nvccCompiler) with(line cmdline.Line, words ...string) cmdline.Line {
	for _, flag := range n.folderFlags() {
		words = append(words, "-Xcompiler="+flag)
	}
	return slices.Concat(line, cmdline.NVCC.Parse(words))
}

// compileLine is the line for one source, but for its outputs.
func (n *nvccCompiler) compileLine(c *command, src source) cmdline.Line {
	if !c.compileOnly {
		return n.with(c.compileFlags(src), "-c", src.path)
	}
	return n.with(slices.Concat(c.compileFlags(src), c.mode), src.path)
}

func (n *nvccCompiler) compile(ctx context.Context, c *command, src source, output string) (product, error) {
	p := product{path: output, depfile: c.depfile, first: src.path, systemDirs: []string{n.tc.IncludeDir}}
	if c.depfile.alone {
		var err error
		p.path = withoutExtension(filepath.Base(src.path)) + ".o" // the rule's target
		p.read, err = n.splitter.Headers(ctx, c.program, n.compileLine(c, src))
		return p, err
	}
	if slices.Equal(p.depfile.targets, []string{output}) {
		p.depfile.targets = nil // and so it is escaped
	}
	words := []string{"-o", output}
	if c.depfile.wanted {
		words = append(words, "-MD")
	}
	out, err := n.splitter.Build(ctx, c.program, append(n.compileLine(c, src), cmdline.NVCC.Parse(words)...))
	p.file, p.read, p.sideFiles = out.File, out.Headers, out.SideFiles
	return p, err
}

func (n *nvccCompiler) link(ctx context.Context, c *command, objects []string) (product, error) {
	p := c.linkProduct()
	if p.depfile.ofLink && c.line.Has("-dlink") { // no linker runs, so nvcc writes none
		p.depfile = depfile{}
	}
	words := []string{"-o", p.path}
	if p.depfile.ofLink {
		words = append(words, "-MD")
	}
	out, err := n.splitter.Build(ctx, c.program, n.with(c.linkLine(objects), words...))
	p.file, p.vendor, p.read = out.File, gpu.NVIDIA, out.Headers
	if _, named := c.line.Find(cmdline.Arch); named { // nvcc's default says nothing of the objects
		p.archs = out.LinkedArchs
	}
	return p, err
}
