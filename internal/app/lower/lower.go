// Package lower adds machine code to built programs and libraries, made from
// their SPIR-V, so that no process pays for a JIT at its first launch.
package lower

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/gpu"
	"github.com/hipbuild/hipbuild/internal/app/install"
	"github.com/hipbuild/hipbuild/internal/app/workspace"
	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/binfmt/verify"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/diag"
)

// module is one SPIR-V module, which several files may hold.
type module struct {
	name  string
	spirv runner.Artifact
	flags []string
	code  map[string]*runner.Artifact // by target ID; nil until it is made
}

// job is the work for one file.
type job struct {
	fatbin.Found
	hasSPIRV bool
	modules  int // that lack a target
	targets  []string
}

type lowering struct {
	*workspace.Workspace
	r       *runner.Runner
	modules []*module
	bySum   map[cache.Digest]*module
}

// Files lowers each file for the AMD GPUs of w, and tells out what it did. With
// output, the one file is written there. One file's failure does not stop the others.
func Files(ctx context.Context, w *workspace.Workspace, found []fatbin.Found, output string, out io.Writer) error {
	if err := keepAMDDevices(w); err != nil {
		return err
	}
	options := w.RunnerOptions()
	options.StateDir, options.KeepGoing = "", true // there is no build folder
	var lines []string
	summary, err := w.DoLocally(ctx, options, func(ctx context.Context, r *runner.Runner) (err error) {
		l := &lowering{Workspace: w, r: r, bySum: map[cache.Digest]*module{}}
		lines, err = l.run(ctx, found, output)
		return err
	})
	summary.UpToDate = len(summary.Records) == 0
	err = w.Progress.Finish(summary, err)
	for _, line := range lines {
		fmt.Fprintln(out, line)
	}
	return err
}

// Installed lowers the programs and shared libraries among the files of an installation.
func Installed(ctx context.Context, w *workspace.Workspace, paths []string, out io.Writer) error {
	var found []fatbin.Found
	for _, path := range paths {
		if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() {
			found = append(found, fatbin.Found{Path: path})
		}
	}
	return Files(ctx, w, found, "", out)
}

// keepAMDDevices narrows the GPUs to those that can be lowered for.
func keepAMDDevices(w *workspace.Workspace) error {
	if len(w.GPUs.Devices) == 0 {
		return diag.Usagef("name the GPUs to make native code for, as in mi210,gfx942, native or cluster; %s is a portable target", w.GPUs.Targets[0])
	}
	for _, t := range w.GPUs.Targets {
		if t.Kind() == gpu.Generic {
			w.Progress.Warn(fmt.Sprintf("%s is passed over: SPIR-V is lowered for single GPUs", t))
		}
	}
	w.GPUs.Targets = slices.DeleteFunc(w.GPUs.Targets, func(t gpu.Target) bool { return t.Vendor != gpu.AMD || t.Kind() != gpu.Native })
	w.GPUs.Devices = slices.DeleteFunc(w.GPUs.Devices, func(d gpu.Device) bool { return d.Vendor != gpu.AMD })
	if len(w.GPUs.Devices) == 0 {
		w.Progress.Warn("the list has no AMD GPU, so there is nothing to lower for")
	}
	return nil
}

func (l *lowering) run(ctx context.Context, found []fatbin.Found, output string) (lines []string, err error) {
	var jobs []*job
	var errs []error
	for _, f := range found {
		if f.Link { // it may lead out of the folder, to another package's file
			continue
		}
		j := &job{Found: f}
		if j.Err == nil {
			j.Err = l.plan(j)
		}
		if j.Err != nil && !j.Skips(j.Err) {
			errs = append(errs, j.Err)
		} else if j.Err == nil && (j.Named || j.hasSPIRV) {
			jobs = append(jobs, j)
		}
	}
	if len(jobs)+len(errs) == 0 {
		l.r.Warn("no program or shared library there holds SPIR-V")
	}
	errs = append(errs, l.compile(ctx))
	for _, j := range jobs {
		if ctx.Err() != nil {
			break
		}
		if err := l.finish(ctx, j, cmp.Or(output, j.Path)); err != nil {
			errs = append(errs, err)
		} else if j.modules == 0 {
			lines = append(lines, j.Path+": nothing to add")
		} else {
			slices.Sort(j.targets)
			lines = append(lines, fmt.Sprintf("%s: added %s to %s", cmp.Or(output, j.Path), strings.Join(slices.Compact(j.targets), ", "), english.Plural(j.modules, "module", "")))
		}
	}
	return lines, errors.Join(errs...)
}

