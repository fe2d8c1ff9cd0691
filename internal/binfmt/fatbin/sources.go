package fatbin

import (
	"bytes"
	"debug/elf"
	"path/filepath"
	"slices"
	"strings"
)

// Source is the device code of one object.
type Source struct {
	// Name is the source's, without its folder, or else the object's.
	Name    string
	Modules []Module
}

// SourcesIn reads an object, or the members of an archive. It passes over what it cannot read.
func SourcesIn(path string) (sources []Source) {
	_ = WithMapped(path, func(data []byte) (err error) {
		members := []Member{{Name: path, Data: data}}
		if IsArchive(data) {
			members, err = ArchiveMembers(data, thinMembersOf(path))
		}
		for _, member := range members {
			if file, err := Read(member.Data, nil); err == nil && file.Modules != nil {
				sources = append(sources, Source{sourceName(member), file.Modules})
			}
		}
		return err
	})
	return sources
}

func sourceName(object Member) string {
	if f, err := parseELF(object.Data); err == nil {
		for s := range f.symbols() {
			if s.kind == elf.STT_FILE && len(s.name) > 0 && !bytes.Contains(s.name, []byte(".cudafe1.")) { // nvcc's is a temporary file
				return filepath.Base(string(s.name))
			}
		}
	}
	name := filepath.Base(object.Name)
	if stem := strings.TrimSuffix(name, ".o"); slices.Contains([]string{".cu", ".hip", ".cpp", ".cc", ".cxx"}, filepath.Ext(stem)) { // as CMake names them
		return stem
	}
	return name
}
