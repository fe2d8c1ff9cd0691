package jit

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
)

// check makes sure that code is for t and holds the kernels named, or any if none is.
func check(code []byte, t gpu.Target, kernels []string) error {
	file, err := fatbin.Read(code, nil)
	if err != nil {
		return err
	}
	var found []string
	for _, module := range file.Modules {
		for _, image := range module.Images {
			built, err := gpu.ParseTarget(image.Target)
			// A cubin does not always tell its suffix.
			if err == nil && image.BuiltFor == "" && (built == t || (t.Vendor == gpu.NVIDIA && built == plainTarget(t))) {
				return checkKernels(image, kernels)
			}
			found = append(found, image.Target)
		}
	}
	return fmt.Errorf("it holds code for %q, not for %s", found, t)
}

func checkKernels(image fatbin.Image, kernels []string) error {
	if image.Opaque {
		return nil
	}
	if len(image.Kernels) == 0 {
		return errors.New("it holds no kernel")
	}
	for _, name := range kernels {
		if !slices.ContainsFunc(image.Kernels, func(k fatbin.Kernel) bool { return k.Name == name }) {
			return fmt.Errorf("it lacks the kernel %q", name)
		}
	}
	return nil
}
