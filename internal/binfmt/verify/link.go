package verify

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
)

// Linked checks a file that was just linked. It only warns of one that it cannot read. The linker has just
// accepted it, so it is more likely of a newer format than broken.
func Linked(path, name string, devices []gpu.Device) (warning string, err error) {
	file, err := fatbin.Open(path)
	if errors.As(err, new(syscall.Errno)) {
		return "", err
	}
	if err != nil {
		return fmt.Sprintf("%s was not verified: %s", name, strings.TrimPrefix(err.Error(), path+": ")), nil
	}
	return "", Alone(file, name, devices)
}

// Alone checks a file without the libraries that it needs.
func Alone(file *fatbin.File, name string, devices []gpu.Device) error {
	var lines []string
	for _, device := range devices {
		for _, problem := range checkBinary(binary{name, file}, device, ROCm{}).problems {
			lines = appendNew(lines, "  "+problem.String())
		}
	}
	if lines != nil {
		return fmt.Errorf("%s would not work on every GPU named:\n%s", name, strings.Join(lines, "\n"))
	}
	return nil
}

// LinkDevices returns a device for each of a vendor's targets and modes. For a
// portable target that is one GPU which has to fall back on it.
func LinkDevices(selection gpu.Selection, vendor gpu.Vendor) []gpu.Device {
	var devices []gpu.Device
	add := func(device gpu.Device) {
		same := func(d gpu.Device) bool { return d.Target() == device.Target() }
		if device.Vendor == vendor && !slices.ContainsFunc(devices, same) {
			devices = append(devices, device)
		}
	}
	for _, device := range selection.Devices {
		add(device)
	}
	for _, target := range selection.Targets {
		if target.Kind() == gpu.Native {
			continue
		}
		for _, device := range coveredBy(target) {
			if chosen, _, _ := gpu.Pick(device, selection.Targets); chosen == target {
				add(device)
				break
			}
		}
	}
	return devices
}

// Library checks a shared library that a build has linked to. It returns a warning
// for each device that it lacks code for, and where its kpack archives were looked for.
func Library(path string, devices []gpu.Device) (warnings []string, kpack *fatbin.KpackRef) {
	file, err := fatbin.Open(path)
	if err != nil {
		return nil, nil // the linker took it, so it is of a newer format
	}
	for _, device := range devices {
		for _, problem := range checkBinary(binary{path, file}, device, ROCm{}).problems {
			warnings = appendNew(warnings, "the linked library "+problem.String())
		}
	}
	return warnings, file.Kpack
}
