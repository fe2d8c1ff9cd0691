package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
)

// File checks the file at path, and the shared libraries that it needs, against every GPU of selection.
func File(path string, selection gpu.Selection, rocm ROCm) (*Report, error) {
	c := newChecker(selection, rocm)
	programs, err := c.programs(path)
	if err != nil {
		return nil, err
	}
	return c.report(path, programs), nil
}

func (c *checker) report(path string, programs map[gpu.Vendor]*program) *Report {
	report := &Report{Version: reportVersion, File: path, OK: true}
	for _, s := range c.subjects {
		p := programs[s.vendor()]
		verdict := Verdict{GPU: s.name, OK: true}
		for _, device := range s.devices {
			if p.judge(&verdict, device); !verdict.OK {
				break
			}
		}
		for _, warning := range p.warnings {
			report.Warnings = appendNew(report.Warnings, warning)
		}
		report.Verdicts, report.OK = append(report.Verdicts, verdict), report.OK && verdict.OK
	}
	return report
}

// subject is what a verdict is about: a GPU, or all that a portable target stands for.
type subject struct {
	name    string
	devices []gpu.Device
}

func (s subject) vendor() gpu.Vendor { return s.devices[0].Vendor }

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

func otherVendor(vendor gpu.Vendor) gpu.Vendor {
	if vendor == gpu.AMD {
		return gpu.NVIDIA
	}
	return gpu.AMD
}

func (p *program) serves(vendor gpu.Vendor) bool {
	return slices.ContainsFunc(p.binaries, func(o *outcome) bool { return o.serves[vendor] })
}

func (p *program) judge(verdict *Verdict, device gpu.Device) {
	for _, o := range p.binaries {
		for _, use := range o.on[device].uses {
			verdict.Uses = appendNew(verdict.Uses, use)
		}
		verdict.Problems = append(verdict.Problems, o.on[device].problems...)
	}
	verdict.Problems = append(verdict.Problems, p.absent...)
	root, other := p.binaries[0], otherVendor(device.Vendor)
	remedy := rebuildFor(device.Target().Processor)
	if supplierOf(root.name) != "" {
		remedy = fmt.Sprintf("use %s's counterpart of it", vendorName(device.Vendor))
	}
	switch {
	case root.serves[other] && !root.serves[device.Vendor]:
		verdict.Problems = append(verdict.Problems, Problem{root.name, fmt.Sprintf("holds %s code only", vendorName(other)), remedy})
	case !p.serves(device.Vendor) && p.absent == nil:
		text := fmt.Sprintf("holds no %s code", vendorName(device.Vendor))
		if len(p.binaries) > 1 {
			text += ", nor do its libraries"
		}
		if supplierOf(root.name) != "" {
			remedy = "check a program that uses it"
		}
		verdict.Problems = append(verdict.Problems, Problem{root.name, text, remedy})
	}
	verdict.OK = verdict.Problems == nil
}

func vendorName(vendor gpu.Vendor) string { return strings.ToUpper(string(vendor)) }
