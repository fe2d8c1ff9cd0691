package integration

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/testenv"
)

func TestAMDArchTableAgreesWithTheNewestClang(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, "-- k.cl --\nkernel void k() {}\n", testenv.On(testenv.TheRock23))
	clang := func(args ...string) testenv.Result {
		return p.Exec(testenv.TheRock23.Compiler, append([]string{"-nogpulib"}, args...)...)
	}
	const triple = "--target=amdgcn-amd-amdhsa"
	processors := regexp.MustCompile(`\bgfx[0-9][0-9a-z-]*`)
	all := processors.FindAllString(clang(triple, "--print-supported-cpus").Output(), -1)
	require.Contains(t, all, "gfx90a")

	for _, name := range all {
		target, err := gpu.ParseTarget(name)
		require.NoError(t, err)
		assert.True(t, target.Known(), name)
		for _, id := range []string{name + ":xnack+", name + ":sramecc+"} {
			_, err := gpu.ParseTarget(id)
			assert.Equal(t, clang(triple, "-###", "-mcpu="+id, "k.cl").Exit == 0, err == nil, id)
		}

		if target.Kind() == gpu.Native {
			device, err := gpu.Complete(gpu.Device{Arch: name})
			require.NoError(t, err)
			assert.Contains(t, clang(triple, "-mcpu="+name, "-cl-no-stdinc", "-S", "-o-", "k.cl").Stdout, fmt.Sprint(".wavefront_size: ", device.WaveSize), name)
			continue
		}
		// A generic target's triple, such as amdgpu9.4, takes just its members, and lists them when given another.
		family := strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(name, "gfx"), "-generic"), "-", ".")
		_, valid, _ := strings.Cut(clang("--target=amdgpu"+family+"-amd-amdhsa", "-mcpu=gfx600", "-fsyntax-only", "k.cl").Stderr, "valid target CPU values")
		members := slices.DeleteFunc(processors.FindAllString(valid, -1), func(member string) bool { return member == name })
		assert.ElementsMatch(t, members, target.Covers(), name)
	}
}

func TestNVIDIAFamiliesAgreeWithPtxas(t *testing.T) {
	t.Parallel()
	p := testenv.New(t, "")
	capabilities := []string{"100", "101", "103", "120", "121"}
	for _, code := range capabilities {
		p.Write("k.ptx", ".version 8.8\n.target sm_"+code+"f\n.address_size 64\n.visible .entry k() { ret; }\n")
		target, err := gpu.ParseTarget("compute_" + code + "f")
		require.NoError(t, err)
		for _, device := range capabilities {
			loads := p.Exec(testenv.CUDATool(t, 12, "ptxas"), "-arch=sm_"+device, "k.ptx").Exit == 0
			assert.Equal(t, loads, slices.Contains(target.Covers(), "sm_"+device), "%s on sm_%s", target, device)
		}
	}
}
