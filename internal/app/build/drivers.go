package build

import (
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/clang"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/nvcc"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// Drivers returns a driver for each toolchain found.
func (w *Workspace) Drivers(r *runner.Runner) map[gpu.Vendor]driver.Driver {
	drivers := map[gpu.Vendor]driver.Driver{}
	if w.AMD != nil {
		drivers[gpu.AMD] = clang.New(r, w.AMD, w.options.Stock)
	}
	if w.NVIDIA != nil {
		drivers[gpu.NVIDIA] = nvcc.New(r, w.NVIDIA, w.options.Stock)
	}

	return drivers
}
