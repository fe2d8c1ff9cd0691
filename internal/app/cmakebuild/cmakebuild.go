// Package cmakebuild configures and builds a CMake project, in a tree for each vendor.
package cmakebuild

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/cacheconfig"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// Builder builds a project with a [cmake] table.
type Builder struct{ *workspace.Workspace }

// withTrees configures a tree for each vendor, and holds the build folder while use runs.
func (b Builder) withTrees(ctx context.Context, use func([]*Tree) error) (err error) {
	if b.Options.Slurm && b.Options.Stock {
		return diag.Usagef("--stock builds a CMake project without the launcher, which --slurm needs")
	}
	if err := b.FindToolchains(ctx); err != nil {
		return err
	}
	release, err := b.Lock(ctx)
	if err != nil {
		return err
	}
	defer release()
	if err := b.recoverDefines(); err != nil {
		return err
	}
	if _, missing := os.Stat(b.treeDir(b.GPUs.Vendors()[0], b.Profile.Name)); missing != nil {
		finish := b.LookAheadForLaunchers(ctx)
		defer func() { finish(err == nil) }()
	}
	var trees []*Tree
	for _, vendor := range b.GPUs.Vendors() {
		tree, err := b.newTree(ctx, vendor)
		if err != nil {
			return err
		}
		trees = append(trees, tree)
	}
	// Configuring uses one core, so the vendors do it side by side.
	var group sync.WaitGroup
	logs, errs := make([]bytes.Buffer, len(trees)), make([]error, len(trees))
	for i, tree := range trees {
		group.Go(func() {
			out := io.Writer(&logs[i])
			if i == 0 && !b.Options.Display.Quiet {
				out = b.Options.Stderr
			}
			if errs[i] = tree.Configure(ctx, out); errs[i] == nil {
				tree.targets, errs[i] = tree.Targets()
			} else if tree.vendor == gpu.NVIDIA && b.NVIDIA.NoHIP != "" && tree.triedHIP() {
				errs[i] = fmt.Errorf("%w: %s", errs[i], b.NVIDIA.NoHIP)
			}
		})
	}
	group.Wait()
	for i := range trees {
		if errs[i] != nil || !b.Options.Display.Quiet {
			_, _ = logs[i].WriteTo(b.Options.Stderr)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	keys, err := b.Cache.TrustID()
	for i := 0; err == nil && i < len(trees); i++ {
		err = trees[i].obeyKeys(keys)
	}
	if err != nil {
		return err
	}
	return use(trees)
}

// streamed runs a step of CMake's, whose output a quiet build shows only if it fails.
func (b Builder) streamed(step func(io.Writer) error) error {
	if !b.Options.Display.Quiet {
		return step(b.Options.Stderr)
	}
	var log bytes.Buffer
	err := step(&log)
	if err != nil {
		_, _ = log.WriteTo(b.Options.Stderr)
	}
	return err
}

func (b Builder) newTree(ctx context.Context, vendor gpu.Vendor) (*Tree, error) {
	program, err := b.findCMake(ctx, vendor)
	if err != nil {
		return nil, err
	}
	written, file, err := b.writeToolchain(vendor)
	if err != nil {
		return nil, err
	}
	if b.Options.Stock && vendor == gpu.NVIDIA && strings.Contains(b.Project.CMake.Source+b.BuildDir, "$") {
		return nil, diag.Usagef("nvcc hands paths to a shell, so without the launcher it cannot build in a folder with $ in its name; leave out --stock, or rename the folder")
	}
	variables := map[string]string{profileVariable: b.Profile.Name, "HIPBUILD_LAUNCH": "ON"}
	if b.Options.Stock {
		variables["HIPBUILD_LAUNCH"] = "OFF"
	}
	if b.Options.Slurm { // it then stays on, as each change would run the custom commands again
		variables["HIPBUILD_TAKE_TURNS"] = "ON"
	}
	return &Tree{
		vendor: vendor, record: b.Record(b.treeDir(vendor, b.Profile.Name)), CMake: program, Source: b.Project.CMake.Source, Dir: b.treeDir(vendor, b.Profile.Name),
		ToolchainFile: file, Identity: written.Identity(), Options: written.Variables(), Generator: b.generator(), BuildType: b.Profile.CMakeBuildType,
		Variables: variables, Env: b.launcherEnvironment(),
	}, nil
}

func (b Builder) launcherEnvironment() []string {
	env := append(os.Environ(), cacheconfig.Environment(b.Cache)...)
	if b.Options.Audit {
		env = append(env, runner.AuditVariable+"=1")
	}
	if b.Options.Display.Explain {
		env = append(env, "HIPBUILD_EXPLAIN=1")
	}
	return env
}

// findCMake takes the CMake on PATH if it is new enough, and else the one that set-up installs.
func (b Builder) findCMake(ctx context.Context, vendor gpu.Vendor) (string, error) {
	least := 25
	if vendor == gpu.NVIDIA {
		least = 28
	}
	for _, name := range []string{"cmake", filepath.Join(toolchain.Prefixes(b.Files), "tools", "bin", "cmake")} {
		program, found := b.Files.LookPath(name)
		if !found {
			continue
		}
		banner, err := files.Remember(b.Files, []string{"cmake --version", program}, func(view *files.View) (string, error) {
			view.Touch(program)
			var out bytes.Buffer
			_, err := process.Run(ctx, process.Command{Args: []string{program, "--version"}, Stdout: &out, Stderr: io.Discard})
			return out.String(), err
		})
		if err != nil {
			return "", err
		}
		var major, minor int
		if _, err := fmt.Sscanf(banner, "cmake version %d.%d", &major, &minor); err == nil && (major > 3 || major == 3 && minor >= least) {
			return program, nil
		}
	}
	return "", fmt.Errorf("a build for %s needs CMake 3.%d or later, and there is none on PATH; try: %s",
		vendor, least, toolchain.CondaCreate(b.Files, "tools", "cmake", "ninja"))
}
