package includes

import (
	"strings"
	"unicode/utf8"
)

// Placed is a directive with its place in a file.
type Placed struct {
	Line
	Number     int // of its first line, from 1
	Start, End int // from its # to the end of its last line
}

// ByteOrderMark is what some editors start a file with. Compilers skip it.
const ByteOrderMark = "\xef\xbb\xbf"

// Leading returns the directives that come before a file's first code. It
// stops early at anything that a compiler might warn of, or read otherwise.
func Leading(source []byte) (found []Placed) {
	text := string(source)
	at := len(text) - len(strings.TrimPrefix(text, ByteOrderMark))
	for number := 1; at < len(text); {
		start, end, plain := logicalLine(text, at)
		if !plain || start < end && text[start] != '#' {
			break
		}
		if start < end {
			line := parseLine(WithoutComments([]byte(text[start:end])))
			if line.Directive == "" {
				break
			}
			found = append(found, Placed{line, number + strings.Count(text[at:start], "\n"), start, end})
		}
		number, at = number+strings.Count(text[at:end], "\n")+1, end+1
	}
	return found
}

// logicalLine finds the first token and the end of the line that starts at from, which comments and backslashes may continue.
func logicalLine(text string, from int) (start, end int, plain bool) {
	start = -1
	for end = from; end < len(text) && text[end] != '\n'; {
		length, isComment := 1, false
		switch rest := text[end:]; {
		case strings.HasPrefix(rest, "\\\n"), strings.HasPrefix(rest, "\\\r\n"):
			if start < 0 || strings.Contains("/*", text[end-1:end]) {
				return 0, 0, false
			}
			length = strings.IndexByte(rest, '\n') + 1
		case rest[0] == '\\':
			return 0, 0, false
		case strings.ContainsRune(`/"'`, rune(rest[0])):
			length, isComment = tokenAt(text, end)
			if token := rest[:length]; isComment && (strings.Contains(token[2:], "/*") || continuesLine(token)) {
				return 0, 0, false
			}
		}
		if start < 0 && !isComment && !strings.ContainsRune(" \t\r", rune(text[end])) {
			if start = end; text[end] != '#' {
				return start, start + 1, true
			}
		}
		end += length
	}
	if start < 0 {
		start = end
	}
	line := strings.ReplaceAll(text[from:min(end+1, len(text))], "\r\n", "\n")
	return start, end, utf8.ValidString(line) && !strings.ContainsAny(line, "\r\x00") && !strings.Contains(line, "??/") && !strings.Contains(line, `R"`)
}

// continuesLine reports whether a backslash could join lines so that a comment ends elsewhere.
func continuesLine(comment string) bool {
	for line := range strings.Lines(comment) {
		line = strings.TrimSpace(line)
		if strings.HasSuffix(line, `*\`) || strings.HasPrefix(comment, "//") && strings.HasSuffix(line, `\`) {
			return true
		}
	}
	return false
}

// Guard tells how a header keeps from being read twice: by a macro, by #pragma
// once, or not. opening counts the directives at its start that serve this.
func Guard(source []byte) (macro string, once bool, opening int) {
	lines := Lines(source)
	skipOnce := func() {
		if opening < len(lines) && lines[opening] == (Line{"pragma", "once"}) {
			once, opening = true, opening+1
		}
	}
	skipOnce()
	if macro = enclosingGuard(lines[opening:]); macro != "" {
		opening += 2
		skipOnce()
	}
	return macro, once, opening
}

func enclosingGuard(lines []Line) string {
	if len(lines) < 3 || lines[0].Directive != "ifndef" || lines[1].Directive != "define" {
		return ""
	}
	macro := lines[0].Text
	if name, _, _ := strings.Cut(lines[1].Text, " "); name != macro || strings.TrimFunc(macro, isWordRune) != "" {
		return ""
	}
	depth := 0
	for i, line := range lines {
		depth += line.Nesting()
		if (depth == 0) != (i == len(lines)-1) || depth == 1 && strings.HasPrefix(line.Directive, "el") {
			return ""
		}
	}
	return macro
}

// Nesting is 1 for a line that opens a conditional, and -1 for one that closes it.
func (l Line) Nesting() int {
	switch l.Directive {
	case "if", "ifdef", "ifndef":
		return 1
	case "endif":
		return -1
	}
	return 0
}
