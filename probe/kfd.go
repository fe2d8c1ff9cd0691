package probe

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
)

const kfdNodes = "sys/devices/virtual/kfd/kfd/topology/nodes"

// sramECCOn is HSA_CAP_SRAM_EDCSUPPORTED of Linux's kfd_sysfs.h.
const sramECCOn = 0x04000000

// instinctNames tells apart, by PCI device ID, products that agree in arch and compute units.
var instinctNames = map[uint64]string{
	0x740f: "mi210", 0x74a0: "mi300a", 0x74a1: "mi300x", 0x74a2: "mi308x", 0x74a5: "mi325x", 0x75a0: "mi350x", 0x75a3: "mi355x",
}

// kfdNode holds the properties of one node of the topology.
type kfdNode map[string]uint64

// addAMD reads the kernel's topology the way the ROCm runtime does.
func (m machine) addAMD(s *Survey) {
	var usable []GPU
	for _, number := range m.kfdNodeNumbers() {
		// A device cgroup makes the properties of other jobs' GPUs unreadable.
		text, err := m.read(kfdNodes, strconv.Itoa(number), "properties")
		node := parseProperties(text)
		if err != nil || node["simd_count"] == 0 {
			continue
		}
		d, err := m.kfdDevice(number, node, s)
		if err != nil {
			s.warnf("node %d of the KFD topology is left out: %v", number, err)
			continue
		}
		// A container sees the whole topology, and only its own device files.
		if err := cmp.Or(m.canOpen("dev/kfd"), m.canOpen(fmt.Sprint("dev/dri/renderD", node["drm_render_minor"]))); err != nil {
			s.notef("%s is out of reach: %v", d, err)
			continue
		}
		found := GPU{Device: d}
		if id := node["unique_id"]; id != 0 {
			found.UUID = fmt.Sprintf("GPU-%016x", id)
		}
		usable = append(usable, found)
	}

	m.setXNACK(usable)
	visible := m.visibleAMD(usable, s)
	var discrete []gpu.Target
	for _, found := range visible {
		if found.PhysicalArch != "" {
			s.warnf("HSA_OVERRIDE_GFX_VERSION makes %s, a %s, pass for %s; code is built for %[3]s", found.Name, found.PhysicalArch, found.Arch)
		}
		if !found.Integrated {
			discrete = append(discrete, found.Target())
		}
	}
	s.GPUs = append(s.GPUs, visible...)
	if advice := s.MaskAdvice(discrete); advice != "" {
		s.notef(`"native" covers the integrated GPU too; in a build for the discrete one alone, %s`, advice)
	}
}

func (m machine) kfdNodeNumbers() []int {
	entries, _ := os.ReadDir(m.path(kfdNodes))
	var numbers []int
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers
}

func parseProperties(text string) kfdNode {
	node := kfdNode{}
	for line := range strings.Lines(text) {
		if name, value, ok := strings.Cut(strings.TrimSpace(line), " "); ok {
			node[name], _ = strconv.ParseUint(value, 10, 64)
		}
	}
	return node
}

func (m machine) canOpen(device string) error {
	file, err := os.OpenFile(m.path(device), os.O_RDWR, 0)
	if errors.Is(err, os.ErrPermission) {
		return fmt.Errorf("%w (is this user in the render and video groups?)", err)
	}
	if err != nil {
		return err
	}
	return file.Close()
}

