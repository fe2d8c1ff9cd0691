package fatbin

import (
	"debug/elf"
	"errors"
	"fmt"
)

// HIP's start-up code hands the runtime a wrapper per module: {magic, version, bundle, unused}.
const (
	bundleSection     = ".hip_fatbin"
	hipWrapperSection = ".hipFatBinSegment"
	hipWrapperSize    = 24
)

// IsLinked reports whether data is a program or a shared library for a CPU.
func IsLinked(data []byte) (bool, error) {
	if !IsELF(data) {
		return false, nil
	}
	f, err := parseELF(data)
	if err != nil {
		return false, err
	}
	return f.machine != elf.EM_AMDGPU && f.machine != elf.EM_CUDA && (&File{Kind: f.hostKind()}).Linked(), nil
}

// EachBundle visits the bundles of a program, a shared library or a file of
// bundles, in the order of ChangeBundles.
func EachBundle(data []byte, visit func(Bundle) error) (err error) {
	if IsELF(data) {
		if data, err = Section(data, bundleSection); err != nil {
			return err
		}
	} else if !IsBundle(data) {
		return nil
	}
	return walkBundles(data, visit)
}

// ChangeBundles returns a program, a shared library or a file of bundles with
// what change makes of each bundle. It overwrites data.
//
// In a linked file no address of code or data changes: the bundles move to a
// read-only segment above all others, and their old place is zeroed.
func ChangeBundles(data []byte, change func(*Bundle) (changed bool)) ([]byte, error) {
	if !IsELF(data) {
		content, _, err := changeRun(data, change)
		return content, err
	}
	f, err := parseELF(data)
	if err != nil {
		return nil, err
	}
	for s := range f.named(bundleSection) {
		content, offsets, err := changeRun(s.data, change)
		if err != nil {
			return nil, err
		}
		layout, err := readLayout(f)
		if err != nil {
			return nil, err
		}
		return layout.replaceSection(s, content, func(address uint64) error {
			moved := map[uint64]uint64{}
			for from, to := range offsets {
				moved[s.address+from] = address + to
			}
			return f.redirectWrappers(s, moved)
		})
	}
	return nil, fmt.Errorf("there is no section %s", bundleSection)
}

// changeRun rewrites a run of bundles, and tells each one's new offset by its old.
func changeRun(data []byte, change func(*Bundle) bool) (out []byte, offsets map[uint64]uint64, err error) {
	offsets = map[uint64]uint64{}
	err = walkBundles(data, func(b Bundle) (err error) {
		encoded := data[b.Offset:][:b.Size]
		out = padTo(out, bundleAlignment)
		offsets[uint64(b.Offset)] = uint64(len(out))
		if change(&b) {
			encoded, err = b.Encode()
		}
		out = append(out, encoded...)
		return err
	})
	return out, offsets, err
}

// redirectWrappers makes all that pointed at a bundle point at its new address.
// A pointer stands in the wrapper itself, in a relocation's addend, or in a symbol.
func (f *elfFile) redirectWrappers(bundles *section, moved map[uint64]uint64) error {
	reached := map[uint64]bool{}
	redirect := func(field []byte) bool {
		to, found := moved[u64(field, 0)]
		if found {
			le.PutUint64(field, to)
		}
		return found
	}
	pointers := map[uint64]bool{} // by address
	for s := range f.named(hipWrapperSection) {
		for at := 8; at+8 <= len(s.data); at += hipWrapperSize {
			pointers[s.address+uint64(at)] = true
			if old := u64(s.data, at); redirect(s.data[at:]) {
				reached[old] = true
			}
		}
	}
	for _, s := range f.sections {
		if s.kind != elf.SHT_RELA || s.flags&elf.SHF_ALLOC == 0 || s.link >= uint64(len(f.sections)) {
			continue
		}
		for rest := s.data; len(rest) >= relocationSize; rest = rest[relocationSize:] {
			target := u64(rest, 16)
			if index := u32(rest, 12); index == 0 {
				redirect(rest[16:])
			} else if symbol, ok := span(f.sections[s.link].data, index*symbolSize, symbolSize); ok && target == 0 {
				target = u64(symbol, 8)
			}
			if pointers[u64(rest, 0)] {
				reached[target] = true
			}
		}
	}
	for address := range moved {
		if !reached[address] {
			return errors.New("its code reaches a bundle in some way other than HIP's registration, so the bundle cannot be moved")
		}
	}
	f.eachSymbolValue(bundles, func(value []byte) { redirect(value) })
	return nil
}

// eachSymbolValue visits the st_value of each symbol that lies in a section, in both tables.
func (f *elfFile) eachSymbolValue(in *section, visit func(value []byte)) {
	for _, table := range f.sections {
		if table.kind != elf.SHT_SYMTAB && table.kind != elf.SHT_DYNSYM {
			continue
		}
		for rest := table.data; len(rest) >= symbolSize; rest = rest[symbolSize:] {
			if index := u16(rest, 6); index < uint64(len(f.sections)) && &f.sections[index] == in {
				visit(rest[8:16])
			}
		}
	}
}
