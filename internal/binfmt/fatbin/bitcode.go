package fatbin

import "github.com/hipbuild/hipbuild/internal/binfmt/bitstream"

const bitcodeMagic = "BC\xc0\xde"

// From llvm/Bitcode/LLVMBitCodes.h and llvm/IR/CallingConv.h.
const (
	moduleBlock      = 8
	constantsBlock   = 11
	stringTableBlock = 23

	tripleRecord   = 2 // in a module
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
	forAMD   bool

	constantAbbreviations []bitstream.Abbreviation
	kernelNames           [][2]uint64 // offset and size in the string table
}

// IsBitcode reports whether data starts LLVM bitcode.
func IsBitcode(data []byte) bool { return hasMagic(data, bitcodeMagic) }

func parseBitcode(data []byte) (*bitcodeModule, error) {
	m := &bitcodeModule{}
	complete := false // the string table comes last
	sound := bitstream.Walk(data, func(b *bitstream.Block) bool {
		switch b.ID {
		case moduleBlock:
			return b.Walk(m.readRecord, m.readInner)
		case stringTableBlock:
			complete = true
			return b.Walk(m.nameKernels, bitstream.Skip)
		}
		return true
	})
	if !sound || !complete {
		return nil, corrupt("LLVM bitcode")
	}
	return m, nil
}

// IsAMDBitcode reports whether data is LLVM bitcode whose target is an AMD GPU.
func IsAMDBitcode(data []byte) bool {
	if !IsBitcode(data) {
		return false
	}
	module, err := parseBitcode(data)
	return err == nil && module.forAMD
}

func (m *bitcodeModule) readRecord(r bitstream.Record) {
	if r.Code == tripleRecord {
		m.forAMD = len(r.Values) >= 4 && [4]uint64(r.Values) == [4]uint64{'a', 'm', 'd', 'g'} // amdgcn or amdgpu
	}
	m.noteFunction(r)
}

// noteFunction reads [name offset, name size, type, calling convention, is a declaration, ...].
func (m *bitcodeModule) noteFunction(r bitstream.Record) {
	if r.Code != functionRecord || len(r.Values) < 5 || r.Values[4] != 0 {
		return
	}
	if convention := r.Values[3]; convention == amdgpuKernel || convention == ptxKernel || convention == spirKernel {
		m.kernelNames = append(m.kernelNames, [2]uint64{r.Values[0], r.Values[1]})
	}
}

func (m *bitcodeModule) nameKernels(r bitstream.Record) {
	total := 0
	for _, place := range m.kernelNames {
		name, ok := span(r.Bytes, place[0], place[1])
		if total += len(name); ok && total <= len(r.Bytes) {
			m.kernels = append(m.kernels, Kernel{Name: string(name)})
		}
	}
	m.kernelNames = nil
}

func (m *bitcodeModule) readInner(b *bitstream.Block) bool {
	switch b.ID {
	case bitstream.BlockInfo:
		shared, sound := b.SharedAbbreviations()
		m.constantAbbreviations = shared[constantsBlock]
		return sound
	case constantsBlock:
		b.Abbreviations = m.constantAbbreviations
		return b.Walk(func(r bitstream.Record) {
			if r.Code == stringRecord && (IsOffload(r.Bytes) || IsBundle(r.Bytes)) {
				m.embedded = append(m.embedded, r.Bytes)
			}
		}, bitstream.Skip)
	}
	return true
}
