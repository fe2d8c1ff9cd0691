package nvcc

import (
	"slices"
	"strings"
)

// CMakeArchs spells archs as CMAKE_HIP_ARCHITECTURES does, asking for the same code as a manifest's build gets.
func CMakeArchs(archs []string) (list []string) {
	for _, flag := range gencodes(archs, false) {
		arch, codes, ok := strings.Cut(strings.TrimPrefix(flag, "arch=compute_"), ",")
		switch {
		case !ok:
		case !strings.Contains(codes, "compute_"):
			list = append(list, arch+"-real")
		case !strings.Contains(codes, "sm_"):
			list = append(list, arch+"-virtual")
		default:
			list = append(list, arch)
		}
	}
	return list
}

// Translate lets flags that were written for any compiler pass through nvcc.
func Translate(flags []string) []string {
	d := Driver{Splitter: &Splitter{options: optionTable()}}
	return d.translate(flags)
}

// FromHostCommand turns a host compiler's command that says "-x hip" into nvcc's.
// Any other command is returned as it is.
func FromHostCommand(nvcc string, command []string) []string {
	var flags []string
	isHIP := false
	for i := 1; i < len(command); i++ {
		switch arg := command[i]; {
		case arg == "-xhip":
			isHIP = true
		case arg == "-x" && i+1 < len(command) && command[i+1] == "hip":
			isHIP, i = true, i+1
		case strings.HasPrefix(arg, "-flto"): // nvlink finds no device code in such an object
		default:
			flags = append(flags, arg)
		}
	}
	if !isHIP {
		return command
	}
	return slices.Concat([]string{nvcc, "-forward-unknown-to-host-compiler", "-ccbin", command[0], "-x", "cu"}, Translate(flags))
}
