package toolchain

import (
	"fmt"
	"path/filepath"
	"runtime"

	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

const (
	hipVersionHeader = "include/hip/hip_version.h"
	defaultROCm      = "/opt/rocm"
	systemPrefix     = "/usr"
)

// namedROCm returns the installation that the user named, or "" if none is.
func namedROCm(v *files.View, override string) (string, error) {
	for _, named := range []struct{ by, dir string }{{"[toolchain.amd] rocm", override}, {"ROCM_PATH", v.Getenv("ROCM_PATH")}} {
		if named.dir == "" {
			continue
		}
		dir, err := filepath.Abs(named.dir)
		if err != nil {
			return "", err
		}
		if firstHolding(v, hipVersionHeader, dir) == "" {
			what := fmt.Sprintf("%s names %s, which has no %s", named.by, named.dir, hipVersionHeader)
			if named.dir == override {
				return "", diag.Usagef("%s", what)
			}
			return "", &Problem{What: what, Cure: "unset ROCM_PATH"}
		}
		return dir, nil
	}
	// Old set-ups leave HIP_PATH at ROCM/hip, a folder that ROCm 6 dropped.
	if dir := v.Getenv("HIP_PATH"); filepath.IsAbs(dir) {
		if dir = filepath.Clean(dir); filepath.Base(dir) == "hip" {
			return firstHolding(v, hipVersionHeader, filepath.Dir(dir), dir), nil
		}
		return firstHolding(v, hipVersionHeader, dir), nil
	}
	return "", nil
}

// anyROCm returns the first installation among likely and the usual places.
func anyROCm(v *files.View, likely ...string) (string, error) {
	root := firstHolding(v, hipVersionHeader, append(likely, defaultROCm, "/usr/local", systemPrefix)...)
	if root == "" {
		return "", absent(InstallPackages("ROCm", "libamdhip64-dev"), "HIP's headers were not found; if ROCm is installed, set ROCM_PATH")
	}
	return root, nil
}

func hipVersion(v *files.View, root string) (string, error) {
	path := filepath.Join(root, hipVersionHeader)
	header, err := v.ReadFile(path)
	if err != nil {
		return "", err
	}
	part := func(name string) string { return capture(`define\s+HIP_VERSION_`+name+`\s+(\d+)`, string(header)) }
	if part("MAJOR") == "" {
		return "", fmt.Errorf("%s does not define HIP_VERSION_MAJOR", path)
	}
	return part("MAJOR") + "." + part("MINOR") + "." + part("PATCH"), nil
}

// libDirs lists where a prefix keeps libraries, in ROCm's, Fedora's and Debian's layouts.
func libDirs(prefix string) []string {
	multiarch := "x86_64-linux-gnu"
	if runtime.GOARCH == "arm64" {
		multiarch = "aarch64-linux-gnu"
	}
	return []string{filepath.Join(prefix, "lib"), filepath.Join(prefix, "lib64"), filepath.Join(prefix, "lib", multiarch)}
}
