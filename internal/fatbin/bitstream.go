package fatbin

// This file reads LLVM's bitstream container, as llvm/docs/BitCodeFormat.rst describes it.

// Abbreviation IDs with a fixed meaning.
const (
	endBlock = iota
	enterBlock
	defineAbbreviation
	plainRecord
	firstAbbreviation
)

// Operand encodings; literal is this file's name for an operand with a fixed value.
const (
	literal = iota
	fixedWidth
	variableWidth
	array
	char6
	blob
)

type operand struct{ encoding, value uint64 }

// record keeps the values of an array apart, as bytes: an embedded object is
// one, and no array that matters here has wider elements.
type record struct {
	code   uint64
	values []uint64
	bytes  []byte
}

// bitstream sets failed at the first fault, and from then on reads zeros.
type bitstream struct {
	data     []byte
	position uint64 // in bits
	failed   bool
}

func (b *bitstream) remaining() uint64 { return 8*uint64(len(b.data)) - b.position }

func (b *bitstream) require(ok bool) bool {
	b.failed = b.failed || !ok
	return !b.failed
}

func (b *bitstream) fixed(width uint64) (value uint64) {
	if !b.require(width <= 32 && width <= b.remaining()) {
		return 0
	}
	at, shift := int(b.position/8), b.position%8
	b.position += width
	if at+8 <= len(b.data) {
		value = u64(b.data, at)
	} else {
		var tail [8]byte
		copy(tail[:], b.data[at:])
		value = u64(tail[:], 0)
	}
	return value >> shift & (1<<width - 1)
}

func (b *bitstream) variable(width uint64) (value uint64) {
	if width == 0 {
		return 0
	}
	more := uint64(1) << (width - 1)
	for shift := uint64(0); ; shift += width - 1 {
		chunk := b.fixed(width)
		value |= chunk &^ more << shift
		if chunk&more == 0 {
			return value
		}
	}
}

// count reads the length of a list whose items take a bit or more each.
func (b *bitstream) count(width uint64) uint64 {
	if n := b.variable(width); b.require(n <= b.remaining()) {
		return n
	}
	return 0
}

// aligned returns the next size bytes, which are padded to 32 bits on both sides.
func (b *bitstream) aligned(size uint64) []byte {
	b.fixed(-b.position % 32)
	data, ok := span(b.data, b.position/8, size)
	if b.require(ok) {
		b.position += 8 * size
		b.fixed(-b.position % 32)
	}
	return data
}

// block is a part of the stream that can be read, or skipped, on its own.
type block struct {
	bitstream
	id, width     uint64
	abbreviations [][]operand
}

func (b *bitstream) enter() *block {
	inner := &block{id: b.variable(8), width: b.variable(4)}
	b.aligned(0)
	inner.data = b.aligned(4 * b.fixed(32))
	return inner
}

// walk calls back for each record and inner block, and reports whether all was well.
func (b *block) walk(onRecord func(record), onBlock func(*block) bool) bool {
	for !b.failed {
		switch id := b.fixed(b.width); {
		case id == endBlock:
			return !b.failed
		case id == enterBlock:
			inner := b.enter()
			b.require(!b.failed && onBlock(inner))
		case id == defineAbbreviation:
			b.abbreviations = append(b.abbreviations, b.abbreviation())
		case id == plainRecord:
			r := record{code: b.variable(6)}
			for n := b.count(6); n > 0 && !b.failed; n-- {
				r.add(b.variable(6))
			}
			onRecord(r)
		case b.require(id-firstAbbreviation < uint64(len(b.abbreviations))):
			onRecord(b.abbreviated(b.abbreviations[id-firstAbbreviation]))
		}
	}
	return false
}

// add keeps a record's leading values, which are all that is ever asked for.
func (r *record) add(value uint64) {
	if len(r.values) < 8 {
		r.values = append(r.values, value)
	}
}

func (b *bitstream) abbreviation() []operand {
	var operands []operand
	for n := b.count(5); n > 0 && !b.failed; n-- {
		if b.fixed(1) == 1 {
			operands = append(operands, operand{literal, b.variable(8)})
			continue
		}
		o := operand{encoding: b.fixed(3)}
		if o.encoding == fixedWidth || o.encoding == variableWidth {
			o.value = b.variable(5)
		}
		b.require(o.encoding >= fixedWidth && o.encoding <= blob)
		operands = append(operands, o)
	}
	return operands
}

func (b *bitstream) abbreviated(operands []operand) (r record) {
	if !b.require(len(operands) > 0) {
		return r
	}
	r.code = b.scalar(operands[0])
	for i := 1; i < len(operands) && !b.failed; i++ {
		switch operands[i].encoding {
		case array:
			if i++; b.require(i < len(operands)) {
				r.bytes = make([]byte, b.count(6))
				for j := range r.bytes {
					r.bytes[j] = byte(b.scalar(operands[i]))
				}
			}
		case blob:
			r.bytes = b.aligned(b.variable(6))
		default:
			r.add(b.scalar(operands[i]))
		}
	}
	return r
}

func (b *bitstream) scalar(o operand) uint64 {
	switch o.encoding {
	case literal:
		return o.value
	case fixedWidth:
		return b.fixed(o.value)
	case variableWidth:
		return b.variable(o.value)
	case char6:
		return uint64("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._"[b.fixed(6)])
	}
	b.failed = true
	return 0
}
