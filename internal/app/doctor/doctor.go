// Package doctor tells what is missing or mismatched on this machine, and how to mend it.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/probe"
)

// Status is how much a finding matters.
type Status string

// The statuses.
const (
	OK      Status = "ok"
	Warning Status = "warning" // the build works, but something else will not
	Failed  Status = "failed"  // the build will fail
)

// Finding is the result of one check.
type Finding struct {
	Area    string `json:"area"`
	Subject string `json:"subject"`
	Status  Status `json:"status"`
	Detail  string `json:"detail"`
	Cure    string `json:"cure,omitempty"`
}

// Request says what the machine should be able to build.
type Request struct {
	GPUs      gpu.Selection // if empty, either vendor will do
	Overrides map[gpu.Vendor]toolchain.Overrides
	CMake     bool // whether the project needs it

	MayBePlainCUDA bool // on NVIDIA, so that missing HIP headers need not stop the build
}

// Healthy reports whether no check failed.
func Healthy(findings []Finding) bool {
	return !slices.ContainsFunc(findings, func(f Finding) bool { return f.Status == Failed })
}

// Examine runs every check. It trusts no remembered answer, and builds a small program with each toolchain.
func Examine(ctx context.Context, request Request) []Finding {
	view := files.Open("")
	survey, surveyErr := probe.Local(ctx, view)
	needed := request.GPUs.Vendors()

	amd, nvidia := &checker{area: "AMD", view: view}, &checker{area: "NVIDIA", view: view}
	var both sync.WaitGroup
	both.Go(func() { amd.checkAMD(ctx, request.Overrides[gpu.AMD], request.GPUs.Archs(gpu.AMD)) })
	both.Go(func() { nvidia.checkNVIDIA(ctx, request) })
	both.Wait()
	if len(needed) > 0 || Healthy(amd.findings) || Healthy(nvidia.findings) {
		amd.excuseUnless(slices.Contains(needed, gpu.AMD))
		nvidia.excuseUnless(slices.Contains(needed, gpu.NVIDIA))
	}

	cmake := &checker{area: "CMake", view: view}
	cmake.checkCMake(ctx, slices.Contains(needed, gpu.NVIDIA))
	cmake.excuseUnless(request.CMake)

	gpus := &checker{area: "GPUs", view: view}
	gpus.checkGPUs(survey, surveyErr, request.GPUs)
	return slices.Concat(amd.findings, nvidia.findings, cmake.findings, gpus.findings)
}

// checker collects the findings of one area.
type checker struct {
	area     string
	view     *files.View
	findings []Finding
}

func (c *checker) add(status Status, subject, cure, format string, args ...any) {
	c.findings = append(c.findings, Finding{c.area, subject, status, strings.TrimSpace(fmt.Sprintf(format, args...)), cure})
}

func (c *checker) ok(subject, format string, args ...any) { c.add(OK, subject, "", format, args...) }

func (c *checker) failToolchain(err error) {
	detail, cure := splitProblem(err)
	c.add(Failed, "toolchain", cure, "%s", detail)
}

func splitProblem(err error) (detail, cure string) {
	detail = err.Error()
	if problem := new(toolchain.Problem); errors.As(err, &problem) {
		detail, cure = strings.Replace(detail, problem.Error(), problem.What, 1), problem.Cure
	}
	return detail, cure
}

// excuseUnless turns the failures of a part that is not needed into warnings.
func (c *checker) excuseUnless(needed bool) {
	for i, f := range c.findings {
		if f.Status == Failed && !needed {
			c.findings[i].Status = Warning
		}
	}
}

func (c *checker) checkGPUs(survey probe.Survey, err error, wanted gpu.Selection) {
	if err != nil {
		c.add(Warning, "probe", "", "%v", err)
	}
	for _, text := range slices.Concat(survey.Warnings, survey.Notes) {
		c.add(Warning, "probe", "", "%s", text)
	}
	if len(survey.GPUs) == 0 {
		c.ok("here", "none; a build needs none when gpus or --gpus names its GPUs")
	}
	for _, device := range survey.Devices() {
		if _, _, loads := gpu.Pick(device, wanted.Targets); loads || len(wanted.Targets) == 0 {
			c.ok("here", "%s", device)
			continue
		}
		archs := append(slices.Concat(wanted.Archs(gpu.AMD), wanted.Archs(gpu.NVIDIA)), device.Arch)
		c.add(Warning, "here", "hipbuild build --gpus "+strings.Join(archs, ","), "%s gets no code\n%s",
			device, survey.MaskAdvice(wanted.Targets))
	}
	const kfd = "/dev/kfd"
	if file, err := os.OpenFile(kfd, os.O_RDWR, 0); err == nil {
		_ = file.Close()
	} else if errors.Is(err, os.ErrPermission) {
		c.add(Warning, "access", "sudo usermod -aG render,video "+cmp.Or(os.Getenv("USER"), "$USER"), "you may not open %s", kfd)
	}
}
