// Package bitstream reads the container of LLVM's bitcode, as llvm/docs/BitCodeFormat.rst describes it.
package bitstream

import (
	"encoding/binary"
	"slices"
)

// The block that describes the others, and its records.
const (
	BlockInfo     = 0
	SetBlock      = 1 // [block]: what follows belongs to that block
	SetRecordName = 3 // [code, the name's characters]
)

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

// Abbreviation is the layout of a kind of record.
type Abbreviation []operand

// Record has its leading values, and a whole array or blob as bytes: an embedded object is one.
type Record struct {
	Code   uint64
	Values []uint64
	Bytes  []byte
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
		value = binary.LittleEndian.Uint64(b.data[at:])
	} else {
		var tail [8]byte
		copy(tail[:], b.data[at:])
		value = binary.LittleEndian.Uint64(tail[:])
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
	if !b.require(size <= b.remaining()/8) {
		return nil
	}
	start := b.position / 8
	b.position += 8 * size
	b.fixed(-b.position % 32)
	return b.data[start : start+size : start+size]
}

// Block is a part of the stream that can be read, or skipped, on its own.
type Block struct {
	bitstream
	ID            uint64
	Abbreviations []Abbreviation
	width         uint64
}

// Walk calls back for each outermost block of a file, and reports whether all was well.
func Walk(data []byte, onBlock func(*Block) bool) bool {
	const magicBits, topLevelWidth, smallestBlockBits = 32, 2, 96
	b := &bitstream{data: data}
	b.fixed(magicBits)
	for b.remaining() >= smallestBlockBits && b.fixed(topLevelWidth) == enterBlock {
		inner := b.enter()
		b.require(!b.failed && onBlock(inner))
	}
	return !b.failed
}

// Skip is the callback for blocks of no interest.
func Skip(*Block) bool { return true }

// SharedAbbreviations reads a BlockInfo block: what each kind of block starts with.
func (b *Block) SharedAbbreviations() (shared map[uint64][]Abbreviation, sound bool) {
	shared = map[uint64][]Abbreviation{}
	var owner uint64
	collect := func() {
		shared[owner], b.Abbreviations = slices.Clip(append(shared[owner], b.Abbreviations...)), nil
	}
	defer collect()
	return shared, b.Walk(func(r Record) {
		if r.Code == SetBlock && len(r.Values) > 0 {
			collect()
			owner = r.Values[0]
		}
	}, Skip)
}

func (b *bitstream) enter() *Block {
	inner := &Block{ID: b.variable(8), width: b.variable(4)}
	b.aligned(0)
	inner.data = b.aligned(4 * b.fixed(32))
	return inner
}

// Walk calls back for each record and inner block, and reports whether all was well.
func (b *Block) Walk(onRecord func(Record), onBlock func(*Block) bool) bool {
	for !b.failed {
		switch id := b.fixed(b.width); {
		case id == endBlock:
			return !b.failed
		case id == enterBlock:
			inner := b.enter()
			b.require(!b.failed && onBlock(inner))
		case id == defineAbbreviation:
			b.Abbreviations = append(b.Abbreviations, b.abbreviation())
		case id == plainRecord:
			r := Record{Code: b.variable(6)}
			for n := b.count(6); n > 0 && !b.failed; n-- {
				r.add(b.variable(6))
			}
			onRecord(r)
		case b.require(id-firstAbbreviation < uint64(len(b.Abbreviations))):
			onRecord(b.abbreviated(b.Abbreviations[id-firstAbbreviation]))
		}
	}
	return false
}

// add keeps a record's leading values, which are all that is ever asked for.
func (r *Record) add(value uint64) {
	if len(r.Values) < 64 {
		r.Values = append(r.Values, value)
	}
}

func (b *bitstream) abbreviation() Abbreviation {
	var operands Abbreviation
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

func (b *bitstream) abbreviated(operands Abbreviation) (r Record) {
	if !b.require(len(operands) > 0) {
		return r
	}
	r.Code = b.scalar(operands[0])
	for i := 1; i < len(operands) && !b.failed; i++ {
		switch operands[i].encoding {
		case array:
			if i++; b.require(i < len(operands)) {
				r.Bytes = make([]byte, b.count(6))
				for j := range r.Bytes {
					value := b.scalar(operands[i])
					r.Bytes[j] = byte(value)
					r.add(value)
				}
			}
		case blob:
			r.Bytes = b.aligned(b.variable(6))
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
