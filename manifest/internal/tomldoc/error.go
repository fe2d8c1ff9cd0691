package tomldoc

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// Error is a fault at one place in a document.
type Error struct {
	File         string
	Line, Column int // from 1; the column counts characters
	Message      string
	Hint         string

	// The source line, in three parts. All are empty for a fault of the whole file.
	before, marked, after string
}

// context is how many characters of a long line are shown on each side of the mark.
const context = 80

// credentials finds, as its second group, the user and password or the query of a URL.
// A remote cache's address may have lost its scheme.
var credentials = []*lazyregexp.Regexp{
	lazyregexp.New(`(://|\bremote["']?\s*[=:]\s*["']?(?:\w+://)?)(.*)@`),
	lazyregexp.New(`((?:://|\bremote["']?\s*=\s*)[^?\s]*\?)([^\s"']+)`),
}

// Errorf makes an error of bad usage at a span. The zero span means the whole file.
func (d *Document) Errorf(at Span, hint, format string, args ...any) error {
	e := &Error{File: d.name, Line: 1, Column: 1, Hint: hint, Message: hideCredentials(fmt.Sprintf(format, args...))}
	if at != (Span{}) {
		at.Start = min(max(at.Start, 0), len(d.text))
		start, end := d.lineAround(at.Start)
		line := hideCredentials(d.text[start:end])
		from, to := at.Start-start, min(max(at.End, at.Start), end)-start
		e.Line += strings.Count(d.text[:start], "\n")
		e.Column += utf8.RuneCountInString(d.text[start:at.Start])
		e.before, e.marked, e.after = line[:from], line[from:to], line[to:]
	}
	return diag.Usage(e)
}

// hideCredentials keeps the length of text, so that positions in it stay right.
func hideCredentials(text string) string {
	for _, pattern := range credentials {
		if at := pattern.FindSubmatchIndex([]byte(text)); at != nil {
			text = text[:at[4]] + strings.Repeat("*", at[5]-at[4]) + text[at[5]:]
		}
	}
	return text
}

func (d *Document) lineAround(offset int) (start, end int) {
	offset = min(max(offset, 0), len(d.text))
	start = strings.LastIndexByte(d.text[:offset], '\n') + 1
	line, _, _ := strings.Cut(d.text[start:], "\n")
	return start, start + len(line)
}

// Positioned tells the caller that the message starts with its own file and line.
func (e *Error) Positioned() {}

func (e *Error) Error() string {
	head := fmt.Sprintf("%s:%d:%d: %s", e.File, e.Line, e.Column, printable(clip(e.Message, 2000)))
	if e.before+e.marked+e.after == "" {
		return strings.TrimRight(head+"\n  "+e.Hint, " \n")
	}
	before := strings.TrimLeft(printable(e.before), " ")
	if runes := []rune(before); len(runes) > context {
		before = "..." + string(runes[len(runes)-context:])
	}
	marked := printable(clip(e.marked, context))
	return strings.TrimRight(fmt.Sprintf("%s\n  %s%s%s\n  %s%s %s", head,
		before, marked, printable(clip(e.after, context)),
		strings.Repeat(" ", columns(before)), strings.Repeat("^", max(1, columns(marked))), printable(clip(e.Hint, 500))), " ")
}

func clip(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit]) + "..."
	}
	return text
}

// printable keeps a file's control characters away from the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// columns is the width of text on a terminal.
func columns(text string) int {
	n := 0
	for _, r := range text {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.In(r, unicode.Mn, unicode.Cf):
		case kind == width.EastAsianWide || kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}
