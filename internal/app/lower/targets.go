package lower

import (
	"slices"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
)

// spirvOf returns a bundle's SPIR-V, or nil.
func spirvOf(b fatbin.Bundle) []byte {
	for _, entry := range b.Entries {
		if entry.Target() == gpu.SPIRV && fatbin.IsSPIRV(entry.Data) {
			return entry.Data
		}
	}
	return nil
}

// missingTargets lists what a bundle needs so that none of the GPUs falls back on its SPIR-V.
func missingTargets(b fatbin.Bundle, gpus gpu.Selection) (missing []string) {
	var held []gpu.Target
	for _, entry := range b.Entries {
		if target, err := gpu.ParseTarget(entry.Target()); err == nil {
			held = append(held, target)
		}
	}
	for _, device := range gpus.Devices {
		if _, kind, _ := gpu.Pick(device, held); kind != gpu.JIT {
			continue
		}
		target, _, _ := gpu.Pick(device, gpus.Targets)
		// A bundle's entries for one processor must all state the same features.
		if at := slices.IndexFunc(held, func(t gpu.Target) bool { return t.Processor == target.Processor }); at >= 0 {
			if target = device.Target(); held[at].SRAMECC == gpu.Any {
				target.SRAMECC = gpu.Any
			}
			if held[at].XNACK == gpu.Any {
				target.XNACK = gpu.Any
			}
		}
		held, missing = append(held, target), append(missing, target.String())
	}
	return missing
}
