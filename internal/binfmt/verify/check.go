package verify

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
)

// binary is a file under the name that messages give it.
type binary struct {
	name string
	*fatbin.File
}

// modules returns a vendor's modules that matter. nvcc adds empty ones for its
// default arch, and CUDA minds a missing image only when something in it is used.
func (b binary) modules(vendor gpu.Vendor) []*fatbin.Module {
	var modules []*fatbin.Module
	hasRelocatable := slices.ContainsFunc(b.Modules, func(m fatbin.Module) bool { return m.Relocatable && holdsCode(&m) })
	for i := range b.Modules {
		m := &b.Modules[i]
		if m.Vendor == string(vendor) && (holdsCode(m) || m.DeviceLinked && hasRelocatable) {
			modules = append(modules, m)
		}
	}
	return modules
}

// lostItsImages tells what nvcc never makes: even a source without device code gets an empty image.
func (b binary) lostItsImages(vendor gpu.Vendor) bool {
	own := slices.DeleteFunc(slices.Clone(b.Modules), func(m fatbin.Module) bool { return m.Vendor != string(vendor) || m.DeviceLinked })
	return vendor == gpu.NVIDIA && len(own) > 0 && !slices.ContainsFunc(own, func(m fatbin.Module) bool { return len(m.Images) > 0 })
}

func holdsCode(m *fatbin.Module) bool {
	return m.Container == fatbin.Kpack || slices.ContainsFunc(m.Images, func(i fatbin.Image) bool {
		return m.Vendor == string(gpu.AMD) || i.Opaque || i.HasVariables || len(i.Kernels) > 0
	})
}

func (b binary) serves(vendor gpu.Vendor) bool {
	return len(b.modules(vendor)) > 0 ||
		slices.ContainsFunc(b.Registered, func(r fatbin.Registration) bool { return r.Vendor == string(vendor) })
}

// findings are what a check of one file on one device found.
type findings struct {
	uses     []Use
	problems []Problem
}

// check is the work for one file on one device.
type check struct {
	binary
	device gpu.Device
	rocm   ROCm

	findings
	picked   []*fatbin.Image
	unserved []*fatbin.Module
}

func checkBinary(b binary, device gpu.Device, rocm ROCm) findings {
	c := &check{binary: b, device: device, rocm: rocm}
	modules := b.modules(device.Vendor)
	isLinked := slices.ContainsFunc(modules, func(m *fatbin.Module) bool { return m.DeviceLinked })
	var linkInputs []*fatbin.Module
	if isLinked {
		linkInputs = slices.DeleteFunc(slices.Clone(modules), func(m *fatbin.Module) bool { return !m.Relocatable })
	}
	for _, m := range modules {
		if isLinked && m.Relocatable {
			continue
		}
		if served := c.load(m, !isLinked) || m.DeviceLinked && c.relink(linkInputs); !served {
			c.unserved = append(c.unserved, m)
		}
	}
	if b.lostItsImages(device.Vendor) {
		c.complain("has fat binaries without any image", "build it again")
	} else if c.unserved != nil {
		c.reportUnserved(len(modules) - len(linkInputs))
	} else {
		c.checkKernels(len(modules) > 0, isLinked)
	}
	if c.uses != nil && dispatchingLibrary.MatchString(filepath.Base(b.name)) {
		c.problems = nil
	}
	return c.findings
}

// pick returns the image that the runtime would take, if there is one. LTO IR
// serves only a device link that is still to come.
func (c *check) pick(m *fatbin.Module, takeLTO bool) (*fatbin.Image, gpu.Kind) {
	images := map[gpu.Target]*fatbin.Image{}
	var targets []gpu.Target
	for i, image := range m.Images {
		name := image.Target
		if image.Format == fatbin.SPIRV && m.Container == fatbin.Kpack {
			continue // the runtime asks an archive for machine code only
		}
		if image.Format == fatbin.LTOIR && takeLTO && m.Relocatable {
			name = strings.Replace(name, "lto_", "compute_", 1)
		}
		if target, err := gpu.ParseTarget(name); err == nil && images[target] == nil {
			images[target], targets = &m.Images[i], append(targets, target)
		}
	}
	target, kind, _ := gpu.Pick(c.device, targets)
	if image := images[target]; image != nil && image.Format == fatbin.LTOIR {
		return image, gpu.Native
	}
	return images[target], kind
}

func (c *check) load(m *fatbin.Module, takeLTO bool) bool {
	image, kind := c.pick(m, takeLTO)
	if image == nil {
		return false
	}
	c.picked = append(c.picked, image)
	c.uses = appendNew(c.uses, Use{File: c.name, Target: image.Target, Kind: kind})
	if image.Format == fatbin.Unknown {
		c.complain(fmt.Sprintf("has an entry for %s that holds no code", image.Target), c.rebuild())
	}
	if built, err := gpu.ParseTarget(image.BuiltFor); err == nil {
		if _, _, ok := gpu.Pick(c.device, []gpu.Target{built}); !ok {
			c.complain(fmt.Sprintf("has code labelled %s that was built for %s", image.Target, built), c.rebuild())
		}
	}
	if m.Vendor == string(gpu.AMD) && !m.Relocatable {
		for _, need := range c.rocm.lacks(m, image, kind) {
			c.complain(need.text(c.rocm), need.remedy)
		}
	}
	return true
}

