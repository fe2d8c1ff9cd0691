package tomldoc

import (
	"bytes"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// scanner finds the positions of keys and values and enforces the limits. It
// steps over whatever is not TOML, which the library then reports. Its edits
// to the text keep every offset.
type scanner struct {
	doc    *Document
	text   []byte
	at     int
	isPath func(key []string) bool
	values int
	err    error
}

func (s *scanner) more() bool { return s.err == nil && s.at < len(s.text) }

func (s *scanner) sees(prefix string) bool {
	return s.err == nil && bytes.HasPrefix(s.text[s.at:], []byte(prefix))
}

func (s *scanner) take(prefix string) bool {
	if !s.sees(prefix) {
		return false
	}
	s.at += len(prefix)
	return true
}

func (s *scanner) fail(at Span, hint, format string, args ...any) {
	if s.err == nil {
		s.err = s.doc.Errorf(at, hint, format, args...)
	}
}

// count admits one more key or value at this depth.
func (s *scanner) count(depth int) {
	here := Span{s.at, s.at + 1}
	if s.values++; s.values > MaxValues {
		s.fail(here, "patterns such as src/**/*.hip stand for many files", "more than the limit of %d keys and values", MaxValues)
	}
	if depth > MaxDepth {
		s.fail(here, "", "nested deeper than the limit of %d levels", MaxDepth)
	}
}

// skipBlank blanks out comments, which may be in any encoding, and the
// invisible characters that come with text pasted from a web page.
func (s *scanner) skipBlank(newlines bool) {
	for s.more() {
		r, size := utf8.DecodeRune(s.text[s.at:])
		switch {
		case r == '\n' && newlines:
			s.at++
			continue
		case r == '#':
			if size = bytes.IndexByte(s.text[s.at:], '\n'); size < 0 {
				size = len(s.text) - s.at
			}
		case r != '\t' && r != '\ufeff' && r != '\u200b' && !unicode.Is(unicode.Zs, r):
			return
		}
		for end := s.at + size; s.at < end; s.at++ {
			s.text[s.at] = ' '
		}
	}
}

func (s *scanner) scanFile() {
	table, path := s.doc.Root, []string(nil)
	for s.skipBlank(true); s.more(); s.skipBlank(true) {
		if !s.take("[") {
			s.scanPair(table, path, len(path))
			continue
		}
		s.take("[")
		table, path = s.scanKey(s.doc.Root, nil, 0)
		s.take("]")
		s.take("]")
	}
}

// scanPair always advances.
func (s *scanner) scanPair(table *Node, path []string, depth int) {
	start := s.at
	node, key := s.scanKey(table, path, depth)
	if s.take("=") {
		s.skipBlank(false)
		s.scanValue(node, key, depth+len(key)-len(path))
	}
	s.at = max(s.at, start+1)
}

func (s *scanner) scanKey(node *Node, path []string, depth int) (*Node, []string) {
	for {
		s.skipBlank(false)
		depth++
		s.count(depth)
		start := s.at
		var name string
		if s.sees(`"`) || s.sees("'") {
			s.scanString(false)
			name = unquote(string(s.text[start:s.at]))
		} else {
			s.skipWord(".=")
			name = string(s.text[start:s.at])
		}
		node, path = node.child(name, Span{start, s.at}), append(path[:len(path):len(path)], name)
		if s.skipBlank(false); !s.take(".") {
			return node, path
		}
	}
}

func unquote(quoted string) string {
	if name, err := strconv.Unquote(quoted); err == nil {
		return name
	}
	return strings.Trim(quoted, quoted[:1])
}

func (s *scanner) skipWord(ends string) {
	for s.more() {
		r, size := utf8.DecodeRune(s.text[s.at:])
		if unicode.IsSpace(r) || strings.ContainsRune(`[]{},#"'`, r) || strings.ContainsRune(ends, r) {
			return
		}
		s.at += size
	}
}

func (s *scanner) scanValue(node *Node, key []string, depth int) {
	s.count(depth)
	start := s.at
	switch {
	case s.sees(`"`) || s.sees("'"):
		s.scanString(s.isPath(key))
	case s.take("["):
		s.scanUntil("]", func() {
			item := &Node{}
			node.Items = append(node.Items, item)
			s.scanValue(item, key, depth+1)
		})
	case s.take("{"):
		s.scanUntil("}", func() { s.scanPair(node, key, depth) })
	default:
		s.skipWord("")
	}
	node.ValueAt = Span{start, s.at}
}

func (s *scanner) scanUntil(closer string, element func()) {
	for s.skipBlank(true); s.more() && !s.take(closer); s.skipBlank(true) {
		if start := s.at; !s.take(",") {
			element()
			s.at = max(s.at, start+1)
		}
	}
}

var unicodeEscape = lazyregexp.New(`^\\(u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})`)

func (s *scanner) scanString(isPath bool) {
	start, quote := s.at, string(s.text[s.at:s.at+1])
	closer := quote
	if triple := strings.Repeat(quote, 3); s.sees(triple) {
		closer = triple
	}
	s.at += len(closer)
	for s.more() && !s.take(closer) && (closer != quote || !s.sees("\n")) {
		r, size := utf8.DecodeRune(s.text[s.at:])
		switch {
		case r == utf8.RuneError && size == 1:
			s.fail(Span{s.at, s.at + 1}, "save the file as UTF-8", "the byte 0x%x is not UTF-8, and its encoding cannot be told", s.text[s.at])
		case r == '\\' && isPath && !s.sees("\\\n"):
			size = s.separate(quote)
		case r == '\\' && quote == `"`:
			size++
		}
		s.at = min(s.at+size, len(s.text))
	}
	for closer != quote && s.take(quote) { // a multi-line string may end in quotes of its own
	}
	if s.at-start > MaxString {
		s.fail(Span{start, s.at}, "", "a string is longer than the limit of %d KiB", MaxString>>10)
	}
}

// separate turns the backslash at hand, or a pair of them, into slashes and returns how many.
func (s *scanner) separate(quote string) int {
	if escape := unicodeEscape.Find(s.text[s.at:min(s.at+10, len(s.text))]); escape != nil && quote == `"` {
		s.fail(Span{s.at, s.at + len(escape)}, "write the character itself, or / between folders",
			"%s in a path could be a character or the start of a name", escape)
	}
	size := 1
	if s.sees(`\\`) {
		size = 2
	}
	copy(s.text[s.at:s.at+size], "//")
	return size
}
