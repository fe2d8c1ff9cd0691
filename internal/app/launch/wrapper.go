package launch

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/hostcc"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// checkWrapper leaves a command to a wrapper that would choose other flags for the commands that we give it.
func checkWrapper(ctx context.Context, r *runner.Runner, cc compiler, c *command) error {
	switch {
	case hostcc.IgnoresNames(c.program) || !cc.isWrapper(ctx, c):
		return nil
	case len(c.sources) > 1 || len(c.sources) == 1 && !c.compileOnly: // each step would lack the others' names
		return cmdline.CannotSplit(cmdline.WrapperOfSteps, filepath.Base(c.program))
	case c.compileOnly && c.namesOutput(): // it is given the real output
		return nil
	}
	if _, isNVCC := cc.(*nvccCompiler); isNVCC { // the splitter asks, since it replaces the source's name too
		return nil
	}
	line, ours := c.line, hostcc.AnyFolder+"/out"
	if c.compileOnly {
		src := c.sources[0]
		line, ours = slices.Concat(c.compileFlags(src), c.mode, c.line[src.at:src.at+1]), hostcc.AnyFolder+"/object.o"
	}
	ask := func(output string) hostcc.JobQuestion {
		return hostcc.JobQuestion{Command: append(c.spell(line), "-o", output, "-###"), Names: []string{output}}
	}
	return hostcc.CheckSameJobs(ctx, r, ask(c.outputs()[0]), ask(ours))
}

func (g *gccCompiler) isWrapper(ctx context.Context, c *command) bool {
	line := c.line
	if len(c.sources) > 0 {
		line = c.compileFlags(c.sources[0])
	}
	described, err := g.describe(ctx, c.spell(line))
	return err == nil && described.IsWrapper // the step will report an error
}

func (cc *clangCompiler) isWrapper(_ context.Context, c *command) bool {
	return !cc.driver.IsClang(c.program)
}

func (n *nvccCompiler) isWrapper(_ context.Context, c *command) bool {
	return !n.splitter.IsNVCC(c.program)
}
