package fatbin

import (
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

const (
	programHeaderSize = 56
	// headerRoom is a program header, rounded up so that whatever slides by it stays aligned.
	headerRoom = 64

	// Fields of Elf64_Ehdr and Elf64_Shdr.
	programTableField, sectionTableField, programCountField = 32, 40, 56
	addressField, offsetField, sizeField, alignField        = 16, 24, 32, 48

	shtRELR elf.SectionType = 19
	dtRELR  elf.DynTag      = 36
)

// tableTags lists the sections that only the dynamic section points at, and that may thus lie anywhere.
var tableTags = map[elf.SectionType][]elf.DynTag{
	elf.SHT_HASH: {elf.DT_HASH}, elf.SHT_GNU_HASH: {elf.DT_GNU_HASH}, elf.SHT_DYNSYM: {elf.DT_SYMTAB}, elf.SHT_STRTAB: {elf.DT_STRTAB},
	elf.SHT_GNU_VERSYM: {elf.DT_VERSYM}, elf.SHT_GNU_VERNEED: {elf.DT_VERNEED}, elf.SHT_GNU_VERDEF: {elf.DT_VERDEF},
	elf.SHT_RELA: {elf.DT_RELA, elf.DT_JMPREL}, shtRELR: {dtRELR},
}

// layout is a linked file with its program headers, changed in place.
type layout struct {
	*elfFile
	segments []elf.Prog64
	top      int    // index of the highest loadable segment
	loadEnd  uint64 // offset after the last byte that is loaded
}

func readLayout(f *elfFile) (*layout, error) {
	l := &layout{elfFile: f, top: -1, segments: make([]elf.Prog64, u16(f.data, programCountField))}
	table, _ := span(f.data, u64(f.data, programTableField), uint64(len(l.segments))*programHeaderSize)
	if _, err := binary.Decode(table, le, l.segments); err != nil {
		return nil, corrupt("the ELF program headers run past the end")
	}
	for i, p := range l.segments {
		if elf.ProgType(p.Type) != elf.PT_LOAD {
			continue
		}
		if _, ok := span(f.data, p.Off, p.Filesz); !ok && p.Filesz > 0 {
			return nil, corrupt("ELF segment %d runs past the end", i)
		}
		if l.top = i; p.Filesz > 0 {
			l.loadEnd = max(l.loadEnd, p.Off+p.Filesz)
		}
	}
	if l.top < 0 {
		return nil, errors.New("it is not linked")
	}
	return l, nil
}

func (l *layout) header(s *section) []byte { return l.data[s.headerPosition:][:sectionHeaderSize] }
func (l *layout) offset(s *section) uint64 { return u64(l.header(s), offsetField) }
func (l *layout) end(s *section) uint64    { return l.offset(s) + uint64(len(s.data)) }

func add(field []byte, delta uint64) { le.PutUint64(field, le.Uint64(field)+delta) }

// replaceSection returns the file with new content for s, at the end of its
// highest segment. placed is told the address while all else is still in place.
func (l *layout) replaceSection(s *section, content []byte, placed func(address uint64) error) ([]byte, error) {
	offset, address, cut := l.offset(s), s.address, l.offset(s)
	top := l.segments[l.top]
	var room *headerGap
	// After an earlier rewrite the section is last already, and grows where it is.
	if l.end(s) != l.loadEnd || top.Off+top.Memsz != l.loadEnd || address%bundleAlignment != 0 {
		var err error
		if room, err = l.findHeaderGap(); err != nil {
			return nil, err
		}
		cut = l.loadEnd
		start, page := alignUp(cut, bundleAlignment), max(top.Align, bundleAlignment)
		base := alignUp(top.Vaddr+top.Memsz, page) + start%page
		top = elf.Prog64{Type: uint32(elf.PT_LOAD), Flags: uint32(elf.PF_R), Off: start, Vaddr: base, Paddr: base, Align: page}
		offset = start + alignUp(room.evictedSize(), bundleAlignment)
		address = base + offset - start
	}
	if err := placed(address); err != nil {
		return nil, err
	}
	clear(s.data)

	// What is not loaded, such as symbols and the section table, moves up by whole pages.
	end := offset + uint64(len(content))
	tail := alignUp(end, bundleAlignment) + l.loadEnd%bundleAlignment
	for i := range l.sections {
		if other := &l.sections[i]; other.flags&elf.SHF_ALLOC == 0 && l.offset(other) >= l.loadEnd {
			add(l.header(other)[offsetField:], tail-l.loadEnd)
		}
	}
	if u64(l.data, sectionTableField) >= l.loadEnd {
		add(l.data[sectionTableField:], tail-l.loadEnd)
	}
	for field, value := range map[int]uint64{addressField: address, offsetField: offset, sizeField: uint64(len(content)), alignField: bundleAlignment} {
		le.PutUint64(l.header(s)[field:], value)
	}

	out := make([]byte, tail+uint64(len(l.data))-l.loadEnd)
	top.Filesz, top.Memsz = end-top.Off, end-top.Off
	if room == nil {
		l.segments[l.top] = top
	} else {
		l.open(room, top, out)
		l.segments = slices.Insert(l.segments, l.top+1, top)
	}
	le.PutUint16(l.data[programCountField:], uint16(len(l.segments)))
	if _, err := binary.Encode(l.data[u64(l.data, programTableField):], le, l.segments); err != nil {
		return nil, err
	}
	copy(out, l.data[:cut])
	copy(out[offset:], content)
	copy(out[tail:], l.data[l.loadEnd:])
	return out, nil
}

// headerGap is how to make room for one more program header. The table must
// grow where it is: GNU strip breaks a file whose table has moved.
type headerGap struct {
	// The interpreter's name and the notes slide, since a core dump keeps only the first page.
	slid []*section
	// The dynamic tables behind them move to the new segment.
	evicted []*section
}

func (g *headerGap) evictedSize() (size uint64) {
	for _, s := range g.evicted {
		size += alignUp(uint64(len(s.data)), headerRoom)
	}
	return size
}

func (l *layout) findHeaderGap() (*headerGap, error) {
	tableEnd := u64(l.data, programTableField) + uint64(len(l.segments))*programHeaderSize
	var following []*section
	for i := range l.sections {
		if s := &l.sections[i]; len(s.data) > 0 && l.offset(s) >= tableEnd {
			following = append(following, s)
		}
	}
	slices.SortFunc(following, func(a, b *section) int { return cmp.Compare(l.offset(a), l.offset(b)) })
	gap, needed := &headerGap{}, tableEnd+programHeaderSize
	for _, s := range following {
		if l.offset(s) >= needed {
			break
		}
		switch {
		case s.flags&elf.SHF_ALLOC != 0 && (s.kind == elf.SHT_NOTE || string(s.name) == ".interp"):
			gap.slid, needed = append(gap.slid, s), l.end(s)+headerRoom
		case s.flags&elf.SHF_ALLOC != 0 && tableTags[s.kind] != nil:
			gap.evicted = append(gap.evicted, s)
		default:
			return nil, fmt.Errorf("section %s leaves no room for another program header", s.name)
		}
	}
	if !slices.ContainsFunc(l.segments, func(p elf.Prog64) bool {
		return elf.ProgType(p.Type) == elf.PT_LOAD && p.Off < tableEnd && needed <= p.Off+p.Filesz
	}) {
		return nil, errors.New("there is no room for another program header")
	}
	return gap, nil
}

// open makes the gap. The evicted sections go to the start of segment, in out.
func (l *layout) open(gap *headerGap, segment elf.Prog64, out []byte) {
	type move struct {
		data, to []byte
	}
	var moves []move
	at := segment.Off
	for _, s := range gap.evicted {
		l.move(s, at, segment.Vaddr+at-segment.Off)
		moves, at = append(moves, move{s.data, out[at:]}), at+alignUp(uint64(len(s.data)), headerRoom)
	}
	for _, s := range slices.Backward(gap.slid) {
		l.move(s, l.offset(s)+headerRoom, s.address+headerRoom)
		moves = append(moves, move{s.data, l.data[l.offset(s):]})
	}
	for _, m := range moves { // last, since a move changes the symbol table, which may be among them
		copy(m.to, m.data)
	}
	for i := range l.segments {
		if p := &l.segments[i]; elf.ProgType(p.Type) == elf.PT_PHDR {
			p.Filesz, p.Memsz = p.Filesz+programHeaderSize, p.Memsz+programHeaderSize
		}
	}
}

// move updates all that names a section's place.
func (l *layout) move(s *section, offset, address uint64) {
	for i := range l.segments {
		if p := &l.segments[i]; elf.ProgType(p.Type) != elf.PT_LOAD && p.Filesz > 0 && p.Off == l.offset(s) {
			p.Off, p.Vaddr, p.Paddr = offset, address, address
		}
	}
	for dynamic := range l.named(".dynamic") {
		for rest := dynamic.data; len(rest) >= 16; rest = rest[16:] {
			if slices.Contains(tableTags[s.kind], elf.DynTag(u64(rest, 0))) && u64(rest, 8) == s.address {
				le.PutUint64(rest[8:], address)
			}
		}
	}
	l.eachSymbolValue(s, func(value []byte) { add(value, address-s.address) })
	le.PutUint64(l.header(s)[offsetField:], offset)
	le.PutUint64(l.header(s)[addressField:], address)
}
