package cmdline

// NVCC is the table of nvcc. It lists every option that takes a value, so that no value passes for a source.
var NVCC = &Table{equalsAlways: true, rows: []row{
	{ResponseFile, list, "-optf|--options-file"},
	{Output, valued, "-o|--output-file"},
	{Language, joinable, "-x|--x"},
	{CompileOnly, alone, "-c|--compile -dc|--device-c -dw|--device-w -cubin|--cubin -ptx|--ptx -fatbin|--fatbin"},
	{NoObject, alone, `-E|--preprocess -M|--generate-dependencies -MM|--generate-nonsystem-dependencies -cuda|--cuda
		-fdevice-syntax-only|--fdevice-syntax-only`},
	{Question, alone, "-v|--verbose -dryrun|--dryrun -h|--help -V|--version -code-ls|--list-gpu-code -arch-ls|--list-gpu-arch"},
	{Depfile, alone, `-MD|--generate-dependencies-with-compile -MMD|--generate-nonsystem-dependencies-with-compile
		-MP|--generate-dependency-targets`},
	{Depfile, valued, "-MF|--dependency-output -MT|--dependency-target-name"},
	{Scheduling, numbered, "-t|--threads"},
	{Scheduling, alone, "-jobserver|--jobserver -objtemp|--objdir-as-tempdir"},

	{Macro, joinable, "-D|--define-macro -U|--undefine-macro"},
	{HeaderDir, joinable, "-I|--include-path"},
	{HeaderDir | SystemDir, valued, "-isystem|--system-include"},
	{ForcedHeader, valued, "-include|--pre-include"},
	{LinkOnly | LibraryDir, joinable, "-L|--library-path"},
	{LinkOnly | Library, joinable, "-l|--library"},
	{LinkOnly, alone, "-link|--link -dlink|--device-link"},
	{ToCompiler, list, "-Xcompiler|--compiler-options"},
	{ToLinker | LinkOnly, list, "-Xlinker|--linker-options"},
	{ToLinker | LinkOnly, prefix, "-Wl,"},
	{Steers, valued, "-ccbin|--compiler-bindir"},

	{DeviceLink | Arch, valued, "-gencode|--generate-code -arch|--gpu-architecture -code|--gpu-code"},
	{DeviceLink | Codegen | LinkOnly, valued, "-Xnvlink|--nvlink-options"},
	// Link-time IR records such flags as -maxrregcount and -use_fast_math, but not these.
	{DeviceLink | Codegen, valued, "-Xptxas|--ptxas-options"},
	{DeviceLink, valued, `-maxrregcount|--maxrregcount -split-compile|--split-compile
		-split-compile-extended|--split-compile-extended -Ofc|--Ofast-compile -compress-mode|--compress-mode -Xfatbin -Xcicc
		-ftz|--ftz -prec-div|--prec-div -prec-sqrt|--prec-sqrt -fmad|--fmad -rdc|--relocatable-device-code`},
	{DeviceLink, alone, `-dlto|--dlink-time-opt -lto|--lto -G|--device-debug -lineinfo|--generate-line-info -res-usage|--resource-usage
		-use_fast_math|--use_fast_math -no-compress|--no-compress -Wno-deprecated-gpu-targets|--Wno-deprecated-gpu-targets`},

	{0, numbered, "-O|--optimize -m|--machine"},
	{0, valued, `-frandom-seed|--frandom-seed -Xcudafe -arbin|--archiver-binary -cudart|--cudart -cudadevrt|--cudadevrt
		-ldir|--libdevice-directory -target-dir|--target-directory -opt-info|--optimization-info -dopt|--dopt
		-ftemplate-backtrace-limit|--ftemplate-backtrace-limit -ftemplate-depth|--ftemplate-depth -std|--std -Xarchive|--archive-options
		-static-global-template-stub|--static-global-template-stub -device-entity-has-hidden-visibility|--device-entity-has-hidden-visibility
		-idp|--input-drive-prefix -ddp|--dependency-drive-prefix -dp|--drive-prefix -e|--entries -default-stream|--default-stream
		-Werror|--Werror -diag-error|--diag-error -diag-suppress|--diag-suppress -diag-warn|--diag-warn -brief-diag|--brief-diagnostics
		-jtd|--jump-table-density -device-stack-protector|--device-stack-protector -sanitize|--sanitize`},

	// These make other outputs than one file.
	{Uncacheable, alone, `-keep|--keep -save-temps|--save-temps -clean|--clean-targets -optix-ir|--optix-ir -ltoir|--ltoir -lib|--lib -run|--run
		-src-in-ptx|--source-in-ptx -noprof|--dont-use-profile -aug-hls|--augment-host-linker-script -r|--relocatable-link`},
	{Uncacheable, valued, `-keep-dir|--keep-dir -time|--time -fdevice-time-trace|--fdevice-time-trace -odir|--output-directory
		-hls|--host-linker-script -run-args|--run-args`},
}}

// NVCCFlagVariables hold flags that nvcc puts before and after those of its command line.
var NVCCFlagVariables = []string{"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"}
