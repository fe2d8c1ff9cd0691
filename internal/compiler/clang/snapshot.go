package clang

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/preamble"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// fromSnapshot returns the action of a job that parses the source as a fork of a paused compiler, or nil.
func (c *compilation) fromSnapshot(ctx context.Context, a *runner.Action) (runner.Forker, error) {
	clang := a.Commands[0][0]
	library, err := driver.PauseLibrary(ctx, c.r, "amd", clang, "--no-default-config", "-fuse-ld=lld")
	if library == nil {
		return nil, err
	}
	if passed, err := c.selfTest(ctx, clang, library); !passed {
		return nil, err
	}
	return func(context.Context) (*runner.Forked, error) {
		return forkOf(c.r.Expand(a.Commands[0]), a.Arch, c.preambles, c.r.Abs, library, c.Varying)
	}, nil
}

// forkOf chooses a front end's preamble. Snapshots do not depend on the values of the varying macros.
func forkOf(command []string, arch string, finder *preamble.Finder, abs func(string) string, library []byte, varying []string) (*runner.Forked, error) {
	for i, arg := range command {
		command[i] = strings.ReplaceAll(arg, runner.Work+"/", snapshot.Folder)
	}
	start := finder.Choose(command[len(command)-1], preamble.SearchOf(cmdline.CC1.Parse(command[1:])), varying...)
	if start == nil {
		return nil, errors.New("the source has changed")
	}
	f, err := fork(command, start, abs, varying)
	if err != nil {
		return nil, err
	}
	f.task.Recipe.Library, f.task.Recipe.Description = library, start.Describe(filepath.Base(command[0]), arch)
	return &runner.Forked{Task: f.task, Restore: f.restore}, nil
}

// selfTestFiles have each thing that restore must mend. The preamble ends inside own.h.
var selfTestFiles = [][2]string{
	{"src/one.hip", `#include "own.h"
struct Late { Late(); } late;
static __attribute__((device)) int counter;
__attribute__((global)) void kernel(const char **name) { int unused; name[counter + shared + __LINE__] = __FILE__; }
int *host() { return &counter; }
`},
	{"src/other.hip", "#include \"shared.h\"\n"},
	{"src/own.h", "#ifndef OWN_H\n#define OWN_H\n#include \"shared.h\"\nstruct Own { int field; };\n__attribute__((device)) Own own;\n#endif\n"},
	{"src/shared.h", `#if __has_include(<` + runner.Appears + `>)
#endif
static __attribute__((device)) int shared;
__attribute__((device)) const char *header() { int unused; return __FILE__; }
`},
}

func (d *Driver) selfTest(ctx context.Context, clang string, library []byte) (bool, error) {
	command := append([]string{clang}, strings.Fields(`-cc1 -triple amdgcn-amd-amdhsa -fcuda-is-device -fgpu-rdc -cuid=self-test -emit-llvm -Wall
		-fcolor-diagnostics -debug-info-kind=constructor -dwarf-version=5 -I . -MT out -x hip -main-file-name `+unitNameStandIn)...)
	command = append(command, "-dependency-file", inWork(depfileName), "-o", inWork(irName), selfTestFiles[0][0])
	a := runner.Action{Label: runner.Label{Vendor: "amd", Subject: filepath.Base(clang), Step: clang}, Commands: [][]string{command}, Outputs: []string{irName}}
	for _, file := range selfTestFiles {
		a.Inputs = append(a.Inputs, runner.Input{Name: file[0], File: d.r.Bytes([]byte(file[1]))})
	}
	return d.r.SelfTest(ctx, a, func(dir string) (*runner.Forked, error) {
		abs := func(path string) string { return filepath.Join(dir, path) }
		return forkOf(d.r.Expand(command), "", preamble.NewFinder(files.Open(""), abs), abs, library, nil)
	})
}
