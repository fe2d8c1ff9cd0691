package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/shlex"

	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/process"
	"github.com/hipbuild/hipbuild/planner"
)

// Plan plans the named targets, or all. It needs no toolchain.
func (w *Workspace) Plan(ctx context.Context, targets []string) (*planner.Plan, error) {
	if w.Project.CMake != nil {
		return nil, w.Project.CMake.At.Errorf("`cmake --build --preset NAME -- -n` shows its commands", "CMake plans this project, and this command needs a manifest of targets")
	}
	if len(w.Project.Targets) == 0 && len(targets) == 0 {
		return nil, w.Project.At.Errorf("add a [target.NAME] table, or a [cmake] table", "there is nothing to build")
	}
	flags, err := environmentFlags()
	if err != nil {
		return nil, err
	}
	return planner.New(planner.Request{
		Project: w.Project, Profile: w.Profile, Archs: w.Archs(), BuildDir: w.BuildDir, Targets: targets, Flags: flags,
		Package: func(name string) (planner.Package, error) {
			return files.Remember(w.Files, []string{"pkg-config", w.Project.Dir, name}, func(view *files.View) (planner.Package, error) {
				return findPackage(ctx, view, name)
			})
		},
	})
}

func (w *Workspace) Archs() map[gpu.Vendor][]string {
	archs := map[gpu.Vendor][]string{}
	for _, vendor := range w.GPUs.Vendors() {
		archs[vendor] = w.GPUs.Archs(vendor)
	}
	return archs
}

func environmentFlags() (flags planner.EnvironmentFlags, err error) {
	for _, variable := range []struct {
		name  string
		words *[]string
	}{{"CPPFLAGS", &flags.CPP}, {"CFLAGS", &flags.C}, {"CXXFLAGS", &flags.CXX}, {"HIPFLAGS", &flags.HIP}, {"LDFLAGS", &flags.LD}} {
		if *variable.words, err = shlex.Split(os.Getenv(variable.name)); err != nil {
			return flags, diag.Usagef("%s has an open quote or a trailing backslash: %s", variable.name, os.Getenv(variable.name))
		}
	}
	return flags, nil
}

// findPackage asks pkg-config about a name, which may carry a version, as in "mpich >= 4".
func findPackage(ctx context.Context, view *files.View, name string) (found planner.Package, err error) {
	tool := view.Getenv("PKG_CONFIG")
	if tool == "" {
		tool = "pkg-config"
	}
	program, ok := view.LookPath(tool)
	if !ok {
		return found, fmt.Errorf("%s is not installed", tool)
	}
	ask := func(args ...string) (string, error) {
		var stdout, stderr bytes.Buffer
		outcome, err := process.Run(ctx, process.Command{Args: append([]string{program}, args...), Env: os.Environ(), Stdout: &stdout, Stderr: &stderr})
		if err == nil && outcome.ExitCode != 0 {
			firstLine, _, _ := strings.Cut(strings.TrimSpace(stderr.String()), "\n")
			err = errors.New(firstLine)
		}
		return strings.TrimSpace(stdout.String()), err
	}
	builtIn, err := ask("--variable=pc_path", "pkg-config")
	if err != nil {
		return found, err
	}
	watchPackageFiles(view, program, builtIn)
	for option, words := range map[string]*[]string{"--cflags": &found.CompileFlags, "--libs": &found.LinkFlags} {
		text, err := ask("--print-errors", "--short-errors", option, "--", name)
		if err == nil {
			*words, err = shlex.Split(text)
		}
		if err != nil {
			return found, err
		}
	}
	return found, nil
}

// watchPackageFiles makes an answer depend on all that pkg-config may have
// read, since it does not tell which files a package drew on.
func watchPackageFiles(view *files.View, program, builtInPath string) {
	view.Touch(program)
	view.EnvironmentDigest()
	for _, list := range []string{view.Getenv("PKG_CONFIG_PATH"), view.Getenv("PKG_CONFIG_LIBDIR"), builtInPath} {
		for _, dir := range filepath.SplitList(list) {
			for _, name := range view.List(dir) {
				if strings.HasSuffix(name, ".pc") {
					_, _ = view.Digest(filepath.Join(dir, name))
				}
			}
		}
	}
}
