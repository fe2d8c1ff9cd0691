package toolchain

import (
	"embed"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// headers are nearly all there to make HIP 5, which Debian and Ubuntu ship, work with today's compilers.
//
//go:embed headers
var headers embed.FS

// embedded returns the files under one folder of headers.
func embedded(dir string) map[string][]byte {
	tree := map[string][]byte{}
	_ = fs.WalkDir(headers, dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			tree[strings.TrimPrefix(path, dir+"/")], err = headers.ReadFile(path)
		}
		return err // never: the files are part of the program
	})
	return tree
}

// amdOverlay returns an include folder whose headers wrap HIP 5's of the same name.
func amdOverlay(v *files.View) (string, error) {
	return installSupport(v, "hip5-amd", embedded("headers/amd"))
}

// cudaEdit is a change to one of HIP 5's NVIDIA headers, from a CUDA major version on.
type cudaEdit struct {
	from          int
	file          string
	pattern, with string
}

func cudaEdits() []cudaEdit {
	const api = "nvidia_hip_runtime_api.h"
	return []cudaEdit{
		{12, api, `#include <cuda_runtime_api.h>\n`, "$0#include \"hipbuild_cuda_prelude.h\"\n"},

		// These left cudaDeviceProp, and remain as attributes.
		{13, api, `cdprop\.(clockRate|memoryClockRate|computeMode) = .*`, ""},
		{13, api, `cdprop\.clockRate`, "hipbuildAttribute(cudaDevAttrClockRate, device)"},
		{13, api, `cdprop\.memoryClockRate`, "hipbuildAttribute(cudaDevAttrMemoryClockRate, device)"},
		{13, api, `cdprop\.computeMode`, "hipbuildAttribute(cudaDevAttrComputeMode, device)"},
		{13, api, `cdprop\.kernelExecTimeoutEnabled`, "hipbuildAttribute(cudaDevAttrKernelExecTimeout, device)"},
		// Launches over several devices are gone.
		{13, api, `cdprop\.cooperativeMultiDeviceLaunch`, "0"},
		{13, api, `cdattr = cudaDevAttrCooperativeMultiDeviceLaunch;`, "*pi = 0; return hipSuccess;"},
		// These took their later signatures: creation parameters, a location, data per edge.
		{13, api, `\bcuCtxCreate\(ctx,`, "$0 NULL,"},
		{13, api, `\b(cudaMemAdvise\([^;]*), device\)`, "$1, hipbuildLocation(device))"},
		{13, api, `\b(cudaMemPrefetchAsync\([^;]*), device,`, "$1, hipbuildLocation(device), 0,"},
		{13, api, `\bcudaGraph(AddDependencies|RemoveDependencies|GetEdges)\(graph, from, to,`, "$0 NULL,"},
		{13, api, `\bcudaGraphNodeGetDependen\w+\(node, \w+,`, "$0 NULL,"},
		{13, api, `\bcudaStreamGetCaptureInfo_v2(\((?:[^,;]+,){5})`, "cudaStreamGetCaptureInfo$1 NULL,"},
		{13, api, `\bcudaStreamUpdateCaptureDependencies\(stream, dependencies,`, "$0 NULL,"},
	}
}

const nvidiaRuntimeHeader = "hip/nvidia_detail/nvidia_hip_runtime.h"

// brokenAssert matches HIP's device assert where it negates its argument without
// parentheses, so that assert(a < b) traps when it holds. CUDA's own is right.
var brokenAssert = lazyregexp.New(`(?m)^\s*#\s*undef assert\s*#\s*define assert\(\w+\)(?:.*\\\r?\n)*.*\(\s*!\s*\w+\s*\)(?:.*\\\r?\n)*.*\n`)

func hasBrokenAssert(v *files.View, installed string) bool {
	header, _ := v.ReadFile(filepath.Join(installed, nvidiaRuntimeHeader))
	return brokenAssert.Match(header)
}

// nvidiaHeaders returns an include folder with a copy of HIP's headers for NVIDIA and nothing else.
func nvidiaHeaders(v *files.View, installed string, isHIP5 bool, cuda int) (string, error) {
	tree := map[string][]byte{}
	for _, dir := range []string{"hip", "hip/nvidia_detail"} {
		for _, name := range v.List(filepath.Join(installed, dir)) {
			if name = filepath.Join(dir, filepath.Base(name)); filepath.Ext(name) == ".h" {
				content, err := v.ReadFile(filepath.Join(installed, name))
				if err != nil {
					return "", err
				}
				tree[name] = content
			}
		}
	}
	if header, found := tree[nvidiaRuntimeHeader]; found {
		tree[nvidiaRuntimeHeader] = brokenAssert.ReplaceAllFunc(header, func([]byte) []byte { return nil })
	}
	if isHIP5 {
		for name, content := range embedded("headers/nvidia") {
			tree["hip/nvidia_detail/"+name] = content
		}
		for _, edit := range cudaEdits() {
			if name := "hip/nvidia_detail/" + edit.file; cuda >= edit.from {
				tree[name] = regexp.MustCompile(edit.pattern).ReplaceAll(tree[name], []byte(edit.with))
			}
		}
	}
	return installSupport(v, "hip-nvidia", tree)
}
