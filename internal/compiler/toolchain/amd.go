package toolchain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

const (
	// oldestClang is the first whose new offload driver links HIP. An older one
	// is used only where the user names it or it belongs to a ROCm.
	oldestClang = 19
	// spirvClang is the first upstream release that builds SPIR-V by itself.
	spirvClang = 22
	// newestClang bounds the search for names such as clang++-22.
	newestClang = 30
)

// FindAMD returns the first toolchain that can build all of archs, which are target IDs.
func FindAMD(ctx context.Context, v *files.View, o Overrides, archs []string) (*AMD, error) {
	var processors []string
	for _, arch := range archs {
		processor, _, _ := strings.Cut(arch, ":")
		processors = append(processors, processor)
	}
	key := append(searchKey("amd", o), processors...)
	return files.Remember(v, key, func(v *files.View) (*AMD, error) {
		root, err := namedROCm(v, o.ROCm)
		if err != nil {
			return nil, err
		}
		return chooseClang(ctx, v, o, root, processors)
	})
}

func chooseClang(ctx context.Context, v *files.View, o Overrides, root string, processors []string) (*AMD, error) {
	var candidates iter.Seq[string]
	chosenByUser := true
	if o.Compiler != "" {
		path, err := locate(v, o.Compiler)
		if err != nil {
			return nil, diag.Usage(err)
		}
		candidates = slices.Values([]string{path})
	} else if own := rocmCompiler(v, cmp.Or(root, defaultROCm)); own != "" {
		candidates = slices.Values([]string{own})
	} else {
		candidates, chosenByUser = installedClangs(v), false
	}

	var newest clang
	var failures []error
	var doubtful *AMD    // the first that fails on other headers than HIP's
	var incomplete error // of the first that knows the archs
	for path := range candidates {
		c, err := describeClang(ctx, v, path)
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case err != nil && chosenByUser:
			return nil, err
		case err != nil:
			v.Touch(path)
			failures = append(failures, err)
		case !chosenByUser && c.Major < oldestClang && !c.belongsToROCm(v):
			failures = append(failures, fmt.Errorf("%s is clang %s, which is too old", path, c.Version))
		case c.unknown(processors) == "":
			a, err := completeAMD(ctx, v, c, root, o, processors)
			if chosenByUser {
				return a, err
			}
			if err == nil {
				var compiles bool
				if compiles, err = a.tryHeaders(ctx, v, processors); compiles {
					return a, nil
				} else if err == nil {
					doubtful = cmp.Or(doubtful, a)
				}
			}
			incomplete = cmp.Or(incomplete, err)
		case c.Major > newest.Major:
			newest = c
		}
	}
	switch {
	case doubtful != nil:
		return doubtful, ctx.Err() // its own message, or doctor's, will name the fault
	case incomplete != nil:
		return nil, incomplete
	case newest.Compiler != "":
		return nil, newest.refuse(v, newest.unknown(processors), chosenByUser)
	}
	missing := absent(InstallClang(oldestClang), "no compiler for AMD GPUs: it takes ROCm, or clang %d or later", oldestClang)
	return nil, errors.Join(append([]error{missing}, failures...)...)
}

// rocmCompiler returns the compiler that a ROCm installation brings, or "".
func rocmCompiler(v *files.View, root string) string {
	if dir := firstHolding(v, "clang++", v.Getenv("HIP_CLANG_PATH")); dir != "" {
		return filepath.Join(dir, "clang++")
	}
	if root == systemPrefix {
		return ""
	}
	// The compiler moved from llvm/ to lib/llvm/ in ROCm 6, which keeps a link.
	for _, name := range []string{"bin/amdclang++", "lib/llvm/bin/clang++", "llvm/bin/clang++", "bin/hipcc"} {
		if path := filepath.Join(root, name); v.Exists(path) {
			return path
		}
	}
	return ""
}

