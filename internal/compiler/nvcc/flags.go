package nvcc

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/hostcc"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/planner"
)

func isPortable(arch string) bool { return strings.HasPrefix(arch, "compute_") }

// byAge sorts archs from old to new.
func byAge(archs []string) []string {
	age := func(arch string) int {
		number, _ := strconv.Atoi(strings.TrimRight(numberOf(arch), "af"))
		return number
	}
	return slices.SortedFunc(slices.Values(archs), func(a, b string) int {
		return cmp.Or(age(a)-age(b), strings.Compare(numberOf(a), numberOf(b)), strings.Compare(b, a))
	})
}

// gencodes names the code of an object: each arch's own, and PTX of the newest
// for later GPUs. PTX of an arch such as sm_90a serves no later GPU, so the
// newest arch without a suffix gets PTX too.
func gencodes(archs []string, lto bool) (flags []string) {
	archs = byAge(archs)
	withPTX := map[string]bool{}
	for _, arch := range slices.Backward(archs) {
		withPTX[numberOf(arch)] = len(withPTX) == 0
		if strings.TrimRight(arch, "af") == arch {
			withPTX[numberOf(arch)] = true
			break
		}
	}
	var numbers []string
	codes := map[string][]string{}
	for _, arch := range archs {
		number := numberOf(arch)
		numbers = append(numbers, number)
		switch {
		case isPortable(arch):
			withPTX[number] = true
		case lto:
			codes[number] = []string{"lto_" + number}
		default:
			codes[number] = []string{arch}
		}
	}
	for _, number := range slices.Compact(numbers) {
		if withPTX[number] {
			codes[number] = append(codes[number], "compute_"+number)
		}
		flags = append(flags, "-gencode", "arch=compute_"+number+",code=["+strings.Join(codes[number], ",")+"]")
	}
	return flags
}

// exactly names one kind of code for each arch, and no more.
func exactly(archs ...string) (flags []string) {
	for _, arch := range byAge(archs) {
		flags = append(flags, "-gencode", "arch=compute_"+numberOf(arch)+",code="+arch)
	}
	return flags
}

func (d *Driver) compression(c planner.Codegen) []string {
	switch {
	case !c.Compress:
		return nil
	case has(d.tc, hasCompressMode):
		return []string{"-Xfatbin=-compress-all", "-compress-mode=size"}
	}
	return []string{"-Xfatbin=-compress-all"}
}

// commonFlags are those that gcc takes for both kinds of source.
func commonFlags(s *planner.Settings) (flags []string) {
	if s.PIC {
		flags = append(flags, "-fPIC")
	}
	if s.OpenMP {
		flags = append(flags, "-fopenmp")
	}
	return append(flags, hostcc.PortableFlags()...)
}

// Command is the stock command that compiles c to output.
func (d *Driver) Command(c planner.Compile, output string) []string {
	if c.Language != planner.HIP {
		return d.hostCommand(c, output)
	}
	mode := map[bool]string{false: "-c", true: "-dc"}[c.RDC]
	// Without RDC the compiler sees the whole device program anyway.
	return d.gpuCommand(c, slices.Concat([]string{mode}, gencodes(c.Archs, c.RDC && c.DeviceLTO), d.compression(c.Codegen)), output)
}

func (d *Driver) hostCommand(c planner.Compile, output string) []string {
	command := []string{d.tc.HostCompiler, "-x", string(c.Language)}
	if c.Std != "" {
		command = append(command, "-std="+c.Std)
	}
	if c.Opt != "" {
		command = append(command, "-O"+c.Opt)
	}
	if c.DebugInfo {
		command = append(command, "-g")
	}
	if c.HostLTO {
		command = append(command, "-flto", "-frandom-seed="+c.Unit)
	}
	command = append(command, commonFlags(c.Settings)...)
	for _, macro := range c.Defines {
		command = append(command, "-D"+macro)
	}
	for _, dir := range c.Includes {
		command = append(command, "-I"+dir)
	}
	for _, dir := range c.SystemIncludes {
		command = append(command, "-isystem", dir)
	}
	runtime := d.tc.HostFlags
	if c.Language == planner.C {
		runtime = d.tc.HostCFlags
	}
	return slices.Concat(command, runtime, c.Flags, c.HostFlags, []string{"-c", c.Source, "-o", output})
}

