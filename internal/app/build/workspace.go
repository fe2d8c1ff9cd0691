// Package build carries out a project's plan: it resolves the settings, drives
// the compilers through the runner, and puts the results in the build folder.
package build

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/hashicorp/go-hclog"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/cacheconfig"
	"github.com/hipbuild/hipbuild/internal/compiler/toolchain"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/show/ui"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/manifest"
)

// Options are the settings given on the command line. Relative paths start at the current folder.
type Options struct {
	GPUs     []string // lists of GPUs
	Profile  string
	Set      []string // each K=V
	BuildDir string
	// AnyFolder lets a folder without a manifest pass for a project with the default settings.
	AnyFolder bool

	Jobs      int
	KeepGoing bool
	Stock     bool // build through the unsplit drivers
	Slurm     bool
	Reasons   bool // record why each action ran

	TraceFile, ReportFile string

	Display ui.Options
	Stderr  io.Writer
	Log     hclog.Logger
}

// Workspace is a project with its settings resolved: from flags, then the
// environment, then the manifest, then defaults.
type Workspace struct {
	Project  *manifest.Project
	Profile  manifest.Profile
	BuildDir string // absolute
	GPUs     gpu.Selection

	// Set by FindToolchains, for the vendors in GPUs.
	AMD    *toolchain.AMD
	NVIDIA *toolchain.NVIDIA

	Files    *files.View
	Progress *ui.Progress

	options      Options
	cacheOptions cache.Options
}

// Open resolves the settings of the project in or above the current folder. It writes nothing.
func Open(ctx context.Context, options Options) (*Workspace, error) {
	if options.Jobs < 0 {
		return nil, diag.Usagef("-j %d: the number of jobs cannot be negative", options.Jobs)
	}
	project, err := loadProject(options)
	if err != nil {
		return nil, err
	}
	w := &Workspace{Project: project, options: options}
	if w.Profile, err = w.Project.Profile(options.Profile); err != nil {
		return nil, err
	}
	if w.BuildDir, err = resolveBuildDir(w.Project.Dir, options.BuildDir); err != nil {
		return nil, err
	}
	if w.cacheOptions, err = cacheconfig.Resolve(w.Project.Cache); err != nil {
		return nil, err
	}
	w.options.Display.Root, w.options.Display.BuildDir = w.Project.Dir, w.BuildDir
	w.options.Display.Partial = w.Project.CMake != nil
	w.Progress = ui.New(options.Stderr, w.options.Display)
	w.cacheOptions.Warn = w.Progress.Warn
	w.Files = files.Open(filepath.Join(w.cacheOptions.Dir, "memo"))
	if w.GPUs, err = w.selectGPUs(ctx); err != nil {
		return nil, err
	}
	return w, nil
}

// Close saves what was learnt about files.
func (w *Workspace) Close() { w.Files.Close() }

// Abs returns where a path of a plan lies on this machine.
func (w *Workspace) Abs(path string) string {
	if path = w.expand(path); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(w.Project.Dir, path)
}

func (w *Workspace) expand(word string) string {
	return strings.ReplaceAll(word, runner.Build, w.BuildDir)
}

// ProgramPath is where the program to run lies, given the path of one vendor's build of it.
func (w *Workspace) ProgramPath(vendorProgram string) string {
	return filepath.Join(w.BuildDir, w.Profile.Name, "bin", filepath.Base(vendorProgram))
}

func resolveBuildDir(root, given string) (string, error) {
	if given == "" {
		given = filepath.Join(root, "build")
	}
	dir, err := physicalPath(given)
	if info, absent := os.Stat(dir); err == nil && absent == nil && !info.IsDir() {
		err = syscall.ENOTDIR
	}
	if err != nil {
		return "", diag.Usagef("cannot use %s as the build folder: %v", given, err)
	}
	if root, err = physicalPath(root); err != nil {
		return "", err
	}
	if strings.HasPrefix(root+"/", strings.TrimSuffix(dir, "/")+"/") {
		return "", diag.Usagef("the build folder %s holds the project itself; give --build-dir a folder of its own", dir)
	}
	return dir, nil
}
