package probe

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// sighting is what a listing says of one GPU, as text. Any part may be missing.
type sighting struct {
	name, arch, capability, units, deviceID, uuid string

	other       string     // a second GPU in the same row
	vendor      gpu.Vendor // where the listing tells
	partitioned bool       // so that it has only some of its product's compute units
}

// field returns where a column or key of any of the tools belongs, or nil.
func (s *sighting) field(label string) *string {
	label = strings.Join(strings.FieldsFunc(strings.ToLower(label), func(c rune) bool { return c < 'a' || c > 'z' }), " ")
	switch label {
	case "name", "gpu name", "product name", "market name", "card series", "device name":
		return &s.name
	case "target graphics version", "gfx version", "gfx ver", "arch":
		return &s.arch
	case "compute cap", "compute capability":
		return &s.capability
	case "num compute units":
		return &s.units
	case "device id", "card model", "did":
		return &s.deviceID
	case "uuid", "gpu uuid":
		return &s.uuid
	}
	return nil
}

// set keeps the first value of each field that says anything.
func (s *sighting) set(label, value string) {
	value = strings.TrimSpace(value)
	if field := s.field(label); field != nil && *field == "" && !noValue.MatchString(value) {
		*field = value
	}
}

var (
	noValue = lazyregexp.New(`(?i)^(\[?(N/A|Not Supported)\]?|-|gfx0+)$`)
	// A spreadsheet saves 9.0 as 9 or 9.00, and with its language's decimal sign.
	capabilityValue = lazyregexp.New(`^(\d{1,2})(?:[.,](\d)0*)?$`)
	unitsValue      = lazyregexp.New(`^(\d{1,4})(?:[.,]0+)?$`)
	// Some releases of ROCm print the stepping as two decimal digits: gfx9010 is gfx90a.
	decimalArch = lazyregexp.New(`^gfx(9|1\d)(\d)(0\d|1[0-5])$`)
	// pci.ids puts the product after the chip: "Aldebaran/MI200 [Instinct MI210]".
	bracketedName = lazyregexp.New(`\[(.+)\]$`)
)

// amdDeviceIDs gives a product for a PCI device ID, or the arch where products share the ID.
// The IDs are those of libdrm's amdgpu.ids.
var amdDeviceIDs = map[string]string{
	"0x66a1": "gfx906", "0x738c": "mi100", "0x7408": "mi250x", "0x740c": "gfx90a", "0x740f": "mi210",
	"0x74a0": "mi300a", "0x74a1": "mi300x", "0x74a9": "mi300x", "0x74b5": "mi300x", "0x74bd": "mi300x", "0x74a5": "mi325x",
	"0x74a2": "mi308x", "0x74a8": "mi308x", "0x74b6": "mi308x", "0x75a0": "mi350x", "0x75b0": "mi350x", "0x75a3": "mi355x", "0x75b3": "mi355x",
	"0x73bf": "gfx1030", "0x7448": "w7900", "0x744c": "gfx1100", "0x747e": "gfx1101", "0x1586": "gfx1151", "0x7550": "gfx1201", "0x7551": "gfx1201",
}

func plainArch(arch string) string {
	arch = strings.ToLower(arch)
	if m := decimalArch.FindStringSubmatch(arch); m != nil {
		stepping, _ := strconv.Atoi(m[3])
		return fmt.Sprintf("gfx%s%s%x", m[1], m[2], stepping)
	}
	return arch
}

// identify finds the product that the name or the device ID stands for, or only its arch.
func (s sighting) identify() (d gpu.Device, isProduct, ok bool) {
	if start, cut := strings.CutSuffix(s.name, "..."); cut {
		return gpu.LookupStart(start)
	}
	name := cmp.Or(submatch(bracketedName, s.name), s.name)
	if end, cut := strings.CutPrefix(name, "..."); cut { // amd-smi cuts within the brand
		_, name, _ = strings.Cut(end, " ")
	}
	if d, ok = gpu.Lookup(name); ok {
		return d, true, true
	}
	if known := amdDeviceIDs[strings.ToLower(s.deviceID)]; known != "" {
		d, ok = gpu.Lookup(known)
		return cmp.Or(d, gpu.Device{Arch: known}), ok, true
	}
	// The driver names two products where it cannot tell them apart: "MI250X / MI250".
	first, second, _ := strings.Cut(name, "/")
	a, _ := gpu.Lookup(first)
	b, ok := gpu.Lookup(second)
	return gpu.Device{Arch: b.Arch}, false, ok && a.Arch == b.Arch
}

