package toolchain

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

const bitcodeDir = "amdgcn/bitcode"

// findDeviceLibs returns the first folder of device bitcode that serves all of processors.
func findDeviceLibs(v *files.View, c clang, root, override string, processors []string) (string, error) {
	var dirs []string
	if named := cmp.Or(override, v.Getenv("HIP_DEVICE_LIB_PATH")); named != "" {
		dir, err := filepath.Abs(named)
		if err != nil || firstHolding(v, "ocml.bc", dir) == "" {
			return "", diag.Usagef("%s holds no device libraries (ocml.bc)", named)
		}
		dirs = []string{dir}
	} else {
		dirs = deviceLibDirs(v, c, root)
	}

	cure := installDeviceLibs(v)
	if prefix := filepath.Join(Prefixes(v), "rocm-device-libs"); len(dirs) == 1 || v.Exists(prefix) {
		cure = "export HIP_DEVICE_LIB_PATH=NEWER_ROCM/" + bitcodeDir // installing that would change nothing
	}
	var lacking error
	for _, dir := range dirs {
		if firstHolding(v, "ocml.bc", dir) == "" {
			continue
		}
		missing := slices.IndexFunc(processors, func(p string) bool {
			return p != spirv && firstHolding(v, "oclc_isa_version_"+strings.TrimPrefix(p, "gfx")+".bc", dir) == ""
		})
		if missing < 0 {
			return dir, nil
		}
		lacking = cmp.Or(lacking, error(&Problem{
			What: fmt.Sprintf("the device libraries in %s are too old for %s", dir, processors[missing]),
			Cure: cure,
		}))
	}
	return "", cmp.Or(lacking, absent(cure, "ROCm's device libraries were not found"))
}

func deviceLibDirs(v *files.View, c clang, root string) []string {
	parents := []string{root, filepath.Join(c.ResourceDir, "lib"), c.ResourceDir}
	// The set-up's serve more GPUs than Debian's, but an older LLVM cannot read them.
	if prefixes := Prefixes(v); prefixes != "" && c.Major >= oldestClang {
		parents = append(parents, filepath.Join(prefixes, "rocm-device-libs", "lib"))
	}
	var dirs []string
	for _, parent := range slices.Concat(parents, libDirs(root), libDirs(systemPrefix)) {
		dirs = append(dirs, filepath.Join(parent, bitcodeDir))
	}
	return dirs
}
