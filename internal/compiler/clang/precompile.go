package clang

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/compiler/pch"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

const (
	pchName    = "toolchain.pch"
	hipWrapper = "__clang_hip_runtime_wrapper.h"
)

// precompiled returns the action a with the toolchain's headers read from a
// precompiled file, or nil where that does not pay or would not be the same.
//
// The file is not in a's key. So when one source's edit changes what its peers
// would get, they are not compiled again.
func (c *compilation) precompiled(ctx context.Context, a *runner.Action, s sourceJob) (*runner.Action, error) {
	language, forced := valueOf(s.job, "-x"), includes.Forced(s.job)
	if language != "hip" && language != "c++" || anyHasPrefix(s.job, "-include-pch", "-imacros", "-isysroot", "-plugin", "-add-plugin", "-load", "-H") {
		return nil, nil
	}
	wrapped := len(forced) > 0 && forced[0] == hipWrapper
	if wrapped {
		forced = forced[1:]
	}
	if !slices.Equal(forced, includes.Forced(c.Args)) { // a wrapper or a pass adds its own
		return nil, nil
	}
	prefix, pays := c.prefix.Choose(pch.Source{Args: c.Args, Path: c.Source}, wrapped, includes.SearchDirs(s.job))
	if !pays {
		return nil, nil
	}
	names, main := prefix.Headers, os.DevNull
	if a.Arch != "" && wrapped && len(names) > 0 {
		if header, err := c.orderHeader(); err == nil && !showsFunctionOrder(s.job) {
			main = header
		} else {
			names = nil
		}
	}
	if wrapped {
		names = append([]string{hipWrapper}, names...)
	}
	command, left := c.precompileCommand(s.job, names)
	result, err := c.r.Run(ctx, c.precompileAction(a.Arch, append(command, main), names))
	file, built := result.Files[pchName]
	if err != nil || !built {
		return nil, err
	}
	if objection := c.prefix.Objection(ctx, result, prefix, includes.SearchDirs(command), left); objection != "" {
		c.r.Log().Info("no precompiled header", "source", c.Source, "reason", objection)
		return nil, nil
	}
	args := slices.Insert(slices.Clone(a.Commands[0]), 2, "-include-pch", inWork(pchName))
	return &runner.Action{
		Commands: [][]string{args}, Discover: a.Discover, Prelude: withoutSummary(result.Output),
		Inputs: append(slices.Clone(a.Inputs), runner.Input{Name: pchName, File: file, InPlace: true}),
	}, nil
}

// showsFunctionOrder reports whether a device pass is likely to keep, and call, the
// functions that HIP's header always defines, such as __assert_fail. Their order sets
// the calls' offsets, and toolchain.FunctionOrderHeader restores it only for the functions
// that HIP 5 has. The wrapper's own two have one body, so alone their order never shows.
func showsFunctionOrder(j job) bool {
	asserts := true
	for i, arg := range j[1:] {
		if name, _, _ := strings.Cut(arg, "="); name == "NDEBUG" && (j[i] == "-D" || j[i] == "-U") {
			asserts = j[i] == "-U"
		}
	}
	return !j.optimises() || asserts && slices.Contains(j, "-fgpu-rdc")
}

// precompileCommand is the job without all that belongs to one source, and
// without the project's include folders, which it also returns: so targets and
// checkouts share the result. Every macro stays, since any may steer a header.
func (c *compilation) precompileCommand(j job, names []string) (command, left []string) {
	j = j[:len(j)-1].without("-o", "-main-file-name", "-include", "-fcuda-include-gpubinary", "-mlink-builtin-bitcode")
	j = withoutPrefixed(j, "-include", "-emit-obj", "-emit-llvm-", "-disable-llvm-passes", "-fembed-offload-object=", "-fdebug-compilation-dir=",
		"-fcoverage-", "-fdebug-prefix-map=", "-fmacro-prefix-map="+runner.Root, "-fmacro-prefix-map="+runner.Build)
	for i := 0; i < len(j); i++ {
		dir, used := includes.SearchDir(j[i:])
		if used == 0 || c.isToolchainDir(j[i], dir) {
			command = append(command, j[i])
		} else {
			left, i = append(left, dir), i+used-1
		}
	}
	for _, name := range names {
		command = append(command, "-include", name)
	}
	return append(command, "-emit-pch", "-fpch-instantiate-templates", "-fno-pch-timestamp", "-fcolor-diagnostics",
		"-dependency-file", depfileName, "-MT", "out", "-sys-header-deps", "-o", pchName), left
}

func (c *compilation) isToolchainDir(flag, dir string) bool {
	view := c.r.Files()
	return strings.HasPrefix(dir, "/") &&
		(strings.HasPrefix(flag, "-internal-") || view.Exists(dir+"/hip/hip_runtime.h") || view.IsDir(dir+"/hip/amd_detail"))
}

func (c *compilation) precompileAction(arch string, command, names []string) *runner.Action {
	return &runner.Action{
		Label: runner.Label{
			Kind: runner.Precompile, Vendor: c.Label.Vendor, Arch: arch,
			Subject: names[len(names)-1], Step: digestOf(command...)[:12],
		},
		Commands: [][]string{command}, Reads: c.mentionedFiles(command), Outputs: []string{pchName}, Optional: true,
		Salt: []string{"trim"},
		Func: func(_ context.Context, work string) error { return pch.Trim(filepath.Join(work, pchName)) },
		Discover: func(work string) (runner.Consulted, error) {
			read, err := includes.ReadDepfile(work, depfileName)
			if err != nil {
				return runner.Consulted{}, err
			}
			read = slices.DeleteFunc(read, func(path string) bool { return path == os.DevNull })
			return c.headers.Consulted(read, command)
		},
	}
}

// withoutSummary drops the closing "2 warnings generated" line.
func withoutSummary(output string) string {
	lines := strings.SplitAfter(output, "\n")
	return strings.Join(slices.DeleteFunc(lines, func(line string) bool {
		return strings.Contains(line, " generated") && '0' <= line[0] && line[0] <= '9'
	}), "")
}
