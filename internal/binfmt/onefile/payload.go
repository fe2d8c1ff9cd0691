// Package onefile packs a program for each vendor into one executable, which
// starts the one that fits the node.
//
// The executable is starter.c, compiled by the host compiler, with the payload
// in a section that is never loaded. A section, unlike appended bytes,
// survives strip. The payload is a list of NUL-terminated fields:
//
//	magic, version, number of programs
//	per program: vendor, archs, processors, folder, number of files
//	per file:    path, size
//
// and then the content of every file, in that order.
package onefile

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
)

// StarterSources is the C program that heads a packed file, in the folder "starter".
//
//go:embed starter
var StarterSources embed.FS

// starter.c has these too.
const (
	sectionName  = ".hipbuild.programs"
	magic        = "hipbuild programs"
	Version      = "1"
	anyProcessor = "*"
)

const offsetField, sizeField = 24, 32 // of Elf64_Shdr

// Program is one vendor's part of the file.
type Program struct {
	Vendor gpu.Vendor
	Archs  []string
	Files  []File // the executable, then the libraries
}

// File is an executable or a shared library of a Program.
type File struct {
	Path string // from the vendor's folder, such as "bin/md"
	Data []byte
}

// Write puts the starter and the programs into w.
func Write(w io.Writer, starter []byte, programs []Program) error {
	header, err := fatbin.SectionHeaderPosition(starter, sectionName)
	if err != nil {
		return fmt.Errorf("the starter: %w", err)
	}
	fields := []string{magic, Version, strconv.Itoa(len(programs))}
	var contents [][]byte
	size := 0
	for _, p := range programs {
		processors, err := p.Processors()
		if err != nil {
			return err
		}
		fields = append(fields, string(p.Vendor), strings.Join(p.Archs, " "), processors, p.folder(), strconv.Itoa(len(p.Files)))
		for _, f := range p.Files {
			if !isPlainPath(f.Path) {
				return fmt.Errorf("%q lies outside the program's folder", f.Path)
			}
			fields = append(fields, f.Path, strconv.Itoa(len(f.Data)))
			contents, size = append(contents, f.Data), size+len(f.Data)
		}
	}
	index := []byte(strings.Join(fields, "\x00") + "\x00")
	starter = slices.Clone(starter)
	binary.LittleEndian.PutUint64(starter[header+offsetField:], uint64(len(starter)))
	binary.LittleEndian.PutUint64(starter[header+sizeField:], uint64(len(index)+size))
	for _, part := range append([][]byte{starter, index}, contents...) {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}

// Repack returns the one-file program in data with other programs in it.
func Repack(data []byte, programs []Program) ([]byte, error) {
	payload, err := fatbin.Section(data, sectionName)
	if err != nil {
		return nil, err
	}
	// Write left the payload last. In a stripped file it is not, and its room is lost.
	starter, _ := bytes.CutSuffix(data, payload)
	header, err := fatbin.SectionHeaderPosition(data, sectionName)
	if err != nil {
		return nil, err
	}
	starter = slices.Clone(starter)
	if header+sizeField+8 > uint64(len(starter)) {
		return nil, errDamaged
	}
	binary.LittleEndian.PutUint64(starter[header+sizeField:], 0)
	var out bytes.Buffer
	err = Write(&out, starter, programs)
	return out.Bytes(), err
}

// Processors lists the AMD GPUs on which the program loads, so that the
// starter need not know the generic families.
func (p Program) Processors() (string, error) {
	if p.Vendor != gpu.AMD || slices.Contains(p.Archs, gpu.SPIRV) {
		return anyProcessor, nil
	}
	var names []string
	for _, arch := range p.Archs {
		target, err := gpu.ParseTarget(arch)
		if err != nil {
			return "", err
		}
		names = append(append(names, target.Processor), target.Covers()...)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " "), nil
}

// folder names the place where the program is unpacked after its content, so
// that what is found there needs no comparing.
func (p Program) folder() string {
	hash := sha256.New()
	for _, f := range p.Files {
		fmt.Fprintf(hash, "%s\x00%d\x00", f.Path, len(f.Data))
		hash.Write(f.Data)
	}
	name := path.Base(p.Files[0].Path)
	return fmt.Sprintf("%.64s-%s-%x", name, p.Vendor, hash.Sum(nil)[:16])
}

func isPlainPath(name string) bool { return filepath.IsLocal(name) && path.Clean(name) == name }

var errDamaged = fmt.Errorf("%w: the list of packed programs", fatbin.ErrCorrupt)

// Read returns the programs in a one-file program, and none for any other
// file. Their files are slices of data.
func Read(data []byte) ([]Program, error) {
	if !fatbin.IsELF(data) {
		return nil, nil
	}
	payload, err := fatbin.Section(data, sectionName)
	if payload == nil {
		return nil, err
	}
	return parsePayload(payload)
}

func parsePayload(payload []byte) ([]Program, error) {
	in := fieldReader{rest: payload}
	if in.text() != magic {
		return nil, errDamaged
	}
	if found := in.text(); found != Version && !in.failed {
		return nil, fmt.Errorf("packed programs of version %q; this hipbuild knows version %s", found, Version)
	}
	var programs []Program
	var sizes []int
	for n := in.number(); n > 0 && !in.failed; n-- {
		p := Program{Vendor: gpu.Vendor(in.text()), Archs: strings.Fields(in.text())}
		_, _ = in.text(), in.text() // processors and folder are for the starter
		for n := in.number(); n > 0 && !in.failed; n-- {
			name := in.text()
			in.failed = in.failed || !isPlainPath(name)
			p.Files, sizes = append(p.Files, File{Path: name}), append(sizes, in.number())
		}
		in.failed = in.failed || p.Files == nil || p.Vendor != gpu.AMD && p.Vendor != gpu.NVIDIA
		programs = append(programs, p)
	}
	for _, p := range programs {
		for i := range p.Files {
			p.Files[i].Data, sizes = in.take(sizes[0]), sizes[1:]
		}
	}
	if in.failed || programs == nil {
		return nil, errDamaged
	}
	return programs, nil
}

type fieldReader struct {
	rest   []byte
	failed bool
}

func (r *fieldReader) text() string {
	field, rest, ok := bytes.Cut(r.rest, []byte{0})
	r.rest, r.failed = rest, r.failed || !ok
	return string(field)
}

func (r *fieldReader) number() int {
	n, err := strconv.ParseUint(r.text(), 10, 62)
	r.failed = r.failed || err != nil
	return int(n)
}

func (r *fieldReader) take(size int) (data []byte) {
	if r.failed = r.failed || size > len(r.rest); !r.failed {
		data, r.rest = r.rest[:size], r.rest[size:]
	}
	return data
}

// Unpack lays out the program under dir as the starter does, and returns its executable.
func (p Program) Unpack(dir string) (string, error) {
	for _, f := range p.Files {
		name := filepath.Join(dir, f.Path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, f.Data, 0o700)); err != nil {
			return "", err
		}
	}
	return filepath.Join(dir, p.Files[0].Path), nil
}

// Describe names one of the program's files inside the one-file program at outer.
func (p Program) Describe(outer, inner string) string {
	return fmt.Sprintf("%s(%s/%s)", outer, p.Vendor, inner)
}
