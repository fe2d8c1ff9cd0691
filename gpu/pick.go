package gpu

import (
	"cmp"
	"slices"
)

// Pick chooses among the targets of a binary as the device's runtime does, and
// says what kind of code the device gets. ok is false if none of them loads.
//
// HIP takes the device's own processor, then its generic target, then SPIR-V.
// CUDA takes the newest machine code that fits, then the newest PTX.
func Pick(device Device, available []Target) (chosen Target, how Kind, ok bool) {
	hardware := device.Target()
	if complete, err := Complete(device); err == nil {
		hardware = complete.Target()
	}
	fitting := slices.DeleteFunc(slices.Clone(available), func(t Target) bool { return !t.loadsOn(hardware) })
	if len(fitting) == 0 {
		return Target{}, "", false
	}
	chosen = slices.MinFunc(fitting, ComparePreference)
	return chosen, chosen.Kind(), true
}

// ComparePreference sorts targets so that a runtime takes the first that loads.
func ComparePreference(a, b Target) int { return slices.Compare(b.rank(), a.rank()) }

func (t Target) rank() []int {
	c := t.capability()
	return []int{
		slices.Index([]Kind{JIT, Generic, Native}, t.Kind()),
		c.major, c.minor,
		slices.Index([]string{"", "f", "a"}, c.suffix),
		len(t.SRAMECC) + len(t.XNACK),
	}
}

func (t Target) loadsOn(hardware Target) bool {
	if t.Vendor != hardware.Vendor {
		return false
	}
	if t.Vendor == NVIDIA {
		code, device := t.capability(), hardware.capability()
		switch {
		case code.suffix == "a":
			return code.major == device.major && code.minor == device.minor
		case code.suffix == "f" && code.family() != device.family():
			return false
		case t.Kind() == JIT && code.suffix == "":
			return cmp.Or(device.major-code.major, device.minor-code.minor) >= 0
		}
		return code.major == device.major && code.minor <= device.minor
	}
	family, _ := familyOf(hardware.Processor)
	if t.Processor != hardware.Processor && t.Processor != family.generic && t.Processor != SPIRV {
		return false
	}
	return (t.SRAMECC == Any || t.SRAMECC == hardware.SRAMECC) && (t.XNACK == Any || t.XNACK == hardware.XNACK)
}

// Covers lists the known processors on which code for t loads, in some mode.
func (t Target) Covers() []string {
	var covered []string
	for _, name := range knownProcessors() {
		hardware, err := ParseTarget(name)
		hardware.SRAMECC, hardware.XNACK = t.SRAMECC, t.XNACK
		if err == nil && hardware.Kind() == Native && t.loadsOn(hardware) {
			covered = append(covered, name)
		}
	}
	return covered
}
