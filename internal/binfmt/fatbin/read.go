package fatbin

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// The vendors, spelled as in package gpu.
const (
	amd    = "amd"
	nvidia = "nvidia"
)

// ErrUnknownFormat is for a file that is none of the kinds that can hold device code.
var ErrUnknownFormat = errors.New("not a program, library, object, archive or code object")

// Open reads the file at path. Only the parts that matter leave the disk.
func Open(path string) (file *File, err error) {
	err = WithMapped(path, func(data []byte) error {
		file, err = read(data, thinMembersOf(path), data)
		return err
	})
	if err == nil && file.Kpack != nil {
		err = file.addKpackCode(path)
	}
	return file, err
}

// thinMembersOf reads the files that a thin archive names.
func thinMembersOf(path string) func(name string) ([]byte, error) {
	return func(name string) ([]byte, error) {
		if !filepath.IsAbs(name) {
			name = filepath.Join(filepath.Dir(path), name)
		}
		var content []byte
		err := WithMapped(name, func(data []byte) error {
			content = slices.Clone(data)
			return nil
		})
		return content, err
	}
}

// WithMapped lends a file's content to use, and puts the path before its error.
func WithMapped(path string, use func(data []byte) error) error {
	info, err := os.Stat(path) // first, since opening a pipe would block
	if err != nil {
		return withoutCall(err)
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s: not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return withoutCall(err)
	}
	defer file.Close()
	var data []byte
	if info.Size() > 0 {
		if data, err = syscall.Mmap(int(file.Fd()), 0, int(info.Size()), syscall.PROT_READ, syscall.MAP_PRIVATE); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		defer func() { _ = syscall.Munmap(data) }()
	}
	if err := use(data); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Read lists the device code in data. For readThin, see ArchiveMembers.
func Read(data []byte, readThin func(name string) ([]byte, error)) (*File, error) {
	return read(data, readThin, nil)
}

func read(data []byte, readThin func(name string) ([]byte, error), mapping []byte) (*File, error) {
	if !IsArchive(data) {
		return readSingle(data, mapping)
	}
	members, err := ArchiveMembers(data, readThin)
	if err != nil {
		return nil, err
	}
	file := &File{Kind: "archive", Modules: []Module{}}
	for _, member := range members {
		inner, err := readSingle(member.Data, mapping)
		if errors.Is(err, ErrUnknownFormat) || errors.Is(err, ErrUnsupportedELF) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("member %s: %w", member.Name, err)
		}
		for _, module := range inner.Modules {
			module.Member = member.Name
			file.Modules = append(file.Modules, module)
		}
	}
	return file, nil
}

