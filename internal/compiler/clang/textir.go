package clang

import (
	"bytes"
	"crypto/md5"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// A front end writes its IR as text. That costs no more than bitcode, and
// names in it can be changed, which a compile from a snapshot needs.

// unitNameStandIn is every front end's -main-file-name, which only debug information shows. A snapshot cannot know
// the real one. Clang's metadata has another shape when the unit's file is not the source's, so no compile gets it.
const unitNameStandIn = "hipbuild-unit-name"

// settleIR rewrites a front end's output to what the back end reads, and notes whether its assembly names a file.
func settleIR(work, source, name string) error {
	return editFile(filepath.Join(work, irName), func(ir []byte) ([]byte, error) {
		ir = bytes.ReplaceAll(ir, []byte(unitNameStandIn+`", directory: `), []byte(escapeIR(filepath.Base(source))+`", directory: `))
		return withSourceNamed(withoutSourceOffsets(ir), source, name), noteAssembled(work, assemblyNamesFile(ir))
	})
}

var mayRead = lazyregexp.New(`(?i)\.(inc|macro|irp)`)

// assemblyNamesFile also counts the assembler's own macros, which can spell any directive.
func assemblyNamesFile(ir []byte) bool {
	for line := range bytes.Lines(ir) {
		if _, assembly, _ := bytes.Cut(line, []byte(" asm ")); len(assembly) > 0 && mayRead.Match(assembly) {
			return true
		}
	}
	return false
}

func editFile(path string, edit func([]byte) ([]byte, error)) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	edited, err := edit(text)
	if err != nil || bytes.Equal(text, edited) {
		return err
	}
	// A new file, since ext4 flushes one that is truncated and written again.
	if err := os.Remove(path); err != nil {
		return err
	}
	return os.WriteFile(path, edited, 0o666)
}

// withoutSourceOffsets drops !srcloc, the place of inline assembly and of some calls. It serves
// messages alone, and moves with any edit above it, so the back end would run again each time.
func withoutSourceOffsets(ir []byte) []byte {
	if !bytes.Contains(ir, []byte(" !srcloc !")) {
		return ir
	}
	out := make([]byte, 0, len(ir))
	unused := map[string]bool{}
	// Clang says nothing of a call to a function with the attribute "error" or "warning" unless the call has some place.
	needsPlaces := bytes.Contains(ir, []byte(`"dontcall-`))
	for line := range bytes.Lines(ir) {
		// A quote inside a string is escaped, so what follows the last one is in none.
		from := bytes.LastIndexByte(line, '"') + 1
		if at := bytes.Index(line[from:], []byte(" !srcloc !")); at >= 0 {
			at += from
			node := line[at+len(" !srcloc "):]
			node = node[:1+countDigits(node[1:])]
			unused[string(node)] = true
			if needsPlaces {
				out = append(append(out, line[:at]...), " !srcloc !{i64 2}"...) // the start of the first file
			} else {
				out = append(out, bytes.TrimSuffix(line[:at], []byte(","))...)
			}
			line = line[at+len(" !srcloc ")+len(node):]
		}
		out = append(out, line...)
	}
	// Equal nodes are one, so another kind of metadata may share it.
	for at := 0; ; {
		next := bytes.IndexByte(out[at:], '!')
		if next < 0 {
			break
		}
		start := at + next
		if at = start + 1 + countDigits(out[start+1:]); start > 0 && out[start-1] != '\n' {
			delete(unused, string(out[start:at]))
		}
	}
	ir = out[:0]
	for line := range bytes.Lines(out) {
		if node, _, _ := bytes.Cut(line, []byte(" ")); !unused[string(node)] {
			ir = append(ir, line...)
		}
	}
	return ir
}

func countDigits(text []byte) int { return len(text) - len(bytes.TrimLeft(text, "0123456789")) }

// escapeIR is how LLVM prints a string between its quotes.
func escapeIR(text string) string {
	var out strings.Builder
	for _, c := range []byte(text) {
		switch {
		case c == '\\':
			out.WriteString(`\\`)
		case c < ' ' || c > '~' || c == '"':
			fmt.Fprintf(&out, `\%02X`, c)
		default:
			out.WriteByte(c)
		}
	}
	return out.String()
}

// initialiserOf is the function that runs a source's static constructors.
func initialiserOf(source string) string {
	name := []byte(filepath.Base(source))
	for i, c := range name {
		if c != '.' && (c < '0' || c > '9') && (c|0x20 < 'a' || c|0x20 > 'z') {
			name[i] = '_'
		}
	}
	return "_GLOBAL__sub_I_" + string(name)
}

// unitHash is what clang makes of a -cuid for the names of a source's static symbols.
func unitHash(id string) string {
	sum := md5.Sum([]byte(id))
	return strconv.FormatUint(binary.LittleEndian.Uint64(sum[:]), 16)
}

// fullHashLength is that of a unitHash without leading zeros. Strings in the IR state their
// length, so one hash can only stand in for another that is as long.
const fullHashLength = 16
