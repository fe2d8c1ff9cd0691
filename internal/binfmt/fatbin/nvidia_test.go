package fatbin_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/testenv"
)

// cuobjdumpImages describes each cubin and PTX image in a line, with a cubin's kernels.
func cuobjdumpImages(w workshop, name string) (lines []string) {
	header := regexp.MustCompile(`^(elf|ptx) code:\n=+\narch = sm_(\w+)\ncode version = \[(\d+),(\d+)\]`)
	for _, text := range strings.Split(w.cuda(13, "cuobjdump", "-all -symbols "+name), "Fatbin ") {
		match := header.FindStringSubmatch(text)
		if match == nil {
			continue
		}
		var kernels []string
		for _, entry := range regexp.MustCompile(`STO_ENTRY +(\S+)\n`).FindAllStringSubmatch(text, -1) {
			kernels = append(kernels, entry[1])
		}
		slices.Sort(kernels)
		prefix := map[string]string{"elf": "sm_", "ptx": "compute_"}[match[1]]
		lines = append(lines, fmt.Sprint(prefix+match[2]+" "+match[3]+"."+match[4], strings.Contains(text, "compressed"), kernels))
	}
	return lines
}

func requireSameAsCuobjdump(t *testing.T, w workshop, name string) *fatbin.File {
	t.Helper()
	file := mustRead(t, w.read(name))
	var lines []string
	for _, m := range file.Modules {
		for _, image := range m.Images {
			var kernels []string
			for _, kernel := range image.Kernels {
				kernels = append(kernels, kernel.Name)
			}
			if image.Format == fatbin.PTX && kernels != nil {
				assert.ElementsMatch(t, sampleKernels, demangled(image.Kernels))
				kernels = nil
			}
			if image.Format != fatbin.LTOIR {
				lines = append(lines, fmt.Sprint(image.Target+" "+image.Version, image.Compression != "", kernels))
			}
		}
	}
	require.NotEmpty(t, lines)
	assert.ElementsMatch(t, cuobjdumpImages(w, name), lines)
	return file
}

func TestSuffixesAndZstdAgreeWithCuobjdump(t *testing.T) {
	w := newWorkshop(t)
	w.cuda(13, "nvcc", "-fatbin kernels.cu -Xfatbin -compress-all"+
		" -gencode arch=compute_90a,code=[sm_90a,compute_90a] -gencode arch=compute_100f,code=sm_100f")
	images := requireSameAsCuobjdump(t, w, "kernels.fatbin").Modules[0].Images
	require.Len(t, images, 3)
	assert.Equal(t, "zstd", images[0].Compression)

	w.cuda(13, "cuobjdump", "-xelf all -xptx all kernels.fatbin")
	var targets []string
	for name := range strings.FieldsSeq(w.run("find", ". -name *.cubin -o -name *.ptx")) {
		image := mustRead(t, w.read(name)).Modules[0].Images[0]
		assert.ElementsMatch(t, sampleKernels, demangled(image.Kernels), name)
		targets = append(targets, image.Target)
	}
	assert.ElementsMatch(t, []string{"sm_90a", "compute_90a", "sm_100f"}, targets)
}

func TestDeviceLinkAgreesWithCuobjdump(t *testing.T) {
	w := newWorkshop(t)
	w.cuda(12, "nvcc", "-dc kernels.cu -gencode arch=compute_80,code=[lto_80,sm_80,compute_80]")
	w.cuda(12, "nvcc", "-dlto -arch=sm_80 kernels.o -o linked -L"+testenv.NVIDIA(t, 12).LibDir)
	file := requireSameAsCuobjdump(t, w, "linked")
	require.Len(t, file.Modules, 2)
	linked, input := file.Modules[0], file.Modules[1]
	assert.True(t, linked.DeviceLinked && !linked.Relocatable && input.Relocatable && !input.DeviceLinked)
	assert.Equal(t, "lto_80", input.Images[0].Target)
	assert.Equal(t, "lz4", input.Images[1].Compression)

	// nvlink drops the kernel that is never launched, so it must not be expected.
	var registered []fatbin.Kernel
	require.Len(t, linked.Images[0].Kernels, len(file.Registered))
	for i, r := range file.Registered {
		registered = append(registered, fatbin.Kernel{Name: r.Name, Size: linked.Images[0].Kernels[i].Size})
	}
	assert.Equal(t, linked.Images[0].Kernels, registered)
	assert.ElementsMatch(t, []string{"hidden(int*)", "plain", "void generic<long>(long*)"}, demangled(registered))
}
