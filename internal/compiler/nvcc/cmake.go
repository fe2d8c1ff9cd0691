package nvcc

import (
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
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

// FromHostCommand turns a host compiler's command that says "-x hip" into nvcc's.
// Any other command is returned as it is.
func FromHostCommand(nvcc string, command []string) []string {
	var flags []string
	isHIP := false
	for _, arg := range cmdline.GCC.Parse(command[1:]) {
		if arg.Is(cmdline.Language) && arg.Value == "hip" {
			isHIP = true
		} else if arg.Name != "-flto" { // nvlink finds no device code in such an object
			flags = append(flags, arg.Text...)
		}
	}
	if !isHIP {
		return command
	}
	return slices.Concat([]string{nvcc, "-forward-unknown-to-host-compiler", "-ccbin", command[0], "-x", "cu"}, Translate(flags))
}