func readSingle(data, mapping []byte) (*File, error) {
	file := &File{Kind: "device code", Modules: []Module{}}
	defer file.releasing(mapping)()
	var err error
	switch {
	case IsELF(data):
		err = file.addELF(data)
	case IsBitcode(data):
		err = file.addHostBitcode(data)
	case IsBundle(data):
		err = file.addBundles(data)
	case IsOffload(data):
		err = file.addOffloads(data, true)
	case hasMagic(data, fatbinMagic):
		err = file.addFatbins(data, func(*Module, int) {})
	case hasMagic(data, kpackMagic):
		err = file.addKpack(data)
	case isPTX(data):
		file.addBare(nvidia, readPTX(data))
	default:
		err = ErrUnknownFormat
	}
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (file *File) addBare(vendor string, image Image) {
	file.Modules = append(file.Modules, Module{Vendor: vendor, Container: Bare, Size: image.Size, Images: []Image{image}})
}

func (file *File) addELF(data []byte) error {
	f, err := parseELF(data)
	if err != nil {
		return err
	}
	if vendor, bare := map[elf.Machine]string{elf.EM_AMDGPU: amd, elf.EM_CUDA: nvidia}[f.machine]; bare {
		image, err := readImage("", data)
		file.addBare(vendor, image)
		return err
	}
	if len(f.sections) == 0 {
		return errors.New("the file has no section table, without which device code cannot be found")
	}
	file.Kind = f.hostKind()
	if file.Linked() {
		if err := file.addKpackRef(f); err != nil {
			return err
		}
	}
	if entries := f.legacyEntries(); entries != nil {
		if err := file.addBundle(Bundle{Entries: entries}); err != nil {
			return err
		}
	}
	for i := range f.sections {
		if err := file.addSection(f, &f.sections[i]); err != nil {
			return fmt.Errorf("section %s: %w", f.sections[i].name, err)
		}
	}
	if file.Linked() {
		file.Registered = registrations(f, file.Modules)
	}
	return nil
}

func (f *elfFile) hostKind() string {
	for s := range f.named(".text") {
		if s.kind == elf.SHT_NOBITS {
			return "debug information"
		}
	}
	switch f.kind {
	case elf.ET_EXEC:
		return "program"
	case elf.ET_DYN:
		for range f.named(".interp") {
			return "program"
		}
		return "shared library"
	default:
		return "object"
	}
}

func (file *File) addSection(f *elfFile, s *section) error {
	switch string(s.name) {
	case bundleSection:
		if file.Kpack == nil { // else it holds at most what was too small to cut out
			return file.addBundles(s.data)
		}
	case offloadSection:
		return file.addOffloads(s.data, !file.Linked())
	case ".nv_fatbin":
		isLinked := f.deviceLinkedTest(s)
		return file.addFatbins(s.data, func(m *Module, offset int) { m.DeviceLinked = isLinked(offset) })
	case "__nv_relfatbin":
		return file.addFatbins(s.data, func(m *Module, _ int) { m.Relocatable = true })
	}
	return nil
}

func (file *File) addHostBitcode(data []byte) error {
	file.Kind = "object"
	module, err := parseBitcode(data)
	if err != nil {
		return err
	}
	for _, embedded := range module.embedded {
		if IsOffload(embedded) {
			err = file.addOffloads(embedded, true)
		} else {
			err = file.addBundles(embedded)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (file *File) addBundles(data []byte) error { return walkBundles(data, file.addBundle) }

func (file *File) addBundle(bundle Bundle) error {
	module := Module{Vendor: amd, Container: OffloadBundle, Version: bundle.Version, Compression: bundle.Compression, Images: []Image{}}
	for _, entry := range bundle.Entries {
		if entry.Kind() == "host" {
			continue
		}
		if err := file.addImage(&module, entry.Target(), entry.Data); err != nil {
			return err
		}
		module.Size += len(entry.Data)
	}
	if bundle.Size > 0 {
		module.Size = bundle.Size
	}
	// In a linked file, bitcode is for the runtime to compile.
	module.Relocatable = !file.Linked() && slices.ContainsFunc(module.Images, func(i Image) bool { return i.Format == Bitcode })
	file.Modules = append(file.Modules, module)
	return nil
}

// addOffloads makes one module per vendor: the format does not say which
// images came from the same source.
func (file *File) addOffloads(data []byte, relocatable bool) error {
	offloads, err := parseOffloads(data)
	if err != nil {
		return err
	}
	for _, vendor := range []string{amd, nvidia} {
		module := Module{Vendor: vendor, Container: OffloadBinary, Relocatable: relocatable}
		for _, o := range offloads {
			if vendorOfTriple(o.Triple) != vendor {
				continue
			}
			if err := file.addImage(&module, o.Arch, o.Data); err != nil {
				return err
			}
			module.Version, module.Size = o.Version, module.Size+o.Size
		}
		if module.Images != nil {
			file.Modules = append(file.Modules, module)
		}
	}
	return nil
}

func vendorOfTriple(triple string) string {
	switch {
	case strings.Contains(triple, "-amd-"):
		return amd
	case strings.HasPrefix(triple, "nvptx"):
		return nvidia
	}
	return ""
}

func (file *File) addImage(m *Module, target string, code []byte) error {
	image, err := readImage(target, code)
	if err != nil {
		return fmt.Errorf("code for %q: %w", target, err)
	}
	file.settle(&image)
	m.Images = append(m.Images, image)
	return nil
}

// readImage describes code that its container labels target, which is empty if there is none.
func readImage(target string, code []byte) (image Image, err error) {
	switch {
	case IsELF(code):
		image, err = readMachineCode(code)
	case IsBitcode(code):
		var module *bitcodeModule
		if module, err = parseBitcode(code); err == nil {
			image = Image{Format: Bitcode, Kernels: module.kernels}
		}
	case IsSPIRV(code):
		image, err = readSPIRV(code)
	case isPTX(code):
		image = readPTX(code)
	default:
		image = Image{Format: Unknown, Opaque: true}
	}
	if target != "" {
		if image.Format == CodeObject && image.Target != target {
			image.BuiltFor = image.Target
		}
		image.Target = target
	}
	image.Size = len(code)
	image.Kernels = sorted(image.Kernels)
	return image, err
}

func readMachineCode(code []byte) (Image, error) {
	f, err := parseELF(code)
	switch {
	case err != nil:
		return Image{}, err
	case f.machine == elf.EM_AMDGPU:
		return readCodeObject(f)
	case f.machine == elf.EM_CUDA:
		return readCubin(f), nil
	}
	return Image{}, corrupt("an ELF image for machine %d, which is no GPU", f.machine)
}

func sorted(kernels []Kernel) []Kernel {
	if kernels == nil {
		return []Kernel{}
	}
	slices.SortFunc(kernels, func(a, b Kernel) int { return strings.Compare(a.Name, b.Name) })
	return kernels
}
