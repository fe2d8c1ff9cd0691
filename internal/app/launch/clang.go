package launch

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/clang"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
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
	return &clangCompiler{l, r, tc, clang.New(r, tc, false)}
}

func (cc *clangCompiler) invocation(c *command, src source) clang.Invocation {
	args := slices.Concat([]string{c.program}, cc.folderFlags(), c.compileFlags(src).Words())
	if needsNewDriver(c.line) && !c.deviceOnly() && clang.NewDriverTakes(cc.tc, c.line.Values(cmdline.Arch)) {
		args = append(args, newDriver)
	}
	return clang.Invocation{
		Label: runner.Label{Kind: runner.Compile, Vendor: string(gpu.AMD), Subject: src.path},
		Args:  args, Source: src.path, Checkout: cc.checkout,
	}
}

func (cc *clangCompiler) isHipcc() bool {
	return strings.HasPrefix(filepath.Base(cc.typed[0]), "hipcc")
}

// isHIP may be false for a source that a wrapper or a configuration file makes HIP.
func (cc *clangCompiler) isHIP(src source) bool {
	extension := filepath.Ext(src.path)
	return src.language == "hip" || src.language == "" && (extension == ".hip" || cc.isHipcc() && extension != ".c")
}

func (cc *clangCompiler) compile(ctx context.Context, c *command, src source, output string) (product, error) {
	// Without -c, the link gets flags and libraries for a CUDA source that it does not get for the object.
	if !cc.isHIP(src) && (!c.compileOnly && filepath.Ext(src.path) == ".cu" || c.deviceOnly()) {
		return product{}, cmdline.CannotSplit(cmdline.OtherLanguage, src.path)
	}
	in := cc.invocation(c, src)
	in.Unit = cc.unit(output) // only the job list shows whether a wrapper makes the source HIP
	if c.namesOutput() {
		in.Output = output
	}
	made, err := cc.driver.CompileCommand(ctx, in)
	return product{
		path: output, file: made.File, sideFiles: made.SideFiles, depfile: c.depfile, first: src.path, read: made.Read,
		systemDirs: []string{filepath.Dir(cc.tc.BinDir) + "/lib/clang"},
	}, err
}

func (cc *clangCompiler) link(ctx context.Context, c *command, objects []string) (product, error) {
	args := c.spell(c.linkLine(objects))
	isArchive := func(path string) bool { return filepath.Ext(path) == ".a" }
	if cc.isHipcc() && !clang.NewDriverTakes(cc.tc, nil) && c.line.Has("-fgpu-rdc") && slices.ContainsFunc(c.inputs(), isArchive) {
		// HIP 5's hipcc unpacks such archives, so its job list names files that are gone.
		return product{}, cmdline.CannotSplit(cmdline.UnmodelledFlag, "an archive in an old hipcc's device link")
	}
	if !cc.isHipcc() && slices.ContainsFunc(c.sources, cc.isHIP) {
		args = append(args, "--hip-link")
	}
	if len(c.sources) > 0 { // their flags are not unused in the command as typed
		args = append(args, "-Qunused-arguments")
	}
	p := c.linkProduct()
	label := runner.Label{Vendor: string(gpu.AMD), Subject: p.path}
	// For a source, hipcc adds flags that may steer the device link.
	if cc.isHipcc() && len(c.sources) > 0 && c.line.Has("-fgpu-rdc") {
		if err := cc.driver.CheckSameDeviceLink(ctx, label, c.spell(c.line), args); err != nil {
			return p, err
		}
	}
	file, result, err := cc.driver.LinkCommand(ctx, label, args)
	if p.file, p.vendor = file, gpu.AMD; err == nil {
		p.archs, err = cc.driver.Archs(ctx, label, args)
	}
	if err == nil && p.depfile.ofLink {
		p.read, err = readBy(ctx, cc.r, result)
	}
	return p, err
}