// plan notes the modules of a file that lack a target.
func (l *lowering) plan(j *job) error {
	return fatbin.WithMapped(j.Path, func(data []byte) error {
		switch linked, err := fatbin.IsLinked(data); {
		case err != nil:
			return err
		case linked, j.Named && fatbin.IsBundle(data):
		case j.Named:
			return errors.New("not a program, shared library or offload bundle; lower what is linked from objects and archives")
		default:
			return nil
		}
		parts, _, err := partsOf(j.Path, &data)
		for i := 0; err == nil && i < len(parts); i++ {
			number := 0
			err = fatbin.EachBundle(*parts[i].data, func(b fatbin.Bundle) error {
				number++
				return l.planBundle(j, b, fmt.Sprintf("%s, module %d", parts[i].name, number))
			})
		}
		return err
	})
}

func (l *lowering) planBundle(j *job, b fatbin.Bundle, name string) error {
	spirv, missing := spirvOf(b), missingTargets(b, l.GPUs)
	if j.hasSPIRV = j.hasSPIRV || spirv != nil; missing == nil {
		return nil
	}
	sum := cache.Sum(spirv)
	if l.bySum[sum] == nil {
		recorded, err := fatbin.SPIRVCommandLine(spirv)
		if err != nil {
			return err
		}
		if spirv, err = withoutCatchAllFeatures(spirv); err != nil {
			return err
		}
		m := &module{name: name, spirv: l.r.Bytes(spirv), flags: codegenFlags(recorded), code: map[string]*runner.Artifact{}}
		l.bySum[sum], l.modules = m, append(l.modules, m)
	}
	for _, target := range missing {
		l.bySum[sum].code[target] = nil
	}
	j.modules, j.targets = j.modules+1, append(j.targets, missing...)
	return nil
}

// compile makes the code of every module and target. The tools are looked for only if there is any.
func (l *lowering) compile(ctx context.Context) error {
	if l.modules == nil {
		return nil
	}
	if err := l.FindToolchains(ctx); err != nil {
		return err
	}
	t, err := newTranslator(ctx, l.r, l.AMD)
	if err != nil {
		return err
	}
	type task struct {
		module *module
		target string
		code   *runner.Artifact
	}
	var tasks []task
	for _, m := range l.modules {
		for target := range m.code {
			tasks = append(tasks, task{module: m, target: target})
		}
	}
	err = l.r.Parallel(ctx, len(tasks), func(ctx context.Context, i int) error {
		code, err := t.lower(ctx, tasks[i].module, tasks[i].target)
		if err == nil {
			tasks[i].code = &code
		}
		return err
	})
	for _, done := range tasks {
		done.module.code[done.target] = done.code
	}
	return err
}

// finish writes the file with its new code, if that passes the checks of verify.
func (l *lowering) finish(ctx context.Context, j *job, to string) error {
	data, err := os.ReadFile(j.Path)
	if err != nil {
		return err
	}
	if j.modules > 0 {
		data, err = withCode(j.Path, data, l.GPUs, func(spirv []byte, target string) ([]byte, error) {
			m := l.bySum[cache.Sum(spirv)]
			if m == nil {
				return nil, fmt.Errorf("%s changed while it was being lowered", j.Path)
			}
			if m.code[target] == nil {
				return nil, runner.ErrSkipped // compile has told why
			}
			return l.r.Read(ctx, *m.code[target])
		})
		if err != nil {
			return err
		}
	}
	if err := l.check(j, data); err != nil {
		return err
	}
	if j.modules > 0 && to == j.Path {
		if err := install.NoteReplacement(to, data); err != nil {
			return err
		}
	}
	return put(data, j.Path, to)
}

// check leaves out the libraries that a file needs: a package's may not be installed yet.
func (l *lowering) check(j *job, data []byte) error {
	parts, _, err := partsOf(j.Path, &data)
	for i := 0; err == nil && i < len(parts); i++ {
		var file *fatbin.File
		if file, err = fatbin.Read(*parts[i].data, nil); err == nil && file.Kpack == nil {
			err = verify.Alone(file, parts[i].name, l.GPUs.Devices)
		}
	}
	switch {
	case err == nil:
		return nil
	case !j.hasSPIRV:
		return fmt.Errorf("%s holds no SPIR-V to lower, which a build adds with %s among its GPUs\n%w", j.Path, gpu.SPIRV, err)
	}
	return fmt.Errorf("%s is left as it was: %w", j.Path, err)
}
