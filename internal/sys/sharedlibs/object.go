package sharedlibs

import (
	"bufio"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

var errNotELF = errors.New("not an ELF file")

// Bounds far above any real file's, so that a corrupt one costs little.
const (
	maxDynamicBytes = 1 << 16
	maxStringBytes  = 1 << 16
)

// object is what the loader reads of one file.
type object struct {
	path, origin           string
	loader                 *object // the file that needed this one
	class                  elf.Class
	machine                elf.Machine
	soname, rpath, runpath string
	needed                 []string
	noDefaults             bool // linked with -z nodefaultlib
}

func readObject(path string) (*object, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errNotELF
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var magic [len(elf.ELFMAG)]byte
	if _, err := file.ReadAt(magic[:], 0); err != nil || string(magic[:]) != elf.ELFMAG {
		return nil, errNotELF
	}
	f, err := elf.NewFile(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	o := &object{path: path, class: f.Class, machine: f.Machine}
	if err := o.readDynamic(f); err != nil {
		return nil, fmt.Errorf("%s: dynamic section: %w", path, err)
	}
	return o, nil
}

// readDynamic reads single strings, because elf.File.DynString loads the whole
// string table: megabytes in libLLVM.
func (o *object) readDynamic(f *elf.File) error {
	entries, err := dynamicEntries(f)
	if err != nil {
		return err
	}
	var table uint64
	for _, e := range entries {
		if elf.DynTag(e.Tag) == elf.DT_STRTAB {
			table = e.Val
		}
	}
	for _, e := range entries {
		var name string
		switch elf.DynTag(e.Tag) {
		case elf.DT_NEEDED:
			name, err = stringAt(f, table+e.Val)
			o.needed = append(o.needed, name)
		case elf.DT_SONAME:
			o.soname, err = stringAt(f, table+e.Val)
		case elf.DT_RPATH:
			o.rpath, err = stringAt(f, table+e.Val)
		case elf.DT_RUNPATH:
			o.runpath, err = stringAt(f, table+e.Val)
		case elf.DT_FLAGS_1:
			o.noDefaults = e.Val&uint64(elf.DF_1_NODEFLIB) != 0
		default:
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func dynamicEntries(f *elf.File) ([]elf.Dyn64, error) {
	word, size := f.ByteOrder.Uint64, 8
	if f.Class == elf.ELFCLASS32 {
		word, size = func(b []byte) uint64 { return uint64(f.ByteOrder.Uint32(b)) }, 4
	}
	var entries []elf.Dyn64
	for _, p := range f.Progs {
		if p.Type != elf.PT_DYNAMIC {
			continue
		}
		data := make([]byte, min(p.Filesz, maxDynamicBytes))
		if _, err := io.ReadFull(p.Open(), data); err != nil {
			return nil, err
		}
		for ; len(data) >= 2*size && word(data) != uint64(elf.DT_NULL); data = data[2*size:] {
			entries = append(entries, elf.Dyn64{Tag: int64(word(data)), Val: word(data[size:])})
		}
		break
	}
	return entries, nil
}

func stringAt(f *elf.File, address uint64) (string, error) {
	for _, p := range f.Progs {
		if p.Type == elf.PT_LOAD && address >= p.Vaddr && address-p.Vaddr < p.Filesz {
			section := io.NewSectionReader(p, int64(address-p.Vaddr), maxStringBytes)
			text, err := bufio.NewReaderSize(section, 256).ReadString(0)
			return strings.TrimSuffix(text, "\x00"), err
		}
	}
	return "", fmt.Errorf("address %#x is in no segment", address)
}

// split turns a search path into folders. An empty element is the current one.
func (o *object) split(list string) []string {
	if list == "" {
		return nil
	}
	var dirs []string
	for dir := range strings.SplitSeq(list, ":") {
		if dir == "" {
			dir = "."
		}
		dir = o.expand(dir)
		if !strings.Contains(dir, "$LIB") {
			dirs = append(dirs, dir)
			continue
		}
		for _, lib := range o.libDirs() {
			dirs = append(dirs, strings.ReplaceAll(dir, "$LIB", lib))
		}
	}
	return dirs
}

func (o *object) expand(text string) string {
	if !strings.Contains(text, "$") {
		return text
	}
	platform := o.platform()
	return strings.NewReplacer("${ORIGIN}", o.origin, "$ORIGIN", o.origin,
		"${PLATFORM}", platform, "$PLATFORM", platform, "${LIB}", "$LIB").Replace(text)
}

func (o *object) platform() string {
	return map[elf.Machine]string{
		elf.EM_X86_64: "x86_64", elf.EM_AARCH64: "aarch64", elf.EM_PPC64: "powerpc64le",
		elf.EM_RISCV: "riscv64", elf.EM_386: "i386",
	}[o.machine]
}

// libDirs lists what $LIB means on Debian, on Red Hat and elsewhere.
func (o *object) libDirs() []string {
	return []string{"lib/" + o.platform() + "-linux-gnu", "lib64", "lib"}
}

func (o *object) defaultDirs() []string {
	var dirs []string
	for _, lib := range o.libDirs() {
		dirs = append(dirs, "/"+lib, "/usr/"+lib)
	}
	return dirs
}
