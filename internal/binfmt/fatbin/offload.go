package fatbin

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// The layout is that of llvm/Object/OffloadBinary.h: a header, entries, their
// string tables, and then the images. Version 1 holds one image. Version 2, from
// LLVM 23, holds any number, and gives each string's value a size.
const (
	offloadMagic      = "\x10\xff\x10\xad"
	offloadSection    = ".llvm.offloading"
	offloadHeaderSize = 32
	offloadEntrySize  = 40
	offloadAlignment  = 8

	offloadSizeField   = 8  // of the header
	offloadOffsetField = 24 // of an entry; the image's size follows
)

// offloadStringSizes are the sizes of a string table's rows, by version.
var offloadStringSizes = map[uint64]uint64{1: 16, 2: 24}

// Offload is one image in the format of clang's new offload driver.
type Offload struct {
	Triple  string // such as "amdgcn-amd-amdhsa"
	Arch    string // a target ID, such as "gfx90a:xnack-"
	Kind    string // "hip", "cuda", "openmp", "sycl" or "none"
	Version int    // of the container
	Data    []byte // the image: bitcode, for RDC
	Size    int    // its share of the container

	entry   []byte
	strings [][2][]byte // keys and values
}

// IsOffload reports whether data starts an offload binary.
func IsOffload(data []byte) bool { return hasMagic(data, offloadMagic) }

// OffloadImages returns the images in an ELF object, in LLVM bitcode or in a
// packager's output. Any other file has none.
func OffloadImages(object []byte) ([]Offload, error) {
	var parts [][]byte
	switch {
	case IsOffload(object):
		parts = append(parts, object)
	case IsBitcode(object):
		module, err := parseBitcode(object)
		if err != nil {
			return nil, err
		}
		for _, embedded := range module.embedded {
			if IsOffload(embedded) {
				parts = append(parts, embedded)
			}
		}
	case IsELF(object):
		f, err := parseELF(object)
		if err != nil {
			return nil, err
		}
		for s := range f.named(offloadSection) {
			parts = append(parts, s.data)
		}
	}
	var images []Offload
	for _, part := range parts {
		more, err := parseOffloads(part)
		if err != nil {
			return nil, err
		}
		images = append(images, more...)
	}
	return images, nil
}

// Alone returns an offload binary that holds only this image, and so shows nothing of other archs.
func (o Offload) Alone() []byte {
	put := binary.LittleEndian.AppendUint64
	const table = offloadHeaderSize + offloadEntrySize
	textStart := table + uint64(len(o.strings))*offloadStringSizes[uint64(o.Version)]
	var rows, text []byte
	for _, pair := range o.strings {
		for _, part := range pair {
			rows = put(rows, textStart+uint64(len(text)))
			text = append(append(text, part...), 0)
		}
		if o.Version > 1 {
			rows = put(rows, uint64(len(pair[1])))
		}
	}
	text = padded(text)
	start := textStart + uint64(len(text))

	out := binary.LittleEndian.AppendUint32([]byte(offloadMagic), uint32(o.Version))
	out = put(put(out, 0), offloadHeaderSize)
	if o.Version > 1 {
		out = put(out, 1) // the number of entries
	} else {
		out = put(out, offloadEntrySize)
	}
	out = append(out, o.entry[:8]...) // the kinds and flags
	out = put(put(put(put(out, table), uint64(len(o.strings))), start), uint64(len(o.Data)))
	return withOffloadSize(slices.Concat(out, rows, text, o.Data))
}

// RefillOffloads returns what the packager would have written in place of packed,
// had it been given other images of the same kinds.
func RefillOffloads(packed []byte, replace func(Offload) ([]byte, error)) ([]byte, error) {
	var all []byte
	for len(packed) > 0 {
		images, size, err := parseOffload(packed)
		if err != nil {
			return nil, err
		}
		entries, start := u64(packed, 16), u64(images[0].entry, offloadOffsetField)
		if start < entries+uint64(len(images))*offloadEntrySize {
			return nil, corrupt("an offload binary's images come before its entries")
		}
		out, end := slices.Clone(packed[:start]), start
		for i, image := range images {
			if u64(image.entry, offloadOffsetField) != end {
				return nil, corrupt("an offload binary's images do not follow one another")
			}
			end += uint64(len(image.Data))
			data, err := replace(image)
			if err != nil {
				return nil, err
			}
			place := out[entries+uint64(i)*offloadEntrySize+offloadOffsetField:]
			binary.LittleEndian.PutUint64(place, uint64(len(out)))
			binary.LittleEndian.PutUint64(place[8:], uint64(len(data)))
			out = append(out, data...)
		}
		if uint64(size)-end >= offloadAlignment {
			return nil, corrupt("an offload binary does not end with its images")
		}
		all, packed = append(all, withOffloadSize(out)...), packed[size:]
	}
	return all, nil
}

