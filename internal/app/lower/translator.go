package lower

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

const (
	translatorName = "amd-llvm-spirv"
	auxDataOption  = "--spirv-preserve-auxdata"
	// archOption, which later translators have, settles a module's tests of the GPU's features.
	archOption = "--spirv-amdgcn-offload-arch"

	installROCm = "install ROCm 6.4 or later, whose package rocm-llvm has " + translatorName + ", and set ROCM_PATH to it"
)

// carriedFlags are those of a module's recorded command line that the runtime's
// compiler library, comgr, passes on and that bear on the code.
var carriedFlags = []string{
	"-O0", "-O1", "-O2", "-O3", "-ffp-contract=fast", "-ffp-contract=fast-honor-pragmas", "-ffp-contract=on",
	"-ffast-math", "-ffinite-math-only", "-funsafe-math-optimizations", "-fapprox-func", "-freciprocal-math", "-fno-signed-zeros",
}

// carriedLLVMFlags gives the option of LLVM that a recorded flag stands for.
var carriedLLVMFlags = map[string]string{
	"--hipstdpar":                  "-amdgpu-enable-hipstdpar",
	"-amdgpu-enable-hipstdpar":     "-amdgpu-enable-hipstdpar",
	"-amdgpu-spill-cfi-saved-regs": "-amdgpu-spill-cfi-saved-regs",
}

func codegenFlags(recorded []string) []string {
	if len(recorded) == 0 {
		return []string{"-O3"} // clang's default for device code
	}
	var flags []string
	for _, flag := range recorded {
		if option := carriedLLVMFlags[flag]; option != "" && !slices.Contains(flags, option) {
			flags = append(flags, "-mllvm", option)
		} else if slices.Contains(carriedFlags, flag) {
			flags = append(flags, flag)
		}
	}
	return flags
}

// withoutCatchAllFeatures returns a copy of a module for the translator. Clang 19
// and 20 mark each function as needing the features of all GPUs at once, and LLVM
// drops without a word the functions that ask for more than the target has. The
// attribute is disarmed by another name, which leaves the target's own features.
func withoutCatchAllFeatures(spirv []byte) ([]byte, error) {
	spirv = slices.Clone(spirv)
	texts, err := fatbin.SPIRVStrings(spirv)
	isCatchAll := func(text []byte) bool {
		return bytes.Contains(text, []byte("+wavefrontsize32")) && bytes.Contains(text, []byte("+wavefrontsize64"))
	}
	if slices.ContainsFunc(texts, isCatchAll) {
		for _, text := range texts {
			if string(text) == "target-features" {
				copy(text, "source")
			}
		}
	}
	return spirv, err
}

// translator makes machine code of SPIR-V by the steps of the HIP runtime.
type translator struct {
	r          *runner.Runner
	amd        *toolchain.AMD
	program    string
	takesArch  bool
	deviceLibs []string
}

func newTranslator(ctx context.Context, r *runner.Runner, amd *toolchain.AMD) (*translator, error) {
	t := &translator{r: r, amd: amd, program: filepath.Join(amd.BinDir, translatorName)}
	if !r.Files().Exists(t.program) {
		var found bool
		if t.program, found = r.Files().LookPath(translatorName); !found {
			return nil, &toolchain.Problem{
				What: fmt.Sprintf("ROCm's SPIR-V translator, %s, is neither in %s nor on PATH; Khronos's llvm-spirv is no substitute, as it miscompiles this code in silence", translatorName, amd.BinDir),
				Cure: installROCm,
			}
		}
	}
	for _, name := range r.Files().List(amd.DeviceLibs) {
		if strings.HasSuffix(name, ".bc") {
			t.deviceLibs = append(t.deviceLibs, filepath.Join(amd.DeviceLibs, name))
		}
	}
	result, err := r.Run(ctx, &runner.Action{
		Label:    runner.Label{Kind: runner.Query, Vendor: "amd", Subject: translatorName},
		Commands: [][]string{{t.program, "--help-hidden"}}, Stdout: "help", Outputs: []string{"help"}, Local: true,
	})
	if err != nil {
		return nil, err
	}
	help, err := r.Read(ctx, result.Files["help"])
	if err == nil && !strings.Contains(string(help), auxDataOption) {
		err = t.refusal()
	}
	t.takesArch = strings.Contains(string(help), archOption)
	return t, err
}

// lower returns the code object for a target ID.
func (t *translator) lower(ctx context.Context, m *module, target string) (runner.Artifact, error) {
	const spirv, bitcode, object, code = "module.spv", "module.bc", "module.o", "module.co"
	label := runner.Label{Kind: runner.FrontEnd, Vendor: "amd", Subject: m.name}
	translate := []string{t.program, "-r", "--spirv-target-env=CL2.0", auxDataOption, spirv, "-o", bitcode}
	if t.takesArch {
		processor, _, _ := strings.Cut(target, ":")
		label.Arch, translate = processor, append(translate, archOption+"="+processor)
	}
	translated, err := t.r.Run(ctx, &runner.Action{
		Label: label, Commands: [][]string{translate}, Salt: []string{"lower.requireAMD"},
		Inputs: []runner.Input{{Name: spirv, File: m.spirv}}, Outputs: []string{bitcode},
		Func: func(_ context.Context, work string) error { return t.requireAMD(filepath.Join(work, bitcode)) },
	})
	if err != nil {
		return runner.Artifact{}, err
	}
	compile := slices.Concat([]string{
		filepath.Join(t.amd.BinDir, "clang"), "--no-default-config", "--target=amdgcn-amd-amdhsa", "-mcpu=" + target,
		"--rocm-device-lib-path=" + t.amd.DeviceLibs, "-Wno-unused-command-line-argument", "-mllvm", "-amdgpu-internalize-symbols",
	}, m.flags, []string{"-c", bitcode, "-o", object})
	compiled, err := t.r.Run(ctx, &runner.Action{
		Label:    label.With(runner.BackEnd, target, ""),
		Commands: [][]string{compile, {filepath.Join(t.amd.BinDir, "ld.lld"), "--no-undefined", "-shared", object, "-o", code}},
		Inputs:   []runner.Input{{Name: bitcode, File: translated.Files[bitcode]}}, Reads: t.deviceLibs, Outputs: []string{code},
	})
	return compiled.Files[code], err
}

// requireAMD tells the translators apart by what they make, whatever their names.
func (t *translator) requireAMD(path string) error {
	bitcode, err := os.ReadFile(path)
	if err != nil || fatbin.IsAMDBitcode(bitcode) {
		return err
	}
	return t.refusal()
}

func (t *translator) refusal() error {
	return &toolchain.Problem{
		What: t.program + " is not ROCm's SPIR-V translator: like Khronos's, it makes no code for AMD GPUs, and would miscompile barriers and atomics in silence",
		Cure: installROCm,
	}
}
