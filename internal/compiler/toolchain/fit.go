package toolchain

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// tryHeaders reports whether a's compiler takes HIP's headers, which use macros and builtins that
// come and go with clang's releases. The error is nil if it fails on other headers than those.
func (a *AMD) tryHeaders(ctx context.Context, v *files.View, processors []string) (compiles bool, err error) {
	if versionPart(a.HIPVersion, 0) < 6 {
		return true, nil // the overlay fits these to every clang
	}
	said, err := files.Remember(v, append([]string{"headers", a.Compiler}, a.Flags...), func(v *files.View) (string, error) {
		dependOnProgram(v, a.Compiler)
		v.Touch(filepath.Join(a.BinDir, "clang"))
		v.Touch(filepath.Join(a.ROCm, hipVersionHeader))
		_, err := ask(ctx, a.Compiler, slices.Concat(a.Flags, []string{"-x", "hip", "--offload-arch=gfx906", "--cuda-device-only",
			"-nogpulib", "-fsyntax-only", "-ferror-limit=1", "-include", "hip/hip_runtime.h", os.DevNull})...)
		if err == nil {
			return "", nil
		} else if fault := FaultInHIPHeaders(err.Error()); fault != "" {
			return fault, nil
		}
		return "", err // not remembered: a package that we do not watch may mend it
	})
	if said == "" {
		return err == nil, ctx.Err()
	}
	what := fmt.Sprintf("%s (clang %s) cannot compile the headers of HIP %s (%s), and no other compiler here serves", a.Compiler, a.Version, a.HIPVersion, said)
	if len(processors) > 0 {
		what += " " + strings.Join(processors, ", ")
	}
	return false, &Problem{What: what, Cure: a.CureForHeaders()}
}

// FaultInHIPHeaders returns a compiler's first error if that is one of HIP's own headers, or else "".
// A file that is not found is the system's fault, not theirs.
func FaultInHIPHeaders(output string) string {
	first := capture(`(?m)^(.* error: .*)$`, output)
	return capture(`/include/hip/\S+: error: (.*)`, first)
}

// CureForHeaders is the way out when the compiler and HIP's headers do not fit.
func (a *AMD) CureForHeaders() string {
	return fmt.Sprintf("take the compiler and the headers from one release: export ROCM_PATH=ROCM_WITH_CLANG_%d, or name the compiler of HIP %s under [toolchain.amd]", a.Major, a.HIPVersion)
}
