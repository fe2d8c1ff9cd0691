package verify

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
)

func TestASubsetIsANoteAndLostCodeAnError(t *testing.T) {
	module := func(kernel string, archs ...string) fatbin.Module {
		m := fatbin.Module{Vendor: "nvidia"}
		for _, arch := range archs {
			m.Images = append(m.Images, fatbin.Image{Target: arch, Format: fatbin.Cubin, Kernels: []fatbin.Kernel{{Name: kernel}}})
		}
		return m
	}
	check := func(second fatbin.Module, known ...fatbin.Source) (string, error) {
		return checkSubsets(&fatbin.File{
			Modules:    []fatbin.Module{module("all", "sm_70", "sm_80"), second},
			Registered: []fatbin.Registration{{Vendor: "nvidia", Name: "all"}, {Vendor: "nvidia", Name: "some"}},
		}, "app", []gpu.Device{{Vendor: gpu.NVIDIA, Arch: "sm_70"}, {Vendor: gpu.NVIDIA, Arch: "sm_80"}}, known)
	}
	warning, err := check(module("some", "sm_80"))
	require.NoError(t, err)
	assert.Equal(t, "app has sources that were compiled for fewer GPUs: sm_70 lacks 1 of its sources, with some", warning)

	source := func(name, kernel string) fatbin.Source {
		return fatbin.Source{Name: name, Modules: []fatbin.Module{module(kernel, "sm_80")}}
	}
	warning, err = check(module("some", "sm_80"), source("unlinked.cu", "other"), source("some.cu", "some"))
	require.NoError(t, err)
	assert.Contains(t, warning, "sm_70 lacks some.cu, with some")

	_, err = check(module("some", "sm_90"))
	assert.ErrorContains(t, err, "has no code for sm_70")
	_, err = check(module("another", "sm_80"))
	assert.ErrorContains(t, err, "some, which the host registers")
	linked := module("some", "sm_80")
	linked.DeviceLinked = true
	_, err = check(linked)
	assert.ErrorContains(t, err, "has no code for sm_70")
}
