package gpu

import (
	"cmp"
	"errors"
	"fmt"
)

// Device is one GPU as a program sees it: each half of an MI250X is a Device.
// A figure that is not known is zero.
type Device struct {
	Vendor       Vendor `json:"vendor"`
	Name         string `json:"name"`
	Arch         string `json:"arch"`      // such as gfx90a or sm_80
	TargetID     string `json:"target_id"` // Arch with the modes that the device is in
	ComputeUnits int    `json:"compute_units,omitempty"`
	Chiplets     int    `json:"chiplets,omitempty"`
	WaveSize     int    `json:"wave_size,omitempty"`
	SharedBytes  int    `json:"shared_bytes,omitempty"` // what a block can declare statically
	Integrated   bool   `json:"integrated,omitempty"`   // shares a package and memory with the CPU
	// PhysicalArch is set where HSA_OVERRIDE_GFX_VERSION makes the device pass for Arch.
	PhysicalArch string `json:"physical_arch,omitempty"`
}

// Target is the device's processor with its modes.
func (d Device) Target() Target {
	t, err := ParseTarget(cmp.Or(d.TargetID, d.Arch))
	if err != nil {
		return Target{Vendor: d.Vendor, Processor: d.Arch}
	}
	return t
}

// String names the device and, where that says more, its arch.
func (d Device) String() string {
	if d.PhysicalArch != "" {
		return fmt.Sprintf("%s (%s, running as %s)", d.Name, d.PhysicalArch, d.Arch)
	}
	if _, err := ParseTarget(d.Name); err == nil || d.Name == "" {
		return cmp.Or(d.Name, d.Arch)
	}
	return fmt.Sprintf("%s (%s)", d.Name, d.Arch)
}

// Complete checks a description of a device, of which only Arch or TargetID is
// required, and fills in what follows from the arch. Arch may be a target ID.
// Features left out get their default modes, sramecc+ and xnack-.
func Complete(d Device) (Device, error) {
	id := cmp.Or(d.TargetID, d.Arch)
	if id == "" {
		return Device{}, errors.New("a device needs an arch")
	}
	t, err := ParseTarget(id)
	switch {
	case err != nil:
		return Device{}, err
	case t.Kind() != Native:
		return Device{}, fmt.Errorf("%s is a portable target, and no device's arch", t)
	case min(d.ComputeUnits, d.Chiplets, d.SharedBytes) < 0:
		return Device{}, errors.New("compute units, chiplets and shared bytes must be positive")
	case d.ComputeUnits != 0 && d.Chiplets > d.ComputeUnits:
		return Device{}, fmt.Errorf("%d chiplets cannot share %d compute units", d.Chiplets, d.ComputeUnits)
	}

	waveSize, sharedBytes := nvidiaWarpSize, nvidiaSharedBytes
	if t.Vendor == NVIDIA {
		t.Processor = t.capability().arch()
	} else {
		family, _ := familyOf(t.Processor)
		waveSize, sharedBytes = family.waveSize, family.sharedKiB<<10
		if family.sramecc {
			t.SRAMECC = cmp.Or(t.SRAMECC, On)
		}
		if family.xnack {
			t.XNACK = cmp.Or(t.XNACK, Off)
		}
	}
	// Only AMD's wave32 processors have a second mode.
	canChoose := t.Vendor == AMD && waveSize != 64 && (d.WaveSize == 32 || d.WaveSize == 64)
	if d.WaveSize != 0 && d.WaveSize != waveSize && !canChoose {
		return Device{}, fmt.Errorf("%s has no wave size of %d", t.Processor, d.WaveSize)
	}

	d.Vendor, d.Arch, d.TargetID = t.Vendor, t.Processor, t.String()
	d.Name = cmp.Or(d.Name, d.Arch)
	d.WaveSize = cmp.Or(d.WaveSize, waveSize)
	d.SharedBytes = cmp.Or(d.SharedBytes, sharedBytes)
	d.Integrated = d.Integrated || listed(integratedProcessors, d.Arch)
	return d, nil
}

// Least is the first device with each figure lowered to the smallest among all
// of them. A figure that one of them lacks is unknown.
func Least(first Device, rest ...Device) Device {
	for _, d := range rest {
		first.ComputeUnits = min(first.ComputeUnits, d.ComputeUnits)
		first.Chiplets = min(first.Chiplets, d.Chiplets)
		first.WaveSize = min(first.WaveSize, d.WaveSize)
		first.SharedBytes = min(first.SharedBytes, d.SharedBytes)
	}
	return first
}
