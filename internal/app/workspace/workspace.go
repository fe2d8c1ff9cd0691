// Package workspace resolves a command's settings once, and keeps the build folder.
package workspace

import (
	"context"
	"errors"
	"io"
	"os"
	"path"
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
	Audit     bool // run every hit and shortcut again the plain way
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

	Options Options
	Cache   cache.Options

	folder *folder // set by Lock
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
	w := &Workspace{Project: project, Options: options}
	if w.Profile, err = w.Project.Profile(options.Profile); err != nil {
		return nil, err
	}
	if w.BuildDir, err = resolveBuildDir(w.Project.Dir, options.BuildDir); err != nil {
		return nil, err
	}
	if w.Cache, err = cacheconfig.Resolve(w.Project.Cache); err != nil {
		return nil, err
	}
	w.Options.Display.Root, w.Options.Display.BuildDir = w.Project.Dir, w.BuildDir
	w.Options.Display.Partial = w.Project.CMake != nil
	w.Progress = ui.New(options.Stderr, w.Options.Display)
	w.Cache.Warn = w.Progress.Warn
	w.Files = files.Open(filepath.Join(w.Cache.Dir, "memo"))
	if w.GPUs, err = w.selectGPUs(ctx); err != nil {
		return nil, err
	}
	return w, nil
}

// Close saves what was learnt about files.
func (w *Workspace) Close() { w.Files.Close() }

// Abs returns where a path of a plan lies on this machine.
func (w *Workspace) Abs(path string) string {
	if path = w.Expand(path); filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(w.Project.Dir, path)
}

func (w *Workspace) Expand(word string) string {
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

// loadProject reads the manifest in or above the current folder.
func loadProject(options Options) (*manifest.Project, error) {
	path, err := manifest.Find(".")
	if options.AnyFolder && errors.Is(err, manifest.ErrNotFound) {
		return manifest.Default(".")
	} else if err != nil {
		return nil, err
	}
	project, err := manifest.Load(path, manifest.Options{Set: options.Set})
	if err != nil || !options.AnyFolder || project.CMake != nil {
		return project, err
	}
	// A CMake project below a manifest of targets is a project of its own.
	if here, _ := physicalPath("."); here != project.Dir {
		if _, err := os.Stat("CMakeLists.txt"); err == nil {
			return manifest.Default(".")
		}
	}
	return project, nil
}

// Shorten makes a path inside the project relative to it.
func (w *Workspace) Shorten(path string) string {
	return strings.TrimPrefix(path, w.Project.Dir+"/")
}

func (w *Workspace) VendorDir(vendor gpu.Vendor) string {
	return path.Join(runner.Build, w.Profile.Name, string(vendor))
}
