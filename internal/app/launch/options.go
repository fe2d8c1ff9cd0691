package launch

import (
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
)

// role is what a word of a command line does.
type role int

const (
	flag     role = iota // passed on as it is; so is every option that the table lacks
	linkFlag             // of no use to a compile
	input                // a source or a linkInput, by its name
	source
	linkInput
	setsLanguage
	setsOutput
	setsColour
	stopsAtObject
	compilesDevice // nvcc's -dc: stops at an object, and says more
	forDepfile
	makesNoObject
	asksQuestion
	unsupported
)

// form is how an option is written.
type form int

const (
	alone    form = iota // exactly so
	prefix               // with anything after it
	separate             // with its value in the next argument
	either               // with its value joined, or else in the next argument
)

// optionTable covers GCC, clang, hipcc and nvcc. The first row that fits counts.
// An unlisted option's separate value passes for an input, and then no source
// or library has that name: so the command is refused, not misread.
var optionTable = []struct {
	role  role
	form  form
	names string
}{
	{stopsAtObject, alone, "-c --compile"},
	{compilesDevice, alone, "-dc --device-c -dw --device-w"},
	{forDepfile, alone, "-MD -MMD -MP"},
	{forDepfile, either, "-MF -MT -MQ"},
	{forDepfile, prefix, "-Wp,-MD, -Wp,-MMD, -Wl,--dependency-file= -Wl,--dependency-file,"},
	{setsColour, prefix, "-fdiagnostics-color -fno-diagnostics-color -fcolor-diagnostics -fno-color-diagnostics"},
	{makesNoObject, alone, "-E -S -M -MM -fsyntax-only --analyze --precompile -emit-llvm -emit-ast --emit-static-lib" +
		" --genco --cuda-device-only --offload-device-only --preprocess --assemble"},
	{asksQuestion, alone, "-### -v -V -H --version --verbose --short-version --cxxflags --ldflags -time -Q -echo"},
	{asksQuestion, prefix, "-help --help -print- --print- -dump -ccc- -show --show -compile-info -link-info"},
	{unsupported, alone, "-- -MG -MV -Winvalid-pch -include-pch -wrapper -dependency-file --serialize-diagnostics -serialize-diagnostics"},
	{unsupported, prefix, "-MJ -fpch- -fmodule- -ftime-report -fproc-stat-report -fthin-link-bitcode -gen-cdb-fragment-path" +
		" -fdiagnostics-format -foptimization-record -fdeps- --output --language -object"},
	{linkFlag, separate, "-Xlinker -Xnvlink -Xoffload-linker -z -u -e -rpath --library --library-path --linker-options"},
	{flag, alone, "-lineinfo -link"}, // nvcc's, and no libraries
	{linkFlag, either, "-l -L -T"},
	{linkFlag, prefix, "-Wl, -fuse-ld= --ld-path= -static- -shared- --rtlib= -rtlib= --unwindlib= -unwindlib="},
	{linkFlag, alone, "-shared -rdynamic -pie -no-pie -s --hip-link -no-hip-rt -nostartfiles -nodefaultlibs -nostdlib -nostdlib++"},
	{flag, separate, "-D -U -I -A -B -F -include -imacros -isystem -iquote -idirafter -iprefix -iwithprefix -iwithprefixbefore" +
		" -isysroot -imultilib -cxx-isystem -isystem-after --sysroot -target -arch -specs --param --config -resource-dir -mllvm" +
		" -Xclang -Xassembler -Xpreprocessor -Xopenmp-target -Xcuda-ptxas -Xcuda-fatbinary" +
		" -Xcompiler -Xptxas -Xcudafe -Xfatbin -Xcicc -ccbin -gencode -code -std -rdc -cudart -maxrregcount -t --threads" +
		" --compiler-options --compiler-bindir --generate-code --gpu-architecture --pre-include --default-stream -diag-suppress"},
	{flag, prefix, "-objc -openmp -opt -odir"}, // not -o
	{setsOutput, either, "-o"},
	{setsLanguage, either, "-x"},
}

// readOption reads the word at the start of args, and says how many of them it takes.
func readOption(args []string) (r role, value string, used int) {
	arg, next := args[0], ""
	if len(args) > 1 {
		next = args[1]
	}
	switch {
	case arg == "-" || !strings.HasPrefix(arg, "-"):
		return input, arg, 1
	case arg == "-Xlinker" && strings.HasPrefix(next, "--dependency-file="):
		return forDepfile, next[len("--dependency-file="):], 2
	case hasAnyPrefix(arg, "-Xarch_", "-Xoffload-compiler", "-Xopenmp-target="):
		r, used = flag, 2
	case len(arg) > 2 && hasAnyPrefix(arg, "-D", "-I"): // the commonest, and never more than flags
		return flag, "", 1
	default:
		r, value, used = lookUp(arg, next)
	}
	if words := args[:min(used, len(args))]; (r == flag || r == linkFlag) && (cmdline.GCC.First(words).Is(cmdline.Uncacheable) || linkerSpeaks(words)) {
		r = unsupported
	}
	return r, value, used
}

func lookUp(arg, next string) (r role, value string, used int) {
	for _, row := range optionTable {
		if !strings.Contains(row.names, arg[:2]) {
			continue
		}
		for name := range strings.FieldsSeq(row.names) {
			rest, fits := strings.CutPrefix(arg, name)
			switch {
			case !fits:
			case rest == "" && (row.form == separate || row.form == either):
				return row.role, next, 2
			case rest == "" || row.form == prefix || row.form == either:
				if row.form == prefix {
					rest = strings.TrimPrefix(rest, "=")
				}
				return row.role, rest, 1
			}
		}
	}
	return flag, "", 1
}

// linkerSpeaks reports whether an option makes the linker print to standard
// output, write a second file, or read arguments that are not seen here.
func linkerSpeaks(words []string) bool {
	if words[0] != "-Xlinker" && !strings.HasPrefix(words[0], "-Wl,") {
		return false
	}
	return slices.ContainsFunc(strings.Split(words[len(words)-1], ","), func(option string) bool {
		return slices.Contains([]string{"-M", "-t", "-v", "-V", "-y", "-o"}, option) || hasAnyPrefix(option,
			"@", "--print-", "--trace", "--verbose", "--help", "--cref", "--stats", "--Map", "--out-implib",
			"--dependency-file", "--reproduce", "--time-trace", "--why-", "--output") || option == "--version"
	})
}
