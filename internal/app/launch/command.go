package launch

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/linkinputs"
)

// command is a compiler's command line, taken apart.
type command struct {
	program string
	// line holds the flags and inputs in order, less those that the fields below stand for.
	line        cmdline.Line
	sources     []source
	mode        cmdline.Line // the flags that stop before the link
	compileOnly bool
	output      string
	depfile     depfile
	colour      bool // asked for even where no terminal listens
}

type source struct {
	path     string
	language string // what -x said, if anything
	at       int    // its place in the line
}

// isHeader is true of a source that is to be precompiled.
func (s source) isHeader() bool { return strings.HasSuffix(s.language, "-header") }

// newCommand refuses what would make anything but objects, or one linked file.
func newCommand(table *cmdline.Table, program string, line cmdline.Line) (*command, error) {
	c := &command{program: program, compileOnly: line.CompilesOnly()}
	// nvcc_wrapper follows each compile with such a command.
	if table == cmdline.NVCC && line.Has("-M", "-MM") && line.Has("-o") && !line.Has("-MF", "-MD", "-MMD") && !c.compileOnly {
		c.compileOnly, c.mode = true, table.Parse([]string{"-c"})
		c.depfile = depfile{wanted: true, alone: true, userOnly: line.Has("-MM"), path: line.Last("-o").Value}
	}
	language := ""
	for _, arg := range line {
		if table == cmdline.NVCC { // its -x reaches every input, wherever it stands
			language = line.Last("-x").Value
		}
		switch {
		case arg.Is(cmdline.Incomplete):
			return nil, cmdline.CannotSplit(cmdline.BadArguments, arg.Text[0])
		case arg.Is(cmdline.Input):
			if err := c.addInput(arg, language); err != nil {
				return nil, err
			}
		case arg.Is(cmdline.Language):
			if language = arg.Value; language == "none" {
				language = ""
			}
		case arg.Is(cmdline.Output):
			c.output = arg.Value
		case arg.Is(cmdline.CompileOnly) && c.compileOnly && !arg.Is(cmdline.DeviceOnly):
			c.mode = append(c.mode, arg)
		case arg.Is(cmdline.Colour):
			c.colour = !strings.Contains(arg.Name, "no-") && arg.Value != "=never" && arg.Value != "=auto"
		case arg.Is(cmdline.Depfile):
			c.depfile.take(arg)
		case c.depfile.takeFromLinker(arg):
		case c.depfile.alone && (arg.Name == "-M" || arg.Name == "-MM"):
		case arg.Is(cmdline.NoObject):
			return nil, cmdline.CannotSplit(cmdline.MakesNoObject, arg.Text[0])
		case arg.Is(cmdline.Question):
			return nil, cmdline.CannotSplit(cmdline.AsksQuestion, arg.Text[0])
		case (cmdline.Line{arg}).Cacheable() != nil:
			return nil, cmdline.CannotSplit(cmdline.UnmodelledFlag, strings.Join(arg.Text, " "))
		default:
			c.line = append(c.line, arg)
		}
	}
	if err := c.check(language); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *command) addInput(arg cmdline.Arg, language string) error {
	switch {
	case language == "" && isLinkInput(arg.Value):
	case language == "" && cmdline.IsSource(arg.Value), arg.Value != "-" && slices.Contains([]string{"c", "c++", "hip", "cu", "c-header", "c++-header"}, language):
		c.sources = append(c.sources, source{arg.Value, language, len(c.line)})
	default:
		return cmdline.CannotSplit(cmdline.OtherLanguage, arg.Value)
	}
	c.line = append(c.line, arg)
	return nil
}

func isLinkInput(path string) bool {
	return slices.Contains([]string{".o", ".obj", ".lo", ".a"}, filepath.Ext(path)) || linkinputs.IsShared(path)
}

func (c *command) namesOutput() bool { return len(c.line.With(cmdline.NamesOutput)) > 0 }

func (c *command) deviceOnly() bool { return len(c.line.With(cmdline.DeviceOnly)) > 0 }

func (c *command) inputs() []string { return c.line.Values(cmdline.Input) }

func (c *command) check(lastLanguage string) error {
	inputs, sources := len(c.inputs()), len(c.sources)
	switch {
	case inputs == 0:
		return cmdline.CannotSplit(cmdline.NoInput, "")
	case c.compileOnly && inputs > sources,
		c.compileOnly && sources > 1 && (c.output != "" || c.depfile.path != ""),
		!c.depfile.wanted && !c.depfile.ofLink && (c.depfile.path != "" || c.depfile.targets != nil || c.depfile.phony) && sources > 0:
		return cmdline.CannotSplit(cmdline.BadArguments, "")
	case sources > 0 && lastLanguage != "" && lastLanguage != c.sources[sources-1].language:
		return cmdline.CannotSplit(cmdline.UnmodelledFlag, "-x after the last source")
	case !c.compileOnly && sources > 0 && c.depfile.wanted: // each compiler and version names that file differently
		return cmdline.CannotSplit(cmdline.UnmodelledFlag, "-MD without -c")
	case c.depfile.ofLink && c.compileOnly:
		return cmdline.CannotSplit(cmdline.UnmodelledFlag, "--dependency-file with -c")
	case slices.ContainsFunc(c.sources, source.isHeader) && (c.output == "" || !c.compileOnly):
		return cmdline.CannotSplit(cmdline.OtherLanguage, "a header without -c and -o")
	case !c.compileOnly && sources > 0 && c.namesOutput(): // those files too are named differently by each version
		return c.line.Refuse(cmdline.NamesOutput)
	case c.deviceOnly() && (c.output == "" || c.line.Has("--cuda-host-only", "--cuda-compile-host-device")): // each arch may get a file
		return cmdline.CannotSplit(cmdline.MakesNoObject, "device code alone, without -o")
	case sources > 0 && c.line.Has("-dlink"):
		return cmdline.CannotSplit(cmdline.UnmodelledFlag, "-dlink with a source")
	}
	return nil
}

// outputs are one file per source, or the linked file.
func (c *command) outputs() (paths []string) {
	extension := ".o"
	if mode := slices.Concat(c.mode, c.line).Last("-cubin", "-ptx", "-fatbin").Name; mode != "" {
		extension = "." + mode[1:]
	}
	switch {
	case c.line.Has("-dlink"):
		return []string{cmp.Or(c.output, "a_dlink"+extension)}
	case c.output != "" || !c.compileOnly:
		return []string{cmp.Or(c.output, "a.out")}
	}
	for _, src := range c.sources {
		paths = append(paths, withoutExtension(filepath.Base(src.path))+extension)
	}
	return paths
}

// compileFlags are the flags for one source, less -c and -o.
func (c *command) compileFlags(src source) cmdline.Line {
	flags := c.line.Without(cmdline.Input)
	if !c.compileOnly { // with -c, a linker's option stays for the compiler to warn of
		flags = flags.Without(cmdline.LinkOnly)
	}
	if src.language != "" {
		flags = append(flags, cmdline.GCC.First([]string{"-x", src.language}))
	}
	return flags
}

// linkLine is the line with the objects in place of their sources.
func (c *command) linkLine(objects []string) cmdline.Line {
	line := slices.Clone(c.line)
	for i, src := range c.sources {
		line[src.at] = line[src.at].WithValue(objects[i])
	}
	return line
}

// spell is a line as a command of this compiler.
func (c *command) spell(line cmdline.Line) []string {
	return append([]string{c.program}, line.Words()...)
}

func withoutExtension(path string) string { return strings.TrimSuffix(path, filepath.Ext(path)) }
