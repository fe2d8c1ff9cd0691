package fatbin

import "slices"

const bitcodeMagic = "BC\xc0\xde"

// From llvm/Bitcode/LLVMBitCodes.h and llvm/IR/CallingConv.h.
const (
	blockInfoBlock   = 0
	moduleBlock      = 8
	constantsBlock   = 11
	stringTableBlock = 23

	setBlockRecord = 1 // in the block info
	functionRecord = 8 // in a module
	stringRecord   = 8 // among the constants

	ptxKernel    = 71
	spirKernel   = 76
	amdgpuKernel = 91
)

// bitcodeModule is the little that is needed of LLVM bitcode.
type bitcodeModule struct {
	embedded [][]byte // global constants that hold device code
	kernels  []Kernel

	constantAbbreviations [][]operand
	kernelNames           [][2]uint64 // offset and size in the string table
}

// IsBitcode reports whether data starts LLVM bitcode.
func IsBitcode(data []byte) bool { return hasMagic(data, bitcodeMagic) }

func parseBitcode(data []byte) (*bitcodeModule, error) {
	const topLevelWidth, smallestBlockBits = 2, 96
	m := &bitcodeModule{}
	stream := &bitstream{data: data, position: 8 * uint64(len(bitcodeMagic))}
	complete := false // the string table comes last
	for stream.remaining() >= smallestBlockBits && stream.fixed(topLevelWidth) == enterBlock {
		switch b := stream.enter(); b.id {
		case moduleBlock:
			stream.require(b.walk(m.noteFunction, m.readInner))
		case stringTableBlock:
			complete = stream.require(b.walk(m.nameKernels, skipBlock))
		}
	}
	if stream.failed || !complete {
		return nil, corrupt("LLVM bitcode")
	}
	return m, nil
}

func skipBlock(*block) bool { return true }

// noteFunction reads [name offset, name size, type, calling convention, is a declaration, ...].
func (m *bitcodeModule) noteFunction(r record) {
	if r.code != functionRecord || len(r.values) < 5 || r.values[4] != 0 {
		return
	}
	if convention := r.values[3]; convention == amdgpuKernel || convention == ptxKernel || convention == spirKernel {
		m.kernelNames = append(m.kernelNames, [2]uint64{r.values[0], r.values[1]})
	}
}

func (m *bitcodeModule) nameKernels(r record) {
	total := 0
	for _, place := range m.kernelNames {
		name, ok := span(r.bytes, place[0], place[1])
		if total += len(name); ok && total <= len(r.bytes) {
			m.kernels = append(m.kernels, Kernel{Name: string(name)})
		}
	}
	m.kernelNames = nil
}

func (m *bitcodeModule) readInner(b *block) bool {
	switch b.id {
	case blockInfoBlock:
		// What is defined here belongs to the block last named.
		var owner uint64
		collect := func() {
			if owner == constantsBlock {
				m.constantAbbreviations = append(m.constantAbbreviations, b.abbreviations...)
			}
			b.abbreviations = nil
		}
		defer collect()
		return b.walk(func(r record) {
			if r.code == setBlockRecord && len(r.values) > 0 {
				collect()
				owner = r.values[0]
			}
		}, skipBlock)
	case constantsBlock:
		b.abbreviations = slices.Clip(m.constantAbbreviations)
		return b.walk(func(r record) {
			if r.code == stringRecord && (IsOffload(r.bytes) || IsBundle(r.bytes)) {
				m.embedded = append(m.embedded, r.bytes)
			}
		}, skipBlock)
	}
	return true
}
