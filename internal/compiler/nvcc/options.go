package nvcc

import "strings"

// role is what the splitter does with an option. Options that the table lacks are passed on as they are.
type role int

const (
	passOn        role = iota
	deviceLinkToo      // of a manifest's link flags, it is for nvcc and not for the host linker
	setsMode           // stops at some output
	setsOutput
	setsSeed
	setsHostCompiler
	setsLanguage
	toFrontEnd
	namesOptionsFile
	asksDepfile
	asksUserDepfile
	namesDepfile
	namesDepTarget
	asksPhonyRules
	onlySchedules // changes how nvcc runs its steps, and nothing that they make
	unmodelled    // makes other outputs than one file, or no build at all
)

type option struct {
	role  role
	value bool // takes one: after "=" or as the next argument
}

// optionTable lists every option that takes a value, so that no value passes
// for a source, and every option with a role. Long names follow their short ones.
func optionTable() map[string]option {
	table := map[string]option{}
	add := func(r role, value bool, names string) {
		for name := range strings.FieldsSeq(names) {
			table[name] = option{r, value}
		}
	}
	add(setsMode, false, `-c --compile -dc --device-c -dw --device-w -cubin --cubin -ptx --ptx -fatbin --fatbin -dlink --device-link`)
	add(setsOutput, true, `-o --output-file`)
	add(setsSeed, true, `-frandom-seed --frandom-seed`)
	add(setsHostCompiler, true, `-ccbin --compiler-bindir`)
	add(setsLanguage, true, `-x --x`)
	add(toFrontEnd, true, `-Xcudafe`)
	add(namesOptionsFile, true, `-optf --options-file`)
	add(asksDepfile, false, `-MD --generate-dependencies-with-compile`)
	add(asksUserDepfile, false, `-MMD --generate-nonsystem-dependencies-with-compile`)
	add(namesDepfile, true, `-MF --dependency-output`)
	add(namesDepTarget, true, `-MT --dependency-target-name`)
	add(asksPhonyRules, false, `-MP --generate-dependency-targets`)
	add(onlySchedules, true, `-t --threads`)
	add(onlySchedules, false, `-jobserver --jobserver -objtemp --objdir-as-tempdir`)
	add(unmodelled, false, `-keep --keep -save-temps --save-temps -clean --clean-targets -v --verbose -dryrun --dryrun
		-h --help -V --version -code-ls --list-gpu-code -arch-ls --list-gpu-arch -E --preprocess -M --generate-dependencies
		-MM --generate-nonsystem-dependencies -cuda --cuda -optix-ir --optix-ir -ltoir --ltoir -lib --lib -run --run
		-fdevice-syntax-only --fdevice-syntax-only -src-in-ptx --source-in-ptx -noprof --dont-use-profile
		-aug-hls --augment-host-linker-script -r --relocatable-link`)
	add(unmodelled, true, `-keep-dir --keep-dir -time --time -fdevice-time-trace --fdevice-time-trace -odir --output-directory
		-hls --host-linker-script -run-args --run-args`)
	add(deviceLinkToo, true, `-Xnvlink --nvlink-options -Xptxas --ptxas-options -maxrregcount --maxrregcount
		-split-compile --split-compile -split-compile-extended --split-compile-extended -Ofc --Ofast-compile
		-compress-mode --compress-mode -Xfatbin -Xcicc -gencode --generate-code -arch --gpu-architecture -code --gpu-code
		-ftz --ftz -prec-div --prec-div -prec-sqrt --prec-sqrt -fmad --fmad -rdc --relocatable-device-code`)
	add(deviceLinkToo, false, `-dlto --dlink-time-opt -G --device-debug -lineinfo --generate-line-info -res-usage --resource-usage
		-use_fast_math --use_fast_math -no-compress --no-compress -Wno-deprecated-gpu-targets --Wno-deprecated-gpu-targets`)
	add(passOn, true, `-include --pre-include -l --library -D --define-macro -U --undefine-macro -I --include-path
		-isystem --system-include -L --library-path -arbin --archiver-binary -cudart --cudart -cudadevrt --cudadevrt
		-ldir --libdevice-directory -target-dir --target-directory -opt-info --optimization-info -O --optimize -dopt --dopt
		-ftemplate-backtrace-limit --ftemplate-backtrace-limit -ftemplate-depth --ftemplate-depth -std --std -m --machine
		-Xcompiler --compiler-options -Xlinker --linker-options -Xarchive --archive-options
		-static-global-template-stub --static-global-template-stub -device-entity-has-hidden-visibility
		--device-entity-has-hidden-visibility -idp --input-drive-prefix -ddp --dependency-drive-prefix -dp --drive-prefix
		-e --entries -default-stream --default-stream -Werror --Werror -diag-error --diag-error -diag-suppress --diag-suppress
		-diag-warn --diag-warn -brief-diag --brief-diagnostics -jtd --jump-table-density
		-device-stack-protector --device-stack-protector -sanitize --sanitize`)
	return table
}

// word is an option with its value, or an input file.
type word struct {
	option
	name, value string   // name is empty for an input
	text        []string // as it was typed
}

// words groups the arguments of a command line.
func words(table map[string]option, args []string) (all []word) {
	for i := 0; i < len(args); i++ {
		name, value, attached := strings.Cut(args[i], "=")
		w := word{option: table[name], name: name, value: value, text: args[i : i+1]}
		switch {
		case !strings.HasPrefix(name, "-"):
			w.name, w.value = "", args[i]
		case w.option.value && !attached && i+1 < len(args):
			w.value, w.text = args[i+1], args[i:i+2]
			i++
		case w.option.value && !attached:
			w.role = passOn // nvcc will say what is missing
		case len(name) > 2 && name[1] == 't' && strings.Trim(name[2:], "0123456789") == "":
			w.role = onlySchedules
		}
		all = append(all, w)
	}
	return all
}
