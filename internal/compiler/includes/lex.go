package includes

import (
	"bytes"
	"strings"
)

// WithoutComments joins continued lines and turns each comment into a space,
// as the preprocessor's first phases do. Literals are kept.
func WithoutComments(source []byte) string {
	source = bytes.TrimPrefix(source, []byte("\xef\xbb\xbf"))
	text := strings.ReplaceAll(strings.ReplaceAll(string(source), "\r\n", "\n"), "\\\n", "")
	var out strings.Builder
	out.Grow(len(text))
	for at := 0; ; {
		next := strings.IndexAny(text[at:], `/"'`)
		if next < 0 {
			out.WriteString(text[at:])
			return out.String()
		}
		out.WriteString(text[at : at+next])
		at += next
		length, isComment := tokenAt(text, at)
		if isComment {
			out.WriteByte(' ')
		} else {
			out.WriteString(text[at : at+length])
		}
		at += length
	}
}

// tokenAt measures the comment, literal or lone character at a slash or quote.
func tokenAt(text string, at int) (length int, isComment bool) {
	rest := text[at:]
	through := func(from int, end string) int {
		if i := strings.Index(rest[from:], end); i >= 0 {
			return from + i + len(end)
		}
		return len(rest)
	}
	switch {
	case strings.HasPrefix(rest, "//"):
		return len(strings.TrimSuffix(rest[:through(2, "\n")], "\n")), true
	case strings.HasPrefix(rest, "/*"):
		return through(2, "*/"), true
	case rest[0] == '/':
		return 1, false
	}
	prefix := text[len(strings.TrimRightFunc(text[:at], isWordRune)):at]
	if rest[0] == '\'' && prefix != "" && prefix != "L" && prefix != "u" && prefix != "U" && prefix != "u8" {
		return 1, false // a digit separator, or an apostrophe in prose
	}
	if open := strings.IndexByte(rest[:min(len(rest), 18)], '('); rest[0] == '"' && open > 0 && isRawPrefix(prefix) {
		return through(open, ")"+rest[1:open]+`"`), false
	}
	for i := 1; i < len(rest); i++ {
		switch rest[i] {
		case '\\':
			i++
		case '\n':
			return i, false
		case rest[0]:
			return i + 1, false
		}
	}
	return len(rest), false
}

func isRawPrefix(prefix string) bool {
	return prefix == "R" || prefix == "LR" || prefix == "uR" || prefix == "UR" || prefix == "u8R"
}

func isWordRune(r rune) bool {
	return r == '_' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
}

// Line is a line that is not blank. Directive is empty for code.
type Line struct{ Directive, Text string }

func parseLine(line string) Line {
	line = strings.TrimSpace(line)
	rest, isDirective := strings.CutPrefix(line, "#")
	if !isDirective {
		return Line{Text: line}
	}
	rest = strings.TrimSpace(rest)
	text := strings.TrimLeftFunc(rest, isWordRune)
	if len(text) == len(rest) {
		return Line{Text: line}
	}
	return Line{rest[:len(rest)-len(text)], strings.TrimSpace(text)}
}

// Lines returns a source's directives, and the first line of each run of code between them.
func Lines(source []byte) []Line { return linesOf(WithoutComments(source)) }

func linesOf(text string) (lines []Line) {
	for raw := range strings.SplitSeq(text, "\n") {
		line := parseLine(raw)
		if line.Directive != "" || line.Text != "" && (lines == nil || lines[len(lines)-1].Directive != "") {
			lines = append(lines, line)
		}
	}
	return lines
}

// Header is a header's name as a directive spells it.
type Header struct {
	Name   string
	Quoted bool // so that the search starts beside the file that names it
}

// ParseHeader reads the <name> or "name" that text starts with.
func ParseHeader(text string) (Header, bool) {
	if text == "" || text[0] != '<' && text[0] != '"' {
		return Header{}, false
	}
	quoted := text[0] == '"'
	name, _, closed := strings.Cut(text[1:], map[bool]string{false: ">", true: `"`}[quoted])
	return Header{strings.Clone(name), quoted}, closed && name != ""
}
