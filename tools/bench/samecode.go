package main

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
)

// filesWithDeviceCode lists the programs and shared libraries in a CMake tree that have any, relative to it.
func filesWithDeviceCode(tree string) (names []string) {
	check(fs.WalkDir(os.DirFS(tree), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == "CMakeFiles" {
			return fs.SkipDir
		}
		if err == nil && entry.Type().IsRegular() {
			if file, err := fatbin.Open(filepath.Join(tree, name)); err == nil && file.Linked() && len(file.Modules) > 0 {
				names = append(names, name)
			}
		}
		return err
	}))
	return names
}

type codeCounts struct {
	objects, kernels int
	unequal          []string
}

// compare takes the code objects of two builds of one file in pairs, in the order of the link.
func (c *codeCounts) compare(plain, ours string) {
	want, got := codeObjects(plain), codeObjects(ours)
	if len(want) != len(got) {
		c.unequal = append(c.unequal, fmt.Sprintf("%s has %d code objects, not %d", ours, len(got), len(want)))
		return
	}
	for i, object := range want {
		c.objects++
		symbols, _ := object.DynamicSymbols()
		for _, symbol := range symbols {
			if strings.HasSuffix(symbol.Name, ".kd") {
				c.kernels++
			}
		}
		if section := firstDifference(object, got[i]); section != "" {
			c.unequal = append(c.unequal, fmt.Sprintf("%s: code object %d differs in %s", ours, i, section))
		}
	}
}

func codeObjects(path string) (objects []*elf.File) {
	check(fatbin.EachBundle([]byte(read(path)), func(bundle fatbin.Bundle) error {
		for _, entry := range bundle.Entries {
			if entry.Target() != "" {
				object, err := elf.NewFile(bytes.NewReader(bytes.Clone(entry.Data)))
				if err != nil {
					return err
				}
				objects = append(objects, object)
			}
		}
		return nil
	}))
	return objects
}

// firstDifference names the first section of code, data or kernel metadata that differs, or is "".
//
// Symbol names are left out: one is a hash of the command line. Its length varies, which can move
// the sections; a word that holds the distance between two of them may then differ by just that much.
func firstDifference(a, b *elf.File) string {
	names := []string{".note", ".rodata", ".text", ".data", ".bss"}
	var moves []uint32
	for _, name := range names {
		if one, other := a.Section(name), b.Section(name); one != nil && other != nil && one.Size == other.Size {
			moves = append(moves, uint32(one.Addr-other.Addr))
		} else if one != nil || other != nil {
			return name
		}
	}
	distances := map[uint32]bool{}
	for _, from := range moves {
		for _, to := range moves {
			distances[to-from] = true
		}
	}
	for _, name := range names {
		if a.Section(name) == nil || a.Section(name).Type == elf.SHT_NOBITS {
			continue
		}
		one, other := words(a.Section(name)), words(b.Section(name))
		for i := range one {
			if !distances[one[i]-other[i]] {
				return name
			}
		}
	}
	return ""
}

func words(section *elf.Section) (all []uint32) {
	data, err := section.Data()
	check(err)
	for data = append(data, 0, 0, 0); len(data) >= 4; data = data[4:] {
		all = append(all, binary.LittleEndian.Uint32(data))
	}
	return all
}
