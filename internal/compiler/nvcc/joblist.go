package nvcc

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// tool is what a step runs.
type tool string

const (
	preprocess  tool = "preprocess"
	cudafe      tool = "cudafe++"
	cicc        tool = "cicc"
	ptxas       tool = "ptxas"
	nvlink      tool = "nvlink"
	fatbinary   tool = "fatbinary"
	hostCompile tool = "host"
	hostLink    tool = "link"
	// Not nvcc's own: see embed.go.
	emptyFatbinary tool = "empty fatbinary"
	embed          tool = "embed"
)

func (t tool) isHostCompiler() bool { return t == preprocess || t == hostCompile || t == hostLink }

// step is one line of --dryrun. Temporary files start with runner.Work.
type step struct {
	tool    tool
	args    []string
	arch    string // sm_80 or compute_80; empty for host work
	inputs  []stepInput
	outputs []string
	reads   []string // see namedFiles
}

// stepInput is an output of an earlier step.
type stepInput struct {
	from         int
	output, name string // what it is called there, and here
}

type jobList struct {
	steps     []*step
	libdevice string   // folder of the device's math library
	env       []string // the variables that nvcc sets for its steps, of those that are not known here
	remarks   []string // nvcc's own warnings
	digest    string
}

var (
	variableLine  = lazyregexp.New(`^(\w+)=(.*)$`)
	temporaryFile = lazyregexp.New(runner.Work + `/(` + resultName + `|` + anySource + `)[\w.]*`)
	archInName    = lazyregexp.New(`\.(compute|sm|lto)_\d+[a-z]?`)
)

// neutral takes the archs out of a file's name. nvcc adds them only when there
// are several, so with them an added arch would change the other archs' keys.
func neutral(name string) string { return archInName.ReplaceAllString(name, "") }

func parseJobList(text string) (*jobList, error) {
	jobs, variables := &jobList{}, map[string]string{}
	unmask := strings.NewReplacer(anyWork, runner.Work, anyRoot, runner.Root, anyBuild, runner.Build)
	for line := range strings.Lines(text) {
		line, isJob := strings.CutPrefix(strings.TrimSpace(line), "#$ ")
		if !isJob {
			if line != "" {
				jobs.remarks = append(jobs.remarks, line)
			}
			continue
		}
		if match := variableLine.FindStringSubmatch(line); match != nil {
			if variables[match[1]] = match[2]; !isKnownVariable(match[1]) {
				jobs.env = append(jobs.env, line)
			}
			continue
		}
		args, plain := shellWords(unmask.Replace(line), map[string]string{"CICC_PATH": variables["CICC_PATH"]})
		if !plain || len(args) == 0 {
			return nil, cmdline.CannotSplit(cmdline.UnclearQuoting, line)
		}
		if args[0] == "rm" {
			continue // every action starts in an empty folder
		}
		st, err := newStep(args)
		if err != nil {
			return nil, err
		}
		jobs.steps = append(jobs.steps, st)
	}
	jobs.libdevice = variables["NVVMIR_LIBRARY_DIR"]
	return jobs, jobs.connect()
}

// isKnownVariable tells those that nvcc.profile sets for nvcc itself, and those that steps can do without.
func isKnownVariable(name string) bool {
	return strings.HasPrefix(name, "_") ||
		slices.Contains(append(profileVariables(), "TOP", "CICC_PATH", "NVVMIR_LIBRARY_DIR", "PATH", "LD_LIBRARY_PATH"), name)
}

func newStep(args []string) (*step, error) {
	st := &step{tool: tool(filepath.Base(args[0])), args: args}
	switch {
	case slices.Contains([]tool{cudafe, cicc, ptxas, nvlink, fatbinary}, st.tool):
		st.arch = valueOf(args, "-arch", "--arch")
		// Paths would not be found from a private folder, and what they name would not be in the key.
		if flag := valueOf(args, "-optf", "--options-file", "-time", "--time", "-uidx", "--uidx-file"); flag != "" {
			return nil, cmdline.CannotSplit(cmdline.UnmodelledFlag, flag)
		}
		// The default is absolute, and is hashed into the names of private symbols.
		if at := slices.Index(args, "--orig_src_path_name"); at > 0 && at+1 < len(args) {
			args[at+1] = valueOf(args, "--orig_src_file_name")
		}
		return st, nil
	case !slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-D__CUDA_ARCH_LIST__=") }):
		return nil, cmdline.CannotSplit(cmdline.UnknownJobs, "it runs "+args[0])
	case slices.Contains(args, "-E"):
		st.tool = preprocess
	case slices.Contains(args, "-c"):
		st.tool = hostCompile
	default:
		st.tool = hostLink
	}
	line := cmdline.GCC.Parse(args[1:])
	if st.tool == preprocess { // which writes none of those files
		st.args = append(args[:1:1], line.Without(cmdline.NamesOutput).Words()...)
	}
	return st, line.Cacheable()
}

