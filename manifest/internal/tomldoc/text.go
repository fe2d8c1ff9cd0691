package tomldoc

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decodeText sets the document's text, with plain line feeds.
func (d *Document) decodeText(data []byte) error {
	if len(data) > MaxSize {
		return d.Errorf(Span{}, "", "the file is larger than the limit of %d MiB", MaxSize>>20)
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	if err != nil || strings.Contains(text, "\x00") {
		return d.Errorf(Span{}, "", "the file holds NUL bytes, so it is not text that hipbuild reads; save it as UTF-8")
	}
	d.text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	return nil
}
