package cmdline

import (
	"path/filepath"
	"slices"
	"strings"
)

// GCC is the table of the drivers of GCC and clang, and of hipcc. The value of a
// flag that it lacks passes for an input. No source or library has such a name,
// so the command is left to the compiler, and not misread.
var GCC = &Table{rows: slices.Concat(preprocessorRows, libraryRows, []row{
	{ResponseFile, prefix, "@"},
	{Output, joinable, "-o"},
	{0, prefix, "-objc -openmp -opt"}, // not -o
	{Language, joinable, "-x"},
	{CompileOnly, alone, "-c|--compile"},
	{NoObject, alone, `-E|--preprocess -S|--assemble -M -MM -fsyntax-only --analyze --precompile -emit-llvm -emit-ast --emit-static-lib`},
	{CompileOnly | DeviceOnly, alone, "--cuda-device-only|--offload-device-only --genco"},
	{0, alone, "--cuda-host-only|--offload-host-only --cuda-compile-host-device|--offload-host-device"},
	{Question, alone, "-### -v|--verbose -V -H --version --short-version --cxxflags --ldflags -time -Q -echo"},
	{Question, prefix, "-help|--help -print-|--print- -dump -ccc- -show|--show -compile-info -link-info"},
	{Colour, prefix, "-fdiagnostics-color -fno-diagnostics-color -fcolor-diagnostics -fno-color-diagnostics"},

	{Depfile | Uncacheable, alone, "-MD -MMD"},
	{Depfile | Uncacheable, joinable, "-MF"},
	{Depfile | Uncacheable, prefix, "-Wp,-MD, -Wp,-MMD,"},
	{Depfile, alone, "-MP"},
	{Depfile, joinable, "-MT -MQ"},

	{Arch, prefix, "--offload-arch=|--cuda-gpu-arch=|--amdgpu-target="},
	{0, prefix, "--no-offload-arch=|--no-cuda-gpu-arch="},
	{DeviceLink, alone, "-fgpu-rdc -fno-gpu-rdc -fno-lto --offload-new-driver"},
	{0, alone, "--no-offload-new-driver"},
	{DeviceLink, prefix, "-f -m -gno- -flto --offload"},
	{DeviceLink | Debug, prefix, "-g"},
	{DeviceLink | Codegen, valued, "-mllvm"},
	{DeviceLink | Codegen, prefix, "-O -Rpass -mcode-object-version= -flto-partitions="},
	{DeviceLink | Codegen, alone, `-mcumode -mno-cumode -mwavefrontsize64 -mno-wavefrontsize64 -mtgsplit -mno-tgsplit
		-fvectorize -fno-vectorize -fslp-vectorize -fno-slp-vectorize -funroll-loops -fno-unroll-loops`},
	{0, prefix, "-ffile-prefix-map= -cuid="},

	{Steers, joinable, "-B"},
	{Steers, valued, "--sysroot -target|--target"},
	{Steers, prefix, "-nostdinc -stdlib= --gcc-"},
	{Steers, alone, "-m32"},
	{Steers, valued, "-specs|--specs"},
	{Steers | LinkOnly, prefix, "-fuse-ld="},

	{ToCompiler, valued, "-Xclang -Xpreprocessor"},
	{ToCompiler, prefix, "-Wp,"},
	{ToCompiler, prefixedKey, "-Xarch_ -Xopenmp-target"},
	{ToCompiler | DeviceLink | Codegen, prefixedKey, "-Xoffload-compiler"},
	{ToLinker | LinkOnly, valued, "-Xlinker"},
	{ToLinker | LinkOnly, prefix, "-Wl,"},
	{DeviceLink | Codegen | LinkOnly, prefixedKey, "-Xoffload-linker"},
	{0, valued, `-A -F -iprefix -iwithprefix -iwithprefixbefore -imultilib -arch --param --config -resource-dir
		-Xassembler -Xcuda-ptxas -Xcuda-fatbinary`},

	{LinkOnly, valued, "-z -u -e -rpath"},
	{LinkOnly, joinable, "-T"},
	{LinkOnly, prefix, "--ld-path= -static- -shared- -rtlib=|--rtlib= -unwindlib=|--unwindlib="},
	{LinkOnly, alone, "-shared -rdynamic -pie -no-pie -s --hip-link -no-hip-rt -nostartfiles -nodefaultlibs -nostdlib -nostdlib++"},

	{Uncacheable, prefix, `-save-temps|--save-temps -fprofile- -fauto-profile -fbranch-probabilities
		-fcallgraph-info -fdump- -ftime-trace -fsave-optimization-record -fmodules -aux-info -Map -Wp,-M`},
	{Uncacheable | NamesOutput, alone, "--coverage|-coverage -ftest-coverage -fprofile-arcs -fstack-usage"},
	{Uncacheable | NamesOutput | Debug, prefix, "-gsplit-dwarf"},
	{DeviceLink, prefix, "-fprofile-update= -fprofile-abs-path"},
	{Uncacheable, report, "-fopt-info -Wa,-a"},
	{Unsplittable, alone, "-- -MG -MV -wrapper -dependency-file -serialize-diagnostics|--serialize-diagnostics"},
	{Unsplittable, valued, "-include-pch"},
	{Unsplittable, prefix, `-MJ -fpch- -fmodule- -ftime-report -fproc-stat-report -fthin-link-bitcode -gen-cdb-fragment-path
		-fdiagnostics-format -foptimization-record -fdeps- --output --language -object`},
})}