// relink is the CUDA driver's last resort: it links the program's objects anew,
// which takes an image for this GPU in every one.
func (c *check) relink(inputs []*fatbin.Module) bool {
	var images []*fatbin.Image
	for _, m := range inputs {
		image, _ := c.pick(m, false)
		if image == nil {
			return false
		}
		images = append(images, image)
	}
	c.picked = append(c.picked, images...)
	isPTX := func(image *fatbin.Image) bool { return image.Format == fatbin.PTX }
	for _, image := range images {
		if isPTX(image) || !slices.ContainsFunc(images, isPTX) { // beside PTX, a cubin is only linked in
			c.uses = appendNew(c.uses, Use{File: c.name, Target: image.Target, Kind: gpu.JIT})
		}
	}
	return images != nil
}

func (c *check) complain(text, remedy string) {
	if supplierOf(c.name) != "" {
		remedy = c.obtain()
	}
	c.problems = appendNew(c.problems, Problem{File: c.name, Text: text, Remedy: remedy})
}

func (c *check) reportUnserved(total int) {
	var held, members []string
	for _, m := range c.unserved {
		for _, image := range m.Images {
			held = appendNew(held, image.Target)
		}
		if m.Member != "" {
			members = appendNew(members, m.Member)
		}
	}
	slices.Sort(held)
	wanted, where, only := c.device.Target(), "", "; it holds "
	switch {
	case members != nil:
		where, only = " in "+sample(members), "; only "
	case len(c.unserved) < total:
		where, only = fmt.Sprintf(" in %d of its %d modules", len(c.unserved), total), "; only "
	}
	text, remedy := fmt.Sprintf("has no code for %s%s%s%s", wanted, where, only, strings.Join(held, ", ")), c.obtain()
	if c.Kpack != nil && held == nil {
		text = fmt.Sprintf("has no code for %s%s: it keeps its code in kpack archives, and none was found that has it", wanted, where)
	}
	// A bundle may not hold a processor both with and without a mode.
	if slices.ContainsFunc(held, func(t string) bool { return strings.HasPrefix(t, wanted.Processor+":") }) {
		if remedy == rebuildFor(wanted.Processor) {
			remedy += ", in place of the other modes"
		}
		flipped := c.device
		flipped.TargetID = strings.Replace(wanted.String(), "xnack-", "xnack+", 1)
		if image, _ := (&check{device: flipped}).pick(c.unserved[0], false); image != nil {
			remedy += ", or run it with HSA_XNACK=1"
		}
	}
	c.problems = append(c.problems, Problem{File: c.name, Text: text, Remedy: remedy})
}

func (c *check) rebuild() string { return rebuildFor(c.device.Target().Processor) }

// obtain says how to come by code for the device.
func (c *check) obtain() string {
	arch := c.device.Target().Processor
	if c.Kpack != nil {
		archive := strings.Replace(c.Kpack.SearchPaths[len(c.Kpack.SearchPaths)-1], fatbin.KpackArchMark, arch, 1)
		return fmt.Sprintf("install its package of device code for %s, which brings %s", arch, archive)
	}
	return obtainFor(c.name, arch)
}

func rebuildFor(arch string) string {
	flag := "--offload-arch=" + arch
	if _, number, isNVIDIA := strings.Cut(arch, "_"); isNVIDIA {
		flag = fmt.Sprintf("-gencode arch=compute_%s,code=%s", number, arch)
	}
	return fmt.Sprintf("rebuild it with %s (hipbuild: add %s to --gpus)", flag, arch)
}

// checkKernels requires code for every kernel that the host registers. The
// runtimes notice a missing one only at its launch.
func (c *check) checkKernels(hasModules, isDeviceLinked bool) {
	present := map[string]bool{}
	for _, image := range c.picked {
		if image.Opaque {
			return
		}
		for _, kernel := range image.Kernels {
			present[kernel.Name] = true
		}
	}
	var missing []string
	for _, r := range c.Registered {
		if r.Vendor == string(c.device.Vendor) && !present[r.Name] {
			missing = append(missing, cmp.Or(fatbin.Demangle(r.Name), "kernels"))
		}
	}
	arch := c.device.Target().Processor
	switch {
	case missing == nil:
	case !hasModules:
		c.complain("has lost its device code; the host still launches "+sample(missing),
			"link with the RDC flags and archs of the compiles, and name the objects or use --whole-archive")
	case len(present) == 0 && isDeviceLinked:
		c.complain(fmt.Sprintf("has empty code for %s; the host registers %s", arch, sample(missing)),
			c.rebuild()+", at every compile and at the link")
	default:
		c.complain(fmt.Sprintf("has no %s code for %s, which the host registers", arch, sample(missing)),
			"make each kernel exist in the host pass and in every device pass, with #if inside its body; build every RDC input for "+arch)
	}
}
