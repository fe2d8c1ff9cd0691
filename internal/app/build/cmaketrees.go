package build

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/cmake"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// cmakeTree is one vendor's configured build tree.
type cmakeTree struct {
	cmake.Tree
	vendor  gpu.Vendor
	targets []cmake.Target
}

// withCMakeTrees configures a tree for each vendor, and holds the build folder while use runs.
func (w *Workspace) withCMakeTrees(ctx context.Context, use func([]*cmakeTree) error) error {
	if w.options.Slurm {
		return diag.Usagef("--slurm needs a manifest of targets: CMake's build tool runs its own jobs")
	}
	if err := w.FindToolchains(ctx); err != nil {
		return err
	}
	release, err := w.Lock(ctx)
	if err != nil {
		return err
	}
	defer release()
	var trees []*cmakeTree
	for _, vendor := range w.GPUs.Vendors() {
		tree, err := w.newCMakeTree(ctx, vendor)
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
			if i == 0 && !w.options.Display.Quiet {
				out = w.options.Stderr
			}
			if errs[i] = tree.Configure(ctx, out); errs[i] == nil {
				tree.targets, errs[i] = tree.Targets()
			}
		})
	}
	group.Wait()
	for i := range trees {
		if errs[i] != nil || !w.options.Display.Quiet {
			_, _ = logs[i].WriteTo(w.options.Stderr)
		}
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return use(trees)
}

// streamed runs a step of CMake's, whose output a quiet build shows only if it fails.
func (w *Workspace) streamed(step func(io.Writer) error) error {
	if !w.options.Display.Quiet {
		return step(w.options.Stderr)
	}
	var log bytes.Buffer
	err := step(&log)
	if err != nil {
		_, _ = log.WriteTo(w.options.Stderr)
	}
	return err
}

func (w *Workspace) newCMakeTree(ctx context.Context, vendor gpu.Vendor) (*cmakeTree, error) {
	program, err := w.findCMake(ctx, vendor)
	if err != nil {
		return nil, err
	}
	written, file, err := w.writeToolchain(vendor, nil)
	if err != nil {
		return nil, err
	}
	if w.options.Stock && vendor == gpu.NVIDIA && strings.Contains(w.Project.CMake.Source+w.BuildDir, "$") {
		return nil, diag.Usagef("nvcc hands paths to a shell, so without the launcher it cannot build in a folder with $ in its name; leave out --stock, or rename the folder")
	}
	launch := "ON"
	if w.options.Stock {
		launch = "OFF"
	}
	return &cmakeTree{vendor: vendor, Tree: cmake.Tree{
		CMake: program, Source: w.Project.CMake.Source, Dir: w.cmakeTreeDir(vendor, w.Profile.Name),
		ToolchainFile: file, Identity: written.Identity(), Generator: w.cmakeGenerator(), BuildType: w.Profile.CMakeBuildType,
		Variables: map[string]string{profileVariable: w.Profile.Name, "HIPBUILD_LAUNCH": launch},
		Env:       w.launcherEnvironment(),
	}}, nil
}

// launcherEnvironment hands the cache's settings on, since a build folder elsewhere has no manifest above it.
func (w *Workspace) launcherEnvironment() []string {
	c := w.cacheOptions
	env := append(os.Environ(), "HIPBUILD_REMOTE_CACHE="+c.Remote, "HIPBUILD_REMOTE_CACHE_READ_ONLY="+strconv.FormatBool(c.RemoteReadOnly),
		"HIPBUILD_CACHE_MAX_SIZE="+strconv.FormatInt(c.MaxSize, 10))
	if dir, err := filepath.Abs(c.Dir); err == nil && c.Dir != "" {
		env = append(env, "HIPBUILD_CACHE_DIR="+dir)
	}
	if w.options.Display.Explain {
		env = append(env, "HIPBUILD_EXPLAIN=1")
	}
	return env
}

// findCMake takes the CMake on PATH if it is new enough, and else the one that set-up installs.
func (w *Workspace) findCMake(ctx context.Context, vendor gpu.Vendor) (string, error) {
	least := 25
	if vendor == gpu.NVIDIA {
		least = 28
	}
	for _, name := range []string{"cmake", filepath.Join(toolchain.Prefixes(w.Files), "tools", "bin", "cmake")} {
		program, found := w.Files.LookPath(name)
		if !found {
			continue
		}
		banner, err := files.Remember(w.Files, []string{"cmake --version", program}, func(view *files.View) (string, error) {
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
		vendor, least, toolchain.CondaCreate(w.Files, "tools", "cmake", "ninja"))
}
