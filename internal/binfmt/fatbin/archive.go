package fatbin

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
)

const (
	archiveMagic     = "!<arch>\n"
	thinArchiveMagic = "!<thin>\n"
	memberHeaderSize = 60
)

// Member is a file in an archive. Names need not be unique.
type Member struct {
	Name string
	Data []byte
}

// IsArchive reports whether data starts an ar archive, thin or not.
func IsArchive(data []byte) bool {
	return hasMagic(data, archiveMagic) || hasMagic(data, thinArchiveMagic)
}

// ArchiveMembers lists a GNU or BSD archive in order, without its symbol index.
// The members of a thin archive come from readThin, which gets each name as
// stored: absolute, or relative to the archive's folder. It may be nil.
func ArchiveMembers(data []byte, readThin func(name string) ([]byte, error)) ([]Member, error) {
	if !IsArchive(data) {
		return nil, corrupt("not an archive")
	}
	thin := hasMagic(data, thinArchiveMagic)
	var members []Member
	var longNames []byte
	for at := uint64(len(archiveMagic)); at < uint64(len(data)); at += at & 1 {
		header, ok := span(data, at, memberHeaderSize)
		if !ok || string(header[58:]) != "`\n" {
			return nil, corrupt("archive header at byte %d", at)
		}
		name := strings.TrimRight(string(header[:16]), " ")
		size, err := strconv.ParseUint(strings.TrimSpace(string(header[48:58])), 10, 64)
		if err != nil {
			return nil, corrupt("archive member size at byte %d", at)
		}
		at += memberHeaderSize
		isTable := name == "/" || name == "//" || name == "/SYM64/"
		member := Member{Name: name}
		if !thin || isTable {
			if member.Data, ok = span(data, at, size); !ok {
				return nil, corrupt("the archive member at byte %d runs past the end", at)
			}
			at += size
		}
		if name == "//" {
			longNames = member.Data
		}
		if isTable {
			continue
		}
		if err := member.resolve(longNames, thin, readThin); err != nil {
			return nil, err
		}
		if !strings.HasPrefix(member.Name, "__.SYMDEF") {
			members = append(members, member)
		}
	}
	return members, nil
}

// resolve replaces the header's name with the real one, and fetches a thin member.
func (m *Member) resolve(longNames []byte, thin bool, readThin func(string) ([]byte, error)) (err error) {
	if digits, ok := strings.CutPrefix(m.Name, "#1/"); ok {
		length, err := strconv.ParseUint(digits, 10, 32)
		if err != nil || length > uint64(len(m.Data)) {
			return corrupt("archive member name %q", m.Name)
		}
		m.Name, m.Data = string(cString(m.Data[:length], 0)), m.Data[length:]
	} else if digits, ok := strings.CutPrefix(m.Name, "/"); ok {
		// GNU ar leaves a slash in the last column for some thin members.
		offset, err := strconv.ParseUint(strings.TrimRight(digits, " /"), 10, 32)
		if err != nil || offset >= uint64(len(longNames)) {
			return corrupt("archive member name %q", m.Name)
		}
		name, _, _ := bytes.Cut(longNames[offset:], []byte("\n"))
		m.Name = string(name[:min(len(name), maxPathBytes)])
	}
	m.Name = strings.TrimSuffix(m.Name, "/")
	switch {
	case !thin:
	case readThin == nil:
		err = fmt.Errorf("%s lies outside this thin archive", m.Name)
	default:
		m.Data, err = readThin(m.Name)
	}
	return err
}

const maxPathBytes = 4096
