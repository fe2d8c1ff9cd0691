package preamble

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
)

// This file has what any compiler's fork needs to read the rest of a source as the plain compiler would have.

// PlaceDependent are the macros whose value would show that a file was not reached from the source.
func PlaceDependent() []string { return []string{"__BASE_FILE__", "__INCLUDE_LEVEL__"} }

// Objection says why a command cannot read the steps first, if so. Nothing that it reads then may mention the words.
func (p *Preamble) Objection(command []string, words ...string) error {
	if source := p.Open[0].Path; strings.ContainsFunc(source, unicode.IsControl) || strings.Contains(source, "??") {
		return errors.New("#line cannot spell its name")
	}
	text := []byte(strings.Join(command, " "))
	for _, step := range p.Steps {
		text = append(append(text, '\n'), step.Text...)
	}
	for _, word := range slices.Concat(PlaceDependent(), words, p.Guards()) {
		if snapshot.Mentions(text, word) {
			return errors.New("a flag or a shared directive mentions " + word)
		}
	}
	return nil
}

// Guards are those of the open headers.
func (p *Preamble) Guards() (guards []string) {
	for _, header := range p.Open {
		if header.Guard != "" {
			guards = append(guards, header.Guard)
		}
	}
	return guards
}

// Overlays are what is left of the open headers, by the paths that abs gives.
func (p *Preamble) Overlays(abs func(string) string) map[string][]byte {
	overlays := map[string][]byte{}
	for _, header := range p.Open[1:] {
		if header.Rest != nil {
			overlays[abs(header.Path)] = header.Rest
		}
	}
	return overlays
}

// Continuation is the text that follows the steps. It starts with a check of our assumptions, so
// that the fork fails if one is wrong, or if one of the conditions holds; then come the directives.
func (p *Preamble) Continuation(directives string, wrong ...string) []byte {
	for _, header := range p.Open {
		if header.Guard != "" {
			wrong = append(wrong, "defined "+header.Guard)
		}
		for _, guard := range header.Defined {
			wrong = append(wrong, "!defined "+guard)
		}
	}
	text := "\n#if " + strings.Join(append(wrong, "0"), " || ") + "\n#error\n#endif\n" + directives + "#line 1 \"" + Quote(p.Open[0].Path) + "\"\n"
	rest, marked := strings.CutPrefix(string(p.Open[0].Rest), includes.ByteOrderMark)
	if marked {
		text += "   " // clang's columns count its bytes
	}
	return []byte(text + rest)
}

// Quote spells a path for the inside of a line directive or marker.
func Quote(path string) string { return strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(path) }

// FilesRead turns a fork's depfile into the plain command's list, or says why the fork's result is not the plain one.
func (p *Preamble) FilesRead(depfile []byte, abs func(string) string) ([]string, error) {
	read, err := includes.ParseDepfile(depfile)
	read = slices.Insert(slices.DeleteFunc(read, func(path string) bool {
		return strings.HasPrefix(path, snapshot.Folder) || strings.HasPrefix(filepath.Base(path), snapshot.OwnPrefix)
	}), 0, p.Open[0].Path)
	for _, header := range p.Open[1:] {
		if !slices.Contains(read, includes.Join(includes.DirOf(header.Path), filepath.Base(header.Path))) {
			return nil, errors.New("the compiler did not read " + header.Path)
		}
	}
	if guards := append(p.Guards(), p.Repeated...); len(guards) > 0 && err == nil {
		for _, path := range read {
			if err := checkKeepsDefined(abs(path), guards); err != nil {
				return nil, err
			}
		}
	}
	return read, err
}

func checkKeepsDefined(path string, guards []string) error {
	text, err := os.ReadFile(path)
	for _, guard := range guards {
		if snapshot.Mentions(text, guard) && mayUndefine(text, guard) {
			return errors.New(path + " undefines " + guard + ", so a header may be read again")
		}
	}
	return err
}

func mayUndefine(text []byte, macro string) bool {
	pops := bytes.Contains(text, []byte("pop_macro")) && snapshot.Mentions(text, `"`+macro)
	return pops || slices.ContainsFunc(includes.Lines(text), func(line includes.Line) bool {
		return line.Directive == "undef" && snapshot.Mentions([]byte(line.Text), macro)
	})
}
