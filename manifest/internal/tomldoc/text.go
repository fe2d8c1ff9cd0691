package tomldoc

import (
	"bytes"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// decodeText sets the document's text: UTF-8 with plain line feeds, however it was saved.
func (d *Document) decodeText(data []byte) error {
	if len(data) > MaxSize {
		return d.Errorf(Span{}, "", "the file is larger than the limit of %d MiB", MaxSize>>20)
	}
	if wide := wideEncoding(data); wide != nil {
		decoded, err := wide.NewDecoder().Bytes(data)
		if err != nil {
			return d.Errorf(Span{}, "", "cannot decode the file (%v); save it as UTF-8", err)
		}
		data = decoded
	}
	text := strings.TrimLeft(string(data), "\ufeff")
	text = strings.TrimRight(text, "\x1a") // DOS tools end a file so
	d.text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	if strings.Contains(d.text, "\x00") {
		return d.Errorf(Span{}, "", "the file holds NUL bytes, so it is not text")
	}
	return nil
}

// wideEncoding recognises UTF-16 and UTF-32 by the byte-order mark, or by the
// zero bytes of the first character, which TOML keeps within ASCII.
func wideEncoding(data []byte) encoding.Encoding {
	has := func(prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }
	switch {
	case len(data) < 2:
		return nil
	case has("\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case has("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case has("\xff\xfe"), data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case has("\xfe\xff"), data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}
