package verify

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/binfmt/onefile"
	"github.com/hipbuild/hipbuild/internal/sys/sharedlibs"
)

// checker reads each file once, and keeps only what it means for the GPUs.
type checker struct {
	subjects []subject
	vendors  []gpu.Vendor
	rocm     ROCm
	opened   map[string]*outcome // by real path
}

// outcome is the result of the checks on one file.
type outcome struct {
	name   string
	linked bool
	loose  bool // device code that some program loads by itself
	serves map[gpu.Vendor]bool
	held   []string
	on     map[gpu.Device]findings
}

func newChecker(selection gpu.Selection, rocm ROCm) *checker {
	return &checker{subjects: subjectsOf(selection), vendors: selection.Vendors(), rocm: rocm, opened: map[string]*outcome{}}
}

func (c *checker) open(path, name string) (*outcome, error) {
	real, err := filepath.EvalSymlinks(path)
	if real, _ = filepath.Abs(real); err == nil && c.opened[real] != nil {
		return c.opened[real], nil
	}
	file, err := fatbin.Open(path)
	if err != nil {
		return nil, err
	}
	b := binary{name, file}
	o := &outcome{
		name: name, linked: file.Linked(), loose: file.Kind == "device code", on: map[gpu.Device]findings{},
		serves: map[gpu.Vendor]bool{gpu.AMD: b.serves(gpu.AMD), gpu.NVIDIA: b.serves(gpu.NVIDIA)},
	}
	for _, m := range file.Modules {
		for _, image := range m.Images {
			o.held = appendNew(o.held, image.Target)
		}
	}
	for _, s := range c.subjects {
		for _, device := range s.devices {
			o.on[device] = checkBinary(b, device, c.rocm)
		}
	}
	c.opened[real] = o
	return o, nil
}

// program is a file with all that loading it brings in.
type program struct {
	binaries []*outcome // the file itself comes first
	absent   []Problem
	warnings []string
}

// programs returns what runs for each vendor, which differs only in a one-file program.
func (c *checker) programs(path string) (map[gpu.Vendor]*program, error) {
	programs := map[gpu.Vendor]*program{}
	err := fatbin.WithMapped(path, func(data []byte) error {
		packed, err := onefile.Read(data)
		for i := 0; i < len(packed) && err == nil; i++ {
			programs[packed[i].Vendor], err = c.loadPacked(path, packed[i])
		}
		return err
	})
	var plain *program
	for _, vendor := range c.vendors {
		if err == nil && programs[vendor] == nil {
			if plain == nil {
				plain, err = c.load(path, func(path string) string { return path })
			}
			programs[vendor] = plain
		}
	}
	return programs, err
}

// loadPacked unpacks the program, so that libraries are found exactly as at its start.
func (c *checker) loadPacked(path string, packed onefile.Program) (*program, error) {
	dir, err := os.MkdirTemp("", "hipbuild-verify-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	resolved, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	executable, err := packed.Unpack(resolved)
	if err != nil {
		return nil, err
	}
	return c.load(executable, func(file string) string {
		if inner, ok := strings.CutPrefix(file, resolved+"/"); ok {
			return packed.Describe(path, inner)
		}
		return file
	})
}

func (c *checker) load(path string, describe func(path string) string) (*program, error) {
	root, err := c.open(path, describe(path))
	if err != nil {
		return nil, err
	}
	p := &program{binaries: []*outcome{root}}
	if !root.linked {
		return p, nil
	}
	libraries, err := sharedlibs.Needed(path, sharedlibs.Env{})
	if err != nil {
		return nil, err
	}
	for _, library := range libraries {
		switch isRuntime := IsRuntime(library.Name); {
		case library.Path == "" && isRuntime:
			p.warnings = append(p.warnings, fmt.Sprintf("%s is not on this machine; the GPU node must have it", library.Name))
		case library.Path == "":
			p.absent = append(p.absent, Problem{
				File: describe(path), Text: fmt.Sprintf("needs %s, which was not found", library.Name),
				Remedy: "set LD_LIBRARY_PATH as it will be when the program runs",
			})
		case !isRuntime:
			o, err := c.open(library.Path, describe(library.Path))
			if err != nil {
				return nil, err
			}
			p.binaries = append(p.binaries, o)
		}
	}
	return p, nil
}