func (d *Driver) gpuCommand(c planner.Compile, mode []string, output string) []string {
	command := slices.Concat([]string{d.tc.Compiler, "-forward-unknown-to-host-compiler", "-x", "cu"}, mode)
	// nvcc warns at an option that is given twice, so the user's replaces ours.
	var flags []string
	if c.Std != "" && !hasFlag(c.Flags, setsStandard.MatchString) {
		flags = append(flags, "-std="+c.Std)
	}
	if c.Opt != "" && !hasFlag(c.Flags, setsOptimisation.MatchString) {
		flags = append(flags, "-O"+c.Opt)
	}
	if c.DebugInfo {
		flags = append(flags, "-g")
	}
	command = append(command, Translate(flags)...)
	for _, macro := range c.Defines {
		command = append(command, define(macro))
	}
	for _, dir := range c.Includes {
		command = append(command, searchFolder("-I", dir)...)
	}
	for _, dir := range c.SystemIncludes {
		command = append(command, searchFolder("-isystem", dir)...)
	}
	command = slices.Concat(command, d.tc.Flags, Translate(c.Flags))
	hostFlags := slices.Concat(commonFlags(c.Settings), c.HostFlags)
	if slices.ContainsFunc(slices.Concat(c.Flags, hostFlags), func(flag string) bool { return strings.Contains(flag, "-flto") }) {
		// nvlink finds no device code in such an object, and two of them define one label.
		hostFlags = append(hostFlags, "-fno-lto")
	}
	for _, flag := range hostFlags {
		command = append(command, forward("-Xcompiler", flag))
	}
	if has(d.tc, hasRandomSeed) {
		command = append(command, "--frandom-seed="+seedOf(unitOf(c)))
	}
	return append(command, forward("-Xcudafe", sourcePathFlag+shownName(c.Source)), c.Source, "-o", output)
}

// unitOf tells apart two builds of one source that may meet in one program. Flags for
// device code alone stay out, so that changing one runs no step for the host.
func unitOf(c planner.Compile) string {
	flags := cmdline.NVCC.Parse(c.Flags).Without(cmdline.DeviceLink).Words()
	return fmt.Sprintf("%q", [][]string{{c.Unit, c.Opt, c.Std}, c.Defines, c.Includes, c.SystemIncludes, c.HostFlags, flags})
}

var (
	setsStandard     = lazyregexp.New(`^--?std\b`)
	setsOptimisation = lazyregexp.New(`^-O(\d|s|g|z|fast)?$`)
)

// gccOnly matches flags of gcc that nvcc takes for its own, and refuses.
var gccOnly = lazyregexp.New(`^-(O(s|g|z|fast)?|Werror(=.*)?)$`)

var nvccErrorKinds = lazyregexp.New(`^(all-warnings|cross-execution-space-call|default-stream-launch|missing-launch-bounds|` +
	`ext-lambda-captures-this|deprecated-declarations|reorder)\b`)

// Translate lets flags that were written for any compiler pass through nvcc.
func Translate(flags []string) (translated []string) {
	for len(flags) > 0 {
		arg, forGCC := cmdline.NVCC.First(flags), cmdline.GCC.First(flags)
		flag, text := flags[0], arg.Text
		switch {
		case gccOnly.MatchString(flag) && !nvccErrorKinds.MatchString(arg.Value):
			arg.Text, text = flags[:1], []string{forward("-Xcompiler", flag)}
		case strings.HasPrefix(flag, "-std=gnu++"): // nvcc chooses the host's dialect itself
			text = []string{strings.Replace(flag, "gnu", "c", 1)}
		case strings.HasPrefix(flag, "-D"):
			text = []string{define(arg.Value)}
		case arg.Name == "" && len(forGCC.Text) == 2: // nvcc would take the value for a source
			arg.Text, text = forGCC.Text, []string{forward("-Xcompiler", flag), forward("-Xcompiler", forGCC.Value)}
		}
		translated, flags = append(translated, text...), flags[len(arg.Text):]
	}
	return translated
}

// splitLinkFlags tells the flags for nvcc's device link from those for the host compiler.
func splitLinkFlags(flags []string) (device, host []string) {
	for _, arg := range cmdline.NVCC.Parse(flags) {
		switch {
		case arg.Is(cmdline.DeviceLink):
			device = append(device, arg.Text...)
		case arg.Is(cmdline.ToCompiler):
			host = append(host, strings.Split(arg.Value, ",")...)
		case arg.Is(cmdline.ToLinker) && arg.Text[0] != "-Xlinker": // that one is GCC's too
			host = append(host, "-Wl,"+arg.Value)
		default:
			host = append(host, arg.Text...)
		}
	}
	return device, host
}

// hasFlag looks at what nvcc or the host compiler gets, and not at values for other tools, as in -Xptxas -O1.
func hasFlag(flags []string, matches func(string) bool) bool {
	return slices.ContainsFunc(cmdline.NVCC.Parse(flags).Unwrap(cmdline.ToCompiler), func(arg cmdline.Arg) bool { return matches(arg.Text[0]) })
}