// valueOf returns the last value of an option, given after "=" or as the next argument.
func valueOf(args []string, names ...string) (value string) {
	for i, arg := range args {
		name, attached, found := strings.Cut(arg, "=")
		switch {
		case !slices.Contains(names, name):
		case found:
			value = attached
		case i+1 < len(args):
			value = args[i+1]
		}
	}
	return value
}

// connect finds the files that pass between steps: the first step to name a
// temporary file writes it, and later ones read it.
func (jobs *jobList) connect() error {
	writer := map[string]int{}
	var included []string // by generated host code, and so on no command line of the host compiler
	for i, st := range jobs.steps {
		var named []string
		for _, path := range temporaryFile.FindAllString(strings.Join(st.args, " "), -1) {
			named = append(named, filepath.Base(path))
		}
		switch st.tool {
		case cudafe:
			included = append(included, valueOf(st.args, "--stub_file_name"))
		case fatbinary:
			included = append(included, filepath.Base(valueOf(st.args, "--embedded-fatbin")))
		case hostCompile:
			for _, name := range included {
				if _, written := writer[name]; !written {
					return cmdline.CannotSplit(cmdline.UnknownJobs, "nothing writes "+name)
				}
			}
			named = append(named, included...)
		default:
		}
		rename := neutral
		if st.tool == fatbinary { // the one step that sees every arch
			rename = func(name string) string { return name }
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(named))) {
			from, written := writer[name]
			if written && st.tool != nvlink { // all archs' links write one list of modules, and the first counts
				st.inputs = append(st.inputs, stepInput{from, neutral(name), rename(name)})
				continue
			}
			if !written {
				writer[name] = i
			}
			if !isByproduct(st.tool, name) {
				st.outputs = append(st.outputs, neutral(name))
			}
		}
		for at, arg := range st.args {
			if strings.Contains(arg, anySource) || strings.Contains(arg, runner.Work+"/"+resultName) {
				st.args[at] = rename(arg)
			}
		}
	}
	if last, written := writer[resultName]; !written || last < len(jobs.steps)-2 && jobs.steps[last].tool != cicc {
		return cmdline.CannotSplit(cmdline.UnknownJobs, "it does not end with the output")
	}
	jobs.nameArchs()
	return nil
}

// isByproduct tells the files that steps write and none reads.
func isByproduct(writer tool, name string) bool {
	return writer == cicc && strings.HasSuffix(name, ".module_id") ||
		strings.HasSuffix(name, ".cudafe1.c") || strings.HasSuffix(name, ".gpu") || strings.HasSuffix(name, ".fatbin")
}

// nameArchs gives a preprocessing step the arch of the cicc that reads it.
func (jobs *jobList) nameArchs() {
	for _, st := range jobs.steps {
		for _, input := range st.inputs {
			if from := jobs.steps[input.from]; st.tool == cicc && from.tool == preprocess {
				from.arch = st.arch
			}
		}
	}
}

func (jobs *jobList) isRelocatable() bool {
	return slices.ContainsFunc(jobs.steps, func(st *step) bool { return slices.Contains(st.args, "--device-c") })
}

// namesOutput holds the host compiler's flags that name files after the output.
func (jobs *jobList) namesOutput() (flags cmdline.Line) {
	for _, st := range jobs.steps {
		if st.tool.isHostCompiler() {
			flags = append(flags, cmdline.GCC.Parse(st.args[1:]).With(cmdline.NamesOutput)...)
		}
	}
	return flags
}

func (jobs *jobList) stepsOf(t tool) []*step {
	return slices.DeleteFunc(slices.Clone(jobs.steps), func(st *step) bool { return st.tool != t })
}

func (jobs *jobList) has(t tool) bool {
	return slices.ContainsFunc(jobs.steps, func(st *step) bool { return st.tool == t })
}
