package launch

import (
	"context"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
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
	n := &nvccCompiler{l, tc, splitter}
	splitter.AnnounceCommands(func() (commands [][]string) {
		for _, peer := range l.peers() {
			if sources := peer.sources(); len(sources) == 1 && peer.compileOnly {
				commands = append(commands, n.withFolderFlags(peer.args))
				continue
			}
			for _, src := range peer.sources() {
				commands = append(commands, n.withFolderFlags(compileAlone(peer, src)))
			}
		}
		return commands
	})
	return n
}

func (n *nvccCompiler) withFolderFlags(args []string) []string {
	for _, flag := range n.folderFlags() {
		args = append(slices.Clone(args), "-Xcompiler="+flag)
	}
	return args
}

// compileAlone is the command for one of several sources, but for its output.
func compileAlone(c *command, src word) []string {
	args := c.compileFlags(src)
	if !c.has("-dc", "--device-c", "-dw", "--device-w") {
		args = append(args, "-c")
	}
	return append(args, src.text[0])
}

// build runs a command that has one source, or none.
func (n *nvccCompiler) build(ctx context.Context, args []string) (product, error) {
	if n.command != nil && n.command.depfile.ofLink {
		return product{}, &refusal{reasonOption, "--dependency-file"}
	}
	out, err := n.splitter.Build(ctx, n.withFolderFlags(args))
	if err != nil {
		return product{}, err
	}
	p := product{path: out.Path, file: out.File, read: out.Headers, systemDirs: []string{n.tc.IncludeDir}}
	if out.Linked {
		p.vendor = gpu.NVIDIA
	}
	if d := out.Depfile; d.Path != "" {
		p.first = out.Source
		p.depfile = depfile{wanted: true, userOnly: d.UserOnly, phony: d.Phony, path: d.Path, targets: []string{d.Target}}
		if d.Target == out.Path {
			p.depfile.targets[0] = includes.EscapeForMake(d.Target)
		}
		if err := checkOutput(d.Path); err != nil {
			return product{}, err
		}
	}
	return p, checkOutput(p.path)
}

func (n *nvccCompiler) compile(ctx context.Context, c *command, src word, output string) (product, error) {
	// nvcc's -x reaches every source, wherever it stands.
	if c.depfile.wanted || c.has("-dlink", "--device-link", "-lib", "--lib", "-run", "--run", "-ptx", "--ptx", "-cubin", "--cubin", "-fatbin", "--fatbin") ||
		slices.ContainsFunc(c.sources(), func(other word) bool { return other.language != src.language }) {
		return product{}, &refusal{reasonOption, strings.Join(n.typed[1:], " ")}
	}
	return n.build(ctx, append(compileAlone(c, src), "-o", output))
}

func (n *nvccCompiler) link(ctx context.Context, c *command, objects []string) (product, error) {
	return n.build(ctx, append(c.linkArgs(objects), "-o", c.outputs()[0]))
}