// add lists a GPU, or says why it is left out.
func (s *Survey) add(seen sighting) {
	if seen.other != "" {
		s.warnf("%s is left out, as its row names another GPU too; give each a line of its own", seen.other)
	}
	product, isProduct, known := seen.identify()
	d := gpu.Device{Name: seen.name, Arch: plainArch(seen.arch)}
	if m := unitsValue.FindStringSubmatch(seen.units); m != nil {
		d.ComputeUnits = leadingNumber(m[1])
	} else if seen.units != "" {
		s.warnf("%q is no number of compute units", seen.units)
	}
	if m := capabilityValue.FindStringSubmatch(seen.capability); m != nil {
		d.Arch = "sm_" + m[1] + cmp.Or(m[2], "0")
	} else if seen.capability != "" {
		s.warnf("%q is no compute capability, such as 8.6; a spreadsheet may have made a date of it", seen.capability)
	}
	if d.Arch == "" && !known {
		s.warnf("a GPU is left out: %s (%s)", seen.whyUnknown(), seen.betterCommand())
		return
	}
	switch d.Arch = cmp.Or(d.Arch, product.Arch); {
	case !known:
	case !strings.HasPrefix(d.Arch+":", product.Arch+":"):
		s.warnf("%s is listed as %s, which is taken, though the catalog has %s for it", cmp.Or(seen.name, seen.deviceID), d.Arch, product.Arch)
	case isProduct:
		if _, named := gpu.Lookup(d.Name); !named || strings.Contains(d.Name, "...") {
			d.Name = product.Name
		}
		if d.Integrated = product.Integrated; !seen.partitioned && seen.units == "" {
			d.ComputeUnits = cmp.Or(d.ComputeUnits, product.ComputeUnits)
		}
		if d.ComputeUnits == product.ComputeUnits {
			d.Chiplets = product.Chiplets
		}
	case strings.HasSuffix(seen.name, "..."):
		s.warnf("the name %q is cut, so its compute units are not known, and %s is the arch of all that it could be in the catalog (%s)", seen.name, d.Arch, seen.betterCommand())
	}
	d, err := gpu.Complete(d)
	if err != nil {
		s.warnf("a GPU is left out: %v", err)
		return
	}
	if d.ComputeUnits > 0 && d.Vendor == gpu.AMD {
		d.Chiplets = cmp.Or(d.Chiplets, gpu.UsualChiplets(d.Arch, d.ComputeUnits))
	}
	s.GPUs = append(s.GPUs, GPU{Device: d, UUID: seen.uuid})
}

func (s sighting) whyUnknown() string {
	switch {
	case strings.Contains(s.name, "..."):
		return fmt.Sprintf("the name %q is cut too short to tell its arch", s.name)
	case s.name != "":
		return fmt.Sprintf("the arch of %q is not given, and the catalog lacks it", s.name)
	case s.deviceID != "":
		return fmt.Sprintf("its arch is not given, and the device ID %s is not known", s.deviceID)
	}
	return "the listing has neither its name nor its arch"
}

func (s sighting) betterCommand() string {
	const nvidia, amd = "nvidia-smi --query-gpu=name,compute_cap --format=csv", "amd-smi static --asic"
	switch {
	case s.vendor == gpu.AMD || s.deviceID != "":
		return amd + ", or rocminfo, tells it"
	case s.vendor == gpu.NVIDIA:
		return nvidia + " tells it"
	}
	return nvidia + ", or " + amd + ", tells it"
}

func surveyOf(sightings []sighting) (s Survey) {
	for _, seen := range sightings {
		s.add(seen)
	}
	return s
}
