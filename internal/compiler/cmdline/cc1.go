package cmdline

import "slices"

// CC1 is the table of the jobs that clang's driver runs with -cc1. A pass
// is split into front end and back end only if each of its flags is known to be for one of them.
var CC1 = &Table{rows: slices.Concat(preprocessorRows, []row{
	{FrontEnd, valued, "-include-pch -mlink-builtin-bitcode -main-file-name -fcuda-include-gpubinary -x -o"},
	{FrontEnd, prefix, "-cuid= -fembed-offload-object= -fmacro-prefix-map= -fcoverage- -fpch-"},

	{BackEnd, valued, `-triple -aux-triple -mrelocation-model -pic-level -aux-target-cpu -aux-target-feature -target-cpu -target-feature
		-mllvm -resource-dir -ferror-limit -ftemplate-depth -fconstexpr-steps -fconstexpr-depth -ftemplate-backtrace-limit
		-fmacro-backtrace-limit -stack-protector -stack-protector-buffer-size -source-date-epoch -tune-cpu`},
	{BackEnd, prefix, `-W -O -std= -flto= -mframe-pointer= -fvisibility -debugger-tuning= -fdebug-compilation-dir= -fdebug-prefix-map=
		-fgnuc-version= -debug-info-kind= -dwarf-version= -mcode-object-version= -ffp-contract= -fdenormal-fp-math
		-complex-range= --gpu-max-threads-per-block= -fgpu-default-stream= -ftemplate- -fconstexpr- -fbracket-depth -fdiagnostics-
		-fopenmp-version= -fatomic- -fno-atomic- -pedantic -mprintf-kind= -ffp-exception-behavior=ignore
		-funwind-tables= -gheterogeneous-dwarf= -fclang-abi-compat= -fmax-type-align= -fcf-protection= -ftls-model=`},
	{BackEnd, alone, `-cc1 -emit-obj -emit-llvm-bc -emit-llvm-uselists -flto-unit -disable-free -clear-ast-before-backend -disable-llvm-verifier
		-discard-value-names -fhalf-no-semantic-interposition -fno-rounding-math -mconstructor-aliases -fcuda-is-device -fno-threadsafe-statics
		-fcuda-allow-variadic-functions -fapply-global-visibility-to-externs -fdeprecated-macro -fno-autolink --offload-new-driver
		-fhip-new-launch-api -fgpu-rdc -fskip-odr-check-in-gmf -fcxx-exceptions -fexceptions -vectorize-loops -vectorize-slp -faddrsig
		-fdwarf2-cfi-asm -fcolor-diagnostics -w -pthread -fno-rtti -fno-implicit-modules -fsized-deallocation -fwrapv -relaxed-aliasing
		-munsafe-fp-atomics -ffast-math -ffinite-math-only -menable-no-infs -menable-no-nans -fapprox-func -funsafe-math-optimizations
		-fno-signed-zeros -mreassociate -freciprocal-math -fgpu-approx-transcendentals -fno-hip-fp32-correctly-rounded-divide-sqrt
		-fgpu-allow-device-init -fgpu-defer-diag -funroll-loops -ffunction-sections -fdata-sections -fopenmp -mrelax-all -nostdsysteminc
		-gkey-instructions -gno-column-info -fno-use-cxa-atexit -fno-experimental-relative-c++-abi-vtables -fno-caret-diagnostics
		-nogpulib --no-offloadlib -fhip-kernel-arg-name -fallow-half-arguments-and-returns -foffload-uniform-block -fno-offload-uniform-block
		-fgpu-exclude-wrong-side-overloads -foffload-implicit-host-device-templates -fno-signed-char -fchar8_t -fno-char8_t
		-fno-sized-deallocation -faligned-allocation -fms-extensions -fdeclspec -fwrapv-pointer -fno-delete-null-pointer-checks
		-fmath-errno -fopenmp-simd -nobuiltininc -nostdinc++ -fno-show-column -pic-is-pie
		-fstack-clash-protection -fno-plt`},

	{Uncacheable | NamesOutput, valued, "-split-dwarf-file -split-dwarf-output -coverage-notes-file -coverage-data-file -stack-usage-file"},
	{Uncacheable, prefix, `-ftime-trace -opt-record-file -serialize-diagnostic-file
		-stats-file -save-temps -dependency-file -header-include-file -fmodules -fmodule-file
		-fprebuilt-module-path -fmodule-output -ivfsoverlay -vfsoverlay -fthin-link-bitcode -fthinlto-index -iprefix -iwithprefix
		-iwithsysroot -working-directory -ftime-report -fcoverage-mapping -fprofile-instrument-use-path`},
})}
