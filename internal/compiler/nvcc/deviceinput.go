package nvcc

import (
	"bytes"
	"context"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// nvlink reads whole objects, which change with host code and with every other
// arch. So it is given a view of each: the few sections that it looks at, with
// the code of its own arch alone.

const (
	codeSection     = "__nv_relfatbin"
	moduleIDSection = "__nv_module_id"
	// linkedSection holds the code of a device link's output. nvlink fails on such an object without it.
	linkedSection = ".nv_fatbin"
	// nvlink passes over an object without this section, but does not read it.
	wrapperSection = ".nvFatBinSegment"
	// The .nvHR sections name the kernels and variables that host code refers to.
	hostReferenceSections = ".nvHRKI .nvHRKE .nvHRDI .nvHRDE .nvHRCI .nvHRCE"
)

type section struct {
	name string
	data []byte
}

// module is what an object holds for a device link.
type module struct {
	name     string
	machine  elf.Machine
	sections []section
	fatbins  [][]fatbin.PackedImage
}

// deviceInput is an object or archive with something in it for a device link.
type deviceInput struct {
	name    string // as the user knows it
	file    runner.Artifact
	archive bool
	modules []module // nil in a dry run
	unread  error    // why it could not be taken apart; only nvcc itself can then link it
}

// readDeviceInput returns nil for a file that a device link has no use for.
func (s *Splitter) readDeviceInput(ctx context.Context, name string, file runner.Artifact) (*deviceInput, error) {
	data, err := s.r.Read(ctx, file)
	if errors.Is(err, runner.ErrDryRun) {
		return &deviceInput{name: name, file: file}, nil
	} else if err != nil {
		return nil, err
	}
	return s.parseDeviceInput(ctx, name, file, data), nil
}

// parseDeviceInput keeps no reference to data.
func (s *Splitter) parseDeviceInput(ctx context.Context, name string, file runner.Artifact, data []byte) *deviceInput {
	var err error
	in := &deviceInput{name: name, file: file}
	members := []fatbin.Member{{Name: filepath.Base(name), Data: data}}
	if in.archive = fatbin.IsArchive(data); in.archive {
		members, err = fatbin.ArchiveMembers(data, func(member string) ([]byte, error) {
			if !filepath.IsAbs(member) {
				member = filepath.Dir(name) + "/" + member
			}
			runner.Depend(ctx, runner.Set{Read: []string{member}})
			return s.r.Files().ReadFile(s.r.Abs(member))
		})
	}
	for _, member := range members {
		m, memberErr := readModule(member)
		if err = errors.Join(err, memberErr); m != nil {
			in.modules = append(in.modules, *m)
		}
	}
	if err != nil {
		in.modules, in.unread = nil, cmdline.CannotSplit(cmdline.UnknownFormat, fmt.Sprintf("%s: %v", shownName(name), err))
	} else if in.modules == nil {
		return nil
	}
	return in
}

func readModule(member fatbin.Member) (*module, error) {
	data := member.Data
	if !fatbin.IsELF(data) || len(data) < 20 || elf.Type(binary.LittleEndian.Uint16(data[16:])) != elf.ET_REL {
		return nil, nil
	}
	id, err := fatbin.Section(data, moduleIDSection)
	if id == nil || err != nil {
		return nil, err
	}
	code, err := fatbin.Section(data, codeSection)
	// A device link's output lists the modules that it took as "def ID", and nvlink
	// then leaves them out. An object with both that and code is sealed; one with neither is not RDC.
	if err != nil || (code != nil) == bytes.Contains(id, []byte("def ")) {
		return nil, err
	}
	m := &module{name: member.Name, machine: elf.Machine(binary.LittleEndian.Uint16(data[18:]))}
	if m.fatbins, err = fatbin.SplitFatbins(bytes.Clone(code)); err != nil {
		return nil, err
	}
	kept := append(strings.Fields(hostReferenceSections), moduleIDSection, wrapperSection)
	if code == nil {
		kept = append(kept, linkedSection)
	}
	for _, name := range kept {
		content, err := fatbin.Section(data, name)
		if err != nil {
			return nil, err
		} else if content != nil {
			m.sections = append(m.sections, section{name, bytes.Clone(content)})
		}
	}
	return m, nil
}

// imagesFor keeps the images that were made for exactly this arch, if nvlink would look no further.
func imagesFor(images []fatbin.PackedImage, arch string, lto bool) []fatbin.PackedImage {
	exact := slices.DeleteFunc(slices.Clone(images), func(image fatbin.PackedImage) bool {
		return numberOf(image.Target) != numberOf(arch) || strings.HasPrefix(image.Target, "compute_")
	})
	prefix := "sm_"
	if lto && slices.ContainsFunc(images, isLTO) {
		prefix = "lto_"
	}
	if strings.HasPrefix(arch, "sm_") && slices.ContainsFunc(exact, func(image fatbin.PackedImage) bool {
		return image.Target == prefix+numberOf(arch)
	}) && !slices.ContainsFunc(images, func(image fatbin.PackedImage) bool { return isVariant(image.Target, arch) }) {
		return exact
	}
	return images
}

func isLTO(image fatbin.PackedImage) bool { return strings.HasPrefix(image.Target, "lto_") }

// isVariant tells sm_90a beside sm_90.
func isVariant(a, b string) bool {
	a, b = numberOf(a), numberOf(b)
	return a != b && strings.TrimRight(a, "af") == strings.TrimRight(b, "af")
}

// view is the file that nvlink gets in place of the input.
func (in *deviceInput) view(arch string, lto bool) []byte {
	archive := []byte("!<arch>\n")
	for _, m := range in.modules {
		sections, code := slices.Clone(m.sections), []byte(nil)
		for _, images := range m.fatbins {
			code = append(code, fatbin.JoinFatbin(imagesFor(images, arch, lto))...)
		}
		if code != nil {
			sections = append(sections, section{codeSection, code})
		}
		object := writeELF(m.machine, sections)
		if !in.archive {
			return object
		}
		// The name serves messages alone, so it may be cut to what a header holds.
		name := filepath.Base(m.name)
		name = name[max(0, len(name)-15):] + "/"
		archive = fmt.Appendf(archive, "%s%s%-12d%-6d%-6d%-8d%-10d`\n", name, strings.Repeat(" ", 16-len(name)), 0, 0, 0, 644, len(object))
		archive = append(archive, object...)
	}
	return archive
}

// writeELF makes a relocatable object of sections alone. Its size is a multiple of 8.
func writeELF(machine elf.Machine, sections []section) []byte {
	const headerSize, sectionHeaderSize, alignment = 64, 64, 8
	names := []byte("\x00.shstrtab\x00")
	headers := []elf.Section64{{}}
	body := make([]byte, headerSize)
	place := func(header elf.Section64, data []byte) {
		header.Off, header.Size = uint64(len(body)), uint64(len(data))
		headers = append(headers, header)
		body = append(append(body, data...), make([]byte, -len(data)&(alignment-1))...)
	}
	for _, s := range sections {
		place(elf.Section64{Name: uint32(len(names)), Type: uint32(elf.SHT_PROGBITS), Flags: uint64(elf.SHF_ALLOC), Addralign: alignment}, s.data)
		names = append(append(names, s.name...), 0)
	}
	place(elf.Section64{Name: 1, Type: uint32(elf.SHT_STRTAB), Addralign: 1}, names)
	_, _ = binary.Encode(body, binary.LittleEndian, elf.Header64{
		Ident: [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)},
		Type:  uint16(elf.ET_REL), Machine: uint16(machine), Version: uint32(elf.EV_CURRENT),
		Shoff: uint64(len(body)), Ehsize: headerSize, Shentsize: sectionHeaderSize,
		Shnum: uint16(len(headers)), Shstrndx: uint16(len(headers) - 1),
	})
	body, _ = binary.Append(body, binary.LittleEndian, headers)
	return body
}

