package clang

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// driverVariables steer clang's driver, besides those that the runner keys every command on.
var driverVariables = []string{"PATH", "ROCM_PATH", "HIP_PATH", "HIP_DEVICE_LIB_PATH", "HIPSTDPAR_PATH", "CLANG_NO_DEFAULT_CONFIG", "AMDGCN_LINK_ARGS"}

// wrapperVariables name the compiler behind an MPI wrapper.
var wrapperVariables = []string{"MPICH_CXX", "MPICH_CC", "OMPI_CXX", "OMPI_CC", "I_MPI_CXX", "I_MPI_CC"}

// wrapperFlagVariables hold flags that a wrapper adds.
var wrapperFlagVariables = []string{"HIPCC_COMPILE_FLAGS_APPEND", "HIPCC_LINK_FLAGS_APPEND", "OMPI_CXXFLAGS", "OMPI_CFLAGS"}

// query asks the driver what it would run. The answer holds marks in place of
// this checkout's folders, so it serves every checkout. standIns are names of
// empty files in the private folder, which stand for the real inputs.
func (d *Driver) query(ctx context.Context, label runner.Label, command, standIns []string, inputs ...runner.Input) ([]job, error) {
	const answer = "jobs"
	a := &runner.Action{
		Label:    runner.Label{Kind: runner.Query, Vendor: label.Vendor, Subject: filepath.Base(command[0]), Step: digestOf(command...)[:12]},
		Commands: [][]string{slices.Concat(command[:1], []string{"-###"}, command[1:])}, InProject: true,
		Inputs: inputs, Tools: []string{d.tool("clang")},
		Stderr: answer, Stdout: "stdout", Outputs: []string{answer}, Local: true,
		Optional: true, // the driver will say better what is wrong when it runs whole
	}
	for _, name := range standIns {
		a.Inputs = append(a.Inputs, runner.Input{Name: name, File: d.r.Bytes(nil)})
	}
	d.keyOnEnvironment(a, command)
	var text string
	a.Func = func(_ context.Context, work string) error {
		raw, err := os.ReadFile(filepath.Join(work, answer))
		if err != nil {
			return err
		}
		text = d.mark(string(raw), work, command)
		return os.WriteFile(filepath.Join(work, answer), []byte(text), 0o666)
	}
	a.Discover = func(string) (runner.Consulted, error) { return d.witnesses(command, text), nil }

	result, err := d.r.Run(ctx, a)
	if err != nil {
		return nil, err
	}
	file, answered := result.Files[answer]
	if !answered {
		return nil, cmdline.CannotSplit(cmdline.Rejected, "")
	}
	data, err := d.r.Read(ctx, file)
	if err != nil {
		return nil, err
	}
	jobs, remarks := parseJobs(string(data))
	for _, remark := range remarks {
		if strings.Contains(remark, "error: ") {
			return nil, cmdline.CannotSplit(cmdline.Rejected, "")
		}
		if _, warning, found := strings.Cut(remark, "warning: "); found {
			d.r.Warn(filepath.Base(command[0]) + ": " + warning)
		}
	}
	return jobs, nil
}

