package testenv

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Code maps an arch, then a kernel's or device function's symbol, to its instructions, one a line.
type Code map[string]map[string]string

// MachineCode returns the instruction encodings in a program, shared library,
// object, offload bundle or code object of either vendor, and fails the test if
// there are none. The vendors' tools read them, not hipbuild's own readers.
// SPIR-V and PTX are left out.
func MachineCode(t testing.TB, path string) Code {
	t.Helper()
	return readCode(t, path, func(i instruction) string { return i.encoding })
}

// Disassembly is like MachineCode, with the instructions as text.
func Disassembly(t testing.TB, path string) Code {
	t.Helper()
	return readCode(t, path, func(i instruction) string { return i.text })
}

type instruction struct{ text, encoding string }

type function struct {
	arch, name   string
	instructions []instruction
}

func readCode(t testing.TB, path string, show func(instruction) string) Code {
	t.Helper()
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	functions := amdFunctions(t, content)
	if bytes.Contains(content, []byte(".nv_fatbin")) || bytes.Contains(content, []byte(".nv.info")) || bytes.HasPrefix(content, []byte("\x50\xed\x55\xba")) {
		functions = append(functions, nvidiaFunctions(t, path)...)
	}
	require.NotEmpty(t, functions, "%s holds no machine code for a GPU", path)

	// What makes a private symbol unique depends on the folder and the command.
	unique := regexp.MustCompile(`(\.(?:static|intern|anon|llvm)\.)[0-9a-f]+|((?:_INTERNAL_|_GLOBAL__N__|__nv_static_)).*_(?:hip|cu|cpp)_[0-9a-f]{8}`)
	bodies := map[[2]string][]string{}
	for _, f := range functions {
		var lines []string
		for _, i := range f.instructions {
			if line := show(i); line != "" {
				lines = append(lines, line)
			}
		}
		key := [2]string{f.arch, unique.ReplaceAllString(f.name, "$1$2")}
		bodies[key] = append(bodies[key], strings.Join(lines, "\n"))
	}
	code := Code{}
	for key, copies := range bodies { // several sources may each hold a copy
		if code[key[0]] == nil {
			code[key[0]] = map[string]string{}
		}
		slices.Sort(copies)
		code[key[0]][key[1]] = strings.Join(slices.Compact(copies), "\n--\n")
	}
	return code
}

func amdFunctions(t testing.TB, content []byte) (functions []function) {
	t.Helper()
	objdump := LLVMTool(t, 22, "llvm-objdump")
	heading := regexp.MustCompile(`^[0-9a-f]+ <(.*)>:$`)
	line := regexp.MustCompile(`^\s+(.*?)\s*// [0-9A-F]+:((?: [0-9A-F]{2,8})+)`)
	for _, object := range amdCodeObjects(t, content) {
		notes := MustExec(t, exec.Command(LLVMTool(t, 22, "llvm-readelf"), "--notes", object)).Stdout
		target := regexp.MustCompile(`amdhsa\.target:\s+'?amdg[\w.]+-amd-amdhsa-\w*-([^\s']+)`).FindStringSubmatch(notes)
		require.NotNil(t, target, "%s names no target:\n%s", object, notes)
		for text := range strings.SplitSeq(MustExec(t, exec.Command(objdump, "-d", object)).Stdout, "\n") {
			if m := heading.FindStringSubmatch(text); m != nil {
				functions = append(functions, function{arch: target[1], name: m[1]})
			} else if m := line.FindStringSubmatch(text); m != nil {
				last := &functions[len(functions)-1]
				last.instructions = append(last.instructions, instruction{m[1], m[2][1:]})
			}
		}
	}
	// Padding up to the next function says only where the linker put that.
	for i := range functions {
		f := &functions[i]
		for n := len(f.instructions); n > 0 && slices.Contains([]string{"s_nop 0", "s_code_end"}, f.instructions[n-1].text); n-- {
			f.instructions = f.instructions[:n-1]
		}
	}
	return functions
}

// amdCodeObjects writes out the code objects in a file, and returns their paths.
func amdCodeObjects(t testing.TB, content []byte) []string {
	t.Helper()
	input := filepath.Join(t.TempDir(), "in")
	require.NoError(t, os.WriteFile(input, content, 0o666))
	file, err := elf.NewFile(bytes.NewReader(content))
	switch {
	case bytes.HasPrefix(content, []byte("__CLANG_OFFLOAD_BUNDLE__")) || bytes.HasPrefix(content, []byte("CCOB")):
		bundler := LLVMTool(t, 22, "clang-offload-bundler")
		for id := range strings.FieldsSeq(MustExec(t, exec.Command(bundler, "-type=o", "-list", "-input="+input)).Stdout) {
			if strings.Contains(id, "-amdgcn-") || strings.Contains(id, "-amdgpu") {
				MustExec(t, exec.Command(bundler, "-type=o", "-unbundle", "-input="+input, "-targets="+id, "-output="+input+"."+id))
			}
		}
	case err == nil && file.Machine == elf.EM_AMDGPU:
		return []string{input}
	case err == nil && file.Section(".hip_fatbin") != nil:
		section, err := file.Section(".hip_fatbin").Data()
		require.NoError(t, err)
		if bytes.HasPrefix(section, []byte("CCOB")) { // which llvm-objdump extracts as garbage
			return compressedCodeObjects(t, section)
		}
		extract := exec.Command(LLVMTool(t, 22, "llvm-objdump"), "--offloading", input)
		extract.Dir = filepath.Dir(input)
		MustExec(t, extract)
	}
	objects, err := filepath.Glob(input + ".*-amdg[cp][nu]*-amd-*")
	require.NoError(t, err)
	return objects
}

func compressedCodeObjects(t testing.TB, section []byte) (objects []string) {
	t.Helper()
	for len(section) > 0 {
		if binary.LittleEndian.Uint16(section[4:]) == 1 { // version 1 does not give its size
			return append(objects, amdCodeObjects(t, section)...)
		}
		size := binary.LittleEndian.Uint32(section[8:]) // the whole size in version 2, its low half in 3
		objects = append(objects, amdCodeObjects(t, section[:size])...)
		section = bytes.TrimLeft(section[size:], "\x00")
	}
	return objects
}

func nvidiaFunctions(t testing.TB, path string) (functions []function) {
	t.Helper()
	cuobjdump := CUDATool(t, 12, "cuobjdump")
	result := Exec(t, exec.Command(cuobjdump, "-sass", path))
	if result.Exit != 0 { // each release reads archs that the other does not
		result = MustExec(t, exec.Command(CUDATool(t, 13, "cuobjdump"), "-sass", path))
	}
	line := regexp.MustCompile(`^(?:/\*[0-9a-f]+\*/)?\s*(.*?)\s*/\* 0x([0-9a-f]+) \*/$`)
	var arch string
	for text := range strings.SplitSeq(result.Stdout, "\n") {
		text = strings.TrimSpace(text)
		if name, ok := strings.CutPrefix(text, "code for "); ok {
			arch = name
		} else if name, ok := strings.CutPrefix(text, "Function : "); ok {
			functions = append(functions, function{arch: arch, name: name})
		} else if m := line.FindStringSubmatch(text); m != nil {
			last := &functions[len(functions)-1]
			last.instructions = append(last.instructions, instruction{m[1], m[2]})
		}
	}
	return functions
}
