package fatbin

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tinylib/msgp/msgp"
)

const (
	kpackRefSection   = ".rocm_kpack_ref"
	kpackWrapperMagic = "HIPK"
	// KpackArchMark stands for a target ID in a search path.
	KpackArchMark = "@GFXARCH@"
)

// KpackVariables change where the runtime looks for archives: the first replaces a file's paths, the second precedes them.
var KpackVariables = [2]string{"ROCM_KPACK_PATH", "ROCM_KPACK_PATH_PREFIX"}

// KpackRef says where a file's device code lies since ROCm's packaging split it off.
type KpackRef struct {
	Name string `json:"name"` // of the file, in the archives
	// SearchPaths are relative to the file, until Open resolves them.
	SearchPaths []string `json:"search_paths"`
	Archives    []string `json:"archives"` // those that Open found

	modules map[string]int // from an archive's key to an index of File.Modules
}

// addKpackRef gives the file an empty module for each that its wrappers name.
func (file *File) addKpackRef(f *elfFile) error {
	var numbers []uint64
	for s := range f.named(hipWrapperSection) {
		for rest := s.data; len(rest) >= hipWrapperSize; rest = rest[hipWrapperSize:] {
			if hasMagic(rest, kpackWrapperMagic) {
				numbers = append(numbers, u32(rest, 16))
			}
		}
	}
	if numbers == nil {
		return nil
	}
	ref := &KpackRef{Archives: []string{}, modules: map[string]int{}}
	var err error
	for s := range f.named(kpackRefSection) {
		_, err = eachField(s.data, func(key, value []byte) (err error) {
			switch string(key) {
			case "kernel_name":
				ref.Name, _, err = msgp.ReadStringBytes(value)
			case "kpack_search_paths":
				ref.SearchPaths, err = readStrings(value)
			}
			return err
		})
	}
	if err != nil || ref.SearchPaths == nil {
		return corrupt("section %s, which names the file's kpack archives", kpackRefSection)
	}
	slices.Sort(numbers)
	for _, number := range slices.Compact(numbers) {
		ref.modules[fmt.Sprintf("%s#%d", ref.Name, number)] = len(file.Modules)
		file.Modules = append(file.Modules, Module{Vendor: amd, Container: Kpack, Images: []Image{}})
	}
	file.Kpack = ref
	return nil
}

// addKpackCode fills the modules of the file at path from the archives that the runtime would open.
func (file *File) addKpackCode(path string) error {
	// The runtime takes the file's name from the process's mappings, where links are resolved.
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil {
		return err
	}
	ref := file.Kpack
	for i, search := range ref.SearchPaths {
		if !filepath.IsAbs(search) {
			ref.SearchPaths[i] = filepath.Join(filepath.Dir(resolved), search)
		}
	}
	ref.SearchPaths = append(filepath.SplitList(os.Getenv(KpackVariables[1])), ref.SearchPaths...)
	if override := os.Getenv(KpackVariables[0]); override != "" {
		ref.SearchPaths = filepath.SplitList(override)
	}
	for _, search := range ref.SearchPaths {
		for _, found := range expandKpackPath(search) {
			if info, err := os.Stat(found.path); err != nil || !info.Mode().IsRegular() || slices.Contains(ref.Archives, found.path) {
				continue
			}
			ref.Archives = append(ref.Archives, found.path)
			if err := WithMapped(found.path, func(data []byte) error { return file.addFromKpack(data, found.processor) }); err != nil {
				return err
			}
		}
	}
	return nil
}

type kpackPath struct {
	path      string
	processor string // for which alone the runtime tries this name; empty for all
}

func expandKpackPath(search string) (found []kpackPath) {
	before, after, isPattern := strings.Cut(search, KpackArchMark)
	if !isPattern {
		return []kpackPath{{path: search}}
	}
	dir, prefix := filepath.Split(before)
	suffix, _, _ := strings.Cut(after, "/")
	entries, _ := os.ReadDir(filepath.Clean(dir))
	for _, entry := range entries {
		rest, starts := strings.CutPrefix(entry.Name(), prefix)
		if target, ends := strings.CutSuffix(rest, suffix); starts && ends && strings.HasPrefix(target, "gfx") {
			processor, _, _ := strings.Cut(target, ":")
			found = append(found, kpackPath{before + target + after, processor})
		}
	}
	return found
}

func (file *File) addFromKpack(data []byte, processor string) error {
	defer file.releasing(data)()
	a, err := parseKpack(data)
	for i := 0; err == nil && i < len(a.entries); i++ {
		entry := a.entries[i]
		index, isOwn := file.Kpack.modules[entry.key]
		if own, _, _ := strings.Cut(entry.target, ":"); isOwn && (processor == "" || own == processor) {
			err = file.addKpackImage(&file.Modules[index], a, entry)
		}
	}
	return err
}