func (m machine) kfdDevice(number int, node kfdNode, s *Survey) (gpu.Device, error) {
	version := node["gfx_target_version"]
	if version == 0 {
		return gpu.Device{}, errors.New("this kernel does not tell its arch; use rocminfo with `hipbuild probe --from`")
	}
	d := gpu.Device{
		Arch:        gfxName(version/10000, version/100%100, version%100),
		Chiplets:    int(max(1, node["num_xcc"])),
		WaveSize:    int(node["wave_front_size"]),
		SharedBytes: int(node["lds_size_in_kb"]) << 10,
	}
	if perUnit := node["simd_per_cu"]; perUnit != 0 {
		d.ComputeUnits = int(node["simd_count"] / perUnit)
	}
	d.Name = m.amdName(d, node)

	override := cmp.Or(m.view.Getenv(fmt.Sprint("HSA_OVERRIDE_GFX_VERSION_", number)), m.view.Getenv("HSA_OVERRIDE_GFX_VERSION"))
	if arch, ok := overriddenArch(override); ok && arch != d.Arch {
		d.PhysicalArch, d.Arch, d.WaveSize = d.Arch, arch, 0
	} else if !ok && override != "" {
		s.warnf("HSA_OVERRIDE_GFX_VERSION=%q is not a version such as 10.3.0, and is ignored", override)
	}

	d, err := withCatalog(d)
	if err != nil {
		return d, err
	}
	// A feature that the processor lacks has stayed Any.
	modes := d.Target()
	if modes.SRAMECC != gpu.Any {
		modes.SRAMECC = modeOf(m.view.Getenv("HSA_ENABLE_SRAMECC"), node["capability"]&sramECCOn != 0)
	}
	d.TargetID = modes.String()
	return d, nil
}

// setXNACK follows Linux's kfd_process_xnack_mode. The mode is the process's, so it
// is on only if each of its GPUs retries page faults, or can be asked to.
func (m machine) setXNACK(gpus []GPU) {
	asked := m.view.Getenv("HSA_XNACK")
	noretry, _ := m.read("sys/module/amdgpu/parameters/noretry")
	refuses := func(g GPU) bool {
		switch arch := cmp.Or(g.PhysicalArch, g.Arch); arch {
		case "gfx902", "gfx904", "gfx909", "gfx90c": // these retry by default
			return noretry == "1"
		case "gfx90a", "gfx940", "gfx941", "gfx942", "gfx950":
			return noretry != "0" && asked != "1"
		case "gfx900", "gfx906", "gfx908":
			return noretry != "0"
		default: // those before gfx9 have no say, and those after it cannot
			return strings.HasPrefix(arch, "gfx1")
		}
	}
	if asked == "0" || slices.ContainsFunc(gpus, refuses) {
		return
	}
	for i, g := range gpus {
		if modes := g.Target(); modes.XNACK != gpu.Any && strings.HasPrefix(g.Arch, "gfx9") {
			modes.XNACK = gpu.On
			gpus[i].TargetID = modes.String()
		}
	}
}

func modeOf(variable string, byDefault bool) gpu.Mode {
	if variable == "1" || (byDefault && variable != "0") {
		return gpu.On
	}
	return gpu.Off
}

func gfxName(major, minor, step uint64) string { return fmt.Sprintf("gfx%d%x%x", major, minor, step) }

// overriddenArch reads a version in decimal: 9.0.10 is gfx90a.
func overriddenArch(version string) (string, bool) {
	var major, minor, step uint64
	if _, err := fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &step); err != nil || max(minor, step) > 0xf {
		return "", false
	}
	arch := gfxName(major, minor, step)
	_, err := gpu.ParseTarget(arch)
	return arch, err == nil
}

// amdName is the product's name, as far as it can be told without ROCm.
func (m machine) amdName(d gpu.Device, node kfdNode) string {
	if product, ok := gpu.Lookup(instinctNames[node["device_id"]]); ok {
		return product.Name
	}
	if name, _ := m.read(fmt.Sprint("sys/class/drm/renderD", node["drm_render_minor"]), "device/product_name"); name != "" {
		return name
	}
	alike := slices.DeleteFunc(gpu.Catalog(), func(p gpu.Product) bool { return p.Arch != d.Arch || p.ComputeUnits != d.ComputeUnits })
	if len(alike) == 1 {
		return alike[0].Name
	}
	return "AMD " + d.Arch
}
