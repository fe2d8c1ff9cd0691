// Package preamble finds the directives that a source starts with and that its neighbours share, so that
// a compiler can read them once for all. It follows includes into the project's own headers, as
// sources often reach the shared ones through a header of their own.
//
// The compiler reads the preamble's steps first, and then the files that they came from with those lines
// blanked. So it meets the same directives in the same order as it would have.
package preamble

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/includes"
)

// Preamble is a start of one source.
type Preamble struct {
	Steps []Step
	// Open are the source, and then the headers inside which the preamble ends, each included by the one before.
	Open []Opened
	// Repeated are the guards of headers that are included again between the steps, to no effect unless a file undefines one.
	Repeated []string
}

// Step is one directive, or one conditional that holds only directives.
type Step struct {
	Dir  string // where the search for its quoted includes starts, as the compiler spells it
	Text string // a line for each directive
	// IncludedFrom leads from the source to the includer of File.
	IncludedFrom []Place
	File         string
	Lines        []int // in File, of each line of Text
}

// Place is a line of a file.
type Place struct {
	File string
	Line int
}

// Opened is a file whose first directives are steps.
type Opened struct {
	Path string // as the compiler spells it
	Text []byte
	// Rest is Text without those directives, or nil where they may stay since they do nothing a second time.
	Rest []byte
	// Guard is the macro that the file defines before its steps. It is not yet defined while they are read, so nothing in them may mention it.
	Guard string
	// Defined are the guards of the headers that the directives which stay include.
	Defined []string
}

func (s Step) identity() string { return s.Dir + "\x00" + s.Text + "\x00" }

// DefinesInSource reports whether a step takes a #define out of the source itself.
func (p *Preamble) DefinesInSource() bool {
	for _, step := range p.Steps {
		if len(step.IncludedFrom) == 0 && strings.Contains(step.Text, "#define") {
			return true
		}
	}
	return false
}

// Describe names a snapshot of this preamble to people.
func (p *Preamble) Describe(program, arch string) string {
	text := fmt.Sprintf("%s for %s, in %s", program, cmp.Or(arch, "the host"), filepath.Dir(p.Open[0].Path))
	if len(p.Steps) > 0 {
		last, _, _ := strings.Cut(p.Steps[len(p.Steps)-1].Text, "\n")
		text += ", after " + last
	}
	return text
}

// blanked keeps every line and column in its place. It also keeps each #, which parts a comment from the next declaration.
func blanked(text []byte, directives []includes.Placed) []byte {
	rest := bytes.Clone(text)
	for _, d := range directives {
		for at := d.Start + 1; at < d.End; at++ {
			if rest[at] != '\n' && rest[at] != '\r' {
				rest[at] = ' '
			}
		}
	}
	return rest
}