// keyOnEnvironment decides how long an answer holds. Clang reads a few known
// variables, and the usual wrappers any. Of another wrapper nothing is known,
// so it is asked in every build; the jobs that it names are cached as ever.
func (d *Driver) keyOnEnvironment(a *runner.Action, command []string) {
	view := d.r.Files()
	program, _ := view.LookPath(command[0])
	real, _ := filepath.EvalSymlinks(program)
	clang, _ := filepath.EvalSymlinks(d.tool("clang"))
	switch name := filepath.Base(program); {
	case real == clang:
		for _, name := range driverVariables {
			a.Salt = append(a.Salt, name+"="+view.Getenv(name))
		}
	case hasPrefix(name, "hipcc", "amdclang", "mpic"):
		a.Salt = append(a.Salt, "environment "+view.EnvironmentDigest())
		isHipcc := hasPrefix(name, "hipcc")
		for _, name := range wrapperVariables {
			behind, _, _ := strings.Cut(view.Getenv(name), " ")
			if path, found := view.LookPath(behind); found {
				a.Tools, isHipcc = append(a.Tools, path), isHipcc || hasPrefix(filepath.Base(path), "hipcc")
			}
		}
		for _, name := range wrapperFlagVariables {
			command = slices.Concat(command, strings.Fields(view.Getenv(name)))
		}
		// Given no arch, hipcc compiles for the GPUs that this machine has.
		a.Uncached = isHipcc && slices.Contains(command, "-c") && view.Getenv("HCC_AMDGPU_TARGET") == "" &&
			!anyHasPrefix(command, "--offload-arch=", "--amdgpu-target=")
	default:
		a.Uncached = true
	}
	a.Uncached = a.Uncached || view.Getenv("CCC_OVERRIDE_OPTIONS") != "" || slices.ContainsFunc(cmdline.GCC.Parse(command[1:]).Unwrap(cmdline.ToCompiler), func(arg cmdline.Arg) bool {
		return arg.Is(cmdline.ResponseFile) || arg.IsNative()
	})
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

// witnesses are the files and folders by which the driver came to its answer.
func (d *Driver) witnesses(command []string, text string) runner.Consulted {
	view := d.r.Files()
	jobs, remarks := parseJobs(text)
	// The folders where a configuration file would count.
	set := runner.Set{Listed: []string{d.tc.BinDir, "/etc/clang", "/opt/rh"}}
	if home := view.Getenv("HOME"); home != "" {
		set.Listed = append(set.Listed, filepath.Join(home, ".config", "clang"))
	}
	var consulted runner.Consulted
	for _, remark := range remarks {
		if config, found := strings.CutPrefix(remark, "Configuration file: "); found {
			set.Read = append(set.Read, d.r.Portable(config))
			data, _ := view.ReadFile(d.r.Abs(config))
			if bytes.Contains(data, []byte("native")) || bytes.Contains(data, []byte("--config")) {
				consulted.Unrepeatable = "a configuration file that names others"
			}
			set.Read = append(set.Read, d.includedConfigs(d.r.Abs(config), 8)...)
		}
	}
	for _, j := range jobs {
		set.Searched = append(set.Searched, j[0])
		for _, arg := range j[1:] {
			if before, after, found := strings.Cut(arg, "/gcc/"); found && filepath.IsAbs(before) {
				triple, _, _ := strings.Cut(after, "/")
				set.Listed = append(set.Listed, before+"/gcc/"+triple) // the newest GCC there gives the standard library
			} else if strings.HasSuffix(arg, ".bc") && filepath.IsAbs(arg) {
				set.Listed = append(set.Listed, filepath.Dir(arg))
			}
		}
	}
	for _, version := range []string{"bin/.hipVersion", "share/hip/version"} {
		path := filepath.Join(d.tc.ROCm, version)
		if set.Searched = append(set.Searched, path); view.Exists(path) {
			set.Read = append(set.Read, path)
		}
	}
	typed := slices.ContainsFunc(command, func(arg string) bool { return strings.Contains(arg, d.r.Root()) })
	if !typed && strings.Contains(text, escapeArgument(d.r.Root())+"/") {
		consulted.Unrepeatable = "a job list that names this checkout"
	}
	consulted.Sets = []runner.Set{set}
	return consulted
}

// includedConfigs follows the @file words of a configuration file.
func (d *Driver) includedConfigs(config string, depth int) (paths []string) {
	data, _ := d.r.Files().ReadFile(config)
	for word := range strings.FieldsSeq(strings.ReplaceAll(string(data), "<CFGDIR>", filepath.Dir(config))) {
		if path, found := strings.CutPrefix(word, "@"); found && depth > 0 {
			if !filepath.IsAbs(path) {
				path = filepath.Join(filepath.Dir(config), path)
			}
			if d.r.Files().Exists(path) {
				paths = append(append(paths, d.r.Portable(path)), d.includedConfigs(path, depth-1)...)
			}
		}
	}
	return paths
}