// usable reports what images offer to a device link for arch. nvlink compiles
// PTX and link-time IR of the same or an older arch.
func usable(images []fatbin.PackedImage, arch string) (plain, lto bool) {
	device := gpu.Device{Vendor: gpu.NVIDIA, Arch: "sm_" + strings.TrimRight(numberOf(arch), "af")}
	for _, image := range images {
		target, err := gpu.ParseTarget(strings.Replace(image.Target, "lto_", "compute_", 1))
		if _, _, fits := gpu.Pick(device, []gpu.Target{target}); err == nil && fits {
			plain, lto = plain || !isLTO(image), lto || isLTO(image)
		}
	}
	return plain, lto
}

// checkArchs refuses inputs that lack an arch, at which nvlink would only warn.
// It also tells whether they hold link-time IR, and whether some hold nothing else.
func checkArchs(inputs []*deviceInput, archs []string) (hasLTO, needsLTO bool, err error) {
	for _, in := range inputs {
		hasLTO = hasLTO || in.unread != nil
		for _, m := range in.modules {
			for _, images := range m.fatbins {
				for _, arch := range archs {
					plain, lto := usable(images, arch)
					if !plain && !lto {
						return false, false, missingArch(in, m, images, arch)
					}
					own := slices.ContainsFunc(images, func(image fatbin.PackedImage) bool { return strings.HasPrefix(image.Target, "sm_") })
					hasLTO, needsLTO = hasLTO || lto, needsLTO || lto && (!plain || !own)
				}
			}
		}
	}
	return hasLTO, needsLTO, nil
}

func missingArch(in *deviceInput, m module, images []fatbin.PackedImage, arch string) error {
	name := shownName(in.name)
	if in.archive {
		name += "(" + m.name + ")"
	}
	var held []string
	for _, image := range images {
		held = append(held, image.Target)
	}
	return fmt.Errorf("%s has no device code for %s, only for %s: build it again with -gencode arch=compute_%s,code=%s, or take %s out of gpus",
		name, arch, strings.Join(held, ", "), numberOf(arch), arch, arch)
}