// sideFiles are the endings of the files that flags with NamesOutput write beside the object.
var sideFiles = map[string]string{"--coverage": ".gcno", "-ftest-coverage": ".gcno", "-fstack-usage": ".su", "-gsplit-dwarf": ".dwo"}

// SideFiles returns the files that a compile to output writes beside it.
func (l Line) SideFiles(output string) (paths []string) {
	for _, a := range l.Unwrap(ToCompiler) {
		path := strings.TrimSuffix(output, filepath.Ext(output)) + sideFiles[a.Name]
		if sideFiles[a.Name] != "" && !slices.Contains(paths, path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// preprocessorRows hold for a driver and for clang's cc1 alike.
var preprocessorRows = []row{
	{FrontEnd | Macro, joinable, "-D -U"},
	{FrontEnd | HeaderDir, joinable, "-I|--include-directory -iquote --embed-dir"},
	{FrontEnd | HeaderDir | SystemDir, joinable, `-isystem -idirafter -isystem-after -cxx-isystem -c-isystem -stdlib++-isystem
		-internal-isystem -internal-externc-isystem`},
	{FrontEnd | ForcedHeader, joinable, "-include|--include -imacros|--imacros"},
	{FrontEnd | Steers, joinable, "-isysroot"},
}

// libraryRows hold for a driver and for a linker alike.
var libraryRows = []row{
	{LinkOnly | LibraryDir, joinable, "-L|--library-path"},
	{LinkOnly | Library, joinable, "-l|--library"},
}

// Linker is the table of GNU ld, gold, lld and mold.
var Linker = &Table{rows: slices.Concat(libraryRows, []row{
	{ResponseFile | Unsplittable, prefix, "@"},
	{Output | Unsplittable, valued, "-o|--output"},
	{NoObject, alone, "-r|--relocatable"},
	{0, valued, "-m -z -rpath|--rpath -soname|--soname -dynamic-linker|--dynamic-linker -plugin"},
	{0, alone, `--whole-archive|-whole-archive --no-whole-archive|-no-whole-archive
		-Bstatic|--Bstatic|-static|--static -Bdynamic|--Bdynamic`},
	{Depfile | Uncacheable, valued, "--dependency-file"},
	{Uncacheable, prefix, "-Map|--Map --reproduce --why-extract --out-implib --save-temps --thinlto-"},
	// These print to standard output, or write a report.
	{Unsplittable, alone, "-M -t -v -V -y --version"},
	{Unsplittable, prefix, "--print- --trace --verbose --help --cref --stats --time-trace --why-"},
})}
