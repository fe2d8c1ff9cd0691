package verify

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// ROCm is the version of the runtime that will load a file. The zero value accepts every format.
type ROCm struct{ Major, Minor int }

var rocmVersion = lazyregexp.New(`^([1-9]\d?)(?:\.(\d{1,3})(?:\.\d+(?:-\w+)?)?)?$`)

// ParseROCm reads "6", "6.2" or "6.2.4".
func ParseROCm(text string) (ROCm, error) {
	match := rocmVersion.FindStringSubmatch(text)
	if match == nil {
		return ROCm{}, fmt.Errorf("%q is no ROCm version, such as 6.2 or 7.0.1", text)
	}
	major, _ := strconv.Atoi(match[1])
	minor, _ := strconv.Atoi(match[2])
	return ROCm{major, minor}, nil
}

func (r ROCm) String() string { return fmt.Sprintf("%d.%d", r.Major, r.Minor) }

// requirement is a property of a file that runtimes support from some version on.
type requirement struct {
	applies bool
	what    string
	since   ROCm // zero if no version does
	remedy  string
}

func (need requirement) text(have ROCm) string {
	if need.since == (ROCm{}) {
		return fmt.Sprintf("has %s, which ROCm %s cannot load", need.what, have)
	}
	return fmt.Sprintf("has %s, which needs ROCm %s or later, not %s", need.what, need.since, have)
}

// lacks lists what keeps this runtime from loading an image.
func (r ROCm) lacks(m *fatbin.Module, image *fatbin.Image, kind gpu.Kind) []requirement {
	if r == (ROCm{}) {
		return nil
	}
	const uncompressed = "rebuild it without --offload-compress (hipbuild: compress = false)"
	const native = "rebuild it for the GPU's own arch"
	isObject := func(version string) bool { return image.Format == fatbin.CodeObject && image.Version == version }
	isCompressed := func(version int) bool { return m.Compression != "" && m.Version == version }
	var lacking []requirement
	for _, need := range []requirement{
		{isObject("4"), "code object v4", ROCm{4, 1}, "rebuild it with that ROCm's compiler"},
		{isObject("5"), "code object v5", ROCm{5, 2}, "rebuild it with -mcode-object-version=4"},
		{isObject("6") && kind != gpu.Generic, "code object v6", ROCm{6, 3}, "rebuild it with -mcode-object-version=5"},
		{kind == gpu.Generic, "generic code", ROCm{6, 4}, native},
		{kind == gpu.Generic && m.Compression != "", "generic code in a compressed bundle", ROCm{7, 0}, uncompressed},
		{kind == gpu.JIT, "SPIR-V", ROCm{6, 4}, native},
		// Version 1 does not say where it ends, and the runtime is given only its start.
		{isCompressed(1), "a compressed bundle of version 1", ROCm{}, uncompressed},
		{isCompressed(2), "a compressed bundle of version 2", ROCm{6, 2}, uncompressed},
		{isCompressed(3), "a compressed bundle of version 3", ROCm{7, 0}, "rebuild it with COMPRESSED_BUNDLE_FORMAT_VERSION=2 set, or without --offload-compress"},
	} {
		tooOld := need.since == ROCm{} || cmp.Or(r.Major-need.since.Major, r.Minor-need.since.Minor) < 0
		if need.applies && tooOld {
			lacking = append(lacking, need)
		}
	}
	return lacking
}
