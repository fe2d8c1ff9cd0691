package launch

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/linkinputs"
)

// command is a compiler's command line, taken apart.
type command struct {
	args    []string // the whole line
	program string
	// words are the options and inputs in order, less those that the fields below stand for.
	words       []word
	compileOnly bool
	output      string
	depfile     depfile
	colour      bool // asked for even where no terminal listens
}

// word is an input file, or an option with its value.
type word struct {
	role     role
	text     []string
	language string // of a source: what -x said, if anything
}

func (w word) isFile() bool { return w.role == source || w.role == linkInput }

// parse refuses what would make anything but objects, or one linked file.
func parse(args []string) (*command, error) {
	c := &command{args: args, program: args[0]}
	language := ""
	for rest := args[1:]; len(rest) > 0; {
		r, value, used := readOption(rest)
		if used > len(rest) {
			return nil, &refusal{reasonBadArguments, rest[0]}
		}
		w := word{role: r, text: rest[:used]}
		rest = rest[used:]
		switch r {
		case input:
			w.language = language
			if w.role = inputRole(value, language); w.role == unsupported {
				return nil, &refusal{reasonLanguage, value}
			}
			c.words = append(c.words, w)
		case setsLanguage:
			if language = value; value == "none" {
				language = ""
			}
		case setsOutput:
			c.output = value
		case stopsAtObject:
			c.compileOnly = true
		case compilesDevice:
			c.compileOnly, c.words = true, append(c.words, word{role: flag, text: w.text})
		case setsColour:
			c.colour = !strings.Contains(w.text[0], "no-") && value != "never" && value != "auto"
		case forDepfile:
			c.depfile.take(w.text, value)
		case makesNoObject:
			return nil, &refusal{reasonNoObject, w.text[0]}
		case asksQuestion:
			return nil, &refusal{reasonQuestion, w.text[0]}
		case unsupported:
			return nil, &refusal{reasonOption, w.text[0]}
		default:
			c.words = append(c.words, w)
		}
	}
	if err := c.check(language); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *command) check(lastLanguage string) error {
	all := c.sources()
	sources := len(all)
	switch {
	case !slices.ContainsFunc(c.words, word.isFile):
		return &refusal{reasonNoInput, ""}
	case c.compileOnly && slices.ContainsFunc(c.words, func(w word) bool { return w.role == linkInput }),
		c.compileOnly && sources > 1 && (c.output != "" || c.depfile.path != ""),
		!c.depfile.wanted && !c.depfile.ofLink && (c.depfile.path != "" || c.depfile.targets != nil || c.depfile.phony) && sources > 0:
		return &refusal{reasonBadArguments, ""}
	case sources > 0 && lastLanguage != "" && lastLanguage != all[sources-1].language:
		return &refusal{reasonOption, "-x after the last source"}
	case !c.compileOnly && sources > 0 && c.depfile.wanted: // each compiler and version names that file differently
		return &refusal{reasonOption, "-MD without -c"}
	case c.depfile.ofLink && c.compileOnly:
		return &refusal{reasonOption, "--dependency-file with -c"}
	}
	return nil
}

func inputRole(path, language string) role {
	extension := filepath.Ext(path)
	switch {
	case path == "-":
		return unsupported
	case slices.Contains([]string{"c", "c++", "hip", "cu"}, language):
		return source
	case language != "":
		return unsupported
	case slices.Contains([]string{".c", ".cc", ".cp", ".cpp", ".cxx", ".c++", ".C", ".CPP", ".hip", ".cu"}, extension):
		return source
	case slices.Contains([]string{".o", ".obj", ".lo", ".a"}, extension), linkinputs.IsShared(path):
		return linkInput
	}
	return unsupported
}

func (c *command) sources() []word {
	return slices.DeleteFunc(slices.Clone(c.words), func(w word) bool { return w.role != source })
}

// outputs are one object per source, or the linked file.
func (c *command) outputs() (paths []string) {
	if c.output != "" || !c.compileOnly {
		return []string{cmp.Or(c.output, "a.out")}
	}
	for _, src := range c.sources() {
		paths = append(paths, withoutExtension(filepath.Base(src.text[0]))+".o")
	}
	return paths
}

// has reports whether any option starts with one of the prefixes.
func (c *command) has(prefixes ...string) bool {
	return slices.ContainsFunc(c.words, func(w word) bool { return !w.isFile() && hasAnyPrefix(w.text[0], prefixes...) })
}

// compileFlags is the command for one source, less that source, -c and -o.
func (c *command) compileFlags(src word) []string {
	args := []string{c.program}
	for _, w := range c.words {
		// With -c, a linker's option stays for the compiler to warn of.
		if w.role == flag || w.role == linkFlag && c.compileOnly {
			args = append(args, w.text...)
		}
	}
	if src.language != "" {
		args = append(args, "-x", src.language)
	}
	return args
}

// linkArgs is the command less -o, with the objects in place of their sources.
func (c *command) linkArgs(objects []string) []string {
	args := []string{c.program}
	for _, w := range c.words {
		if w.role == source {
			args, objects = append(args, objects[0]), objects[1:]
		} else {
			args = append(args, w.text...)
		}
	}
	return args
}

func withoutExtension(path string) string { return strings.TrimSuffix(path, filepath.Ext(path)) }

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}
