package ui

import (
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// A diagnostic is one warning or error with its context and notes.
type diagnostic struct {
	lines []string // as the tool wrote them
	// key is the text without colour and include stacks, which clang prints
	// only where they differ from those of the diagnostic before.
	key  []string
	pass string // the arch that a tally after it names
}

var (
	headline = lazyregexp.New(`^(\S.*?[: ])?(fatal error|error|warning|remark|fatal)( #[\w-]+)? *: `)
	note     = lazyregexp.New(`^(\S.*?: )?note: `)
	// figure is one line of a kernel's resource usage, which means nothing without the name above it.
	figure = lazyregexp.New(`(^|: )remark: (\S.*?: )?    \S`)
	// leadIn is what clang and gcc print before a diagnostic or a note.
	leadIn = lazyregexp.New(`^In file included from |^ +from .*:\d+[:,]$|^\S.*: (In|At) .*:$`)
	// tally ends a pass's output.
	tally = lazyregexp.New(`^\d+ (?:warning|error)s?(?: and \d+ errors?)? (?:generated(?: when compiling for (\S+))?|detected in the compilation of .*)\.$` +
		`|^Remark: The warnings can be suppressed with `)
)

// split cuts a tool's output into diagnostics. Only tallies are dropped: a
// line that is not understood stays with what came before it.
func split(output string) []diagnostic {
	var (
		all      []diagnostic
		untagged int // the first diagnostic that no tally has followed
		lead     string
		open     bool
	)
	for line := range strings.Lines(output) {
		bare := strings.TrimRight(stripColour(line), "\r\n")
		if match := tally.FindStringSubmatch(bare); match != nil {
			for ; untagged < len(all); untagged++ {
				all[untagged].pass = match[1]
			}
			open = false
			continue
		}
		isNote := note.MatchString(bare) || figure.MatchString(bare)
		isHeadline := !isNote && headline.MatchString(bare)
		if !isHeadline && !isNote && leadIn.MatchString(bare) {
			lead += line
			continue
		}
		if !open && bare == "" {
			continue
		}
		if !open || isHeadline {
			all, open = append(all, diagnostic{}), true
		}
		last := &all[len(all)-1]
		last.lines = append(last.lines, lead+line)
		if lead = ""; bare != "" {
			last.key = append(last.key, bare)
		}
	}
	if lead != "" {
		all = append(all, diagnostic{lines: []string{lead}, key: []string{lead}})
	}
	return all
}
