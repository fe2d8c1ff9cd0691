package toolchain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// FindNVIDIA returns the first toolchain that can build all of archs.
func FindNVIDIA(ctx context.Context, v *files.View, o Overrides, archs []string) (*NVIDIA, error) {
	return findNVCC(ctx, v, o, archs, "nvidia")
}

// FindCUDA is FindNVIDIA for code that may be plain CUDA. Where HIP's headers are not installed, it sets NoHIP.
func FindCUDA(ctx context.Context, v *files.View, o Overrides, archs []string) (*NVIDIA, error) {
	return findNVCC(ctx, v, o, archs, "cuda")
}

func findNVCC(ctx context.Context, v *files.View, o Overrides, archs []string, kind string) (*NVIDIA, error) {
	return files.Remember(v, append(searchKey(kind, o), archs...), func(v *files.View) (*NVIDIA, error) {
		n, err := chooseNVCC(ctx, v, o, archs)
		if err != nil {
			return nil, err
		}
		if o.HostCompiler != "" {
			n.Flags = []string{"-ccbin", n.HostCompiler}
		}
		if err = addHIP(v, n, o.ROCm); kind == "cuda" && errors.Is(err, ErrNotFound) {
			n.NoHIP, err = err.Error(), nil
		}
		for _, dir := range []string{n.IncludeDir, filepath.Join(n.IncludeDir, "cccl")} {
			if dir != "/usr/include" && v.Exists(dir) {
				n.HostFlags = append(n.HostFlags, "-isystem", dir)
			}
		}
		n.HostCFlags = slices.Clone(n.HostFlags)
		return n, err
	})
}

func chooseNVCC(ctx context.Context, v *files.View, o Overrides, archs []string) (*NVIDIA, error) {
	candidates := installedNVCCs(v)
	if o.Compiler != "" {
		path, err := locate(v, o.Compiler)
		if err != nil {
			return nil, diag.Usage(err)
		}
		candidates = slices.Values([]string{path})
	}
	host := o.HostCompiler
	if host != "" {
		var err error
		if host, err = locate(v, host); err != nil {
			return nil, diag.Usage(err)
		}
	}

	var refusal error
	var failures []error
	for path := range candidates {
		n, err := describeNVCC(ctx, v, path, host)
		if err != nil {
			v.Touch(path)
			failures = append(failures, err)
		} else if err := n.checkArchs(v, archs); err != nil {
			refusal = cmp.Or(refusal, err)
		} else if err := n.checkRuntime(v); err != nil {
			failures = append(failures, err)
		} else {
			return n, nil
		}
	}
	return nil, cmp.Or(ctx.Err(), refusal, errors.Join(failures...),
		absent(InstallCUDA(v, 12), "no compiler for NVIDIA GPUs; if CUDA is installed, set CUDA_PATH"))
}

// installedNVCCs yields each nvcc once, best first. One that the environment names is the only one.
func installedNVCCs(v *files.View) iter.Seq[string] {
	return func(yield func(string) bool) {
		const nvcc = "bin/nvcc"
		if named := firstHolding(v, nvcc, v.Getenv("CUDA_PATH"), v.Getenv("CUDA_HOME")); filepath.IsAbs(named) {
			yield(filepath.Join(named, nvcc))
			return
		}
		onPath, ok := v.LookPath("nvcc")
		if ok && !yield(onPath) {
			return
		}
		roots := []string{"/usr/local/cuda", "/opt/cuda"}
		if prefixes := Prefixes(v); prefixes != "" {
			// 12 first: its programs run with older drivers, and it still knows Volta.
			roots = append(roots, filepath.Join(prefixes, "cuda-12"), filepath.Join(prefixes, "cuda-13"))
		}
		for _, root := range roots {
			if path := filepath.Join(root, nvcc); path != onPath && v.Exists(path) && !yield(path) {
				return
			}
		}
	}
}

func describeNVCC(ctx context.Context, v *files.View, path, host string) (*NVIDIA, error) {
	return files.Remember(v, []string{"nvcc", path, host}, func(v *files.View) (*NVIDIA, error) {
		dependOnProgram(v, path)
		n := &NVIDIA{Compiler: path, HostCompiler: host}
		banner, err := askAndDepend(ctx, v, path, "--version")
		if err != nil {
			return nil, err
		}
		if n.Version = capture(`Cuda compilation tools.* V(\d+(?:\.\d+)+)`, banner); n.Version == "" {
			return nil, fmt.Errorf("%s is not nvcc: --version names no CUDA release", path)
		}
		n.Major, n.Minor = versionPart(n.Version, 0), versionPart(n.Version, 1)
		codes, err := askAndDepend(ctx, v, path, "--list-gpu-code")
		if err != nil {
			return nil, err
		}
		n.Archs = regexp.MustCompile(`sm_\d+`).FindAllString(codes, -1)

		dryRun := []string{"--dryrun", "-x", "cu", "-c", os.DevNull}
		if host != "" {
			dryRun = append(dryRun, "-ccbin", host)
		} else if n.HostCompiler = defaultHostCompiler(v); n.HostCompiler == "" {
			return nil, absent(InstallPackages("GCC's C++ compiler", "g++"), "%s has no host compiler", path)
		}
		profile, err := askAndDepend(ctx, v, path, dryRun...)
		if err != nil {
			return nil, err
		}
		n.readProfile(v, profile)
		return n, nil
	})
}

