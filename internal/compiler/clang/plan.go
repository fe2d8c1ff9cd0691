package clang

import (
	"context"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// form is how an object holds its device code.
type form int

const (
	hostOnly   form = iota
	finished        // a bundle of code objects in .hip_fatbin
	embedded        // RDC of the new driver: bitcode in .llvm.offloading
	bundled         // RDC of the old driver: the object is itself a bundle
	deviceOnly      // there is no host pass, and the output is the device code
)

const (
	sourceStandIn = "hipbuild-source"
	objectName    = "hipbuild-object.o"
)

// compilePlan is the driver's job list for any source with one set of flags.
type compilePlan struct {
	form     form
	source   string // the argument that stands for the source
	passes   []devicePass
	joins    []job    // from the passes' results to what the host pass embeds, or to the old driver's object
	compress []string // for the bundler, where the passes have generate in place of joins
	joined   string   // the name of the device code, as the host pass takes it or as the output
	host     sourceJob
	salt     []string
	digest   string
}

// sourceJob is a cc1 job that parses the source.
type sourceJob struct {
	job
	reads []string // see mentionedFiles
}

type devicePass struct {
	arch  string
	parse sourceJob
	then  []job // each takes the result of the one before
	// generate makes a bundle of this arch alone from the result, if the driver leaves that to the linker wrapper.
	generate []job
}

func (p devicePass) output() string {
	if len(p.then) > 0 {
		return p.then[len(p.then)-1].output()
	}
	return p.parse.output()
}

// planFor asks the driver once for all sources that share flags and a file ending.
func (d *Driver) planFor(ctx context.Context, in Invocation) (*compilePlan, error) {
	standIn := sourceStandIn + filepath.Ext(in.Source)
	asked := inWork(standIn)
	if d.mayTellSourcesApart(in.Args[0]) && d.r.Files().Exists(d.r.Abs(in.Source)) { // a dry run generates none
		asked = operand(in.Source)
	}
	key := digestOf(append([]string{asked, in.Output}, in.Args...)...)
	get, ok := d.plans.Load(key)
	if !ok {
		get, _ = d.plans.LoadOrStore(key, sync.OnceValues(func() (*compilePlan, error) {
			answer, err := d.queryCompile(runner.Outside(ctx), in, asked, standIn)
			if err != nil {
				return nil, err
			}
			plan, err := understand(answer.jobs, inWork(standIn))
			if err == nil {
				d.complete(plan, in.Args)
				d.relay(runner.Outside(ctx), answer)
				d.warnOfDroppedArchs(in.Args, plan)
			}
			return plan, err
		}))
	}
	return get.(func() (*compilePlan, error))()
}

// understand sorts jobs into a plan, and names their files after their arch
// alone, so that no job shows what other archs there are.
func understand(jobs []job, source string) (*compilePlan, error) {
	plan := &compilePlan{source: source}
	names := map[string]string{}
	passOf := map[string]int{} // by the name of its latest file
	for _, j := range jobs {
		if err := cmdline.CC1.Parse(j[1:]).Without(cmdline.NamesOutput).Refuse(cmdline.Uncacheable); err != nil {
			return nil, err
		}
		old, inputs := j.output(), j.renamed(names).inputs()
		if old == "" {
			return nil, unknownJobs("%s writes no file", filepath.Base(j[0]))
		}
		rename := func(stem string) job {
			renamed := j.renamed(names).writing(stem + filepath.Ext(old))
			names[old] = renamed.output()
			return renamed
		}
		pass, continues := 0, false
		if len(inputs) == 1 && !j.isBundler() && !j.isPackager() {
			pass, continues = passOf[inputs[0]]
		}
		switch parses := j.isCC1() && j[len(j)-1] == source; {
		case parses && slices.Contains(j, "-fcuda-is-device"):
			arch := j.targetID(jobs)
			if !hasPrefix(valueOf(j, "-triple"), "amdgcn", "amdgpu", "spirv64-amd") {
				return nil, unknownJobs("a device pass that is not for AMD")
			}
			if arch == "" || slices.Contains(plan.archs(), arch) {
				return nil, unknownJobs("device passes that do not differ in their arch")
			}
			plan.passes = append(plan.passes, devicePass{arch: arch, parse: sourceJob{job: rename(arch + ".0")}})
			passOf[names[old]] = len(plan.passes) - 1
		case parses && plan.host.job == nil:
			plan.host.job = rename("host")
		case slices.Contains(j, source):
			return nil, unknownJobs("%s reads the source", filepath.Base(j[0]))
		case continues:
			p := &plan.passes[pass]
			p.then = append(p.then, rename(p.arch+"."+strconv.Itoa(len(p.then)+1)))
			passOf[names[old]] = pass
		default:
			plan.joins = append(plan.joins, rename("joined."+strconv.Itoa(len(plan.joins))))
		}
	}
	if plan.host.job == nil && len(plan.passes) > 0 {
		return plan, plan.classifyDeviceOnly(names[objectName])
	}
	return plan, plan.classify()
}

// classifyDeviceOnly takes the plan's name for the command's output.
func (p *compilePlan) classifyDeviceOnly(output string) error {
	p.form, p.joined = deviceOnly, output
	if len(p.joins) == 0 && len(p.passes) == 1 && p.passes[0].output() == output || len(p.joins) > 0 && p.joins[len(p.joins)-1].output() == output {
		return p.checkInputs()
	}
	return unknownJobs("device code reaches the output in an unknown way")
}

func (p *compilePlan) classify() error {
	if !slices.Contains(p.host.job, "-emit-obj") && !slices.Contains(p.host.job, "-emit-llvm-bc") {
		return unknownJobs("no job makes a host object")
	}
	if len(p.passes) == 0 && len(p.joins) == 0 {
		return nil
	}
	if len(p.passes) > 0 && len(p.joins) > 0 {
		last := p.joins[len(p.joins)-1]
		p.joined = last.output()
		switch joined := inWork(p.joined); {
		case valueOf(p.host.job, "-fcuda-include-gpubinary") == joined:
			p.form = finished
		case joinedValue(p.host.job, "-fembed-offload-object=") == joined && last.isPackager():
			p.form = embedded
		case len(p.joins) == 1 && last.isBundler() && slices.Contains(last.inputs(), p.host.output()):
			p.form = bundled
		}
	}
	if p.form == hostOnly {
		return unknownJobs("device code reaches the object in an unknown way")
	}
	err := p.checkInputs()
	p.generatePerArch()
	return err
}

// checkInputs makes sure that each job's inputs will exist by the time that it runs.
func (p *compilePlan) checkInputs() error {
	var known []string
	if p.form == bundled {
		known = append(known, p.host.output())
	}
	for _, pass := range p.passes {
		if len(pass.parse.inputs()) > 1 { // the source is one
			return unknownJobs("a device pass takes another job's result")
		}
		known = append(known, pass.output())
	}
	for _, j := range p.joins {
		if slices.ContainsFunc(j.inputs(), func(input string) bool { return !slices.Contains(known, input) }) {
			return unknownJobs("%s takes an unexpected input", filepath.Base(j[0]))
		}
		known = append(known, j.output())
	}
	return nil
}

func (p *compilePlan) archs() (archs []string) {
	for _, pass := range p.passes {
		archs = append(archs, pass.arch)
	}
	return archs
}

// generatePerArch replaces the one run of the linker wrapper that makes every arch's code by one for each.
func (p *compilePlan) generatePerArch() {
	if len(p.joins) != 2 || !p.joins[0].isPackager() || !p.joins[1].is(linkerWrapper) || !slices.Contains(p.joins[1], "--emit-fatbin-only") {
		return
	}
	packager, wrapper := p.joins[0], p.joins[1]
	p.joins, p.compress = nil, compressFlags(wrapper)
	wrapper = slices.DeleteFunc(slices.Clone(wrapper), func(arg string) bool { return isCompressFlag(arg) || hasPrefix(arg, "--wrapper-jobs") })
	for i, pass := range p.passes {
		isForOther := func(arg string) bool {
			return slices.ContainsFunc(p.passes, func(other devicePass) bool {
				triple := valueOf(other.parse.job, "-triple")
				return other.arch != pass.arch && (hasPrefix(arg, imageFlag+inWork(other.output())+",") || arg == "--should-extract="+other.arch) ||
					triple != valueOf(pass.parse.job, "-triple") && hasPrefix(arg, "--device-compiler="+triple+"=", "--device-linker="+triple+"=")
			})
		}
		p.passes[i].generate = []job{slices.DeleteFunc(slices.Clone(packager), isForOther), slices.DeleteFunc(slices.Clone(wrapper), isForOther)}
	}
}

// complete adds what the plan's actions are keyed on besides their commands.
func (d *Driver) complete(p *compilePlan, args []string) {
	// A wrapper or a configuration file may ask for debug information too.
	const debugInfo = "-debug-info-kind="
	if anyHasPrefix(p.host.job, debugInfo) || slices.ContainsFunc(p.passes, func(pass devicePass) bool { return anyHasPrefix(pass.parse.job, debugInfo) }) {
		args = append(slices.Clone(args), "-g")
	}
	p.salt = d.host.FolderSalt(args)
	fields := slices.Clone(p.salt)
	parsers := []*sourceJob{&p.host}
	for i := range p.passes {
		parsers = append(parsers, &p.passes[i].parse)
		fields = append(fields, slices.Concat(slices.Concat(p.passes[i].then, p.passes[i].generate)...)...)
	}
	for _, s := range parsers {
		// The driver's own unit ID hashes the whole command line, other archs included.
		s.job = withoutPrefixed(s.job, "-cuid=", "-fmessage-length=", "-fcolor-diagnostics")
		s.reads = d.mentionedFiles(s.job)
		fields = slices.Concat(fields, s.job, s.reads)
	}
	p.digest = digestOf(slices.Concat(fields, slices.Concat(p.joins...), p.compress, d.r.SpelledFolders(fields))...)
}
