package clang

import (
	"strings"

	"github.com/hipbuild/hipbuild/planner"
)

// What differs between versions of clang, as seen on 19 and 22:
//
//	Versions   Quirk                                           Answer
//	to 21      the packager is clang-offload-packager          packagers
//	from 22    it is llvm-offload-binary                       packagers
//	19         the new driver ignores -cuid, and names static  unitFlags
//	           kernels after the source's inode and macros
//	19         the wrapper merges bitcode itself; calling lld  deviceLinkNew lets
//	           directly, or --save-temps, changes kernels      the wrapper link
//	19         the wrapper searches an archive only for an     deviceLinkNew keeps
//	           arch that some object has, and says nothing     all members then
//	19         the wrapper hands -compress to the host's       stockCompresses
//	           linker, which fails
//	to 20      entries lie in hip_offloading_entries           entrySections
//	from 21    they lie in llvm_offload_entries                entrySections
//	all        --override-image drops xnack and sramecc from   registration swaps
//	           the bundle's IDs                                the bundle instead
//	all        -x ir ignores -ffp-contract=fast                backEnd keeps it whole

const linkerWrapper = "clang-linker-wrapper"

var (
	packagers     = []string{"clang-offload-packager", "llvm-offload-binary"}
	entrySections = []string{"hip_offloading_entries", "llvm_offload_entries"}
)

// unitFlags pin the ID that keeps one source's static symbols from another's.
func unitFlags(id string) []string { return append(mayGoUnused("-cuid="+id), "-Xclang", "-cuid="+id) }

// mayGoUnused spares a flag of ours the driver's warning, which -Werror would make fatal.
func mayGoUnused(flag string) []string {
	return []string{"--start-no-unused-arguments", flag, "--end-no-unused-arguments"}
}

// stockCompresses reports whether the driver itself can compress in this link.
func (d *Driver) stockCompresses(c planner.Codegen) bool {
	return d.tc.Major >= 20 || !c.RDC || c.Legacy
}

// wrapperTools are the programs that the linker wrapper starts.
func (d *Driver) wrapperTools() (tools []string) {
	for _, name := range []string{"clang", "ld.lld", "clang-offload-bundler", "llvm-link", "llvm-spirv", "amd-llvm-spirv"} {
		if d.r.Files().Exists(d.tool(name)) {
			tools = append(tools, d.tool(name))
		}
	}
	return tools
}

// unmodelled are cc1 flags that read or write files which no action would know of.
var unmodelled = []string{
	"-split-dwarf", "-coverage-notes-file", "-coverage-data-file", "-ftime-trace", "-opt-record-file", "-serialize-diagnostic-file",
	"-stack-usage-file", "-stats-file", "-save-temps", "-dependency-file", "-header-include-file", "-fmodules", "-fmodule-file",
	"-fprebuilt-module-path", "-fmodule-output", "-ivfsoverlay", "-vfsoverlay", "-fthin-link-bitcode", "-fthinlto-index", "-iprefix", "-iwithprefix",
	"-iwithsysroot", "-working-directory", "-ftime-report", "-fcoverage-mapping", "-fprofile-instrument-use-path",
}

// The tables below hold the cc1 flags with which a device pass is known to give
// the same code when split into front end and back end. Any other keeps it whole.
var (
	// frontEndPairs take a value, and mean nothing once there is IR.
	frontEndPairs = []string{
		"-D", "-U", "-I", "-isystem", "-iquote", "-idirafter", "-internal-isystem", "-internal-externc-isystem", "-c-isystem", "-cxx-isystem",
		"-isysroot", "-include", "-imacros", "-include-pch", "-mlink-builtin-bitcode", "-main-file-name", "-x", "-o",
	}
	frontEndJoined = []string{"-D", "-U", "-I", "-isystem", "-cuid=", "--embed-dir=", "-fmacro-prefix-map=", "-fcoverage-", "-fpch-"}

	survivingPairs = []string{
		"-triple", "-aux-triple", "-mrelocation-model", "-pic-level", "-aux-target-cpu", "-aux-target-feature", "-target-cpu", "-target-feature",
		"-mllvm", "-resource-dir", "-ferror-limit", "-ftemplate-depth", "-fconstexpr-steps", "-fconstexpr-depth", "-ftemplate-backtrace-limit",
		"-fmacro-backtrace-limit", "-stack-protector", "-stack-protector-buffer-size", "-source-date-epoch",
	}
	survivingJoined = []string{
		"-W", "-O", "-std=", "-flto=", "-mframe-pointer=", "-fvisibility", "-debugger-tuning=", "-fdebug-compilation-dir=", "-fdebug-prefix-map=",
		"-fgnuc-version=", "-debug-info-kind=", "-dwarf-version=", "-mcode-object-version=", "-ffp-contract=", "-fdenormal-fp-math",
		"-complex-range=", "--gpu-max-threads-per-block=", "-fgpu-default-stream=", "-ftemplate-", "-fconstexpr-", "-fbracket-depth", "-fdiagnostics-",
		"-fopenmp-version=", "-fatomic-", "-fno-atomic-", "-pedantic", "-mprintf-kind=", "-ffp-exception-behavior=ignore",
	}
	surviving = strings.Fields(`
		-cc1 -emit-obj -emit-llvm-bc -emit-llvm-uselists -flto-unit -disable-free -clear-ast-before-backend -disable-llvm-verifier
		-discard-value-names -fhalf-no-semantic-interposition -fno-rounding-math -mconstructor-aliases -fcuda-is-device -fno-threadsafe-statics
		-fcuda-allow-variadic-functions -fapply-global-visibility-to-externs -fdeprecated-macro -fno-autolink --offload-new-driver
		-fhip-new-launch-api -fgpu-rdc -fskip-odr-check-in-gmf -fcxx-exceptions -fexceptions -vectorize-loops -vectorize-slp -faddrsig
		-fdwarf2-cfi-asm -fcolor-diagnostics -w -pthread -fno-rtti -fno-implicit-modules -fsized-deallocation -fwrapv -relaxed-aliasing
		-munsafe-fp-atomics -ffast-math -ffinite-math-only -menable-no-infs -menable-no-nans -fapprox-func -funsafe-math-optimizations
		-fno-signed-zeros -mreassociate -freciprocal-math -fgpu-approx-transcendentals -fno-hip-fp32-correctly-rounded-divide-sqrt
		-fgpu-allow-device-init -fgpu-defer-diag -funroll-loops -ffunction-sections -fdata-sections -fopenmp -mrelax-all -nostdsysteminc
		-gkey-instructions -gno-column-info -fno-use-cxa-atexit -fno-experimental-relative-c++-abi-vtables -fno-caret-diagnostics`)
)
