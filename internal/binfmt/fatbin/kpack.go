package fatbin

import (
	"fmt"
	"slices"

	"github.com/tinylib/msgp/msgp"
)

// The format is that of shared/kpack in ROCm/rocm-systems: a header {magic,
// version, offset of the table of contents}, the code objects, and the table in MessagePack.
const (
	kpackMagic      = "KPAK"
	kpackHeaderSize = 16
)

// kpackArchive is an archive's table of contents.
type kpackArchive struct {
	archs       []string // the runtime asks for no others
	compression string
	entries     []kpackEntry
	blobs       [][]byte // by ordinal
}

type kpackEntry struct {
	key, target   string // the key is "library#module"
	ordinal, size uint64
}

func parseKpack(data []byte) (*kpackArchive, error) {
	if !hasMagic(data, kpackMagic) || len(data) < kpackHeaderSize || u64(data, 8) >= uint64(len(data)) {
		return nil, corrupt("kpack header")
	}
	if version := u32(data, 4); version != 1 {
		return nil, fmt.Errorf("kpack archive of version %d; version 1 is known", version)
	}
	a, scheme := &kpackArchive{}, "none"
	var framesOffset, framesSize uint64
	_, err := eachField(data[u64(data, 8):], func(key, value []byte) (err error) {
		switch string(key) {
		case "compression_scheme":
			scheme, _, err = msgp.ReadStringBytes(value)
		case "gfx_arches":
			a.archs, err = readStrings(value)
		case "zstd_offset":
			framesOffset, _, err = msgp.ReadUint64Bytes(value)
		case "zstd_size":
			framesSize, _, err = msgp.ReadUint64Bytes(value)
		case "blobs":
			err = eachItem(value, func(item []byte) error {
				var offset, size uint64
				err := readNumbers(item, map[string]*uint64{"offset": &offset, "size": &size})
				blob, _ := span(data, offset, size)
				a.blobs = append(a.blobs, blob)
				return err
			})
		case "toc":
			_, err = eachField(value, a.readEntries)
		}
		return err
	})
	if err != nil {
		return nil, corrupt("a kpack archive's table of contents")
	}
	switch scheme {
	case "none":
		return a, nil
	case "zstd-per-kernel":
		frames, _ := span(data, framesOffset, framesSize)
		a.compression = "zstd"
		return a, a.splitFrames(frames)
	}
	return nil, fmt.Errorf("kpack archive compressed by %q; none and zstd-per-kernel are known", scheme)
}

func (a *kpackArchive) readEntries(key, byTarget []byte) error {
	_, err := eachField(byTarget, func(target, fields []byte) error {
		entry := kpackEntry{key: string(key), target: string(target)}
		err := readNumbers(fields, map[string]*uint64{"ordinal": &entry.ordinal, "original_size": &entry.size})
		a.entries = append(a.entries, entry)
		return err
	})
	return err
}

// splitFrames reads a count, and then each frame after its size.
func (a *kpackArchive) splitFrames(data []byte) error {
	if len(data) < 4 {
		return corrupt("a kpack archive's code runs past the end")
	}
	a.blobs = nil
	for count, rest := u32(data, 0), data[4:]; count > 0; count-- {
		if len(rest) < 4 || u32(rest, 0) > uint64(len(rest)-4) {
			return corrupt("a kpack archive's code runs past the end")
		}
		end := 4 + u32(rest, 0)
		a.blobs, rest = append(a.blobs, rest[4:end]), rest[end:]
	}
	return nil
}

// addKpackImage adds an entry's code to m, if the runtime can reach it.
func (file *File) addKpackImage(m *Module, a *kpackArchive, entry kpackEntry) (err error) {
	if !slices.Contains(a.archs, entry.target) {
		return nil
	}
	if entry.ordinal >= uint64(len(a.blobs)) || a.blobs[entry.ordinal] == nil {
		return corrupt("the kpack archive lacks the code of %s", entry.key)
	}
	code := a.blobs[entry.ordinal]
	m.Size += len(code)
	if a.compression != "" {
		if code, _, err = decompress(a.compression, code, entry.size); err != nil {
			return err
		}
	}
	if err = file.addImage(m, entry.target, code); err == nil {
		m.Images[len(m.Images)-1].Compression = a.compression
	}
	return err
}

// addKpack reads an archive by itself, as a module for each key.
func (file *File) addKpack(data []byte) error {
	a, err := parseKpack(data)
	for i := 0; err == nil && i < len(a.entries); i++ {
		if key := a.entries[i].key; i == 0 || key != a.entries[i-1].key {
			file.Modules = append(file.Modules, Module{Member: key, Vendor: amd, Container: Kpack, Images: []Image{}})
		}
		err = file.addKpackImage(&file.Modules[len(file.Modules)-1], a, a.entries[i])
	}
	return err
}

func eachItem(array []byte, visit func(item []byte) error) error {
	count, rest, err := msgp.ReadArrayHeaderBytes(array)
	for ; count > 0 && err == nil; count-- {
		if err = visit(rest); err == nil {
			rest, err = msgp.Skip(rest)
		}
	}
	return err
}

func readStrings(array []byte) (texts []string, err error) {
	err = eachItem(array, func(item []byte) error {
		text, _, err := msgp.ReadStringBytes(item)
		texts = append(texts, text)
		return err
	})
	return texts, err
}

func readNumbers(fields []byte, into map[string]*uint64) error {
	_, err := eachField(fields, func(key, value []byte) (err error) {
		if number := into[string(key)]; number != nil {
			*number, _, err = msgp.ReadUint64Bytes(value)
		}
		return err
	})
	return err
}
