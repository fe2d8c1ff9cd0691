package fatbin

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrCorrupt is in the chain of every error about a file's content.
var ErrCorrupt = errors.New("truncated or corrupt")

func corrupt(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

// span is data[offset:offset+size], for numbers that come from the file.
func span(data []byte, offset, size uint64) ([]byte, bool) {
	if offset > uint64(len(data)) || size > uint64(len(data))-offset {
		return nil, false
	}
	return data[offset : offset+size : offset+size], true
}

// cString is the text from offset to the next NUL, or empty if offset is outside.
func cString(data []byte, offset uint64) []byte {
	if offset >= uint64(len(data)) {
		return nil
	}
	text, _, _ := bytes.Cut(data[offset:], []byte{0})
	return text
}

func hasMagic(data []byte, magic string) bool {
	return len(data) >= len(magic) && string(data[:len(magic)]) == magic
}

// skipPadding drops the zeros that a linker puts between its input sections.
func skipPadding(data []byte) []byte { return bytes.TrimLeft(data, "\x00") }

// The callers of these have checked the length.
func u16(data []byte, at int) uint64 { return uint64(binary.LittleEndian.Uint16(data[at:])) }
func u32(data []byte, at int) uint64 { return uint64(binary.LittleEndian.Uint32(data[at:])) }
func u64(data []byte, at int) uint64 { return binary.LittleEndian.Uint64(data[at:]) }
