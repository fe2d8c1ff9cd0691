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
	hostOnly form = iota
	finished      // a bundle of code objects in .hip_fatbin
	embedded      // RDC of the new driver: bitcode in .llvm.offloading
	bundled       // RDC of the old driver: the object is itself a bundle
)

const (
	sourceStandIn = "hipbuild-source"
	objectName    = "hipbuild-object.o"
)

// compilePlan is the driver's job list for any source with one set of flags.
type compilePlan struct {
	form   form
	source string // the argument that stands for the source
	passes []devicePass
	joins  []job // from the passes' results to what the host pass embeds, or to the old driver's object
	host   sourceJob
	salt   []string
	digest string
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
	key := digestOf(append([]string{standIn}, in.Args...)...)
	get, ok := d.plans.Load(key)
	if !ok {
		get, _ = d.plans.LoadOrStore(key, sync.OnceValues(func() (*compilePlan, error) {
			if err := cmdline.GCC.Parse(in.Args[1:]).Refuse(cmdline.Uncacheable); err != nil {
				return nil, err
			}
			command := append(slices.Clone(in.Args), "-c", inWork(standIn), "-o", inWork(objectName))
			jobs, err := d.query(runner.Outside(ctx), in.Label, command, []string{standIn})
			if err != nil {
				return nil, err
			}
			plan, err := understand(jobs, inWork(standIn))
			if err == nil {
				d.complete(plan, in.Args)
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
		if err := cmdline.CC1.Parse(j[1:]).Refuse(cmdline.Uncacheable); err != nil {
			return nil, err
		}
		old, inputs := j.output(), j.renamed(names).inputs()
		if !slices.Contains(j.temporaries(), old) {
			return nil, unknownJobs("%s writes no file", filepath.Base(j[0]))
		}
		rename := func(stem string) job {
			names[old] = stem + filepath.Ext(old)
			return j.renamed(names)
		}
		pass, continues := 0, false
		if len(inputs) == 1 && !j.is("clang-offload-bundler") && !j.isPackager() {
			pass, continues = passOf[inputs[0]]
		}
		switch parses := j.isCC1() && j[len(j)-1] == source; {
		case parses && slices.Contains(j, "-fcuda-is-device"):
			arch := j.targetID()
			if !hasPrefix(valueOf(j, "-triple"), "amdgcn", "spirv64-amd") {
				return nil, unknownJobs("a device pass that is not for AMD")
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
	return plan, plan.classify()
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
		switch joined := inWork(last.output()); {
		case valueOf(p.host.job, "-fcuda-include-gpubinary") == joined:
			p.form = finished
		case joinedValue(p.host.job, "-fembed-offload-object=") == joined && last.isPackager():
			p.form = embedded
		case len(p.joins) == 1 && last.is("clang-offload-bundler") && slices.Contains(last.inputs(), p.host.output()):
			p.form = bundled
		}
	}
	if p.form == hostOnly {
		return unknownJobs("a job list of an unknown shape")
	}
	return nil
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
		fields = append(fields, slices.Concat(p.passes[i].then...)...)
	}
	for _, s := range parsers {
		// The driver's own unit ID hashes the whole command line, other archs included.
		s.job = withoutPrefixed(s.job, "-cuid=", "-fmessage-length=", "-fcolor-diagnostics")
		s.reads = d.mentionedFiles(s.job)
		fields = slices.Concat(fields, s.job, s.reads)
	}
	p.digest = digestOf(slices.Concat(fields, slices.Concat(p.joins...), d.r.SpelledFolders(fields))...)
}
