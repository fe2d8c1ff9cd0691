package nvcc

import "bytes"

// scanner yields the tokens of preprocessed C++. A directive is one token. So is
// a run of punctuation, bar brackets and ";", since a blank inside it may matter.
type scanner struct {
	text []byte
	at   int
	file []byte // of the last line marker, and "3" if it is a system header
}

func isNameByte(c byte) bool {
	return c == '_' || c == '$' || c >= 0x80 || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}

func standsAlone(c byte) bool {
	return c == '(' || c == ')' || c == '{' || c == '}' || c == ';'
}

// next returns nil at the end.
func (s *scanner) next() []byte {
	for s.at < len(s.text) {
		start, c := s.at, s.text[s.at]
		s.at++
		switch {
		case c <= ' ':
			continue
		case c == '#':
			s.skipPast("\n")
			if name, isMarker := markerName(s.text[start:s.at]); isMarker {
				if name > 0 {
					s.enter(s.text[start+name : s.at])
				}
				continue
			}
		case c == '"' || c == '\'':
			s.skipLiteral(c)
		case isNameByte(c):
			s.skipName(start)
		case !standsAlone(c):
			for s.at < len(s.text) {
				if c := s.text[s.at]; c <= ' ' || c == '"' || c == '\'' || isNameByte(c) || standsAlone(c) {
					break
				}
				s.at++
			}
		}
		return s.text[start:s.at]
	}
	return nil
}

// enter drops the flags that tell how the file was reached: they vanish when a later marker follows.
func (s *scanner) enter(marker []byte) {
	end := max(bytes.LastIndexByte(marker, '"'), 0)
	if s.file = marker[:end:end]; bytes.IndexByte(marker[end:], '3') >= 0 {
		s.file = append(s.file, `"3`...)
	}
}

func (s *scanner) skipPast(end string) {
	if found := bytes.Index(s.text[s.at:], []byte(end)); found >= 0 {
		s.at += found + len(end)
	} else {
		s.at = len(s.text)
	}
}

// skipLiteral takes a suffix too.
func (s *scanner) skipLiteral(quote byte) {
	for s.at < len(s.text) && s.text[s.at] != quote && s.text[s.at] != '\n' {
		if s.text[s.at] == '\\' {
			s.at++
		}
		s.at++
	}
	s.at = min(s.at+1, len(s.text))
	for s.at < len(s.text) && isNameByte(s.text[s.at]) {
		s.at++
	}
}

// skipName takes a name or a number, and the literal that it is the prefix of.
func (s *scanner) skipName(start int) {
	number := s.text[start] <= '9' && s.text[start] >= '0'
	for ; s.at < len(s.text); s.at++ {
		c, before := s.text[s.at], s.text[s.at-1]|0x20
		inNumber := c == '\'' || c == '.' || (c == '+' || c == '-') && (before == 'e' || before == 'p')
		if !isNameByte(c) && (!number || !inNumber) {
			break
		}
	}
	if s.at == len(s.text) || s.text[s.at] != '"' && s.text[s.at] != '\'' {
		return
	}
	quote := s.text[s.at]
	switch string(s.text[start:s.at]) {
	case "R", "LR", "uR", "UR", "u8R":
		delimiter := s.at + 1
		s.skipPast("(")
		s.skipPast(")" + string(s.text[delimiter:max(delimiter, s.at-1)]) + `"`)
	case "L", "u", "U", "u8":
		s.at++
		s.skipLiteral(quote)
	}
}
