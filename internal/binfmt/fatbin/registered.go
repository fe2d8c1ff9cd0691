package fatbin

import (
	"bytes"
	"cmp"
	"debug/elf"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

// registrations works out which kernels a linked file registers at start-up.
//
// clang's new driver keeps a table of them. Everywhere else they are arguments
// of calls in generated code. To stay clear of machine code, names are guessed
// from launch stubs and from the images, and a guess counts only if the file's
// constants hold it as a string, as they must for such a call.
func registrations(f *elfFile, modules []Module) []Registration {
	stubs, hasNVIDIA := stubKernels(f), slices.ContainsFunc(modules, func(m Module) bool { return m.Vendor == nvidia })
	guesses := map[string]string{} // from name to vendor
	for _, module := range modules {
		// nvlink drops the kernels that host code never names, so for RDC the references below decide.
		if module.Relocatable || module.DeviceLinked {
			continue
		}
		for _, image := range module.Images {
			for _, kernel := range image.Kernels {
				// An unmangled name may be any word, so clang's stubs decide where they are at hand.
				if module.Vendor == nvidia || len(stubs) == 0 || strings.HasPrefix(kernel.Name, "_Z") {
					guesses[withoutClangUnit(kernel.Name)] = module.Vendor
				}
			}
		}
	}
	if !hasNVIDIA && len(modules) > 0 {
		for _, name := range stubs {
			guesses[name] = amd
		}
	}
	found := map[Registration]bool{}
	for _, name := range tableKernels(f) {
		found[Registration{amd, name}] = true
	}
	// Where all device code was dropped, LTO drops the names too. Only launch stubs call this function.
	if len(modules) == 0 && len(found) == 0 && f.imports("__hipPopCallConfiguration") {
		found[Registration{Vendor: amd}] = true
	}
	references := hostReferences(f)
	if len(guesses) > 0 || references != nil {
		eachIdentifier(f, func(name []byte) {
			if vendor, ok := guesses[withoutClangUnit(string(name))]; ok {
				found[Registration{vendor, string(name)}] = true
			} else if references.match(name) {
				found[Registration{nvidia, string(name)}] = true
			}
		})
	}
	return slices.SortedFunc(maps.Keys(found), func(a, b Registration) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Vendor, b.Vendor))
	})
}

// withoutClangUnit drops the ID of the compilation unit that RDC appends to a static kernel's name.
func withoutClangUnit(name string) string {
	for _, separator := range []string{".intern.", ".static."} {
		name, _, _ = strings.Cut(name, separator)
	}
	return name
}

func (f *elfFile) imports(function string) bool {
	for s := range f.symbols() {
		if name, _, _ := bytes.Cut(s.name, []byte("@")); !s.defined && string(name) == function {
			return true
		}
	}
	return false
}

const stubPrefix = "__device_stub__"

// stubKernels returns the kernel's name for each launch stub that clang defined.
func stubKernels(f *elfFile) []string {
	var names []string
	for s := range f.symbols() {
		before, after, isStub := bytes.Cut(s.name, []byte(stubPrefix))
		if !isStub || !s.defined || s.kind != elf.STT_FUNC {
			continue
		}
		if len(before) == 0 {
			names = append(names, string(after))
		}
		// In a mangled name a length precedes the prefix. Which digits are the
		// length is unclear after a namespace such as v2, so each reading is a guess.
		for digits := 2; digits <= min(len(before), 4); digits++ {
			start := len(before) - digits
			if length, err := strconv.Atoi(string(before[start:])); err == nil && length > len(stubPrefix) {
				names = append(names, string(before[:start])+strconv.Itoa(length-len(stubPrefix))+string(after))
			}
		}
	}
	return names
}

// tableKernels reads the offload entries of clang's new driver. They are
// {address, name, size, flags} up to LLVM 19, and from then on
// {0, version | kind | flags, address, name, size, data, auxiliary address}.
func tableKernels(f *elfFile) []string {
	var names []string
	add := func(name, size, flags uint64) {
		if text := cString(f.at(name), 0); name != 0 && size == 0 && flags == 0 && len(text) > 0 {
			names = append(names, string(text))
		}
	}
	for _, name := range []string{"hip_offloading_entries", "llvm_offload_entries"} {
		for s := range f.named(name) {
			w := f.words(s)
			if len(w)%7 == 0 && len(w) > 0 && w[0] == 0 && w[1]&0xffff == 1 {
				for ; len(w) >= 7; w = w[7:] {
					if offloadKind(w[1]>>16&0xffff) == "hip" {
						add(w[3], w[4], w[1]>>32)
					}
				}
			}
			for ; len(w) >= 4; w = w[4:] {
				add(w[1], w[2], w[3]&0xffffffff)
			}
		}
	}
	return names
}

// references is nvcc's list of the RDC kernels that host code names, which are
// the ones that nvlink keeps. Templates and static kernels appear as patterns.
type references struct {
	exact    map[string]bool
	patterns []string
}

func hostReferences(f *elfFile) *references {
	r := &references{exact: map[string]bool{}}
	for _, name := range []string{".nvHRKE", ".nvHRKI"} {
		for s := range f.named(name) {
			for text := range strings.SplitSeq(string(s.data), "\x00") {
				if text != "" && !r.exact[text] && strings.Contains(text, "*") {
					r.patterns = append(r.patterns, text)
				}
				r.exact[text] = true
			}
		}
	}
	if delete(r.exact, ""); len(r.exact) == 0 {
		return nil
	}
	return r
}

func (r *references) match(name []byte) bool {
	if r == nil {
		return false
	}
	if r.exact[string(name)] {
		return true
	}
	if !hasMagic(name, "_Z") && !hasMagic(name, "__nv_static_") {
		return false
	}
	return slices.ContainsFunc(r.patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, string(name))
		return matched && strings.HasSuffix(Demangle(string(name)), ")") // not a variable
	})
}

// eachIdentifier visits the strings among a file's constants that could be symbol names.
func eachIdentifier(f *elfFile, visit func(name []byte)) {
	for _, s := range f.sections {
		if !hasMagic(s.name, ".rodata") && !hasMagic(s.name, ".lrodata") {
			continue
		}
		for text := range bytes.SplitSeq(s.data, []byte{0}) {
			if len(text) > 0 && !slices.ContainsFunc(text, isForeign) {
				visit(text)
			}
		}
	}
}

func isForeign(c byte) bool {
	return (c|0x20 < 'a' || c|0x20 > 'z') && (c < '0' || c > '9') && c != '_' && c != '.' && c != '$'
}
