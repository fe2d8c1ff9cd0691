package nvcc

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/hostcc"
	"github.com/hipbuild/hipbuild/internal/compiler/linkinputs"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// nvcc is asked about a made-up source in made-up folders, so that one answer
// serves every source with those flags, in every checkout.
const (
	anySource = "hipbuild_unit"
	anySeed   = "HIPBUILD_SEED"
	anyWork   = hostcc.AnyFolder
	anyRoot   = "/HIPBUILD_ROOT"
	anyBuild  = "/HIPBUILD_BUILD"

	// resultName is the output of a job list's last step.
	resultName = "result"
)

// profileVariables reach nvcc's steps through nvcc.profile, or through nvcc itself.
func profileVariables() []string {
	return strings.Fields(`NVCC_CCBIN INCLUDES SYSTEM_INCLUDES LIBRARIES CUDAFE_FLAGS NVVM_FLAGS PTXAS_FLAGS OCG_FLAGS NVLINK_FLAGS`)
}

// IsNVCC is false of a wrapper.
func (s *Splitter) IsNVCC(program string) bool {
	view := s.r.Files()
	called, _ := view.LookPath(program)
	return view.Inode(called) == view.Inode(filepath.Join(s.tc.BinDir, "nvcc"))
}

// checkWrapper refuses a wrapper that would choose other flags for the real names than for the made-up ones.
func (s *Splitter) checkWrapper(ctx context.Context, inv *invocation, flags []string) error {
	output := cmp.Or(inv.output, resultName)
	if s.IsNVCC(inv.program) || hostcc.IgnoresNames(inv.program) || inv.source == "" && output == resultName {
		return nil
	}
	ask := func(output, source string) hostcc.JobQuestion {
		names := []string{output}
		if inv.source != "" {
			names = append(names, source)
		}
		command := slices.Concat([]string{inv.program, "--dryrun", "--keep", "--keep-dir", anyWork}, flags, []string{"-o"}, names)
		return hostcc.JobQuestion{Command: s.r.Expand(command), Names: s.r.Expand(names)}
	}
	return hostcc.CheckSameJobs(ctx, s.r, ask(output, inv.source), ask(anyWork+"/"+resultName, anySource+filepath.Ext(inv.source)))
}

// askNVCC starts the action that asks for a job list, with all that steers it in the key.
func (s *Splitter) askNVCC(ctx context.Context, label runner.Label, inv *invocation) (*runner.Action, error) {
	program, err := s.hostCompiler(inv)
	if err != nil {
		return nil, err
	}
	host, err := s.host.Describe(ctx, []string{program})
	if err != nil {
		return nil, cmdline.CannotSplit(cmdline.Rejected, err.Error())
	}
	view := s.r.Files()
	a := &runner.Action{
		Label: label, InProject: true, Observe: process.WithoutLinks, Vet: hostcc.VetNative,
		Tools: slices.Clone(host.CompileTools),
		Salt:  []string{"host compiler " + host.Identity},
	}
	for _, name := range profileVariables() {
		if value := view.Getenv(name); value != "" {
			a.Salt = append(a.Salt, name+"="+value)
		}
	}
	if !s.IsNVCC(inv.program) {
		a.Salt = append(a.Salt, "environment "+view.EnvironmentDigest())
	}
	// The program that is called may be a script in front of these.
	for _, name := range []string{"nvcc", "nvcc.profile"} {
		if path := filepath.Join(s.tc.BinDir, name); view.Exists(path) {
			a.Reads = append(a.Reads, path)
		}
	}
	return a, nil
}

