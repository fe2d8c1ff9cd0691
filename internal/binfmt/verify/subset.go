package verify

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
)

// LinkedFromSubsets is Linked for a file some of whose sources were compiled for only some
// of the devices, on purpose. Those get one warning. A module for none of the devices is checked as ever.
// A linked file does not name its sources, so they are looked for among inputs, which are objects and archives.
// Only they can tell why clang's device link lacks a kernel; without any, that counts as a subset too.
func LinkedFromSubsets(path, name string, devices []gpu.Device, inputs []string) (warning string, err error) {
	file, err := fatbin.Open(path)
	if err != nil {
		return Linked(path, name, devices)
	}
	var known []fatbin.Source
	if inputs != nil {
		known = []fatbin.Source{}
	}
	for _, input := range inputs {
		known = append(known, fatbin.SourcesIn(input)...)
	}
	return checkSubsets(file, name, devices, known)
}

func checkSubsets(file *fatbin.File, name string, devices []gpu.Device, known []fatbin.Source) (warning string, err error) {
	var lacks []string
	for _, device := range devices {
		rest, absent, kernels := withoutSubsets(file, device, devices)
		lack := nameSources(absent, known)
		if sources := relocatableWithout(device, devices, known); absent == nil && device.Vendor == gpu.AMD && (known == nil || sources != nil) {
			rest, kernels = withoutKernelsOfOthers(rest, device)
			lack = cmp.Or(strings.Join(sources, ", "), "some of its sources")
		}
		if err := Alone(rest, name, []gpu.Device{device}); err != nil {
			return "", err
		}
		if absent != nil || kernels != nil {
			lack = device.Target().Processor + " lacks " + lack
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

func serves(m *fatbin.Module, device gpu.Device) bool {
	image, _ := (&check{device: device}).pick(m, true)
	return image != nil
}

// relocatableWithout names the sources whose relocatable code is for another of the devices and not for this one.
func relocatableWithout(device gpu.Device, devices []gpu.Device, known []fatbin.Source) (names []string) {
	for _, source := range known {
		has := func(device gpu.Device) bool {
			return slices.ContainsFunc(source.Modules, func(m fatbin.Module) bool { return m.Relocatable && serves(&m, device) })
		}
		if !has(device) && slices.ContainsFunc(devices, has) {
			names = appendNew(names, source.Name)
		}
	}
	return slices.Sorted(slices.Values(names))
}

// withoutKernelsOfOthers takes out the kernels that a device's code lacks and that other code in the file has.
func withoutKernelsOfOthers(file *fatbin.File, device gpu.Device) (rest *fatbin.File, kernels []string) {
	here := map[string]bool{}
	for i, m := range file.Modules {
		picked, _ := (&check{device: device}).pick(&file.Modules[i], true)
		for at, image := range m.Images {
			for _, kernel := range image.Kernels {
				here[kernel.Name] = here[kernel.Name] || picked == nil || picked.Opaque || picked == &m.Images[at]
			}
		}
	}
	left := *file
	left.Registered = slices.DeleteFunc(slices.Clone(file.Registered), func(r fatbin.Registration) bool {
		present, somewhere := here[r.Name]
		if somewhere && !present {
			kernels = append(kernels, fatbin.Demangle(r.Name))
		}
		return somewhere && !present
	})
	return &left, kernels
}

// withoutSubsets takes out the modules that serve another of the devices and not this one, with their kernels.
func withoutSubsets(file *fatbin.File, device gpu.Device, devices []gpu.Device) (rest *fatbin.File, taken []fatbin.Module, kernels []string) {
	// nvlink passes over an object that lacks the arch, and the file keeps that object's own module.
	keepsInputs := slices.ContainsFunc(file.Modules, func(m fatbin.Module) bool { return m.DeviceLinked })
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
