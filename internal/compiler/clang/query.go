package clang

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/hostcc"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// driverVariables steer clang's driver, besides those that the runner keys every command on.
var driverVariables = []string{"PATH", "ROCM_PATH", "HIP_PATH", "HIP_DEVICE_LIB_PATH", "HIPSTDPAR_PATH", "CLANG_NO_DEFAULT_CONFIG", "AMDGCN_LINK_ARGS"}

// answer is what the driver printed under -###.
type answer struct {
	label runner.Label
	jobs  []job
	words string // its own warnings, remarks and notes
}

// relay shows the driver's words as it would have itself.
func (d *Driver) relay(ctx context.Context, a answer) {
	if a.words != "" {
		d.r.Say(ctx, a.label.With(runner.Query, "", digestOf(a.words)[:12]), a.words)
	}
}

// readAnswer fails if the driver printed an error, which it may do with status 0.
func readAnswer(text string) (a answer, err error) {
	var others []string
	a.jobs, others = parseJobs(text)
	for _, line := range others {
		switch {
		case strings.Contains(line, "error: "):
			return answer{}, cmdline.CannotSplit(cmdline.Rejected, "")
		case strings.Contains(line, "warning: "), strings.Contains(line, "remark: "), strings.Contains(line, "note: "):
			a.words += line + "\n"
		}
	}
	return a, nil
}

// randomPart is what the driver makes up for each run: in the names of temporary files, and its own unit ID.
var randomPart = lazyregexp.New(`-[0-9a-f]{6}\b|-cuid=[0-9a-f]+`)

// query asks the driver what it would run. The answer holds marks in place of
// this checkout's folders, so it serves every checkout. standIns are names of
// empty files in the private folder, which stand for the real inputs.
func (d *Driver) query(ctx context.Context, label runner.Label, command, standIns []string, inputs ...runner.Input) (answer, error) {
	const listName = "jobs"
	a := &runner.Action{
		Label:    runner.Label{Kind: runner.Query, Vendor: label.Vendor, Subject: filepath.Base(command[0]), Step: digestOf(command...)[:12]},
		Commands: [][]string{slices.Concat(command[:1], []string{"-###"}, command[1:])}, InProject: true,
		Inputs: inputs, Tools: []string{d.tool("clang")},
		Stderr: listName, Stdout: "stdout", Outputs: []string{listName}, Local: true,
		Observe: process.Fully, Vet: hostcc.VetNative,
		Comparable: func(jobs []byte) []byte { return randomPart.ReplaceAllFunc(jobs, func([]byte) []byte { return nil }) },
		Optional:   true, // the driver will say better what is wrong when it runs whole
	}
	for _, name := range standIns {
		a.Inputs = append(a.Inputs, runner.Input{Name: name, File: d.r.Bytes(nil)})
	}
	d.keyOnEnvironment(a, command)
	var text string
	a.Func = func(_ context.Context, work string) error {
		raw, err := os.ReadFile(filepath.Join(work, listName))
		if err != nil {
			return err
		}
		text = d.mark(string(raw), work, command)
		return os.WriteFile(filepath.Join(work, listName), []byte(text), 0o666)
	}
	a.Discover = func(string) (consulted runner.Consulted, _ error) {
		typed := slices.ContainsFunc(command, func(arg string) bool { return strings.Contains(arg, d.r.Root()) })
		if !typed && strings.Contains(text, escapeArgument(d.r.Root())+"/") {
			consulted.Sets = []runner.Set{{Spelled: []string{runner.Root}}}
		}
		return consulted, nil
	}

	result, err := d.r.Run(ctx, a)
	if err != nil {
		return answer{}, err
	}
	file, answered := result.Files[listName]
	if !answered {
		return answer{}, cmdline.CannotSplit(cmdline.Rejected, "")
	}
	data, err := d.r.Read(ctx, file)
	if err != nil {
		return answer{}, err
	}
	got, err := readAnswer(string(data))
	got.label, got.words = a.Label, d.r.Expand([]string{strings.ReplaceAll(got.words, runner.Work+"/", "")})[0]
	return got, err
}

// hasOption asks one of the toolchain's programs whether its help lists an option.
func (d *Driver) hasOption(ctx context.Context, tool, option string) (bool, error) {
	if !d.r.Files().Exists(d.tool(tool)) {
		return false, nil
	}
	const help = "help"
	result, err := d.r.Run(ctx, &runner.Action{
		Label:    runner.Label{Kind: runner.Query, Vendor: "amd", Subject: tool},
		Commands: [][]string{{d.tool(tool), "--help"}}, Stdout: help, Outputs: []string{help}, Local: true, Optional: true,
	})
	file, answered := result.Files[help]
	if !answered {
		return false, err
	}
	text, err := d.r.Read(ctx, file)
	return slices.Contains(strings.Fields(string(text)), option), err
}

// IsClang is false of a wrapper.
func (d *Driver) IsClang(program string) bool {
	view := d.r.Files()
	path, _ := view.LookPath(program)
	return view.Inode(path) == view.Inode(d.tool("clang"))
}

// mayTellSourcesApart is true of a wrapper that could add flags for one source alone.
func (d *Driver) mayTellSourcesApart(program string) bool {
	return !d.IsClang(program) && !hostcc.IgnoresNames(program)
}

// keyOnEnvironment adds what observation cannot see. Clang reads a few known variables, and a
// wrapper any. What "native" means is asked of the CPU, so that question is put in every build.
func (d *Driver) keyOnEnvironment(a *runner.Action, command []string) {
	view := d.r.Files()
	if d.IsClang(command[0]) {
		for _, name := range driverVariables {
			a.Salt = append(a.Salt, name+"="+view.Getenv(name))
		}
	} else {
		a.Salt = append(a.Salt, "environment "+digestOf(view.EnvironmentDigest(), view.Hostname()))
		a.Uncached = hostcc.VetNative([]byte(strings.Join(os.Environ(), " "))) != ""
	}
	a.Uncached = a.Uncached || view.Getenv("CCC_OVERRIDE_OPTIONS") != "" ||
		slices.ContainsFunc(cmdline.GCC.Parse(command[1:]).Unwrap(cmdline.ToCompiler), cmdline.Arg.IsNative)
}

// mark puts marks back into an answer, in which the driver has escaped the folders.
func (d *Driver) mark(text, work string, command []string) string {
	root := escapeArgument(d.r.Root())
	pairs := []string{escapeArgument(work) + "/", runner.Work + "/", "compilation-dir=" + root + `"`, "compilation-dir=" + runner.Root + `"`}
	if slices.ContainsFunc(command, func(arg string) bool { return strings.Contains(arg, runner.Root+"=") }) {
		pairs = append(pairs, "prefix-map="+root+"=", "prefix-map="+runner.Root+"=")
	}
	if slices.ContainsFunc(command, func(arg string) bool { return strings.Contains(arg, runner.Build) }) {
		// A folder that the command spells out, as in a macro, stays spelled out.
		build := escapeArgument(d.r.Abs(runner.Build))
		for _, arg := range command {
			if strings.Contains(arg, d.r.Abs(runner.Build)) {
				value := escapeArgument(strings.TrimPrefix(arg, "-D"))
				pairs = append(pairs, value, value)
			}
		}
		pairs = append(pairs, build+"/", runner.Build+"/", build+"=", runner.Build+"=", build+`"`, runner.Build+`"`)
	}
	return strings.NewReplacer(pairs...).Replace(text)
}
