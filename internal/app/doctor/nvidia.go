package doctor

import (
	"context"
	"fmt"
	"regexp"
	"slices"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
)

func (c *checker) checkNVIDIA(ctx context.Context, request Request) {
	overrides, archs := request.Overrides[gpu.NVIDIA], request.GPUs.Archs(gpu.NVIDIA)
	tc, withHIP := toolchain.FindNVIDIA(ctx, c.view, overrides, archs)
	err := withHIP
	if err != nil && request.MayBePlainCUDA {
		tc, err = toolchain.FindCUDA(ctx, c.view, overrides, archs)
	}
	if err != nil {
		c.failToolchain(err)
		return
	}
	c.ok("compiler", "%s (CUDA %s)", tc.Compiler, tc.Version)
	c.ok("host compiler", "%s", tc.HostCompiler)
	flags := slices.Clone(tc.Flags)
	if withHIP == nil {
		c.ok("headers", "%s (HIP %s)", tc.HIPInclude, tc.HIPVersion)
	} else {
		detail, cure := splitProblem(withHIP)
		c.add(Warning, "headers", cure, "%s; a project that is plain CUDA on NVIDIA needs none", detail)
		flags = append(flags, "-DPLAIN_CUDA")
	}
	c.ok("runtime", "%s (linked statically)", tc.LibDir)
	if banner, err := c.view.ReadFile("/proc/driver/nvidia/version"); err == nil {
		c.checkDriver(string(banner), tc.Major)
	}

	arch := "sm_80"
	if len(archs) > 0 {
		arch = archs[0]
	}
	c.tryBuild(ctx, arch, slices.Concat([]string{tc.Compiler}, flags, []string{"-arch=" + arch, "-L" + tc.LibDir, "-x", "cu"}))
}

// checkDriver applies the table "Minor version compatibility" of CUDA's release notes.
func (c *checker) checkDriver(banner string, cuda int) {
	version := regexp.MustCompile(`\b\d{3}\.\d+(\.\d+)?`).FindString(banner)
	if version == "" {
		return
	}
	oldest := map[int]int{11: 450, 12: 525, 13: 580}
	switch driver := numbers(version)[0]; {
	case driver >= oldest[cuda]:
		c.ok("driver", "%s", version)
	case driver >= oldest[12]:
		c.add(Warning, "driver", toolchain.InstallCUDA(c.view, 12)+", and point CUDA_PATH there",
			"driver %s cannot run programs of CUDA %d, which need %d", version, cuda, oldest[cuda])
	default:
		c.add(Warning, "driver", fmt.Sprintf("install NVIDIA's driver %d or later", oldest[cuda]),
			"driver %s cannot run programs of CUDA %d, which need %d", version, cuda, oldest[cuda])
	}
}
