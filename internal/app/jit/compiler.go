package jit

import (
	"context"
	"path/filepath"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// steeringVariables add options to a compile behind its command line.
var steeringVariables = []string{
	"CCC_OVERRIDE_OPTIONS", "HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS",
}

// compiler is one vendor's toolchain; the other field is nil.
type compiler struct {
	amd    *toolchain.AMD
	nvidia *toolchain.NVIDIA
}

func (c compiler) of(vendor gpu.Vendor) compiler {
	if vendor == gpu.AMD {
		return compiler{amd: c.amd}
	}
	return compiler{nvidia: c.nvidia}
}

// findCompiler prefers the build's own compiler, then the manifest's choice.
// A node need not have either where the build machine had it.
func (r *Recipe) findCompiler(ctx context.Context, view *files.View, t gpu.Target) (c compiler, err error) {
	same := r.Named
	same.Compiler = r.Used
	for _, overrides := range []toolchain.Overrides{same, r.Named, {}} {
		if r.Vendor == gpu.AMD {
			c.amd, err = toolchain.FindAMD(ctx, view, overrides, []string{t.String()})
		} else {
			c.nvidia, err = toolchain.FindNVIDIA(ctx, view, overrides, []string{t.String()})
		}
		if err == nil || ctx.Err() != nil {
			break
		}
	}
	return c, err
}

func (c compiler) path() string {
	if c.amd != nil {
		return c.amd.Compiler
	}
	return c.nvidia.Compiler
}

func (c compiler) includeDirs() []string {
	if c.amd != nil {
		return []string{filepath.Join(c.amd.ROCm, "include")}
	}
	return []string{filepath.Clean(c.nvidia.IncludeDir), filepath.Join(c.nvidia.IncludeDir, "cccl")}
}

// id stands for a compiler wherever it is installed: its versions, its
// programs and device libraries by content, and the variables that steer it.
func (c compiler) id(view *files.View) string {
	var fields, parts []string
	if a := c.amd; a != nil {
		fields, parts = []string{a.Version, a.HIPVersion}, []string{a.Compiler, filepath.Join(a.BinDir, "clang")}
		for _, name := range view.List(a.DeviceLibs) {
			parts = append(parts, filepath.Join(a.DeviceLibs, name))
		}
	} else {
		n := c.nvidia
		fields, parts = []string{n.Version, n.HIPVersion}, []string{n.Compiler, n.HostCompiler, filepath.Join(n.BinDir, "ptxas")}
	}
	for _, path := range parts {
		digest, _ := view.Digest(path) // a missing part counts as that
		fields = append(fields, digest.String())
	}
	for _, name := range steeringVariables {
		fields = append(fields, view.Getenv(name))
	}
	return fields[0] + " " + cache.Sum(files.EncodeFields(fields)).String()
}