func padded(data []byte) []byte {
	return append(data, make([]byte, -len(data)&(offloadAlignment-1))...)
}

func withOffloadSize(packed []byte) []byte {
	packed = padded(packed)
	binary.LittleEndian.PutUint64(packed[offloadSizeField:], uint64(len(packed)))
	return packed
}

func parseOffloads(data []byte) ([]Offload, error) {
	var all []Offload
	for data = skipPadding(data); len(data) > 0; {
		images, size, err := parseOffload(data)
		if err != nil {
			return nil, err
		}
		all, data = append(all, images...), skipPadding(data[size:])
	}
	return all, nil
}

// parseOffload reads the offload binary that data starts with. It holds at least one image.
func parseOffload(data []byte) (images []Offload, size int, err error) {
	if !IsOffload(data) || len(data) < offloadHeaderSize {
		return nil, 0, corrupt("offload binary header")
	}
	version, count := u32(data, 4), uint64(1)
	if offloadStringSizes[version] == 0 {
		return nil, 0, fmt.Errorf("an offload binary of version %d; versions 1 and 2 are known", version)
	}
	packed, _ := span(data, 0, u64(data, offloadSizeField))
	if version > 1 {
		count = min(u64(data, 24), uint64(len(packed)))
	}
	entries, ok := span(packed, u64(data, 16), count*offloadEntrySize)
	if !ok || count == 0 || len(packed) < offloadHeaderSize {
		return nil, 0, corrupt("an offload binary runs past the end")
	}
	// Entries of a sound file share neither rows nor images, which bounds the work for any other.
	unclaimed := len(packed)
	for entry := range slices.Chunk(entries, offloadEntrySize) {
		image, err := parseOffloadEntry(packed, entry, version)
		if err != nil {
			return nil, 0, err
		}
		if unclaimed -= image.Size; unclaimed < 0 {
			return nil, 0, corrupt("the entries of an offload binary overlap")
		}
		images = append(images, image)
	}
	images[0].Size += unclaimed
	return images, len(packed), nil
}

func parseOffloadEntry(packed, entry []byte, version uint64) (Offload, error) {
	rowSize := offloadStringSizes[version]
	table, tableFits := span(packed, u64(entry, 8), min(u64(entry, 16), uint64(len(packed)))*rowSize)
	code, codeFits := span(packed, u64(entry, offloadOffsetField), u64(entry, offloadOffsetField+8))
	if !tableFits || !codeFits {
		return Offload{}, corrupt("an offload binary's image runs past the end")
	}
	o := Offload{Kind: offloadKind(u16(entry, 2)), Version: int(version), Data: code, Size: len(table) + len(code), entry: entry}
	var triple, arch []byte
	for row := range slices.Chunk(table, int(rowSize)) {
		key, value := cString(packed, u64(row, 0)), cString(packed, u64(row, 8))
		if version > 1 {
			var fits bool
			if value, fits = span(packed, u64(row, 8), u64(row, 16)); !fits {
				return Offload{}, corrupt("an offload binary's string runs past the end")
			}
		}
		switch o.strings = append(o.strings, [2][]byte{key, value}); string(key) {
		case "triple":
			triple = value
		case "arch":
			arch = value
		}
	}
	o.Triple, o.Arch = string(triple), string(arch)
	return o, nil
}

func offloadKind(number uint64) string {
	switch number {
	case 1:
		return "openmp"
	case 2:
		return "cuda"
	case 3, 4: // 3 in LLVM 19; 4 since the kinds became bits
		return "hip"
	case 8:
		return "sycl"
	}
	return "none"
}