func defaultHostCompiler(v *files.View) string {
	name := cmp.Or(v.Getenv("NVCC_CCBIN"), "g++")
	if dir := firstHolding(v, "g++", name); filepath.IsAbs(dir) { // the variable may name a folder
		return filepath.Join(dir, "g++")
	}
	path, _ := locate(v, name)
	return path
}

// readProfile takes the toolkit's folders from the variables that --dryrun prints.
func (n *NVIDIA) readProfile(v *files.View, profile string) {
	variable := func(name string) string { return capture(`(?m)^#\$ `+name+`=(.*)$`, profile) }
	dirs := func(name, flag string) (dirs []string) {
		for _, m := range regexp.MustCompile(`"`+flag+`([^"]+)"|`+flag+`(\S+)`).FindAllStringSubmatch(variable(name), -1) {
			dirs = append(dirs, m[1]+m[2])
		}
		return dirs
	}
	n.BinDir = filepath.Clean(cmp.Or(variable("_HERE_"), filepath.Dir(n.Compiler)))
	v.Touch(filepath.Join(n.BinDir, "nvcc"))
	n.IncludeDir = firstHolding(v, "cuda_runtime.h", append(dirs("INCLUDES", "-I"), "/usr/include")...)
	n.LibDir = firstHolding(v, "libcudart_static.a", append(dirs("LIBRARIES", "-L"), libDirs(systemPrefix)...)...)
}

func (n *NVIDIA) checkRuntime(v *files.View) error {
	if n.IncludeDir == "" || n.LibDir == "" {
		return absent(InstallCUDA(v, 12), "%s has no CUDA runtime (cuda_runtime.h, libcudart_static.a) beside it", n.Compiler)
	}
	return nil
}

func (n *NVIDIA) checkArchs(v *files.View, archs []string) error {
	for _, arch := range archs {
		number := capture(`_(\d+)`, arch)
		if slices.Contains(n.Archs, "sm_"+number) {
			continue
		}
		who := fmt.Sprintf("%s (CUDA %s)", n.Compiler, n.Version)
		newer := func(known string) bool {
			return versionPart(strings.TrimPrefix(known, "sm_"), 0) > versionPart(number, 0)
		}
		switch target, _ := gpu.ParseTarget("sm_" + number); {
		case !target.Known():
			return unknownArch(who, arch)
		case !slices.ContainsFunc(n.Archs, func(known string) bool { return !newer(known) }):
			return diag.Usage(&Problem{What: fmt.Sprintf("compiler too new: %s has dropped %s", who, arch), Cure: InstallCUDA(v, 12)})
		}
		return diag.Usage(&Problem{What: fmt.Sprintf("compiler too old: %s does not know %s", who, arch), Cure: InstallCUDA(v, 13)})
	}
	return nil
}

// addHIP finds HIP's headers for n, and sets the flags that reach them.
func addHIP(v *files.View, n *NVIDIA, override string) error {
	root, err := namedROCm(v, override)
	if err == nil && root == "" {
		root, err = anyROCm(v)
	}
	if err != nil {
		return err
	}
	installed := filepath.Join(root, "include")
	if firstHolding(v, "hip/nvidia_detail", installed) == "" {
		return absent(InstallPackages("hip/nvidia_detail of github.com/ROCm/hipother, at this HIP's release, in "+installed, "hip-runtime-nvidia"),
			"%s has no HIP headers for NVIDIA (hip/nvidia_detail)", installed)
	}
	if n.HIPVersion, err = hipVersion(v, root); err != nil {
		return err
	}
	// /usr/include must not be named: that reorders the search which libstdc++ relies on.
	n.HIPInclude = installed
	if old := versionPart(n.HIPVersion, 0) < 6; old || root == systemPrefix || hasBrokenAssert(v, installed) {
		if n.HIPInclude, err = nvidiaHeaders(v, installed, old, n.Major); err != nil {
			return err
		}
	}

	hip := []string{"-D__HIP_PLATFORM_NVIDIA__", "-isystem", n.HIPInclude}
	if installed != n.HIPInclude && root != systemPrefix {
		hip = append(hip, "-isystem", installed) // hipBLAS and its kin
	}
	n.Flags = append(n.Flags, hip...)
	n.HostFlags = slices.Clone(hip)
	return nil
}