// jobs returns the steps of an invocation. nvcc is asked once for each set of flags.
func (s *Splitter) jobs(ctx context.Context, label runner.Label, inv *invocation) (*jobList, error) {
	flags := inv.flags.Words()
	for i, flag := range flags {
		if slices.ContainsFunc([]string{anySource, anySeed, anyWork, anyRoot, anyBuild}, func(standIn string) bool { return strings.Contains(flag, standIn) }) {
			return nil, cmdline.CannotSplit(cmdline.UnmodelledFlag, flag) // in the answer it would pass for ours
		}
		if inv.ccbin == "" || !strings.HasSuffix(flag, inv.ccbin) { // the host compiler has to be found
			flags[i] = strings.NewReplacer(runner.Root, anyRoot, runner.Build, anyBuild, runner.Work, anyWork).Replace(flag)
		}
	}
	command := slices.Concat([]string{inv.program, "--dryrun", "--keep", "--keep-dir", anyWork, "-o", anyWork + "/" + resultName}, flags)
	if inv.source != "" {
		command = append(command, anySource+filepath.Ext(inv.source))
		if has(s.tc, hasRandomSeed) {
			command = append(command, "--frandom-seed="+anySeed)
		}
	}
	key := strings.Join(command, "\x00")
	get, _ := s.jobLists.LoadOrStore(key, sync.OnceValues(func() (*jobList, error) {
		label := runner.Label{Kind: runner.Query, Vendor: label.Vendor, Subject: "nvcc", Step: cache.Sum([]byte(key)).String()[:12]}
		return s.query(runner.Outside(ctx), label, inv, command)
	}))
	jobs, err := get.(func() (*jobList, error))()
	if err != nil {
		return nil, err
	}
	return jobs, s.checkWrapper(ctx, inv, flags)
}

func (s *Splitter) query(ctx context.Context, label runner.Label, inv *invocation, command []string) (*jobList, error) {
	const answer = "jobs"
	a, err := s.askNVCC(ctx, label, inv)
	if err != nil {
		return nil, err
	}
	a.Commands, a.Env = [][]string{command}, slices.Clone(cmdline.NVCCFlagVariables) // folded into the command, and so hidden from nvcc
	a.Stderr, a.Outputs = answer, []string{answer}
	a.Local, a.Optional = true, true
	// The job list shows what "native" means on this machine today.
	a.Uncached = slices.ContainsFunc(inv.flags, cmdline.Arg.IsNative)
	result, err := s.r.Run(ctx, a)
	if err != nil {
		return nil, err
	}
	file, answered := result.Files[answer]
	if !answered {
		return nil, cmdline.CannotSplit(cmdline.Rejected, "")
	}
	text, err := s.r.Read(ctx, file)
	if err != nil {
		return nil, err
	}
	jobs, err := parseJobList(string(text))
	if err != nil {
		return nil, err
	}
	if err := s.resolve(ctx, jobs); err != nil {
		return nil, err
	}
	if words := strings.Join(jobs.remarks, "\n"); words != "" {
		s.r.Say(ctx, label.With(runner.Query, "", seedOf(words)), words+"\n")
	}
	if s.r.Uses(runner.EarlyHost) {
		jobs.embedAfterwards()
	}
	return jobs, nil
}

// resolve finds each step's program, and sums up the list for the key of a group.
func (s *Splitter) resolve(ctx context.Context, jobs *jobList) (err error) {
	var summary []string
	for _, st := range jobs.steps {
		if st.args[0], err = s.locate(st.args[0]); err != nil {
			return err
		}
		summary = append(append(summary, st.args...), "\n")
		if !st.tool.isHostCompiler() {
			if st.reads, err = s.namedFiles(st); err != nil {
				return err
			}
		}
		if st.tool.isHostCompiler() {
			host, err := s.host.Describe(ctx, st.args)
			if err != nil {
				return cmdline.CannotSplit(cmdline.Rejected, err.Error())
			}
			summary = append(append(summary, host.Identity), s.host.FolderSalt(st.args)...)
		}
	}
	jobs.digest = cache.Sum([]byte(strings.Join(slices.Concat(summary, jobs.env, []string{jobs.libdevice}), "\x00"))).String()
	return nil
}

// namedFiles finds the files that the flags of one of NVIDIA's tools name. No
// table of such flags would stay complete, so any value that leads to a file counts.
func (s *Splitter) namedFiles(st *step) (paths []string, err error) {
	for _, arg := range st.args[1:] {
		path := arg[strings.LastIndexByte(arg, '=')+1:]
		switch view := s.r.Files(); {
		case !strings.ContainsAny(path, "./"), strings.HasPrefix(path, "-"), strings.HasPrefix(path, runner.Work), strings.HasPrefix(path, anySource),
			st.tool == nvlink && (isLinkInput(arg) || linkinputs.IsShared(arg)), !view.Exists(s.r.Abs(path)), view.IsDir(s.r.Abs(path)):
		case filepath.IsAbs(path):
			paths = append(paths, path)
		default: // the tool runs in a private folder
			return nil, cmdline.CannotSplit(cmdline.UnmodelledFlag, fmt.Sprintf("%s is given the file %s", st.tool, path))
		}
	}
	return paths, nil
}
