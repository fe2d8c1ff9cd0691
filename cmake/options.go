package cmake

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/nvcc"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

const (
	// ArchsMark, in the value of an option, stands for the tree's list of GPUs: "gfx90a;gfx942" or "80;90".
	ArchsMark = "\x00archs"
	// PassedType is the type with which Variables are passed to CMake. It tells them from the user's.
	PassedType = "STATIC"
	// RecordName is the file, beside the toolchain files, that lists what Write wrote. The first release had none.
	RecordName = "written"
)

var cacheName = lazyregexp.New(`^[A-Za-z0-9_./+-]+$`)

// Option is a cache variable.
type Option struct{ Name, Type, Value string }

// ParseOption reads NAME=VALUE or NAME:TYPE=VALUE.
func ParseOption(text string) (Option, error) {
	name, value, hasValue := strings.Cut(text, "=")
	name, kind, hasKind := strings.Cut(name, ":")
	if kind = strings.ToUpper(kind); !hasKind {
		kind = "STRING"
	}
	if !hasValue || !cacheName.MatchString(name) || !slices.Contains([]string{"STRING", "BOOL", "PATH", "FILEPATH", "INTERNAL"}, kind) {
		return Option{}, diag.Usagef("%q does not set a cache variable; write NAME=VALUE or NAME:TYPE=VALUE", text)
	}
	return Option{name, kind, value}, nil
}

// archVariables are the names of the list of GPUs. ROCm's package keeps the list in GPU_BUILD_TARGETS.
func (t Toolchain) archVariables() []string {
	own := map[gpu.Vendor]string{gpu.AMD: "GPU_BUILD_TARGETS", gpu.NVIDIA: "CMAKE_CUDA_ARCHITECTURES"}
	return []string{"CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS", "AMDGPU_TARGETS", own[t.Vendor]}
}

// archs is the list of GPUs as CMake spells it, unless an option sets that list by one of its names.
func (t Toolchain) archs() string {
	archs := t.GPUs.Archs(t.Vendor)
	if t.Vendor == gpu.NVIDIA {
		archs = nvcc.CMakeArchs(archs)
	}
	named := list(archs...)
	for _, option := range slices.Backward(t.Options) {
		if slices.Contains(t.archVariables(), option.Name) {
			return strings.ReplaceAll(option.Value, ArchsMark, plainArchs(named))
		}
	}
	return named
}

func plainArchs(archs string) string {
	var names []string
	for arch := range strings.SplitSeq(strings.NewReplacer("-real", "", "-virtual", "").Replace(archs), ";") {
		if !slices.Contains(names, arch) {
			names = append(names, arch)
		}
	}
	return strings.Join(names, ";")
}

// Variables returns the options and the list of GPUs. Passed to CMake as PassedType,
// they are there from a project's first line, before it has read the toolchain file.
func (t Toolchain) Variables() map[string]string {
	variables := map[string]string{}
	for _, option := range t.Options {
		variables[option.Name] = strings.ReplaceAll(option.Value, ArchsMark, plainArchs(t.archs()))
	}
	for _, name := range t.archVariables() {
		variables[name] = t.archs()
	}
	return variables
}

var (
	offerLine = lazyregexp.New(`(?m)^  _hipbuild_offer\((\S+) (\w+) "(.*)"\)$`)
	archsLine = lazyregexp.New(`(?m)^set\(_HIPBUILD_ARCHS "(.+)" CACHE`)
)

// OptionsIn reads the options back from a toolchain file of the first release, in the order in which they were given.
func OptionsIn(text string) (options []Option) {
	unescape := strings.NewReplacer(`\\`, `\`, `\n`, "\n", `\r`, "\r", `\`, "")
	archs := archsLine.FindStringSubmatch(text)
	for line := range strings.Lines(text) {
		if match := offerLine.FindStringSubmatch(line); match != nil {
			value := unescape.Replace(match[3])
			if archs != nil && value == plainArchs(archs[1]) {
				value = ArchsMark
			}
			options = append(options, Option{match[1], match[2], value})
		}
	}
	slices.Reverse(options)
	return options
}

func (t Toolchain) writeOptions(out *bytes.Buffer) {
	for _, option := range slices.Backward(t.Options) {
		value := strings.ReplaceAll(quote(option.Value), ArchsMark, "${_hipbuild_archs}")
		fmt.Fprintf(out, "  _hipbuild_offer(%s %s %s)\n", option.Name, option.Type, value)
	}
}
