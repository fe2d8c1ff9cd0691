package nvcc

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/compiler/preamble"
	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
)

// Two sources with the same leading headers preprocess to the same text but for the line markers
// that lead through their own files. Those mark no token, so they are left out of every text.
// What stays has one form, so that a fork of the preprocessor gives the same text as a plain run.

// boundariesName is the output of preprocessing that lists the places where a snapshot may pause.
const boundariesName = "boundaries"

// boundary is where the text comes back from a header to a file of the project.
type boundary struct {
	Offset int
	Header string // the last element of its path
}

// firstLineWidth lets the first marker hold a slot in place of the source's name, and move no offset.
const firstLineWidth = slotSize + len(`# 0 ""`)

// withoutIdleMarkers also returns the boundaries before the source's own first token. The first of
// them is the source's start. NVIDIA's tools keep no stack of includes, so the flags for that go too.
func withoutIdleMarkers(text []byte) (out []byte, boundaries []boundary) {
	first, text, _ := bytes.Cut(text, []byte("\n"))
	source, _, _ := parseMarker(first)
	out = make([]byte, 0, len(text)+firstLineWidth+len(first)+1)
	out = append(append(append(out, first...), bytes.Repeat([]byte(" "), max(0, firstLineWidth-len(first)))...), '\n')
	var file, style []byte // of the last marker
	at, literalEnd, leading := 0, 0, true
	pending := -1 // the line that the last marker and the blank lines after it lead to
	for line := range bytes.Lines(text) {
		name, number, flags := parseMarker(line)
		switch {
		case name != nil && at >= literalEnd:
			if leading && boundaries == nil && bytes.Equal(name, source) {
				boundaries = append(boundaries, boundary{Offset: len(out)})
			} else if leading && boundaries != nil && bytes.HasPrefix(flags, []byte(" 2")) && !bytes.Contains(flags, []byte("3")) &&
				!bytes.Equal(file, source) && !bytes.Contains(file, []byte(snapshot.OwnPrefix)) {
				boundaries = append(boundaries, boundary{len(out), filepath.Base(string(file))})
			}
			file, pending, style = name, number, bytes.TrimPrefix(bytes.TrimPrefix(flags, []byte(" 1")), []byte(" 2"))
		case pending >= 0 && len(bytes.TrimSpace(line)) == 0:
			pending++
		default:
			if pending >= 0 {
				out = append(strconv.AppendInt(append(out, "# "...), int64(pending), 10), ` "`...)
				out = append(append(append(out, file...), '"'), style...)
			}
			out, pending = append(out, line...), -1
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
		for _, directive := range includes.Lines([]byte(step.Text)) {
			header, _ := includes.ParseHeader(directive.Text)
			if at := slices.IndexFunc(boundaries, func(b boundary) bool { return b.Header == filepath.Base(header.Name) }); at >= 0 && directive.Directive == "include" {
				length = max(length, boundaries[at].Offset)
			}
		}
	}
	return length
}
