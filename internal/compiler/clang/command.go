package clang

import (
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/hostcc"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/planner"
)

// This file turns settings into the commands that a person would type.

// Command is the stock command that compiles c to output.
func (d *Driver) Command(c planner.Compile, output string) []string {
	return append(d.invocation(c).command(), "-o", output)
}

func (d *Driver) invocation(c planner.Compile) Invocation {
	args, known := d.commands.Load(c.Settings)
	if !known {
		args, _ = d.commands.LoadOrStore(c.Settings, d.compileFlags(c.Settings))
	}
	in := Invocation{
		Label: runner.Label{Kind: runner.Compile, Vendor: "amd", Target: c.Target, Subject: c.Source},
		Args:  args.([]string), Source: c.Source, Varying: c.Varying,
	}
	if c.Language == planner.HIP {
		in.Unit = c.Unit
	}
	return in
}

func (d *Driver) usesHostCompiler(s *planner.Settings) bool {
	return s.Language != planner.HIP && d.tc.HostCompiler != ""
}

func (d *Driver) compileFlags(s *planner.Settings) []string {
	args := []string{d.tc.Compiler}
	codegen := d.supported(s.Codegen)
	switch {
	case d.usesHostCompiler(s):
		args = slices.Concat([]string{d.tc.HostCompiler}, d.tc.HostFlags)
		codegen.HostLTO = false // lld cannot read another compiler's IR
	case s.Language == planner.HIP:
		args = slices.Concat(args, d.tc.Flags, d.offloadFlags(codegen))
	default:
		args = append(args, d.tc.HostFlags...)
	}
	args = slices.Concat(args, codegenFlags(codegen), hostcc.PortableFlags())
	if s.Std != "" {
		args = append(args, "-std="+s.Std)
	}
	if s.PIC {
		args = append(args, "-fPIC")
	}
	args = slices.Concat(args, prefixed("-D", s.Defines), prefixed("-I", s.Includes))
	for _, dir := range s.SystemIncludes {
		args = append(args, "-isystem", dir)
	}
	args = append(args, s.Flags...)
	if s.Language != planner.HIP {
		args = append(args, s.HostFlags...)
	} else {
		args = append(args, onlyFor("host", s.HostFlags)...)
		for _, arch := range s.Archs {
			args = append(args, onlyFor(arch, append(prefixed("-D", s.ArchDefines[arch]), s.ArchFlags[arch]...))...)
		}
	}
	return append(d.expandMacros(args), "-x", string(s.Language))
}

// expandMacros spells out the folders in macros: they reach the code, so they must reach the key.
func (d *Driver) expandMacros(args []string) []string {
	for i, arg := range args {
		if strings.HasPrefix(arg, "-D") || i > 0 && args[i-1] == "-D" {
			args[i] = d.r.Expand(args[i : i+1])[0]
		}
	}
	return args
}

func (d *Driver) offloadFlags(c planner.Codegen) []string {
	args := append(prefixed("--offload-arch=", c.Archs), d.tc.ArchFlags(c.Archs)...)
	if c.RDC {
		args = append(args, rdcFlags(c.Legacy)...)
	}
	if c.DeviceLTO {
		args = append(args, "-foffload-lto="+ltoMode(c))
	}
	if c.Compress {
		args = append(args, mayGoUnused("--offload-compress")...)
	}
	return args
}

func rdcFlags(legacy bool) []string {
	if legacy {
		return []string{"-fgpu-rdc", oldDriverFlag}
	}
	return []string{"-fgpu-rdc", newDriverFlag}
}

func ltoMode(c planner.Codegen) string {
	if c.ThinLTO {
		return "thin"
	}
	return "full"
}

func codegenFlags(c planner.Codegen) (args []string) {
	if c.Opt != "" {
		args = append(args, "-O"+c.Opt)
	}
	if c.DebugInfo {
		args = append(args, "-g")
	}
	// The old driver wraps host bitcode in a bundle, which no linker finds in an archive.
	if c.HostLTO && (!c.Legacy || !c.RDC) {
		args = append(args, "-flto="+ltoMode(c))
	}
	if c.OpenMP {
		args = append(args, "-fopenmp")
	}
	return args
}

// onlyFor limits flags to one pass. -Xarch takes one argument, so pairs are joined.
func onlyFor(pass string, flags []string) (args []string) {
	for _, flag := range cmdline.GCC.Parse(flags) {
		args = append(args, "-Xarch_"+pass, flag.Joined())
	}
	return args
}

func prefixed(prefix string, values []string) []string {
	out := make([]string, len(values))
	for i, value := range values {
		out[i] = prefix + value
	}
	return out
}

// inheritedFlags are the compile flags that steer code generation, which RDC moves
// into the device link: those for one arch alone, or with "" those for all.
func inheritedFlags(l planner.Link, arch string) (kept cmdline.Line) {
	if !l.RDC {
		return nil
	}
	for i, flags := range l.DeviceFlags {
		words := flags.All
		if arch != "" {
			words = flags.ByArch[arch]
		}
		line := cmdline.GCC.Parse(job(words).replaced("-Xarch_device"))
		loadsPlugin := anyHasPrefix(words, "-fplugin=", "-fpass-plugin=")
		kept = append(kept, slices.DeleteFunc(line.With(cmdline.Codegen), func(arg cmdline.Arg) bool {
			isLibrarysLevel := arg.Name == "-O" && i < len(l.DeviceFlags)-1
			mayBePlugins := arg.Name == "-mllvm" && loadsPlugin && !strings.Contains(arg.Value, "-amdgpu-") // the linker would not know it
			return isLibrarysLevel || mayBePlugins
		})...)
	}
	return kept
}

func spellForLink(legacy bool, flags cmdline.Line) (args []string) {
	for _, arg := range flags {
		if legacy && arg.Name == "-mllvm" {
			arg.Text = []string{"-Xoffload-linker", arg.Joined()}
		}
		args = append(args, arg.Text...)
	}
	return args
}

// linkFlags is a link command without its inputs and libraries.
func (d *Driver) linkFlags(l planner.Link) []string {
	args := slices.Concat([]string{d.tc.Compiler}, d.tc.Flags, d.offloadFlags(l.Codegen), codegenFlags(l.Codegen))
	args = append(args, spellForLink(l.Legacy, inheritedFlags(l, ""))...)
	args = append(args, "--hip-link", "-fuse-ld=lld", "-Qunused-arguments")
	if l.Shared {
		args = append(args, "-shared", "-Xlinker", "-soname="+l.Name)
	}
	for _, dir := range d.r.Expand(l.RunPaths) {
		args = append(args, "-Xlinker", "-rpath="+dir)
	}
	if d.tc.LibDir != "" && d.tc.ROCm != "/usr" { // the loader need not know of a ROCm named by ROCM_PATH
		args = append(args, "-Xlinker", "-rpath="+d.tc.LibDir)
	}
	return args
}
