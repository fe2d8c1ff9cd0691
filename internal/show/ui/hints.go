package ui

import (
	"regexp"
	"slices"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// A hint explains an error that does not explain itself.
type hint struct {
	symptom     string        // a regular expression over the tool's words
	kinds       []runner.Kind // where it applies; none means anywhere
	cause, cure string
}

const (
	needsRDC = "device code uses a symbol that its own source does not define; only relocatable device code can reach other sources"
	setRDC   = "set rdc = true on the targets that use and define it (-fgpu-rdc, or -rdc=true for nvcc), or move the definition into a header"
)

// hints are tried in order, and the first that fits is shown.
func hints() []hint {
	return []hint{{
		symptom: `undefined (hidden symbol:|symbol:|reference to) .?__hip_(gpubin_handle|fatbin)`,
		cause:   "an object holds relocatable device code from clang's old offload driver, and this link did not device-link it",
		cure: `set rdc = true and offload-driver = "legacy" on this target (-fgpu-rdc --hip-link), ` +
			"or rebuild the object with --offload-new-driver, which archives with -flto need",
	}, {
		symptom: `undefined (symbol:|reference to) .?__cudaRegisterLinkedBinary`,
		cause:   "an object holds relocatable device code, and no device link ran",
		cure:    "set rdc = true on this target (link with nvcc -rdc=true), or sealed = true on the library",
	}, {
		symptom: `nvlink (error|fatal) *: Undefined reference to|lld: error: undefined (hidden |protected )?symbol`,
		kinds:   []runner.Kind{runner.DeviceLink},
		cause:   "the device link found no definition of this symbol for this arch",
		cure:    "define it as __device__ in a source built with rdc = true for the same GPUs, and name its library in deps or libs",
	}, {
		symptom: `Unresolved extern function|lld: error: undefined (hidden |protected )?symbol`,
		kinds:   []runner.Kind{runner.BackEnd, runner.Compile},
		cause:   needsRDC,
		cure:    setRDC,
	}, {
		symptom: `Unresolved extern function|undefined (hidden |protected )?symbol[\s\S]*amdgcn-link command failed`,
		cause:   needsRDC,
		cure:    setRDC,
	}, {
		symptom: `invalid target ID|unsupported HIP gpu architecture|Unsupported gpu architecture`,
		cause:   "this compiler does not know that arch: it is misspelt, or the compiler is too old or too new for it",
		cure:    "write it like gfx90a, gfx90a:xnack- or sm_80; `hipbuild doctor` says which compiler is used and what it can build",
	}, {
		symptom: `cannot find ROCm device library`,
		cause:   "ROCm's device libraries are missing, or older than this arch",
		cure:    "run `hipbuild doctor` for the package to install, or name their folder: device-libs in [toolchain.amd] (--rocm-device-lib-path)",
	}, {
		symptom: `undeclared identifier '(__AMDGCN_WAVEFRONT_SIZE|__ocml_\w+)'`,
		cause:   "these HIP headers are older than this clang",
		cure:    "use the compiler of the same ROCm, or clang 21 or older; `hipbuild doctor` names one",
	}, {
		symptom: `relocation R_\w+ out of range|relocation truncated to fit|relocation overflow`,
		cause:   "code and data, embedded device code included, span more than the 2 GiB that the host's relocations reach",
		cure:    "set compress = true (--offload-compress), build for fewer or generic archs, or split off shared libraries; large static arrays need -mcmodel=medium",
	}, {
		symptom: `fatal error: hip/(hip_runtime\w*|nvidia_detail/\w+)\.h: No such file|Must define exactly one of __HIP_PLATFORM`,
		cause:   "this source uses HIP, and its compile has no HIP headers for its vendor",
		cure:    "`hipbuild doctor` says whether they are installed; in a CMake project, link hip::host",
	}, {
		symptom: `fatal error: ('.*' file not found|.*: No such file or directory\n.*#\s*include)`,
		cause:   "no include folder of this compile holds that header",
		cure:    "add its folder to includes (-I), or name the target or generator that provides it in deps",
	}}
}

// killed is the hint for a tool that got SIGKILL, and so may have said nothing.
func killed() hint {
	return hint{
		cause: "the compiler was killed, most likely because the machine or its cgroup ran out of memory",
		cure:  "give the build more memory (Slurm's --mem, a container's limit), stop other work, or split the source",
	}
}

// hintFor returns the cause and cure of a failure, if its words are known.
func hintFor(r *runner.Record) (hint, bool) {
	if r.Status != runner.Failed {
		return hint{}, false
	}
	words := stripColour(r.Output)
	for _, h := range hints() {
		if (h.kinds == nil || slices.Contains(h.kinds, r.Kind)) && regexp.MustCompile(h.symptom).MatchString(words) {
			return h, true
		}
	}
	return hint{}, false
}

func (h hint) format(to *screen) string {
	return to.paint(cyan, "cause:") + " " + h.cause + "\n" + to.paint(cyan, "cure:") + " " + h.cure + "\n"
}
