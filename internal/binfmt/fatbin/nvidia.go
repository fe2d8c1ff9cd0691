package fatbin

import (
	"bytes"
	"debug/elf"
	"fmt"
	"slices"
	"strconv"

	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// NVIDIA documents only the wrapper, in fatbinary_section.h. The rest is as
// CUDA 12 and 13 write it, and the tests compare it with cuobjdump.
const (
	fatbinMagic      = "\x50\xed\x55\xba"
	fatbinHeaderSize = 16
	imageHeaderSize  = 64

	wrapperSection     = ".nvFatBinSegment"
	linkedWrapperMagic = "\xb1\x43\x62\x46\x02\x00\x00\x00" // FATBINC_MAGIC, FATBINC_LINK_VERSION
)

// Kinds of image.
const (
	ptxImage   = 1
	cubinImage = 2
	ltoImage   = 8
)

// Flags of an image.
const (
	zlibFlag         = 1 << 12
	lz4Flag          = 1 << 13
	zstdFlag         = 1 << 15
	archSpecificFlag = 1 << 20 // sm_90a
	familyFlag       = 1 << 21 // sm_100f
)

// addFatbins reads a run of fat binaries, and lets mark see each with its offset.
func (file *File) addFatbins(data []byte, mark func(m *Module, offset int)) error {
	for rest := skipPadding(data); len(rest) > 0; {
		if !hasMagic(rest, fatbinMagic) || len(rest) < fatbinHeaderSize || u16(rest, 6) < fatbinHeaderSize {
			return corrupt("fat binary header")
		}
		images, ok := span(rest, u16(rest, 6), u64(rest, 8))
		if !ok {
			return corrupt("a fat binary runs past the end")
		}
		module := Module{
			Vendor: nvidia, Container: NVIDIAFatbin, Version: int(u16(rest, 4)),
			Size: int(u16(rest, 6)) + len(images), Images: []Image{},
		}
		for len(images) > 0 {
			var err error
			if images, err = module.addFatbinImage(images); err != nil {
				return err
			}
			file.settle(&module.Images[len(module.Images)-1])
		}
		mark(&module, len(data)-len(rest))
		file.Modules = append(file.Modules, module)
		rest = skipPadding(rest[module.Size:])
	}
	return nil
}

// addFatbinImage reads the image at the start of data, and returns what follows it.
func (m *Module) addFatbinImage(data []byte) ([]byte, error) {
	if len(data) < imageHeaderSize || u32(data, 4) < imageHeaderSize {
		return nil, corrupt("image header in a fat binary")
	}
	code, ok := span(data, u32(data, 4), u64(data, 8))
	if !ok {
		return nil, corrupt("an image runs past the end of its fat binary")
	}
	rest := data[int(u32(data, 4))+len(code):]
	kind, flags, obfuscated := u16(data, 0), u64(data, 40), u64(data, 48) != 0
	image := Image{
		Version: fmt.Sprintf("%d.%d", u16(data, 26), u16(data, 24)),
		Size:    len(code), Compression: compressionOf(flags), Opaque: obfuscated, Kernels: []Kernel{},
	}
	switch arch := archOf(u32(data, 28), flags); kind {
	case cubinImage:
		image.Target, image.Format = "sm_"+arch, Cubin
	case ptxImage:
		image.Target, image.Format = "compute_"+arch, PTX
	case ltoImage:
		image.Target, image.Format, image.Opaque = "lto_"+arch, LTOIR, true
	default:
		image.Target, image.Format, image.Opaque = arch, Unknown, true
	}
	if !image.Opaque {
		if err := image.readFatbinCode(code, u32(data, 16), u64(data, 56)); err != nil {
			return nil, fmt.Errorf("code for %s: %w", image.Target, err)
		}
	}
	m.Images = append(m.Images, image)
	return rest, nil
}

func (image *Image) readFatbinCode(code []byte, packedSize, size uint64) (err error) {
	if image.Compression != "" {
		packed, _ := span(code, 0, packedSize)
		if code, _, err = decompress(image.Compression, packed, size); err != nil {
			return err
		}
	}
	content := Image{}
	if image.Format == PTX {
		content = readPTX(code)
	} else if content, err = readMachineCode(code); err != nil {
		return err
	}
	image.Size, image.Kernels, image.HasVariables = len(code), sorted(content.Kernels), content.HasVariables
	return nil
}

func compressionOf(flags uint64) string {
	switch {
	case flags&zstdFlag != 0:
		return "zstd"
	case flags&lz4Flag != 0:
		return "lz4"
	case flags&zlibFlag != 0:
		return "zlib"
	}
	return ""
}

func archOf(capability, flags uint64) string {
	arch := strconv.FormatUint(capability, 10)
	switch {
	case flags&archSpecificFlag != 0:
		return arch + "a"
	case flags&familyFlag != 0:
		return arch + "f"
	}
	return arch
}

// deviceLinkedTest returns a test of whether the fat binary at an offset in s
// came out of a device link, which its wrapper says.
func (f *elfFile) deviceLinkedTest(s *section) func(offset int) bool {
	var offsets []uint64
	for wrappers := range f.named(wrapperSection) {
		if f.kind == elf.ET_REL { // the device link's own object has one fat binary
			linked := hasMagic(wrappers.data, linkedWrapperMagic)
			return func(offset int) bool { return linked && offset == 0 }
		}
		words := f.words(wrappers)
		for i := 0; i+1 < len(words); i++ {
			if hasMagic(wrappers.data[8*i:], linkedWrapperMagic) {
				offsets = append(offsets, words[i+1]-s.address)
			}
		}
	}
	return func(offset int) bool { return slices.Contains(offsets, uint64(offset)) }
}

var ptxasArch = lazyregexp.New(`-arch (sm_\d+[af]?)`)

func readCubin(f *elfFile) Image {
	const (
		entryMark      = 0x10            // STO_CUDA_ENTRY
		relocatableVar = elf.SymType(13) // STT_CUDA_OBJECT
		globalMark     = 0x20            // STO_CUDA_GLOBAL
		constantMark   = 0x80            // STO_CUDA_CONSTANT
		oldABI         = 0x33            // keeps the arch in the lowest byte of e_flags
		oldSpecific    = 0x800           // and there marks sm_90a so
	)
	image := Image{Format: Cubin, Target: "sm_" + archOf(f.flags>>8&0xff, 0)}
	if f.data[elf.EI_OSABI] == oldABI {
		if image.Target = "sm_" + archOf(f.flags&0xff, 0); f.flags&oldSpecific != 0 {
			image.Target += "a"
		}
	}
	for s := range f.named(".note.nv.tkinfo") { // the assembler's command line has the suffix
		if match := ptxasArch.FindSubmatch(s.data); match != nil {
			image.Target = string(match[1])
		}
	}
	for s := range f.symbols() {
		switch {
		case !s.defined || hasMagic(s.name, ".nv") || hasMagic(s.name, "__nv_reserved") || string(s.name) == "_param":
		case s.kind == elf.STT_FUNC && s.other&entryMark != 0:
			image.Kernels = append(image.Kernels, Kernel{Name: string(s.name), Size: int(min(s.size, uint64(len(f.data))))})
		case s.kind == elf.STT_OBJECT, s.kind == relocatableVar && s.other&(globalMark|constantMark) != 0:
			image.HasVariables = image.HasVariables || !bytes.Contains(s.name, []byte("_INTERNAL_"))
		}
	}
	return image
}

var ptxHeader = lazyregexp.New(`^(?:\s|//.*\n)*\.version\s+(\d+\.\d+)\s+\.target\s+sm_(\w+)`)

func isPTX(data []byte) bool { return ptxHeader.Match(data[:min(len(data), 4096)]) }

func readPTX(text []byte) Image {
	image := Image{Format: PTX, Size: len(text)}
	if match := ptxHeader.FindSubmatch(text[:min(len(text), 4096)]); match != nil {
		image.Version, image.Target = string(match[1]), "compute_"+string(match[2])
	}
	for line := range bytes.Lines(text) {
		if line[0] != '.' { // instructions are indented or start with a letter
			continue
		}
		for _, linkage := range []string{".visible ", ".weak ", ".common "} {
			line = bytes.TrimPrefix(line, []byte(linkage))
		}
		if rest, isKernel := bytes.CutPrefix(line, []byte(".entry ")); isKernel {
			name, _, _ := bytes.Cut(rest, []byte("("))
			image.Kernels = append(image.Kernels, Kernel{Name: string(bytes.TrimSpace(name))})
		} else if hasMagic(line, ".global ") || hasMagic(line, ".const ") {
			image.HasVariables = image.HasVariables || !bytes.Contains(line, []byte("_INTERNAL_"))
		}
	}
	// A kernel that is launched from the device is declared before it is defined.
	image.Kernels = slices.Compact(sorted(image.Kernels))
	return image
}