// installedClangs yields the compilers on PATH, best first.
func installedClangs(v *files.View) iter.Seq[string] {
	return func(yield func(string) bool) {
		// The distribution's unversioned names are often its oldest compiler, so they come last.
		var last []string
		for _, name := range []string{"amdclang++", "hipcc", "clang++"} {
			path, ok := v.LookPath(name)
			if dir := filepath.Dir(path); ok && (dir == "/usr/bin" || dir == "/bin") && name != "amdclang++" {
				last = append(last, path)
			} else if ok && !yield(path) {
				return
			}
		}
		// Oldest first: a distribution's HIP headers are older than any of its clangs.
		for major := oldestClang; major <= newestClang; major++ {
			number := strconv.Itoa(major)
			path, ok := v.LookPath("clang++-" + number)
			if !ok {
				path = "/usr/lib/llvm-" + number + "/bin/clang++"
				ok = v.Exists(path)
			}
			if ok && !yield(path) {
				return
			}
		}
		slices.Values(last)(yield)
	}
}

func (c *clang) belongsToROCm(v *files.View) bool {
	return v.Exists(filepath.Join(c.BinDir, "amdclang++"))
}

// unknown returns the first of processors that c cannot build, or "".
func (c *clang) unknown(processors []string) string {
	for _, p := range processors {
		if known := slices.Contains(c.Archs, p) || p == spirv && c.SPIRV; !known {
			return p
		}
	}
	return ""
}

func (c *clang) refuse(v *files.View, processor string, chosenByUser bool) error {
	who := fmt.Sprintf("%s (clang %s)", c.Compiler, c.Version)
	what := fmt.Sprintf("compiler too old: %s does not know %s", who, processor)
	if target, _ := gpu.ParseTarget(processor); processor == spirv {
		what = fmt.Sprintf("compiler too old: %s cannot build %s, which needs clang %d or later, or ROCm 6.4 or later", who, spirv, spirvClang)
	} else if !target.Known() {
		return unknownArch(who, processor)
	}
	cure := "export ROCM_PATH=NEWER_ROCM, or name a newer compiler under [toolchain.amd]"
	// Only HIP 5's headers are made to fit every newer clang.
	if version, _ := hipVersion(v, systemPrefix); !chosenByUser && versionPart(version, 0) < 6 {
		cure = InstallClang(max(spirvClang, c.Major+1))
	}
	return diag.Usage(&Problem{What: what, Cure: cure})
}

// unknownArch refuses an arch that neither the compiler nor the catalog has heard of.
func unknownArch(who, arch string) error {
	hint := cmp.Or(gpu.Suggest(arch), "check the spelling.")
	return diag.Usagef("%s does not know %s; %s If that GPU exists, the compiler is too old for it", who, arch, hint)
}

// completeAMD adds HIP to a compiler: the one in root, or with no root the nearest.
func completeAMD(ctx context.Context, v *files.View, c clang, root string, o Overrides, processors []string) (*AMD, error) {
	var err error
	if root == "" {
		beside := filepath.Dir(filepath.Dir(c.Compiler))
		if beside == systemPrefix {
			beside = ""
		}
		if root, err = anyROCm(v, beside, c.ROCm); err != nil {
			return nil, err
		}
	}
	c.ROCm = root
	c.LibDir = firstHolding(v, "libamdhip64.so", libDirs(root)...)
	if c.HIPVersion, err = hipVersion(v, root); err != nil {
		return nil, err
	}
	if c.DeviceLibs, err = findDeviceLibs(ctx, v, c, o.DeviceLibs, processors); err != nil {
		return nil, err
	}
	a := c.AMD
	if o.HostCompiler != "" {
		if a.HostCompiler, err = locate(v, o.HostCompiler); err != nil {
			return nil, diag.Usage(err)
		}
	}

	a.Flags = []string{"--rocm-path=" + root, "--rocm-device-lib-path=" + a.DeviceLibs}
	if v.Getenv("HIP_PATH") != "" {
		a.Flags = append(a.Flags, "--hip-path="+root) // or clang lets the variable win
	}
	a.HostFlags = []string{"-D__HIP_PLATFORM_AMD__"}
	if root != systemPrefix {
		// clang searches ROCm last, after a distribution's HIP in /usr/include.
		a.HostFlags = append(a.HostFlags, "-isystem", filepath.Join(root, "include"))
	}
	a.Flags = append(a.Flags, a.HostFlags...)
	if versionPart(a.HIPVersion, 0) < 6 {
		overlay, err := amdOverlay(v)
		if err != nil {
			return nil, err
		}
		a.Flags = append(a.Flags, "-I"+overlay) // -I, to precede any -isystem that names HIP
	}
	return &a, nil
}
