package fatbin

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// The layout is that of llvm/Object/OffloadBinary.h.
const (
	offloadMagic      = "\x10\xff\x10\xad"
	offloadSection    = ".llvm.offloading"
	offloadHeaderSize = 32
	offloadEntrySize  = 40
	offloadStringSize = 16
)

// Offload is one image in the format of clang's new offload driver.
type Offload struct {
	Triple  string // such as "amdgcn-amd-amdhsa"
	Arch    string // a target ID, such as "gfx90a:xnack-"
	Kind    string // "hip", "cuda", "openmp", "sycl" or "none"
	Version int    // of the container
	Data    []byte // the image: bitcode, for RDC
	Raw     []byte // the whole offload binary, fit for -fembed-offload-object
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

// WithData returns the offload binary that the packager would have written for another image of the same kind.
func (o Offload) WithData(data []byte) ([]byte, error) {
	const alignment = 8
	entry := int(u64(o.Raw, 16))
	start := int(u64(o.Raw[entry:], 24))
	if start < entry+offloadEntrySize || len(o.Raw)-start-len(o.Data) >= alignment {
		return nil, corrupt("an offload binary does not end with its image")
	}
	raw := slices.Concat(o.Raw[:start], data, make([]byte, -(start+len(data))&(alignment-1)))
	binary.LittleEndian.PutUint64(raw[8:], uint64(len(raw)))
	binary.LittleEndian.PutUint64(raw[entry+32:], uint64(len(data)))
	return raw, nil
}

func parseOffloads(data []byte) ([]Offload, error) {
	var images []Offload
	for data = skipPadding(data); len(data) > 0; {
		image, err := parseOffload(data)
		if err != nil {
			return nil, err
		}
		images = append(images, image)
		data = skipPadding(data[len(image.Raw):])
	}
	return images, nil
}

func parseOffload(data []byte) (Offload, error) {
	if !IsOffload(data) || len(data) < offloadHeaderSize {
		return Offload{}, corrupt("offload binary header")
	}
	version := u32(data, 4)
	if version != 1 {
		return Offload{}, fmt.Errorf("offload binary of version %d; version 1 is known", version)
	}
	raw, _ := span(data, 0, u64(data, 8))
	entry, ok := span(raw, u64(data, 16), offloadEntrySize)
	if !ok {
		return Offload{}, corrupt("an offload binary runs past the end")
	}
	count := min(u64(entry, 16), uint64(len(raw)))
	table, tableFits := span(raw, u64(entry, 8), count*offloadStringSize)
	code, codeFits := span(raw, u64(entry, 24), u64(entry, 32))
	if !tableFits || !codeFits {
		return Offload{}, corrupt("an offload binary's image runs past the end")
	}
	var triple, arch []byte
	for ; len(table) > 0; table = table[offloadStringSize:] {
		switch value := cString(raw, u64(table, 8)); string(cString(raw, u64(table, 0))) {
		case "triple":
			triple = value
		case "arch":
			arch = value
		}
	}
	return Offload{
		Triple: string(triple), Arch: string(arch), Kind: offloadKind(u16(entry, 2)),
		Version: int(version), Data: code, Raw: raw,
	}, nil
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
