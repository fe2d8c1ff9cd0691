// Package cmdline knows what compilers' flags mean. Each program has one table,
// and supporting a new flag is one row of it. A flag that its table lacks has no
// traits and no value of its own: it is passed on, and is part of every key.
package cmdline

import (
	"path/filepath"
	"slices"
	"strings"
)

// Trait is a set of facts about a flag.
type Trait uint64

// What a command is to make.
const (
	Input       Trait = 1 << iota // no flag, but a file
	Incomplete                    // its value is missing
	Output                        // -o
	Language                      // -x
	CompileOnly                   // stops before the link
	DeviceOnly                    // with CompileOnly: makes device code and no object
	NoObject                      // stops before there is an object
	Question                      // prints an answer
	Depfile                       // asks for the list of files read, or shapes it
	Colour
	Debug
	Arch
	Macro

	// What its value names.
	HeaderDir
	SystemDir // with HeaderDir: one whose headers -MMD leaves out
	ForcedHeader
	LibraryDir
	Library
	ResponseFile

	// Which passes it reaches.
	FrontEnd   // of a cc1 job: it means nothing once there is IR
	BackEnd    // of a cc1 job: it gives the same code when the job is split in two
	DeviceLink // it bears on the code that a device link makes
	Codegen    // given to a compile with RDC, it must reach the device link too
	LinkOnly
	Scheduling // none: it changes how the steps run, and nothing that they make
	ToCompiler // its value is a flag for the compiler proper
	ToLinker   // its value is a flag for the linker
	Steers     // it changes which programs run, or where they search

	// What it rules out.
	Uncacheable  // it reads or writes files that no action would know of
	NamesOutput  // with Uncacheable: unless the compiler is given the output's real path, after which it names those files
	Unsplittable // a launcher must leave its command to the compiler
)

// Arg is a flag with its value, or an input file.
type Arg struct {
	Name   string   // the first of the flag's spellings; empty for an input or an unknown flag
	Value  string   // of an input, its path
	Text   []string // as it was typed
	traits Trait
	form   form
}

// Is reports whether the argument has any of the traits.
func (a Arg) Is(traits Trait) bool { return a.traits&traits != 0 }

// IsNative reports whether the flag means something else on every machine, as -march=native does.
func (a Arg) IsNative() bool {
	return a.Is(DeviceLink|Arch) && slices.ContainsFunc(strings.Split(a.Value, ","), func(value string) bool {
		return value == "native" || strings.HasSuffix(value, "=native")
	})
}

// WithValue returns the argument, spelled as it was, with another value.
func (a Arg) WithValue(value string) Arg {
	last := len(a.Text) - 1
	a.Text = append(a.Text[:last:last], strings.TrimSuffix(a.Text[last], a.Value)+value)
	a.Value = value
	return a
}

// Joined spells the argument as one word.
func (a Arg) Joined() string {
	if a.form == joinable && !strings.HasPrefix(a.Text[0], "--") {
		return strings.Join(a.Text, "")
	}
	return strings.Join(a.Text, "=")
}

// items splits the value where its program would.
func (a Arg) items() []string {
	if a.form == list || a.form == prefix && a.Is(ToCompiler|ToLinker) {
		return strings.Split(a.Value, ",")
	}
	return []string{a.Value}
}

// Line is a command line without its program.
type Line []Arg

// Words spells the line as it was typed.
func (l Line) Words() (words []string) {
	for _, a := range l {
		words = append(words, a.Text...)
	}
	return words
}

// Find returns the first argument that has any of the traits.
func (l Line) Find(traits Trait) (Arg, bool) {
	if at := slices.IndexFunc(l, func(a Arg) bool { return a.Is(traits) }); at >= 0 {
		return l[at], true
	}
	return Arg{}, false
}

// Has reports whether the line holds one of the flags, by its name in the table.
func (l Line) Has(names ...string) bool {
	return slices.ContainsFunc(l, func(a Arg) bool { return slices.Contains(names, a.Name) })
}

// Last returns the last of the flags, which is the one that counts, or the zero Arg.
func (l Line) Last(names ...string) Arg {
	for _, a := range slices.Backward(l) {
		if slices.Contains(names, a.Name) {
			return a
		}
	}
	return Arg{}
}

// With returns the arguments that have any of the traits.
func (l Line) With(traits Trait) Line {
	return slices.DeleteFunc(slices.Clone(l), func(a Arg) bool { return !a.Is(traits) })
}

// Without returns the arguments that have none of the traits.
func (l Line) Without(traits Trait) Line {
	return slices.DeleteFunc(slices.Clone(l), func(a Arg) bool { return a.Is(traits) })
}

// Values returns the values of the arguments that have any of the traits.
func (l Line) Values(traits Trait) (values []string) {
	for _, a := range l {
		if a.Is(traits) && !a.Is(Incomplete) {
			values = append(values, a.Value)
		}
	}
	return values
}

// Unwrap puts in place of the flags that are ToCompiler, or ToLinker, the flags that they hand on.
func (l Line) Unwrap(to Trait) (flat Line) {
	table := GCC
	if to == ToLinker {
		table = Linker
	}
	for i := 0; i < len(l); {
		var words []string
		for ; i < len(l) && l[i].Is(to); i++ { // a value may come in a flag of its own: -Xlinker -L -Xlinker lib
			words = append(words, l[i].items()...)
		}
		if flat = append(flat, table.Parse(words)...); i < len(l) {
			flat, i = append(flat, l[i]), i+1
		}
	}
	return flat
}

// Cacheable returns an error that names the first flag which rules that out, even at the output's real path.
func (l Line) Cacheable() error {
	return l.Unwrap(ToCompiler).Without(NamesOutput).Refuse(Uncacheable | Unsplittable)
}

// CompilesOnly reports whether the command stops before any link.
func (l Line) CompilesOnly() bool {
	_, stops := l.Find(CompileOnly)
	return stops && !l.Has("-dlink")
}

// IsSource reports whether a file is named like a source in C, C++, HIP or CUDA.
func IsSource(path string) bool {
	return slices.Contains([]string{".c", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CPP", ".hip", ".cu"}, filepath.Ext(path))
}

// DebugInfo reports whether the line asks for debug information.
func (l Line) DebugInfo() bool {
	flags := l.Unwrap(ToCompiler).With(Debug)
	return len(flags) > 0 && flags[len(flags)-1].Text[0] != "-g0"
}
