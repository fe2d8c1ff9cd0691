// Package callgraph reads from LLVM bitcode which function calls which.
package callgraph

import (
	"slices"

	"github.com/hipbuild/hipbuild/internal/binfmt/bitstream"
)

// From llvm/Bitcode/LLVMBitCodes.h, whose numbers are permanent.
const (
	moduleBlock      = 8
	constantsBlock   = 11
	functionBlock    = 12
	typeBlock        = 17
	stringTableBlock = 23

	// Records of a module.
	variableRecord = 7
	functionRecord = 8 // [name offset, name size, type, calling convention, is a declaration, linkage, ...]
	aliasRecord    = 14
	ifuncRecord    = 18

	// Of the types.
	typeCountRecord = 1
	voidRecord      = 2
	typeNameRecord  = 19
	signatureRecord = 21 // [is variadic, result, parameters...]

	setTypeRecord = 1  // of the constants
	callRecord    = 34 // of a function: [attributes, flags, fast-math flags if any, type, callee, ...]
	hasFastMath   = 1 << 17

	linkageField    = 5
	weakLinkage     = 16
	linkOnceLinkage = 18
)

// The other records of a function's body. One that is in neither list, such as an invoke, ends the reading.
var (
	givesValue   = []uint64{2, 3, 5, 6, 7, 8, 16, 19, 20, 23, 26, 27, 28, 29, 41, 43, 46, 56, 58, 59}
	givesNoValue = []uint64{1, 10, 11, 12, 15, 33, 35, 36, 44, 45, 55, 61, 62, 63, 64, 65, 66}
)

// Function is one that a module defines.
type Function struct {
	Name string
	// Callees are the module's own functions that it calls directly, once for each call.
	Callees []*Function

	module *bitstream.Block
	record bitstream.Record
}

// LetGo changes, in the data that Read was given, a weak function into one that
// the optimiser deletes if nothing uses it. It reports whether it was weak.
func (f *Function) LetGo() bool {
	return f.record.Values[linkageField] == weakLinkage && f.module.Overwrite(f.record, linkageField, linkOnceLinkage)
}

// Read returns a module's functions in order, or nil if it cannot be sure of their calls.
func Read(data []byte) []*Function {
	if r := (&reader{}); r.read(data) && r.bodies == len(r.defined) {
		return r.defined
	}
	return nil
}

// Defines reports whether a module has a body for a function. It reads no bodies.
func Defines(data []byte, name string) bool {
	r := &reader{namesOnly: true}
	return r.read(data) && slices.ContainsFunc(r.defined, func(f *Function) bool { return f.Name == name })
}

func (r *reader) read(data []byte) bool {
	named := false
	sound := bitstream.Walk(data, func(b *bitstream.Block) bool {
		switch b.ID {
		case moduleBlock:
			return r.globals == nil && b.Walk(func(record bitstream.Record) { r.addGlobal(b, record) }, r.readInner)
		case stringTableBlock:
			named = true
			return b.Walk(r.name, bitstream.Skip)
		}
		return true
	})
	return sound && named && !r.lost
}

// reader numbers values as LLVM does, since a call names its callee by the distance back to it.
type reader struct {
	namesOnly bool
	shared    map[uint64][]bitstream.Abbreviation
	types     []bitstream.Record
	globals   []*Function // by value number; nil for all but defined functions
	constants uint64      // of the module, which are numbered next
	defined   []*Function
	bodies    int
	lost      bool
}

func (r *reader) require(ok bool) bool {
	r.lost = r.lost || !ok
	return !r.lost
}

func (r *reader) addGlobal(module *bitstream.Block, record bitstream.Record) {
	switch record.Code {
	case variableRecord, aliasRecord, ifuncRecord:
		r.globals = append(r.globals, nil)
	case functionRecord:
		var f *Function
		if r.require(len(record.Values) > linkageField) && record.Values[4] == 0 {
			f = &Function{module: module, record: record}
			r.defined = append(r.defined, f)
		}
		r.globals = append(r.globals, f)
	}
}

func (r *reader) name(table bitstream.Record) {
	size := uint64(len(table.Bytes))
	for _, f := range r.defined {
		if at, length := f.record.Values[0], f.record.Values[1]; r.require(at <= size && length <= size-at) {
			f.Name = string(table.Bytes[at : at+length])
		}
	}
}

func (r *reader) readInner(b *bitstream.Block) (sound bool) {
	if r.namesOnly {
		return true
	}
	b.Abbreviations = r.shared[b.ID]
	switch b.ID {
	case bitstream.BlockInfo:
		r.shared, sound = b.SharedAbbreviations()
		return sound
	case typeBlock:
		return b.Walk(func(record bitstream.Record) {
			if record.Code != typeCountRecord && record.Code != typeNameRecord {
				r.types = append(r.types, record)
			}
		}, bitstream.Skip)
	case constantsBlock:
		return r.countConstants(b, &r.constants)
	case functionBlock:
		r.bodies++
		return r.bodies <= len(r.defined) && r.readBody(b, r.defined[r.bodies-1])
	}
	return true
}

func (r *reader) countConstants(b *bitstream.Block, count *uint64) bool {
	b.Abbreviations = r.shared[b.ID]
	return b.Walk(func(record bitstream.Record) {
		if record.Code != setTypeRecord {
			*count++
		}
	}, bitstream.Skip)
}

// signature tells how many values a function of a type takes and gives.
func (r *reader) signature(id uint64) (parameters, results uint64) {
	count := uint64(len(r.types))
	if !r.require(id < count && r.types[id].Code == signatureRecord && r.types[id].Length >= 2 && r.types[id].Values[1] < count) {
		return 0, 0
	}
	if r.types[r.types[id].Values[1]].Code != voidRecord {
		results = 1
	}
	return uint64(r.types[id].Length - 2), results
}

func (r *reader) readBody(b *bitstream.Block, f *Function) bool {
	next, _ := r.signature(f.record.Values[2])
	next += uint64(len(r.globals)) + r.constants
	return b.Walk(func(record bitstream.Record) {
		switch {
		case record.Code == callRecord:
			next += r.readCall(f, record.Values, next)
		case slices.Contains(givesValue, record.Code):
			next++
		default:
			r.require(slices.Contains(givesNoValue, record.Code))
		}
	}, func(inner *bitstream.Block) bool {
		return inner.ID != constantsBlock || r.countConstants(inner, &next)
	})
}

// readCall returns how many values the call gives.
func (r *reader) readCall(caller *Function, fields []uint64, next uint64) uint64 {
	at := 2
	if len(fields) > 1 && fields[1]&hasFastMath != 0 {
		at++
	}
	if !r.require(len(fields) > at+1) {
		return 0
	}
	signature, callee := fields[at], next-fields[at+1]
	// A miscount would hardly lead to a function of the right type, call after call.
	if callee < uint64(len(r.globals)) && r.globals[callee] != nil && r.require(r.globals[callee].record.Values[2] == signature) {
		caller.Callees = append(caller.Callees, r.globals[callee])
	}
	_, results := r.signature(signature)
	return results
}
