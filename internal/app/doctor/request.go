package doctor

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/manifest"
	"github.com/hipbuild/hipbuild/probe"
)

// Run examines the machine for the project in or above the current folder, if
// there is one, and for gpus, if any are named.
func Run(ctx context.Context, gpus []string) ([]Finding, error) {
	var request Request
	project := &checker{area: "Project"}
	path, err := manifest.Find(".")
	if err != nil {
		if request.GPUs, err = selectWithoutProject(ctx, gpus); err != nil {
			return nil, err
		}
	} else if request, err = projectRequest(ctx, gpus); err == nil {
		project.ok("manifest", "%s", path)
	} else if diag.Status(err) == 2 && len(gpus) > 0 {
		return nil, err
	} else {
		project.add(Failed, "manifest", "", "%v", err) // and the machine is still worth a look
	}
	return append(project.findings, Examine(ctx, request)...), ctx.Err()
}

func projectRequest(ctx context.Context, gpus []string) (Request, error) {
	w, err := workspace.Open(ctx, workspace.Options{GPUs: gpus, Stderr: io.Discard})
	if err != nil {
		return Request{}, err
	}
	defer w.Close()
	request := Request{
		GPUs: w.GPUs, Overrides: map[gpu.Vendor]toolchain.Overrides{},
		CMake: w.Project.CMake != nil, MayBePlainCUDA: workspace.MayBePlainCUDA(w.Project),
	}
	for _, vendor := range w.GPUs.Vendors() {
		named, err := w.Project.Toolchain(string(vendor))
		if err != nil {
			return Request{}, err
		}
		request.Overrides[vendor] = toolchain.Overrides(named)
	}
	return request, nil
}

func selectWithoutProject(ctx context.Context, gpus []string) (gpu.Selection, error) {
	if len(gpus) == 0 {
		gpus = []string{os.Getenv("HIPBUILD_GPUS")}
	}
	view := files.Open("")
	native := func() ([]gpu.Device, error) { return probe.GPUs(ctx, view) }
	names := gpu.SplitList(strings.Join(gpus, ","))
	if len(names) == 0 {
		here, _ := gpu.Resolve([]string{"native"}, nil, native, nil) // Examine tells why there are none
		return here, nil
	}
	return gpu.Resolve(names, nil, native, func() ([]gpu.Device, error) { return probe.Cluster(ctx, view) })
}
