package fatbin

import (
	"bytes"
	"crypto/md5"
	"fmt"
	"strings"
)

// The layouts are those of clang's ClangOffloadBundler documentation.
const (
	bundleMagic           = "__CLANG_OFFLOAD_BUNDLE__"
	compressedBundleMagic = "CCOB"

	entryHeaderSize = 24
	bundleHashSize  = 8
)

// Bundle is one clang offload bundle.
type Bundle struct {
	Entries     []Entry
	Offset      int    // in its run of bundles
	Size        int    // bytes in the file
	Compression string // "", "zlib" or "zstd"
	Version     int    // of the compressed format; 0 if plain
}

// Entry is one target's part of a bundle.
type Entry struct {
	ID   string // such as "hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-"
	Data []byte
}

// Kind is "host", "hip", "hipv4" or "openmp".
func (e Entry) Kind() string {
	kind, _, _ := strings.Cut(e.ID, "-")
	return kind
}

// Target is the target ID, such as "gfx90a:xnack-", and empty for the host.
func (e Entry) Target() string {
	if e.Kind() == "host" {
		return ""
	}
	// The triple has three parts or four, and a target ID holds dashes too.
	if at := strings.Index(e.ID, "-gfx"); at >= 0 {
		return e.ID[at+1:]
	}
	return e.ID[strings.LastIndexByte(e.ID, '-')+1:]
}

// IsBundle reports whether data starts an offload bundle, compressed or not.
func IsBundle(data []byte) bool {
	return hasMagic(data, bundleMagic) || hasMagic(data, compressedBundleMagic)
}

// ParseBundles reads a bundle file, or the run of bundles in a .hip_fatbin section.
func ParseBundles(data []byte) ([]Bundle, error) {
	var bundles []Bundle
	err := walkBundles(data, func(b Bundle) error {
		bundles = append(bundles, b)
		return nil
	})
	return bundles, err
}

// walkBundles steps by sizes, since the magic also occurs inside compressed
// data, and holds one expanded bundle at a time.
func walkBundles(data []byte, visit func(Bundle) error) error {
	total := len(data)
	for data = skipPadding(data); len(data) > 0; {
		parse := parsePlainBundle
		if hasMagic(data, compressedBundleMagic) {
			parse = parseCompressedBundle
		}
		bundle, err := parse(data)
		if err != nil {
			return err
		}
		bundle.Offset = total - len(data)
		if err := visit(bundle); err != nil {
			return err
		}
		data = skipPadding(data[bundle.Size:])
	}
	return nil
}

func parsePlainBundle(data []byte) (Bundle, error) {
	const countSize = 8
	at := uint64(len(bundleMagic) + countSize)
	if !hasMagic(data, bundleMagic) || uint64(len(data)) < at {
		return Bundle{}, corrupt("offload bundle header")
	}
	var bundle Bundle
	var end, total uint64
	for range u64(data, len(bundleMagic)) {
		header, ok := span(data, at, entryHeaderSize)
		if !ok {
			return Bundle{}, corrupt("an offload bundle's entry table runs past the end")
		}
		offset, size := u64(header, 0), u64(header, 8)
		id, idFits := span(data, at+entryHeaderSize, u64(header, 16))
		code, codeFits := span(data, offset, size)
		// The total keeps overlapping entries from multiplying the work.
		if total += size; !idFits || !codeFits || total > uint64(len(data)) {
			return Bundle{}, corrupt("offload bundle entry %d runs past the end", len(bundle.Entries)+1)
		}
		at += entryHeaderSize + uint64(len(id))
		end = max(end, offset+size)
		bundle.Entries = append(bundle.Entries, Entry{ID: string(id), Data: code})
	}
	bundle.Size = int(max(at, end))
	return bundle, nil
}

func parseCompressedBundle(data []byte) (Bundle, error) {
	if len(data) < 32 { // the longest header; the shorter ones have data after them
		return Bundle{}, corrupt("compressed offload bundle header")
	}
	version, total := u16(data, 4), uint64(len(data))
	var size, headerSize uint64
	switch version {
	case 1:
		size, headerSize = u32(data, 8), 20
	case 2:
		total, size, headerSize = u32(data, 8), u32(data, 12), 24
	case 3:
		total, size, headerSize = u64(data, 8), u64(data, 16), 32
	default:
		return Bundle{}, fmt.Errorf("compressed offload bundle of version %d; versions 1 to 3 are known", version)
	}
	method, known := map[uint64]string{0: "zlib", 1: "zstd"}[u16(data, 6)]
	packed, fits := span(data, headerSize, total-headerSize)
	if !known || !fits {
		return Bundle{}, corrupt("compressed offload bundle of %d bytes, by method %d", total, u16(data, 6))
	}
	plain, used, err := decompress(method, packed, size)
	if err != nil {
		return Bundle{}, err
	}
	if sum := md5.Sum(plain); !bytes.Equal(sum[:bundleHashSize], data[headerSize-bundleHashSize:headerSize]) {
		return Bundle{}, corrupt("a compressed offload bundle does not match its hash")
	}
	if version == 1 {
		total = headerSize + uint64(used)
	}
	bundle, err := parsePlainBundle(plain)
	bundle.Size, bundle.Compression, bundle.Version = int(total), method, int(version)
	return bundle, err
}

// LegacyEntries returns the parts of an RDC object of clang's old offload
// driver, and none for any other file. The host's entry is a one-byte stand-in
// where the object is ELF, and the host's bitcode where it is a plain bundle.
func LegacyEntries(object []byte) ([]Entry, error) {
	if IsBundle(object) {
		bundles, err := ParseBundles(object)
		if err != nil {
			return nil, err
		}
		return bundles[0].Entries, nil
	}
	if !IsELF(object) {
		return nil, nil
	}
	f, err := parseELF(object)
	if err != nil {
		return nil, err
	}
	return f.legacyEntries(), nil
}

func (f *elfFile) legacyEntries() []Entry {
	var entries []Entry
	for _, s := range f.sections {
		if hasMagic(s.name, bundleMagic) {
			entries = append(entries, Entry{ID: string(s.name[len(bundleMagic):]), Data: s.data})
		}
	}
	return entries
}
