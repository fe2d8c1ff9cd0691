package toolchain

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

const bitcodeDir = "amdgcn/bitcode"

// findDeviceLibs returns the first folder of device bitcode that serves all of processors.
// Unless the user names one, it is the compiler's or that HIP's, and never another release's.
func findDeviceLibs(ctx context.Context, v *files.View, c clang, override string, processors []string) (string, error) {
	var dirs []string
	named := cmp.Or(override, v.Getenv("HIP_DEVICE_LIB_PATH"))
	if named != "" {
		dir, err := filepath.Abs(named)
		if err != nil || firstHolding(v, "ocml.bc", dir) == "" {
			return "", diag.Usagef("%s holds no device libraries (ocml.bc)", named)
		}
		dirs = []string{dir}
	} else {
		dirs = c.deviceLibDirs(ctx, v)
	}

	var lacking string
	for _, dir := range dirs {
		if firstHolding(v, "ocml.bc", dir) == "" {
			continue
		}
		missing := slices.IndexFunc(processors, func(p string) bool {
			return p != spirv && firstHolding(v, "oclc_isa_version_"+strings.TrimPrefix(p, "gfx")+".bc", dir) == ""
		})
		if missing < 0 {
			return dir, ctx.Err()
		}
		lacking = cmp.Or(lacking, fmt.Sprintf("the device libraries in %s are too old for %s", dir, processors[missing]))
	}

	cure := "export HIP_DEVICE_LIB_PATH=NEWER_ROCM/" + bitcodeDir
	if setUp := c.setUpLibs(v); named == "" && setUp != "" && !v.Exists(setUp) {
		cure = CondaCreate(v, "rocm-device-libs", "rocm-device-libs=6.4.3")
	} else if lacking == "" {
		cure = "install this ROCm's device libraries, or choose others: export HIP_DEVICE_LIB_PATH=OTHER_ROCM/" + bitcodeDir
	}
	if lacking != "" {
		return "", &Problem{What: lacking, Cure: cure}
	}
	return "", absent(cure, "neither %s nor the ROCm in %s has device libraries", c.Compiler, c.ROCm)
}

func (c *clang) deviceLibDirs(ctx context.Context, v *files.View) []string {
	// TheRock's lie beside clang's bin/, where clang looks only when it is given no --rocm-path.
	parents := []string{c.ResourceDir + "/lib", c.ResourceDir, c.ROCm, filepath.Dir(c.BinDir), c.ROCm + "/lib/llvm"}
	if c.ROCm == systemPrefix {
		// Debian builds them for one clang, and later ones can read them.
		for major := c.Major; major >= firstClangWithOwnLibs; major-- {
			parents = append(parents, fmt.Sprintf("/usr/lib/llvm-%[1]d/lib/clang/%[1]d", major))
		}
	}
	dirs := slices.Concat([]string{c.ownChoiceOfLibs(ctx, v)}, bitcodeIn(parents), []string{c.setUpLibs(v)}, bitcodeIn(libDirs(c.ROCm)))

	// ROCm's own name for the folder stays the same across an update.
	usual := filepath.Join(c.ROCm, bitcodeDir)
	if first := firstHolding(v, "ocml.bc", dirs...); v.Exists(usual) && sameFolder(first, usual) {
		return append([]string{usual}, dirs...)
	}
	return dirs
}

// firstClangWithOwnLibs is the first for which Debian has a package rocm-device-libs-N.
const firstClangWithOwnLibs = 17

func bitcodeIn(parents []string) (dirs []string) {
	for _, parent := range parents {
		dirs = append(dirs, filepath.Join(parent, bitcodeDir))
	}
	return dirs
}

func sameFolder(a, b string) bool {
	one, _ := os.Stat(a)
	other, _ := os.Stat(b)
	return one != nil && other != nil && os.SameFile(one, other)
}

// ownChoiceOfLibs returns the folder that the compiler takes for this ROCm, or "". A wrapper or a
// configuration file may name any. The distribution's is left out: its clangs take that for every ROCm.
func (c *clang) ownChoiceOfLibs(ctx context.Context, v *files.View) string {
	dir, _ := files.Remember(v, []string{"device-libs", c.Compiler, c.ROCm}, func(v *files.View) (string, error) {
		dependOnProgram(v, c.Compiler)
		jobs, _ := ask(ctx, c.Compiler, "-###", "-x", "hip", "--offload-arch=gfx906", "--rocm-path="+c.ROCm, "-nogpuinc", "-c", os.DevNull)
		if config := capture(`Configuration file: (.*)`, jobs); config != "" {
			v.Touch(config)
		}
		if library := unquote(capture(`("(?:[^"\\]|\\.)*/ocml\.bc")`, jobs)); library != "" {
			return filepath.Dir(library), ctx.Err()
		}
		return "", ctx.Err()
	})
	if slices.ContainsFunc(bitcodeIn(libDirs(systemPrefix)), func(system string) bool { return sameFolder(dir, system) }) {
		return ""
	}
	return dir
}

// setUpLibs returns the place of the set-up's libraries, or "" where they are not to be used. They are
// there to let a distribution's HIP 5 build for newer GPUs, and an LLVM before 19 cannot read them.
func (c *clang) setUpLibs(v *files.View) string {
	if prefixes := Prefixes(v); prefixes != "" && c.ROCm == systemPrefix && versionPart(c.HIPVersion, 0) < 6 && c.Major >= oldestClang {
		return filepath.Join(prefixes, "rocm-device-libs", "lib", bitcodeDir)
	}
	return ""
}
