package doctor

import (
	"bytes"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
)

func (c *checker) checkAMD(ctx context.Context, overrides toolchain.Overrides, archs []string) {
	tc, err := toolchain.FindAMD(ctx, c.view, overrides, archs)
	if err != nil {
		c.failToolchain(err)
		return
	}
	c.ok("compiler", "%s (clang %s)", tc.Compiler, tc.Version)
	c.ok("headers", "%s (HIP %s)", filepath.Join(tc.ROCm, "include"), tc.HIPVersion)
	if prefixes := toolchain.Prefixes(c.view); prefixes != "" && strings.HasPrefix(tc.DeviceLibs, filepath.Join(prefixes, "rocm-device-libs")) {
		c.ok("device libs", "%s (the set-up's, in place of HIP %s's own)", tc.DeviceLibs, tc.HIPVersion)
	} else {
		c.ok("device libs", "%s", tc.DeviceLibs)
	}

	missing := slices.DeleteFunc([]string{"ld.lld", "clang-offload-bundler", "clang-linker-wrapper", "llvm-ar", "llvm-objcopy"},
		func(tool string) bool { return c.view.IsExecutable(filepath.Join(tc.BinDir, tool)) })
	if len(missing) > 0 {
		c.add(Failed, "linker", toolchain.InstallClang(tc.Major), "%s lacks %s", tc.BinDir, strings.Join(missing, ", "))
	} else {
		c.ok("linker", "%s", filepath.Join(tc.BinDir, "ld.lld"))
	}
	c.checkHIPRuntime(tc, archs)
	if !Healthy(c.findings) {
		return
	}

	arch := "gfx90a"
	if len(archs) > 0 {
		arch = archs[0]
	}
	c.tryBuild(ctx, arch, slices.Concat([]string{tc.Compiler}, tc.Flags, tc.ArchFlags([]string{arch}),
		[]string{"--offload-arch=" + arch, "-L" + tc.LibDir, "-x", "hip"}))
	if trial := &c.findings[len(c.findings)-1]; trial.Status == Failed && toolchain.FaultInHIPHeaders(trial.Detail) != "" {
		trial.Cure = tc.CureForHeaders()
		overrides.Compiler = ""
		if other, err := toolchain.FindAMD(ctx, c.view, overrides, archs); err == nil && other.BinDir != tc.BinDir && other.ROCm == tc.ROCm {
			trial.Cure = fmt.Sprintf("HIP %s's headers do not fit clang %s; set compiler = %q under [toolchain.amd]", tc.HIPVersion, tc.Version, other.Compiler)
		}
	}
}

// checkHIPRuntime warns of code that builds, and that the runtime it is linked with will not load.
func (c *checker) checkHIPRuntime(tc *toolchain.AMD, archs []string) {
	if tc.LibDir == "" {
		c.add(Failed, "runtime", toolchain.InstallPackages("this ROCm's HIP runtime", "libamdhip64-dev"), "%s has no libamdhip64.so", tc.ROCm)
		return
	}
	library := filepath.Join(tc.LibDir, "libamdhip64.so")
	const cure = "export ROCM_PATH=NEWER_ROCM"
	before := len(c.findings)
	version := numbers(tc.HIPVersion)
	portable := func(arch string) bool { target, _ := gpu.ParseTarget(arch); return target.Kind() != gpu.Native }
	if slices.ContainsFunc(archs, portable) && slices.Compare(version, []int{6, 4}) < 0 {
		c.add(Warning, "runtime", cure, "this build makes generic code or SPIR-V, which needs HIP 6.4, not %s", tc.HIPVersion)
	}
	if slices.Compare(version, []int{6, 3}) < 0 {
		if tc.Major >= 20 {
			c.add(Warning, "runtime", cure, "this build makes code object v6, which HIP %s cannot load", tc.HIPVersion)
		}
		// These runtimes hold a table of the processors that they drive.
		content, err := c.view.ReadFile(library)
		for _, arch := range archs {
			target, _ := gpu.ParseTarget(arch)
			if err == nil && target.Kind() == gpu.Native && !bytes.Contains(content, []byte(target.Processor)) {
				c.add(Warning, "runtime", cure, "HIP %s can build for %s, but not run on it", tc.HIPVersion, target.Processor)
			}
		}
	}
	if len(c.findings) == before {
		c.ok("runtime", "%s (programs need HIP %d where they run)", library, version[0])
	}
}
