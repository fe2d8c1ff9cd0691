package nvcc

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"hash"
	"strconv"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// outlineName is the output of a device pass's preprocessing that holds its outline.
const outlineName = "outline"

// outline holds digests of preprocessed text that survive edits which leave device code alone.
type outline struct {
	// Tokens leaves out layout and line numbers. It is empty if the text can ask for its own position.
	Tokens string
	// Declarations also leaves out the bodies of plain host functions, and such
	// functions altogether where nothing that is left names them. See voidCalls too.
	Declarations string
}

func (o outline) encode() []byte {
	data, _ := json.Marshal(o)
	return data
}

// outliner sorts tokens into declarations at namespace scope. It errs on the side of keeping them.
type outliner struct {
	kept    []byte   // tokens, each followed by a zero
	heads   [][]byte // of the functions whose bodies were dropped
	start   int      // of the current declaration in kept
	body    int      // of its outermost open brace
	braces  int
	parens  int
	special bool // it may be more than a plain host function
	defines bool // its open brace follows what ends a function's head
	last    []byte
}

var opensScope = lazyregexp.New("^((inline\x00)?namespace\x00|extern\x00\"C(\\+\\+)?\"\x00$)")

func (o *outliner) add(token []byte) {
	before, last := len(o.kept), string(o.last)
	o.kept, o.last = append(append(o.kept, token...), 0), token
	outermost := o.braces == 0 && o.parens == 0
	switch string(token) {
	case "(":
		o.parens++
	case ")":
		o.parens--
	case "{":
		if outermost && opensScope.Match(o.kept[o.start:before]) {
			o.endDeclaration()
			return
		}
		if outermost {
			o.body, o.defines = before, last == ")" || last == "const" || last == "noexcept"
		}
		o.braces++
	case "}":
		o.closeBrace()
	case ";":
		if outermost {
			o.endDeclaration()
		}
	case "__attribute__", "__attribute", "__declspec", "alignas":
		o.special = true // every CUDA qualifier is an attribute by now
	case "constexpr", "consteval", "auto", "decltype", "struct", "class", "union", "enum", "operator":
		o.special = o.special || o.braces == 0 // others can depend on the body
	default:
		if token[0] == '#' && before == o.start {
			o.endDeclaration()
		} else if token[0] == '#' || !isNameByte(token[0]) && token[0] != '"' &&
			(bytes.Contains(token, []byte("[[")) || outermost && bytes.ContainsRune(token, '=')) {
			o.special = true
		}
	}
}

func (o *outliner) closeBrace() {
	if o.braces == 0 { // of a namespace
		o.endDeclaration()
		return
	}
	if o.braces--; o.braces > 0 || o.parens != 0 || !o.defines {
		return
	}
	if !o.special {
		o.heads = append(o.heads, bytes.Clone(o.kept[o.start:o.body]))
		o.kept = o.kept[:o.start]
	}
	o.endDeclaration()
}

func (o *outliner) endDeclaration() { o.start, o.special, o.defines = len(o.kept), false, false }

// digest puts back the head of each dropped function that the rest names.
func (o *outliner) digest() string {
	named := map[string]bool{}
	for _, head := range o.heads {
		named[string(functionName(head))] = false
	}
	for token := range bytes.SplitSeq(o.kept, []byte{0}) {
		if len(token) == 0 || !isNameByte(token[0]) {
			continue
		}
		if seen, dropped := named[string(token)]; dropped && !seen {
			named[string(token)] = true
		}
	}
	for _, head := range o.heads {
		if named[string(functionName(head))] {
			o.kept = append(o.kept, head...)
		}
	}
	return cache.Sum(o.kept).String()
}

func functionName(head []byte) []byte {
	head, _, _ = bytes.Cut(head, []byte("\x00(\x00"))
	return head[bytes.LastIndexByte(head, 0)+1:]
}

// tokenHash takes tokens in small batches, since a buffer for all would cost more than the hashing.
type tokenHash struct {
	hash  hash.Hash
	batch []byte
}

func newTokenHash() *tokenHash { return &tokenHash{hash: sha256.New()} }

func (h *tokenHash) add(token []byte) {
	if h.batch = append(append(h.batch, token...), 0); len(h.batch) >= 16<<10 {
		h.hash.Write(h.batch)
		h.batch = h.batch[:0]
	}
}

func (h *tokenHash) digest() string {
	h.hash.Write(h.batch)
	return hex.EncodeToString(h.hash.Sum(nil))
}

func outlineOf(text []byte, checkout runner.Checkout) outline {
	s := scanner{text: text}
	o := outliner{kept: make([]byte, 0, len(text))}
	tokens, calls := newTokenHash(), voidCalls{checkout: checkout, isVoid: map[string]bool{}}
	var file []byte
	positional := false
	for token := s.next(); token != nil; token = s.next() {
		if !bytes.Equal(file, s.file) {
			file = s.file
			tokens.add(nil) // no token is empty
			tokens.add(file)
		}
		switch string(token) {
		case "__builtin_LINE", "__builtin_COLUMN", "__builtin_source_location":
			positional = true
		}
		o.add(calls.withoutFolder(token))
		tokens.add(token)
	}
	result := outline{Declarations: o.digest()}
	if !positional {
		result.Tokens = tokens.digest()
	}
	return result
}

// generatedName also matches literals, so that no name is seen inside them.
var generatedName = lazyregexp.New(`__cuda_local_var_\d+_\d+|\b__T\d+\b|"(\\.|[^"\\])*"|'(\\.|[^'\\])*'`)

// loweredDigest hashes the C that cicc's front end writes for the device code,
// without line numbers, and with the names that hold positions or counters renumbered.
func loweredDigest(lowered []byte) string {
	var text []byte
	numbers := map[string]int{}
	for line := range bytes.Lines(lowered) {
		if _, isMarker := markerName(line); isMarker || len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		if bytes.Contains(line, []byte("__cuda_local")) || bytes.Contains(line, []byte("__T")) {
			line = generatedName.ReplaceAllFunc(line, func(name []byte) []byte {
				if name[0] != '_' {
					return name
				}
				if numbers[string(name)] == 0 {
					numbers[string(name)] = len(numbers) + 1
				}
				return []byte("\x00" + strconv.Itoa(numbers[string(name)]) + "\x00")
			})
		}
		text = append(text, line...)
	}
	return cache.Sum(text).String()
}

var temporaryName = lazyregexp.New(`\b__T\d+\b`)
