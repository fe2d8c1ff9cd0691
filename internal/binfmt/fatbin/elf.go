package fatbin

import (
	"debug/elf"
	"errors"
	"iter"
)

const (
	elfHeaderSize     = 64
	sectionHeaderSize = 64
	symbolSize        = 24
	relocationSize    = 24
)

// ErrUnsupportedELF is for 32-bit and big-endian files, for which no GPU runtime exists.
var ErrUnsupportedELF = errors.New("not a 64-bit little-endian ELF file")

// elfFile reads ELF in place. debug/elf copies every section and symbol name
// that it hands out, and does not promise to survive corrupt input.
type elfFile struct {
	data     []byte
	kind     elf.Type
	machine  elf.Machine
	flags    uint64
	sections []section
}

type section struct {
	name           []byte
	kind           elf.SectionType
	flags          elf.SectionFlag
	address, link  uint64
	headerPosition uint64
	data           []byte
}

type symbol struct {
	name    []byte
	kind    elf.SymType
	other   byte
	defined bool
	size    uint64
}

// IsELF reports whether data starts an ELF file.
func IsELF(data []byte) bool { return hasMagic(data, elf.ELFMAG) }

func parseELF(data []byte) (*elfFile, error) {
	if !IsELF(data) || len(data) < elfHeaderSize {
		return nil, corrupt("ELF header")
	}
	if elf.Class(data[elf.EI_CLASS]) != elf.ELFCLASS64 || elf.Data(data[elf.EI_DATA]) != elf.ELFDATA2LSB {
		return nil, ErrUnsupportedELF
	}
	f := &elfFile{data: data, kind: elf.Type(u16(data, 16)), machine: elf.Machine(u16(data, 18)), flags: u32(data, 48)}
	offset, count, namesIndex := u64(data, 40), u16(data, 60), u16(data, 62)
	if offset == 0 {
		return f, nil
	}
	first, ok := span(data, offset, sectionHeaderSize)
	if !ok {
		return nil, corrupt("the ELF section table lies past the end")
	}
	// Numbers too large for the file header stand in the first section's.
	if count == 0 {
		count = u32(first, 32)
	}
	if namesIndex == uint64(elf.SHN_XINDEX) {
		namesIndex = u32(first, 40)
	}
	table, ok := span(data, offset, count*sectionHeaderSize)
	if !ok || namesIndex >= count {
		return nil, corrupt("the ELF section table runs past the end")
	}
	f.sections = make([]section, count)
	for i := range f.sections {
		header := table[i*sectionHeaderSize:]
		s := section{
			kind: elf.SectionType(u32(header, 4)), flags: elf.SectionFlag(u64(header, 8)),
			address: u64(header, 16), link: u32(header, 40), headerPosition: offset + uint64(i)*sectionHeaderSize,
		}
		// A cubin has section types of its own that take no room in the file.
		roomless := s.kind == elf.SHT_NOBITS || s.kind == elf.SHT_NULL || f.machine == elf.EM_CUDA && s.kind >= elf.SHT_LOPROC
		if !roomless {
			if s.data, ok = span(data, u64(header, 24), u64(header, 32)); !ok {
				return nil, corrupt("ELF section %d runs past the end", i)
			}
		}
		f.sections[i] = s
	}
	for i := range f.sections {
		f.sections[i].name = cString(f.sections[namesIndex].data, u32(table, i*sectionHeaderSize))
	}
	return f, nil
}

func (f *elfFile) named(name string) iter.Seq[*section] {
	return func(yield func(*section) bool) {
		for i := range f.sections {
			if string(f.sections[i].name) == name && !yield(&f.sections[i]) {
				return
			}
		}
	}
}

// symbols walks the full symbol table, or the dynamic one of a stripped file.
func (f *elfFile) symbols() iter.Seq[symbol] {
	var table *section
	for i, s := range f.sections {
		if s.kind == elf.SHT_SYMTAB || s.kind == elf.SHT_DYNSYM && table == nil {
			table = &f.sections[i]
		}
	}
	return func(yield func(symbol) bool) {
		if table == nil || table.link >= uint64(len(f.sections)) {
			return
		}
		names := f.sections[table.link].data
		for rest := table.data; len(rest) >= symbolSize; rest = rest[symbolSize:] {
			if !yield(symbol{cString(names, u32(rest, 0)), elf.ST_TYPE(rest[4]), rest[5], u16(rest, 6) != 0, u64(rest, 16)}) {
				return
			}
		}
	}
}

// at returns a linked file's bytes from an address to the end of its section.
func (f *elfFile) at(address uint64) []byte {
	for _, s := range f.sections {
		if s.flags&elf.SHF_ALLOC != 0 && address >= s.address && address-s.address < uint64(len(s.data)) {
			return s.data[address-s.address:]
		}
	}
	return nil
}

// words returns a linked file's section as 64-bit words. In position-independent
// files, pointers stand in the relocations instead and are filled in from there.
func (f *elfFile) words(s *section) []uint64 {
	words := make([]uint64, len(s.data)/8)
	for i := range words {
		words[i] = u64(s.data, 8*i)
	}
	relative := map[elf.Machine]uint64{
		elf.EM_X86_64: uint64(elf.R_X86_64_RELATIVE), elf.EM_AARCH64: uint64(elf.R_AARCH64_RELATIVE),
		elf.EM_PPC64: uint64(elf.R_PPC64_RELATIVE), elf.EM_RISCV: uint64(elf.R_RISCV_RELATIVE),
	}[f.machine]
	for table := range f.named(".rela.dyn") {
		for rest := table.data; len(rest) >= relocationSize; rest = rest[relocationSize:] {
			if index := (u64(rest, 0) - s.address) / 8; index < uint64(len(words)) && u32(rest, 8) == relative {
				words[index] = u64(rest, 16)
			}
		}
	}
	return words
}

// Section returns the content of an ELF file's first section of this name, or nil.
func Section(data []byte, name string) ([]byte, error) {
	f, err := parseELF(data)
	if err != nil {
		return nil, err
	}
	for s := range f.named(name) {
		return s.data, nil
	}
	return nil, nil
}

// SectionHeaderPosition returns where in an ELF file a section's header lies.
func SectionHeaderPosition(data []byte, name string) (uint64, error) {
	f, err := parseELF(data)
	if err != nil {
		return 0, err
	}
	for s := range f.named(name) {
		return s.headerPosition, nil
	}
	return 0, corrupt("no section %s", name)
}
