package clang

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// job is one command of the driver's list. Its temporary files lie in runner.Work.
type job []string

// parseJobs reads the output of -###: a job is a line of quoted words. Other lines are remarks.
func parseJobs(text string) (jobs []job, remarks []string) {
	for text != "" {
		if !strings.HasPrefix(text, ` "`) {
			var line string
			line, text, _ = strings.Cut(text, "\n")
			remarks = append(remarks, line)
			continue
		}
		var j job
		for strings.HasPrefix(text, ` "`) {
			var word strings.Builder
			at := 2
			for ; at < len(text) && text[at] != '"'; at++ {
				if text[at] == '\\' && at+1 < len(text) {
					at++
				}
				word.WriteByte(text[at])
			}
			j, text = append(j, word.String()), text[min(at+1, len(text)):]
		}
		jobs, text = append(jobs, j), strings.TrimPrefix(text, "\n")
	}
	return jobs, remarks
}

// escapeArgument is how -### prints text between its quotes.
func escapeArgument(text string) string {
	return strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`).Replace(text)
}

func (j job) isCC1() bool { return len(j) > 1 && j[1] == "-cc1" }

func (j job) is(tool string) bool { return strings.HasPrefix(filepath.Base(j[0]), tool) }

func (j job) isBundler() bool { return j.is(bundler) }

func (j job) isPackager() bool { return slices.ContainsFunc(packagers, j.is) }

// outputAt is the position of the argument that names the job's output, or -1.
func (j job) outputAt() int {
	for i := len(j) - 1; i > 0; i-- {
		if j[i-1] == "-o" || strings.HasPrefix(j[i], "-output=") {
			return i
		}
	}
	return -1
}

// output is the name of the temporary file that the job writes, or "".
func (j job) output() string {
	if at := j.outputAt(); at >= 0 {
		if names := j[at : at+1].temporaries(); len(names) == 1 {
			return names[0]
		}
	}
	return ""
}

// writing gives the output another name. An input of the old name, as the SPIR-V translator has, keeps it.
func (j job) writing(name string) job {
	out, at := slices.Clone(j), j.outputAt()
	out[at] = strings.Replace(j[at], inWork(j.output()), inWork(name), 1)
	return out
}

// temporaries are the names in the private folder that the job mentions, in order.
func (j job) temporaries() (names []string) {
	for _, arg := range j {
		for _, rest := range strings.Split(arg, runner.Work+"/")[1:] {
			if name, _, _ := strings.Cut(rest, ","); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func (j job) inputs() []string {
	if at := j.outputAt(); at >= 0 {
		return slices.Concat(j[:at], j[at+1:]).temporaries()
	}
	return j.temporaries()
}

// renamed gives temporary files other names.
func (j job) renamed(names map[string]string) job {
	out := make(job, len(j))
	for i, arg := range j {
		parts := strings.Split(arg, runner.Work+"/")
		for k := 1; k < len(parts); k++ {
			name, _, _ := strings.Cut(parts[k], ",")
			if other, found := names[name]; found {
				parts[k] = other + parts[k][len(name):]
			}
		}
		out[i] = strings.Join(parts, runner.Work+"/")
	}
	return out
}

// local is the job as run inside its private folder, whose name then reaches no output.
func (j job) local() []string {
	out := make([]string, len(j))
	for i, arg := range j {
		out[i] = strings.ReplaceAll(arg, runner.Work+"/", "")
	}
	return out
}

// without drops the flags of these names, each with the argument after it.
func (j job) without(flags ...string) job {
	out := make(job, 0, len(j))
	for i := 0; i < len(j); i++ {
		if slices.Contains(flags, j[i]) {
			i++
		} else {
			out = append(out, j[i])
		}
	}
	return out
}

// replaced swaps each argument that equals old for the others.
func (j job) replaced(old string, others ...string) job {
	out := make(job, 0, len(j)+len(others))
	for _, arg := range j {
		if arg == old {
			out = append(out, others...)
		} else {
			out = append(out, arg)
		}
	}
	return out
}

// targetID is the arch of a device pass. The packager's word counts first, since a triple may stand for -target-cpu.
func (j job) targetID(all []job) string {
	for _, arg := range slices.Concat(all...) {
		if fields, found := strings.CutPrefix(arg, imageFlag+inWork(j.output())+","); found {
			return joinedValue(strings.Split(fields, ","), "arch=")
		}
	}
	if strings.HasPrefix(valueOf(j, "-triple"), "spirv") {
		return spirvArch
	}
	id := valueOf(j, "-target-cpu")
	for _, feature := range []string{"sramecc", "xnack"} {
		for _, sign := range []string{"+", "-"} {
			if slices.Contains(j, sign+feature) {
				id += ":" + feature + sign
			}
		}
	}
	return id
}

// mentionedFiles finds the files that a job names besides its source and
// headers: device libraries, plugins, ignore lists, profiles. No table of such
// flags would stay complete, so any argument that leads to a file counts.
func (d *Driver) mentionedFiles(j job) (paths []string) {
	view := d.r.Files()
	for i, arg := range j {
		if i == 0 || strings.Contains(arg, runner.Work) || slices.Contains([]string{"-D", "-U", "-x", "-include", "-main-file-name"}, j[i-1]) {
			continue
		}
		if strings.HasPrefix(arg, "-") {
			at := strings.LastIndexByte(arg, '=')
			if at < 0 || hasPrefix(arg, "-D", "-W") || strings.Contains(arg, "prefix-map=") {
				continue
			}
			arg = arg[at+1:]
		}
		if arg != "" && arg != "/dev/null" && view.Exists(d.r.Abs(arg)) && !view.IsDir(d.r.Abs(arg)) {
			paths = append(paths, arg)
		}
	}
	return paths
}

// jobAction makes an action of jobs that read no source. Its output is that of the last.
// They run in the private folder, unless they name a file by a relative path.
func (d *Driver) jobAction(label runner.Label, made map[string]runner.Artifact, jobs ...job) *runner.Action {
	a := &runner.Action{Label: label, Outputs: []string{jobs[len(jobs)-1].output()}}
	for _, j := range jobs {
		a.Reads = append(a.Reads, d.mentionedFiles(j)...)
		for _, name := range j.inputs() {
			if file, ok := made[name]; ok {
				a.Inputs = append(a.Inputs, runner.Input{Name: name, File: file})
			}
		}
		if j.is(linkerWrapper) {
			a.Tools, a.Observe = d.wrapperTools(), process.Fully
		}
	}
	a.InProject = slices.ContainsFunc(a.Reads, isRelative)
	for _, j := range jobs {
		if !a.InProject {
			j = j.local()
		}
		a.Commands = append(a.Commands, j)
	}
	return a
}

func isRelative(path string) bool { return !hasPrefix(path, "/", runner.Root, runner.Build) }
