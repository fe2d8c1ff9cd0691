package nvcc

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"strconv"

	"github.com/hipbuild/hipbuild/internal/compiler/preamble"
	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
)

// Two sources with the same leading headers preprocess to the same text but for the line markers
// that lead through their own files. Those mark no token, so they are left out of every text.

// boundariesName is the output of preprocessing that lists the places where a snapshot may pause.
const boundariesName = "boundaries"

// boundary is where the text comes back to a file from a header that it included.
type boundary struct {
	Offset int
	File   string // its last element
	Line   int
}

// firstLineWidth lets the first marker hold a slot in place of the source's name, and move no offset.
const firstLineWidth = snapshot.SlotSize + len(`# 0 ""`)

// withoutIdleMarkers also returns the boundaries before the source's own first token. The first of
// them is the source's start. NVIDIA's tools keep no stack of includes, so the flags for that go too.
func withoutIdleMarkers(text []byte) (out []byte, boundaries []boundary) {
	first, text, _ := bytes.Cut(text, []byte("\n"))
	source, _, _ := parseMarker(first)
	out = make([]byte, 0, len(text)+firstLineWidth+len(first)+1)
	out = append(append(append(out, first...), bytes.Repeat([]byte(" "), max(0, firstLineWidth-len(first)))...), '\n')
	var pending, file []byte // a marker and the blank lines after it
	at, literalEnd, leading := 0, 0, true
	for line := range bytes.Lines(text) {
		name, number, flags := parseMarker(line)
		switch {
		case name != nil && at >= literalEnd:
			returns := bytes.HasPrefix(flags, []byte(" 2")) && boundaries != nil && !bytes.Contains(flags, []byte("3"))
			if file = name; leading && (returns || boundaries == nil && bytes.Equal(name, source)) {
				boundaries = append(boundaries, boundary{len(out), filepath.Base(string(name)), number})
			}
			pending = append(pending[:0], line[:len(line)-len(flags)]...)
			pending = append(pending, bytes.TrimPrefix(bytes.TrimPrefix(flags, []byte(" 1")), []byte(" 2"))...)
		case len(pending) > 0 && len(bytes.TrimSpace(line)) == 0:
			pending = append(pending, line...)
		default:
			out, pending = append(append(out, pending...), line...), pending[:0]
			leading = leading && !bytes.Equal(file, source)
			literalEnd = max(literalEnd, rawLiteralsEnd(text, at, at+len(line)))
		}
		at += len(line)
	}
	return out, boundaries
}

// parseMarker reads `# 12 "file" 3`. The flags include the line's end.
func parseMarker(line []byte) (name []byte, number int, flags []byte) {
	start, _ := markerName(line)
	end := bytes.LastIndexByte(line, '"')
	if start == 0 || end < start {
		return nil, 0, nil
	}
	number, _ = strconv.Atoi(string(bytes.TrimSpace(line[2 : start-1])))
	return line[start:end], number, line[end+1:]
}

// rawLiteralsEnd is the furthest that a raw string can reach which starts between two offsets. One may hold what looks like a marker.
func rawLiteralsEnd(text []byte, from, to int) (end int) {
	const longestDelimiter = 16
	for {
		at := bytes.Index(text[from:to], []byte(`R"`))
		if at < 0 {
			return end
		}
		from += at + 2
		if delimiter, _, opens := bytes.Cut(text[from:min(to, from+longestDelimiter+1)], []byte("(")); opens {
			end = max(end, from+bytes.Index(text[from:], []byte(")"+string(delimiter)+`"`)))
		}
	}
}

// sharedLength is how much of a text the preamble accounts for, or 0. Any length gives the right result.
func sharedLength(encoded []byte, p *preamble.Preamble) (length int) {
	var boundaries []boundary
	if json.Unmarshal(encoded, &boundaries) != nil || len(boundaries) == 0 || p == nil {
		return 0
	}
	length = boundaries[0].Offset
	for _, step := range p.Steps {
		for _, b := range boundaries {
			if b.File == filepath.Base(step.File) && step.Lines[0] < b.Line && b.Line <= step.Lines[len(step.Lines)-1]+1 {
				length = max(length, b.Offset)
			}
		}
	}
	return length
}
