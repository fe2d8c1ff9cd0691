package clang

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/planner"
)

// What differs between versions of clang, as seen on 18, 19, 21, 22 and 23. AMD's
// numbers are not upstream's, so the job list or the tool is asked wherever it can tell.
//
//	Versions   Quirk                                           Answer
//	to 21      the packager is clang-offload-packager          packagers
//	from 22    it is llvm-offload-binary                       packagers
//	18, 19     the new driver ignores -cuid, and names static  unitFlags
//	           kernels after the source's inode and macros
//	18, 19     the wrapper merges bitcode itself; calling lld  deviceLinkNew lets
//	           directly, or --save-temps, changes kernels      the wrapper link
//	18, 19     the wrapper searches an archive only for an     deviceLinkNew keeps
//	           arch that some object has, and says nothing     all members then
//	18         the wrapper has no --override-image; later      registrationNew wraps
//	           ones drop xnack and sramecc from its IDs        a placeholder
//	18         the wrapper cannot compress                     the bundler does
//	19 to 21   the driver spells the wrapper's --compress so   stockLinkCommand
//	           that the host's linker gets it, and fails
//	18         the old driver's device link drops -mllvm       spellForLink
//	19 to 21   the SPIR-V translator's input is its output     job.writing
//	19 to 21   the new driver does not take amdgcnspirv        supported
//	21         the old driver keeps one arch of a comma list   warnOfDroppedArchs
//	to 20      entries lie in hip_offloading_entries           entrySections
//	from 21    they lie in llvm_offload_entries                entrySections
//	from 23    without RDC, one run of the wrapper makes the   generatePerArch
//	           code of every arch
//	from 23    the driver names ROCm's lib/libamdhip64.so by   runtimeFlags
//	           its path, which Debian's layout lacks
//	all        -x ir ignores -ffp-contract=fast                backEnd keeps it whole

const (
	linkerWrapper = "clang-linker-wrapper"
	bundler       = "clang-offload-bundler"
	imageFlag     = "--image=file=" // of the packager
	newDriverFlag = "--offload-new-driver"
	oldDriverFlag = "--no-offload-new-driver"
	spirvArch     = "amdgcnspirv"
)

var (
	packagers     = []string{"llvm-offload-binary", "clang-offload-packager"}
	entrySections = []string{"hip_offloading_entries", "llvm_offload_entries"}
)

func (d *Driver) packager() string {
	at := slices.IndexFunc(packagers, func(name string) bool { return d.r.Files().Exists(d.tool(name)) })
	return d.tool(packagers[max(at, 0)])
}

// unitFlags pin the ID that keeps one source's static symbols from another's.
func unitFlags(id string) []string { return append(mayGoUnused("-cuid="+id), "-Xclang", "-cuid="+id) }

// mayGoUnused spares a flag of ours the driver's warning, which -Werror would make fatal.
func mayGoUnused(flag string) []string {
	return []string{"--start-no-unused-arguments", flag, "--end-no-unused-arguments"}
}

// NewDriverTakes reports whether a clang's new offload driver can link HIP for these archs, or lists of archs.
func NewDriverTakes(tc *toolchain.AMD, archs []string) bool {
	return tc.Major >= 22 || tc.Major >= 18 && !strings.Contains(strings.Join(archs, ","), spirvArch)
}

// supported turns to the old offload driver where the new one cannot serve.
func (d *Driver) supported(c planner.Codegen) planner.Codegen {
	if !NewDriverTakes(d.tc, c.Archs) {
		c.Legacy, c.DeviceLTO = true, false // SPIR-V takes no such flag there, and that driver links bitcode anyway
	}
	return c
}

// runtimeFlags name HIP's library where the driver would look for it in vain.
func (d *Driver) runtimeFlags() []string {
	const name = "libamdhip64.so"
	if d.tc.Major < 23 || d.tc.LibDir == "" || d.r.Files().Exists(filepath.Join(d.tc.ROCm, "lib", name)) {
		return nil
	}
	return []string{"-no-hip-rt", filepath.Join(d.tc.LibDir, name)}
}

// wrapperTools are the programs that the linker wrapper starts.
func (d *Driver) wrapperTools() (tools []string) {
	for _, name := range []string{"clang", "ld.lld", bundler, "llvm-link", "llvm-spirv", "amd-llvm-spirv"} {
		if d.r.Files().Exists(d.tool(name)) {
			tools = append(tools, d.tool(name))
		}
	}
	return tools
}
