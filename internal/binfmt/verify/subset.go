package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
)

// LinkedFromSubsets is Linked for a file some of whose sources were compiled for only some
// of the devices, on purpose. Those get one warning. A module for none of the devices,
// and whatever a device link made, is checked as ever.
func LinkedFromSubsets(path, name string, devices []gpu.Device) (warning string, err error) {
	file, err := fatbin.Open(path)
	if err != nil {
		return Linked(path, name, devices)
	}
	return checkSubsets(file, name, devices)
}

func checkSubsets(file *fatbin.File, name string, devices []gpu.Device) (warning string, err error) {
	var lacks []string
	for _, device := range devices {
		rest, sources, kernels := withoutSubsets(file, device, devices)
		if err := Alone(rest, name, []gpu.Device{device}); err != nil {
			return "", err
		}
		if sources > 0 {
			lack := fmt.Sprintf("%s lacks %d of its sources", device.Target().Processor, sources)
			if kernels != nil {
				lack += ", with " + sample(kernels)
			}
			lacks = appendNew(lacks, lack)
		}
	}
	if lacks == nil {
		return "", nil
	}
	return fmt.Sprintf("%s has sources that were compiled for fewer GPUs: %s", name, strings.Join(lacks, "; ")), nil
}

// withoutSubsets takes out the modules that serve another of the devices and not this one, with their kernels.
func withoutSubsets(file *fatbin.File, device gpu.Device, devices []gpu.Device) (rest *fatbin.File, sources int, kernels []string) {
	serves := func(m *fatbin.Module, device gpu.Device) bool {
		image, _ := (&check{device: device}).pick(m, false)
		return image != nil
	}
	left, absent := *file, map[string]bool{}
	left.Modules = slices.DeleteFunc(slices.Clone(file.Modules), func(m fatbin.Module) bool {
		if m.Relocatable || m.DeviceLinked || !holdsCode(&m) || serves(&m, device) ||
			!slices.ContainsFunc(devices, func(other gpu.Device) bool { return serves(&m, other) }) {
			return false
		}
		for _, image := range m.Images {
			for _, kernel := range image.Kernels {
				if !absent[kernel.Name] {
					absent[kernel.Name], kernels = true, append(kernels, fatbin.Demangle(kernel.Name))
				}
			}
		}
		sources++
		return true
	})
	left.Registered = slices.DeleteFunc(slices.Clone(file.Registered), func(r fatbin.Registration) bool { return absent[r.Name] })
	return &left, sources, kernels
}
