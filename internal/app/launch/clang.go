package launch

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/clang"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// clangCompiler is clang, or whatever stands in front of one: hipcc, amdclang++, mpicxx.
type clangCompiler struct {
	*launcher
	r      *runner.Runner
	tc     *toolchain.AMD
	driver *clang.Driver
}

func newClang(l *launcher, r *runner.Runner, tc *toolchain.AMD) *clangCompiler {
	cc := &clangCompiler{l, r, tc, clang.New(r, tc, false)}
	cc.driver.AnnounceCommands(func() (all []clang.Invocation) {
		for _, peer := range l.peers() {
			for _, src := range peer.sources() {
				all = append(all, cc.invocation(peer, src))
			}
		}
		return all
	})
	return cc
}

func (cc *clangCompiler) invocation(c *command, src word) clang.Invocation {
	args := slices.Concat([]string{c.program}, cc.folderFlags(), c.compileFlags(src)[1:])
	if cc.tc.Major >= firstWithNewDriver && needsNewDriver(args) {
		args = append(args, newDriver)
	}
	return clang.Invocation{
		Label: runner.Label{Kind: runner.Compile, Vendor: string(gpu.AMD), Subject: src.text[0]},
		Args:  args, Source: src.text[0],
	}
}

func (cc *clangCompiler) isHipcc() bool {
	return strings.HasPrefix(filepath.Base(cc.typed[0]), "hipcc")
}

// isHIP may be false for a source that a wrapper or a configuration file makes HIP.
func (cc *clangCompiler) isHIP(src word) bool {
	extension := filepath.Ext(src.text[0])
	return src.language == "hip" || src.language == "" && (extension == ".hip" || cc.isHipcc() && extension != ".c")
}

func (cc *clangCompiler) compile(ctx context.Context, c *command, src word, output string) (product, error) {
	if !c.compileOnly {
		// The link gets flags and libraries for a source that it does not get for the object.
		isCUDA := !cc.isHIP(src) && filepath.Ext(src.text[0]) == ".cu"
		if isCUDA || cc.isHipcc() && c.has("-fgpu-rdc") {
			return product{}, &refusal{reasonOption, "compile and device link in one command"}
		}
	}
	in := cc.invocation(c, src)
	in.Unit = cc.unit(output) // only the job list shows whether a wrapper makes the source HIP
	file, read, err := cc.driver.CompileCommand(ctx, in)
	return product{
		path: output, file: file, depfile: c.depfile, first: src.text[0], read: read,
		systemDirs: []string{filepath.Dir(cc.tc.BinDir) + "/lib/clang"},
	}, err
}

func (cc *clangCompiler) link(ctx context.Context, c *command, objects []string) (product, error) {
	args := c.linkArgs(objects)
	isArchive := func(w word) bool { return w.role == linkInput && filepath.Ext(w.text[0]) == ".a" }
	if cc.isHipcc() && cc.tc.Major < firstWithNewDriver && c.has("-fgpu-rdc") && slices.ContainsFunc(c.words, isArchive) {
		// HIP 5's hipcc unpacks such archives, so its job list names files that are gone.
		return product{}, &refusal{reasonOption, "an archive in an old hipcc's device link"}
	}
	if !cc.isHipcc() && slices.ContainsFunc(c.sources(), cc.isHIP) {
		args = append(args, "--hip-link")
	}
	p := c.linkProduct()
	file, result, err := cc.driver.LinkCommand(ctx, runner.Label{Vendor: string(gpu.AMD), Subject: p.path}, args)
	if p.file, p.vendor = file, gpu.AMD; err == nil && p.depfile.ofLink {
		p.read, err = readBy(ctx, cc.r, result)
	}
	return p, err
}
