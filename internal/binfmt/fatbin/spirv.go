package fatbin

import (
	"fmt"
	"strings"
)

// From the SPIR-V specification, 2.3 and 3.
const (
	spirvMagic      = "\x03\x02\x23\x07"
	spirvHeaderSize = 20

	opName                  = 5
	opString                = 7
	opEntryPoint            = 15
	opConstant              = 43
	opConstantComposite     = 44
	opSpecConstantComposite = 51
	opVariable              = 59
)

// IsSPIRV reports whether data starts a SPIR-V module.
func IsSPIRV(data []byte) bool { return hasMagic(data, spirvMagic) }

// eachInstruction visits a module's instructions with the words after the first.
func eachInstruction(code []byte, visit func(opcode uint64, operands []byte)) error {
	if len(code) < spirvHeaderSize {
		return corrupt("SPIR-V header")
	}
	for rest := code[spirvHeaderSize:]; len(rest) >= 4; {
		instruction, ok := span(rest, 0, 4*u16(rest, 2))
		if !ok || len(instruction) == 0 {
			return corrupt("a SPIR-V instruction runs past the end")
		}
		visit(u16(instruction, 0), instruction[4:])
		rest = rest[len(instruction):]
	}
	return nil
}

func readSPIRV(code []byte) (image Image, err error) {
	err = eachInstruction(code, func(opcode uint64, operands []byte) {
		if opcode == opEntryPoint {
			image.Kernels = append(image.Kernels, Kernel{Name: string(cString(operands, 8))})
		}
	})
	if err == nil {
		image.Format, image.Version = SPIRV, fmt.Sprintf("%d.%d", code[6], code[5])
	}
	return image, err
}

// SPIRVCommandLine returns the cc1 arguments that clang recorded in a module as
// the array llvm.cmdline, or none. A module linked from several has the first one's.
func SPIRVCommandLine(code []byte) ([]string, error) {
	var variable, initializer uint64
	characters, arrays := map[uint64]byte{}, map[uint64][]byte{}
	err := eachInstruction(code, func(opcode uint64, operands []byte) {
		switch {
		case len(operands) < 12:
		case opcode == opName && string(cString(operands, 4)) == "llvm.cmdline":
			variable = u32(operands, 0)
		case opcode == opConstant:
			characters[u32(operands, 4)] = operands[8]
		case opcode == opConstantComposite, opcode == opSpecConstantComposite:
			arrays[u32(operands, 4)] = operands[8:]
		case opcode == opVariable && u32(operands, 4) == variable && len(operands) >= 16:
			initializer = u32(operands, 12)
		}
	})
	var text []byte
	for ids := arrays[initializer]; len(ids) > 0; ids = ids[4:] {
		text = append(text, characters[u32(ids, 0)]) // an OpConstantNull is not in the map
	}
	return strings.FieldsFunc(string(text), func(c rune) bool { return c == 0 }), err
}

// SPIRVStrings returns the text of each OpString, as slices of code.
func SPIRVStrings(code []byte) (texts [][]byte, err error) {
	err = eachInstruction(code, func(opcode uint64, operands []byte) {
		if opcode == opString {
			texts = append(texts, cString(operands, 4))
		}
	})
	return texts, err
}
