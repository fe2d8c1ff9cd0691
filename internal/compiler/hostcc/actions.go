package hostcc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/compiler/linkinputs"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// DepfileName is in the private folder of each action.
const DepfileName = "host.d"

// HideWork must come last, since the private folder may lie inside the build's and the last map wins.
const HideWork = "-ffile-prefix-map=" + runner.Work + "=."

func (h *Host) action(label runner.Label, command []string, c *Compiler, observe process.Observation) *runner.Action {
	line := cmdline.GCC.Parse(command[1:])
	if c.DebugInfo {
		command = append(slices.Clip(command), "-g")
	}
	a := &runner.Action{
		Label: label, InProject: true, Observe: observe, Vet: VetNative,
		Salt:  append(h.FolderSalt(command), "host compiler "+c.Identity),
		Local: slices.ContainsFunc(line, cmdline.Arg.IsNative),
	}
	if c.Unobservable != "" {
		a.Observe = process.Unobserved // a daemon that it starts may live on
	}
	if flag, found := line.Find(cmdline.Uncacheable); found {
		h.r.Log().Info("running uncached", "action", label.ID(), "flag", flag.Joined())
		a.Uncached = true
	}
	return a
}

// Compile returns the action of a command that compiles or preprocesses one
// source in the project's folder. The caller adds Inputs and Outputs.
func (h *Host) Compile(ctx context.Context, label runner.Label, command []string) (*runner.Action, error) {
	c, err := h.Describe(ctx, command)
	if err != nil {
		return nil, err
	}
	detail := process.WithoutLinks
	if c.IsPlainGCC && !slices.ContainsFunc(command[1:], mayHideASearch) {
		detail = process.WithoutHeaders // the depfile and the tracker know those, and they are nine calls in ten
	}
	a := h.action(label, command, c, detail)
	a.Commands = [][]string{slices.Concat(command, []string{HideWork, "-MD", "-MF", runner.Work + "/" + DepfileName})}
	a.Tools = c.CompileTools
	a.Discover = func(work string) (runner.Consulted, error) {
		return h.Consulted(work, DepfileName, command, c)
	}
	return a, nil
}

// Fingerprint sums up what Compile learns from the compiler of a command. It is empty if Compile will fail.
func (h *Host) Fingerprint(ctx context.Context, command []string) string {
	c, err := h.Describe(ctx, command)
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%#v %q %q", *c, command, h.FolderSalt(command))
}

// ExpectNoDepfile is the Before of a Compile action whose source is preprocessed already.
func ExpectNoDepfile(work string) error {
	return os.WriteFile(filepath.Join(work, DepfileName), includes.FormatDepfile("out", nil, false), 0o666)
}

// KeepSideFiles moves the output of an uncached action to a lasting folder while
// it runs, since flags such as --coverage write files beside it. The action's one
// command must name output, a file in its private folder; name is what it is called there.
func (h *Host) KeepSideFiles(a *runner.Action, output, name string) {
	lasting := h.r.Abs(filepath.Join(runner.Build, "objects", cache.Sum([]byte(a.ID())).String()[:16], name))
	a.Commands[0][slices.Index(a.Commands[0], runner.Work+"/"+output)] = lasting
	a.Before = func(string) error { return os.MkdirAll(filepath.Dir(lasting), 0o777) }
	a.Func = func(_ context.Context, work string) error { return os.Rename(lasting, filepath.Join(work, output)) }
}

// AtRealPath makes a Compile action cacheable whose flags are cmdline.NamesOutput. Its one command
// must name output, a file in its private folder; the compiler writes to path instead. What lands
// beside that becomes an output too, which is empty if it was not written.
func (h *Host) AtRealPath(a *runner.Action, output, path string) {
	line := cmdline.GCC.Parse(a.Commands[0][1:])
	sides := line.SideFiles(path)
	a.Commands[0][slices.Index(a.Commands[0], runner.Work+"/"+output)] = path
	a.Uncached, a.Local, a.Writes = false, true, append(sides, path)
	a.Salt = append(a.Salt, "at its real path in "+h.r.Root()) // an instrumented program writes there
	for _, side := range sides {
		a.Outputs = append(a.Outputs, sideFile(side))
	}
	a.Func = func(_ context.Context, work string) error {
		for _, written := range a.Writes {
			name := map[bool]string{false: sideFile(written), true: output}[written == path]
			data, err := os.ReadFile(h.r.Abs(written))
			if err != nil && (written == path || !errors.Is(err, os.ErrNotExist)) {
				return err
			}
			if err := os.WriteFile(filepath.Join(work, name), data, 0o666); err != nil {
				return err
			}
		}
		return nil
	}
}

func sideFile(path string) string { return "side" + filepath.Ext(path) }

// SideFilesIn picks from the files of AtRealPath's action those that belong beside output, by path.
func SideFilesIn(made map[string]runner.Artifact, line cmdline.Line, output string) map[string]runner.Artifact {
	byPath := map[string]runner.Artifact{}
	for _, path := range line.SideFiles(output) {
		if file, found := made[sideFile(path)]; found {
			byPath[path] = file
		}
	}
	return byPath
}

// Consulted reads the depfile of a command, in its action's private folder.
func (h *Host) Consulted(work, depfile string, command []string, c *Compiler) (runner.Consulted, error) {
	read, err := includes.ReadDepfile(work, depfile)
	if err != nil {
		return runner.Consulted{}, err
	}
	consulted, err := h.headers.Consulted(read, command, c.SearchDirs...)
	consulted.Unrepeatable, consulted.Complete = cmp.Or(c.Unobservable, consulted.Unrepeatable), false
	return consulted, err
}

// Link returns the action of a link command that runs in the project's folder.
// The caller adds Inputs and Outputs.
func (h *Host) Link(ctx context.Context, label runner.Label, command []string) (*runner.Action, error) {
	c, err := h.Describe(ctx, command)
	if err != nil {
		return nil, err
	}
	a := h.action(label, command, c, process.Fully)
	a.Tools = c.LinkTools
	a.Commands = [][]string{slices.Clone(command)}
	if c.LinkerDepfile {
		a.Commands[0] = append(a.Commands[0], "-Xlinker", "--dependency-file="+runner.Work+"/"+DepfileName)
	}
	a.Discover = func(work string) (runner.Consulted, error) {
		consulted := linkinputs.Listed(h.r, filepath.Join(work, DepfileName))
		consulted.Unrepeatable = c.Unobservable
		return consulted, nil
	}
	return a, nil
}
