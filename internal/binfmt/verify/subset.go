package verify

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
)

// LinkedFromSubsets is Linked for a file some of whose sources were compiled for only some
// of the devices, on purpose. Those get one warning. A module for none of the devices,
// and whatever a device link made, is checked as ever.
// A linked file does not name its sources, so they are looked for among inputs, which are objects and archives.
func LinkedFromSubsets(path, name string, devices []gpu.Device, inputs []string) (warning string, err error) {
	file, err := fatbin.Open(path)
	if err != nil {
		return Linked(path, name, devices)
	}
	var known []fatbin.Source
	for _, input := range inputs {
		known = append(known, fatbin.SourcesIn(input)...)
	}
	return checkSubsets(file, name, devices, known)
}

func checkSubsets(file *fatbin.File, name string, devices []gpu.Device, known []fatbin.Source) (warning string, err error) {
	var lacks []string
	for _, device := range devices {
		rest, absent, kernels := withoutSubsets(file, device, devices)
		if err := Alone(rest, name, []gpu.Device{device}); err != nil {
			return "", err
		}
		if absent != nil {
			lack := device.Target().Processor + " lacks " + nameSources(absent, known)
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

// nameSources finds each module among the known ones by its images, which a link leaves as they are.
func nameSources(modules []fatbin.Module, known []fatbin.Source) string {
	var names []string
	unnamed := 0
	for _, m := range modules {
		at := slices.IndexFunc(known, func(s fatbin.Source) bool {
			return slices.ContainsFunc(s.Modules, func(own fatbin.Module) bool { return reflect.DeepEqual(own.Images, m.Images) })
		})
		if at < 0 {
			unnamed++
		} else {
			names = appendNew(names, known[at].Name)
		}
	}
	switch slices.Sort(names); {
	case names == nil:
		return fmt.Sprintf("%d of its sources", unnamed)
	case unnamed > 0:
		names = append(names, fmt.Sprintf("%d more of its sources", unnamed))
	}
	return strings.Join(names, ", ")
}

// withoutSubsets takes out the modules that serve another of the devices and not this one, with their kernels.
func withoutSubsets(file *fatbin.File, device gpu.Device, devices []gpu.Device) (rest *fatbin.File, taken []fatbin.Module, kernels []string) {
	// nvlink passes over an object that lacks the arch, and the file keeps that object's own module.
	keepsInputs := slices.ContainsFunc(file.Modules, func(m fatbin.Module) bool { return m.DeviceLinked })
	serves := func(m *fatbin.Module, device gpu.Device) bool {
		image, _ := (&check{device: device}).pick(m, true)
		return image != nil
	}
	left, absent := *file, map[string]bool{}
	left.Modules = slices.DeleteFunc(slices.Clone(file.Modules), func(m fatbin.Module) bool {
		if m.Relocatable && !keepsInputs || m.DeviceLinked || !holdsCode(&m) || serves(&m, device) ||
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
		taken = append(taken, m)
		return true
	})
	left.Registered = slices.DeleteFunc(slices.Clone(file.Registered), func(r fatbin.Registration) bool { return absent[r.Name] })
	return &left, taken, kernels
}
