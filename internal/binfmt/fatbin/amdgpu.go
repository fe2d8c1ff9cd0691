package fatbin

import (
	"bytes"
	"debug/elf"
	"strconv"
	"strings"

	"github.com/tinylib/msgp/msgp"
)

// From llvm/docs/AMDGPUUsage.rst.
const (
	metadataNote   = 32 // NT_AMDGPU_METADATA
	v2KernelSymbol = elf.SymType(10)
	firstVersion   = 2 // the code object version that EI_ABIVERSION 0 stands for
)

// amdMetadata is what a code object's notes say.
type amdMetadata struct {
	target    string
	resources map[string]*Resources // by kernel descriptor
}

func readCodeObject(f *elfFile) (Image, error) {
	metadata := amdMetadata{resources: map[string]*Resources{}}
	for _, s := range f.sections {
		if s.kind == elf.SHT_NOTE {
			if err := metadata.readNotes(s.data); err != nil {
				return Image{}, err
			}
		}
	}
	image := Image{Format: CodeObject, Version: strconv.Itoa(firstVersion + int(f.data[elf.EI_ABIVERSION]))}
	if image.Target = (Entry{ID: metadata.target}).Target(); image.Target == "" {
		image.Target = oldProcessor(f.flags)
	}
	sizes := map[string]int{}
	for s := range f.symbols() {
		if s.kind == elf.STT_FUNC {
			sizes[string(s.name)] = int(min(s.size, uint64(len(f.data))))
		}
	}
	for s := range f.symbols() {
		name, isDescriptor := bytes.CutSuffix(s.name, []byte(".kd"))
		if s.defined && (isDescriptor && s.kind == elf.STT_OBJECT || s.kind == v2KernelSymbol) {
			image.Kernels = append(image.Kernels, Kernel{Name: string(name), Size: sizes[string(name)], Resources: metadata.resources[string(s.name)]})
		}
	}
	return image, nil
}

// oldProcessor decodes EF_AMDGPU_MACH, for code objects before version 4,
// whose metadata names no target.
func oldProcessor(flags uint64) string {
	return map[uint64]string{
		0x28: "gfx801", 0x29: "gfx802", 0x2a: "gfx803", 0x2b: "gfx810", 0x2c: "gfx900", 0x2d: "gfx902",
		0x2e: "gfx904", 0x2f: "gfx906", 0x30: "gfx908", 0x31: "gfx909", 0x32: "gfx90c", 0x33: "gfx1010",
		0x34: "gfx1011", 0x35: "gfx1012", 0x36: "gfx1030", 0x37: "gfx1031", 0x38: "gfx1032", 0x39: "gfx1033",
		0x3f: "gfx90a",
	}[flags&0xff]
}

// readNotes reads every metadata note: a link in partitions leaves one for each.
func (m *amdMetadata) readNotes(notes []byte) error {
	const headerSize = 12
	padded := func(n uint64) uint64 { return (n + 3) &^ 3 }
	for len(notes) >= headerSize {
		start, size := headerSize+padded(u32(notes, 0)), u32(notes, 4)
		content, ok := span(notes, start, size)
		if !ok {
			return corrupt("an ELF note runs past its section")
		}
		if u32(notes, 8) == metadataNote && hasMagic(notes[headerSize:], "AMDGPU\x00") {
			if _, err := eachField(content, m.readField); err != nil {
				return corrupt("kernel metadata: %v", err)
			}
		}
		notes = notes[min(start+padded(size), uint64(len(notes))):]
	}
	return nil
}

func (m *amdMetadata) readField(key, value []byte) (err error) {
	switch string(key) {
	case "amdhsa.target":
		m.target, _, err = msgp.ReadStringBytes(value)
	case "amdhsa.kernels":
		var count uint32
		for count, value, err = msgp.ReadArrayHeaderBytes(value); count > 0 && err == nil; count-- {
			value, err = m.readKernel(value)
		}
	}
	return err
}

func (m *amdMetadata) readKernel(data []byte) (rest []byte, err error) {
	r := &Resources{}
	return eachField(data, func(key, value []byte) (err error) {
		if string(key) == ".symbol" {
			var descriptor string
			descriptor, _, err = msgp.ReadStringBytes(value)
			m.resources[descriptor] = r
		} else if field := r.field(string(key)); field != nil {
			*field, _, err = msgp.ReadUint64Bytes(value)
		}
		return err
	})
}

func (r *Resources) field(key string) *uint64 {
	switch strings.TrimPrefix(key, ".") {
	case "vgpr_count":
		return &r.VGPRs
	case "agpr_count":
		return &r.AGPRs
	case "sgpr_count":
		return &r.SGPRs
	case "group_segment_fixed_size":
		return &r.LDSBytes
	case "private_segment_fixed_size":
		return &r.ScratchBytes
	case "vgpr_spill_count":
		return &r.VGPRSpills
	case "sgpr_spill_count":
		return &r.SGPRSpills
	case "wavefront_size":
		return &r.WaveSize
	}
	return nil
}

// eachField visits the MessagePack map at the start of data, and returns what follows it.
func eachField(data []byte, visit func(key, value []byte) error) ([]byte, error) {
	count, data, err := msgp.ReadMapHeaderBytes(data)
	for ; count > 0 && err == nil; count-- {
		var key []byte
		if key, data, err = msgp.ReadMapKeyZC(data); err != nil {
			break
		}
		if err = visit(key, data); err == nil {
			data, err = msgp.Skip(data)
		}
	}
	return data, err
}
