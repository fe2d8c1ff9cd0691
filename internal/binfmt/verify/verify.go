package verify

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/binfmt/onefile"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/internal/sys/sharedlibs"
)

var (
	// The runtimes bring their own code, and are often absent where one builds.
	runtimeLibrary = lazyregexp.New(`^lib(amdhip64|hsa-runtime64|amd_comgr|hiprtc|cuda|cudart|nvrtc|nvidia-[\w-]+)\.so`)
	// These hold modules for single archs on purpose, and pick among them at run time.
	dispatchingLibrary = lazyregexp.New(`^lib(cublas|cudnn|cufft|curand|cusolver|cusparse|cutensor|nccl|npp)\w*\.so`)
)

// File checks the file at path, and the shared libraries that it needs, against every GPU of selection.
func File(path string, selection gpu.Selection, rocm ROCm) (*Report, error) {
	report := &Report{Version: reportVersion, File: path, OK: true}
	programs, err := loadPrograms(path, selection.Vendors())
	if err != nil {
		return nil, err
	}
	for _, s := range subjectsOf(selection) {
		p := programs[s.devices[0].Vendor]
		verdict := Verdict{GPU: s.name, OK: true}
		for _, device := range s.devices {
			if p.judge(&verdict, device, rocm); !verdict.OK {
				break
			}
		}
		for _, warning := range p.warnings {
			report.Warnings = appendNew(report.Warnings, warning)
		}
		report.Verdicts, report.OK = append(report.Verdicts, verdict), report.OK && verdict.OK
	}
	return report, nil
}

// subject is what a verdict is about: a GPU, or all that a portable target stands for.
type subject struct {
	name    string
	devices []gpu.Device
}

func subjectsOf(selection gpu.Selection) []subject {
	var subjects []subject
	for _, device := range selection.Devices {
		subjects = append(subjects, subject{device.String(), []gpu.Device{device}})
	}
	for _, target := range selection.Targets {
		if devices := coveredBy(target); target.Kind() != gpu.Native && devices != nil {
			subjects = append(subjects, subject{"every GPU of " + target.String(), devices})
		}
	}
	return subjects
}

func coveredBy(target gpu.Target) []gpu.Device {
	var devices []gpu.Device
	for _, processor := range target.Covers() {
		hardware := target
		hardware.Processor = processor
		device, err := gpu.Complete(gpu.Device{Arch: hardware.String()})
		if err != nil { // the processor lacks a feature of the target
			device, err = gpu.Complete(gpu.Device{Arch: processor})
		}
		if err == nil {
			devices = append(devices, device)
		}
	}
	return devices
}

// program is a file with all that loading it brings in.
type program struct {
	binaries []binary // the file itself comes first
	absent   []Problem
	warnings []string
}

// loadPrograms returns what runs for each vendor, which differs only in a one-file program.
func loadPrograms(path string, vendors []gpu.Vendor) (map[gpu.Vendor]*program, error) {
	programs := map[gpu.Vendor]*program{}
	err := fatbin.WithMapped(path, func(data []byte) error {
		packed, err := onefile.Read(data)
		for i := 0; i < len(packed) && err == nil; i++ {
			programs[packed[i].Vendor], err = loadPacked(path, packed[i])
		}
		return err
	})
	var plain *program
	for _, vendor := range vendors {
		if err == nil && programs[vendor] == nil {
			if plain == nil {
				plain, err = loadProgram(path, func(path string) string { return path })
			}
			programs[vendor] = plain
		}
	}
	return programs, err
}

// loadPacked unpacks the program, so that libraries are found exactly as at its start.
func loadPacked(path string, packed onefile.Program) (*program, error) {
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
	return loadProgram(executable, func(file string) string {
		if inner, ok := strings.CutPrefix(file, resolved+"/"); ok {
			return packed.Describe(path, inner)
		}
		return file
	})
}

func loadProgram(path string, describe func(path string) string) (*program, error) {
	file, err := fatbin.Open(path)
	if err != nil {
		return nil, err
	}
	p := &program{binaries: []binary{{describe(path), file}}}
	if !file.Linked() {
		return p, nil
	}
	libraries, err := sharedlibs.Needed(path, sharedlibs.Env{})
	if err != nil {
		return nil, err
	}
	for _, library := range libraries {
		switch isRuntime := runtimeLibrary.MatchString(library.Name); {
		case library.Path == "" && isRuntime:
			p.warnings = append(p.warnings, fmt.Sprintf("%s is not on this machine; the GPU node must have it", library.Name))
		case library.Path == "":
			p.absent = append(p.absent, Problem{
				File: describe(path), Text: fmt.Sprintf("needs %s, which was not found", library.Name),
				Remedy: "set LD_LIBRARY_PATH as it will be when the program runs",
			})
		case !isRuntime:
			file, err := fatbin.Open(library.Path)
			if err != nil {
				return nil, err
			}
			p.binaries = append(p.binaries, binary{describe(library.Path), file})
		}
	}
	return p, nil
}

func (p *program) judge(verdict *Verdict, device gpu.Device, rocm ROCm) {
	root, other := p.binaries[0], gpu.AMD
	if device.Vendor == gpu.AMD {
		other = gpu.NVIDIA
	}
	served := false
	for i, b := range p.binaries {
		served = served || b.serves(device.Vendor)
		c := runCheck(b, device, rocm)
		for _, use := range c.uses {
			verdict.Uses = appendNew(verdict.Uses, use)
		}
		if i == 0 || c.uses == nil || !dispatchingLibrary.MatchString(filepath.Base(b.name)) {
			verdict.Problems = append(verdict.Problems, c.problems...)
		}
	}
	verdict.Problems = append(verdict.Problems, p.absent...)
	remedy := rebuildFor(device.Target().Processor)
	switch {
	case root.serves(other) && !root.serves(device.Vendor):
		text := fmt.Sprintf("holds %s code only", strings.ToUpper(string(other)))
		verdict.Problems = append(verdict.Problems, Problem{root.name, text, remedy})
	case !served && p.absent == nil:
		text := fmt.Sprintf("holds no %s code", strings.ToUpper(string(device.Vendor)))
		if len(p.binaries) > 1 {
			text += ", nor do its libraries"
		}
		verdict.Problems = append(verdict.Problems, Problem{root.name, text, remedy})
	}
	verdict.OK = verdict.Problems == nil
}
