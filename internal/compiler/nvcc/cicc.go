package nvcc

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// cicc is a front end and an optimiser in one, and reads host code too. Its
// result is taken over from an earlier text in two cases:
//
//  1. The tokens are the same. Nothing runs.
//  2. Only plain host functions differ, and the front end, run alone, lowers the
//     device code to the same C. Both conditions are needed: a host function can
//     instantiate a kernel, and the C omits attributes such as __maxnreg__.
//
// Neither holds for link-time IR, which has line numbers: a clean build would give other bytes.
//
// The second costs a run of the front end, which is lost if device code did
// change. So it is tried only for a source that has had the same declarations
// before, and whose code was large then.

const (
	// worthFrontEnd is the size of code from which the optimiser takes longer than the front end.
	worthFrontEnd = 64 << 10

	loweredFlag = "--gen_device_file_name"
	loweredName = "lowered"
	stubName    = anySource + ".cudafe1.stub.c"
	markName    = "mark"
)

func writesLTO(st *step) bool {
	return slices.Contains(st.args, "-lto") || slices.Contains(st.args, "-olto")
}

// hasDeviceDebugInfo tells -G and -lineinfo, which put line numbers and the current folder in device code.
func (jobs *jobList) hasDeviceDebugInfo() bool {
	return slices.ContainsFunc(jobs.steps, func(st *step) bool {
		return st.tool == cicc && slices.ContainsFunc(st.args, func(arg string) bool {
			return arg == "-g" || strings.HasSuffix(arg, "-generate-line-info")
		})
	})
}

// hasHostDebugInfo tells whether the line numbers in cicc's stub reach the object.
func (jobs *jobList) hasHostDebugInfo() bool {
	return slices.ContainsFunc(jobs.steps, func(st *step) bool { return st.tool == hostCompile && cmdline.GCC.Parse(st.args).DebugInfo() })
}

// devicePass is one cicc step on its way.
type devicePass struct {
	*Splitter
	step    *step
	whole   *runner.Action
	outline outline
	text    string   // digest of the preprocessed text
	reused  bool     // whether code came from another run than the whole action's
	setting []string // all else that the result depends on, bar the arguments
}

func (s *Splitter) deviceAction(ctx context.Context, p *pipeline, st *step, inputs []runner.Input) (*runner.Action, error) {
	a, err := s.action(ctx, p, st, inputs)
	if err != nil {
		return nil, err
	}
	a.Env = append(a.Env, "NVVMIR_LIBRARY_DIR="+p.jobs.libdevice)
	a.Reads = append(a.Reads, s.libdevice(p.jobs)...)
	// cicc writes its current folder into debug information, and into link-time IR always.
	a.Commands, a.Dir = [][]string{p.argsOf(st)}, "/"
	if p.jobs.hasDeviceDebugInfo() {
		a.Dir = s.r.Root()
	}
	a.Salt = append(a.Salt, "after cicc")
	a.Func = func(_ context.Context, work string) error { return afterCicc(work, st) }
	return a, nil
}

func (s *Splitter) compileDevice(ctx context.Context, p *pipeline, st *step, inputs []runner.Input) (runner.Result, error) {
	a, err := s.deviceAction(ctx, p, st, inputs)
	if err != nil {
		return runner.Result{}, err
	}
	outlined := p.preprocessed(st).Files[outlineName]
	if p.jobs.hasDeviceDebugInfo() || s.r.DryRun() || !s.r.Uses(runner.DeviceReuse) || !has(s.tc, loweredCodeIsKnown) || !writesLowered(st) || outlined.Size == 0 {
		return s.r.Run(ctx, a)
	}
	a.Outputs = append(a.Outputs, loweredName)
	pass := &devicePass{Splitter: s, step: st, whole: a}
	if err := pass.prepare(ctx, outlined); err != nil {
		return runner.Result{}, err
	}
	result, err := pass.run(ctx, p.jobs.hasHostDebugInfo() || writesLTO(st))
	if err == nil && pass.reused && s.r.Auditing() {
		err = pass.audit(ctx, result)
	}
	return result, err
}

// audit compares reused code with a plain run's. The host's stub holds line numbers, and is reused only where they reach no object.
func (d *devicePass) audit(ctx context.Context, taken runner.Result) error {
	plain, err := d.r.Run(ctx, d.whole)
	if err != nil {
		return err
	}
	reused, _ := d.codeOf(taken)
	made, _ := d.codeOf(plain)
	d.r.Compare(d.whole.Label, "an earlier version of the source", reused, made)
	return nil
}

func (s *Splitter) libdevice(jobs *jobList) (paths []string) {
	for _, name := range s.r.Files().List(jobs.libdevice) {
		paths = append(paths, filepath.Join(jobs.libdevice, name))
	}
	return paths
}

// afterCicc takes the private folder out of the host stub, and hashes the lowered code.
func afterCicc(work string, st *step) error {
	if slices.Contains(st.outputs, stubName) {
		stub, err := os.ReadFile(filepath.Join(work, stubName))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(work, stubName), bytes.ReplaceAll(stub, []byte(work+"/"), nil), 0o666); err != nil {
			return err
		}
	}
	if !writesLowered(st) {
		return nil
	}
	text, err := os.ReadFile(filepath.Join(work, filepath.Base(valueOf(st.args, loweredFlag))))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(work, loweredName), []byte(loweredDigest(text)), 0o666)
}

func writesLowered(st *step) bool { return slices.Contains(st.args, loweredFlag) }

func (s *Splitter) readOutline(ctx context.Context, outlined runner.Artifact) (o outline, err error) {
	data, err := s.r.Read(ctx, outlined)
	if err == nil {
		err = json.Unmarshal(data, &o)
	}
	return o, err
}

func (d *devicePass) prepare(ctx context.Context, outlined runner.Artifact) (err error) {
	if d.outline, err = d.readOutline(ctx, outlined); err != nil {
		return err
	}
	programs := append([]string{d.whole.Commands[0][0]}, d.whole.Reads...)
	runner.Depend(ctx, runner.Set{Read: programs}) // also if no action runs
	for _, path := range programs {
		digest, err := d.r.Files().Digest(d.r.Abs(path))
		if err != nil {
			return err
		}
		d.setting = append(d.setting, digest.String())
	}
	d.setting = append(d.setting, d.whole.Env...)
	for _, input := range d.whole.Inputs {
		if filepath.Ext(input.Name) == ".ii" {
			d.text = input.File.Digest.String()
		} else {
			d.setting = append(d.setting, input.File.Digest.String())
		}
	}
	return nil
}

func (d *devicePass) key(args []string, what ...string) []string {
	return slices.Concat(what, d.setting, args)
}

func (d *devicePass) run(ctx context.Context, linesMatter bool) (runner.Result, error) {
	args := d.whole.Commands[0]
	byTokens := d.outline.Tokens != "" && !linesMatter
	earlier := d.recall(ctx, d.key(args, "text", d.text))
	if earlier == nil && byTokens {
		earlier = d.recall(ctx, d.key(args, "tokens", d.outline.Tokens))
	}
	// Where the whole action is in the cache, it is taken from there, with its warnings.
	_, cached := earlier[markName]
	if earlier != nil && !cached {
		d.reused = true
		return runner.Result{Files: earlier}, nil
	}
	result, direct, err := d.compile(ctx, !cached)
	if err != nil || cached {
		return result, err
	}
	for i, form := range d.forms() {
		files := result.Files
		if direct && i == 0 {
			files = d.mark()
		}
		d.keep(ctx, d.key(form, "text", d.text), files)
		if byTokens && result.Output == "" { // warnings have to be shown, at their new lines
			d.keep(ctx, d.key(form, "tokens", d.outline.Tokens), result.Files)
		}
	}
	return result, nil
}

// mark is an entry that only says "yes".
func (d *devicePass) mark() map[string]runner.Artifact {
	return map[string]runner.Artifact{markName: d.r.Bytes([]byte(markName))}
}

// forms are the commands that this step's result answers. The newest arch makes
// PTX beside the link-time IR, and only the same IR once a newer arch is added.
func (d *devicePass) forms() [][]string {
	args := d.whole.Commands[0]
	if n := len(args); n > 4 && args[n-4] == "-o" && args[n-2] == "-olto" {
		return [][]string{args, slices.Concat(args[:n-4], []string{"-lto", "-o", args[n-1]})}
	}
	return [][]string{args}
}

// compile also tells whether the result is the whole action's own.
func (d *devicePass) compile(ctx context.Context, mayReuse bool) (result runner.Result, direct bool, err error) {
	args := d.whole.Commands[0]
	isLarge := d.r.Checkout().Anywhere(append([]string{"large", d.whole.ID(), d.outline.Declarations}, args...)...)
	if mayReuse && d.recall(ctx, isLarge) != nil {
		if result, err = d.r.Run(ctx, d.frontEnd()); err != nil || d.takeEarlierCode(ctx, result) {
			return result, false, err
		}
	}
	if result, err = d.r.Run(ctx, d.whole); err != nil {
		return result, false, err
	}
	code, size := d.codeOf(result)
	if size >= worthFrontEnd && !writesLTO(d.step) && !d.showsPositions(ctx, code) {
		d.keep(ctx, d.codeKey(args, result), code)
		d.keep(ctx, isLarge, d.mark())
	}
	return result, true, nil
}

// codeOf is a result without the host's stub.
func (d *devicePass) codeOf(result runner.Result) (code map[string]runner.Artifact, size int64) {
	code = map[string]runner.Artifact{}
	for _, name := range d.step.outputs {
		if name != stubName {
			code[name] = result.Files[name]
			size += code[name].Size
		}
	}
	return code, size
}

// codeKey is the same in every checkout: of the source's path, code has only what the lowered C has.
func (d *devicePass) codeKey(args []string, result runner.Result) []string {
	return d.key(d.r.Checkout().Anywhere(args...), "code", d.outline.Declarations, result.Files[loweredName].Digest.String())
}

func (d *devicePass) takeEarlierCode(ctx context.Context, result runner.Result) bool {
	code := d.recall(ctx, d.codeKey(d.whole.Commands[0], result))
	maps.Copy(result.Files, code)
	d.reused = d.reused || code != nil
	return code != nil
}

// showsPositions reports whether PTX holds one of the names that loweredDigest renumbers.
func (d *devicePass) showsPositions(ctx context.Context, code map[string]runner.Artifact) bool {
	for _, file := range code {
		text, err := d.r.Read(ctx, file)
		if err != nil || bytes.Contains(text, []byte("__cuda_local_var_")) || bytes.Contains(text, []byte("__T")) && temporaryName.Match(text) {
			return true
		}
	}
	return false
}

// frontEnd is the whole action, stopped before the optimiser.
func (d *devicePass) frontEnd() *runner.Action {
	a := *d.whole
	a.Label = a.With(runner.Preprocess, a.Arch, "front end of "+a.Step)
	a.Commands = [][]string{slices.Insert(slices.Clone(a.Commands[0]), 1, "--device-syntax-only")}
	a.Outputs = slices.DeleteFunc(slices.Clone(a.Outputs), func(name string) bool { return name != stubName && name != loweredName })
	return &a
}

var errNotKept = errors.New("not kept")

// recall returns the files that keep stored under a key, or nil.
func (s *Splitter) recall(ctx context.Context, key []string) map[string]runner.Artifact {
	return s.keep(ctx, key, nil)
}

// keep stores files under a key, unless it has some: a group with no action in it is a plain cache entry.
func (s *Splitter) keep(ctx context.Context, key []string, files map[string]runner.Artifact) map[string]runner.Artifact {
	label := runner.Label{Vendor: vendor, Step: string(cicc)}
	result, _ := s.r.Group(runner.Outside(ctx), label, key, nil, func(context.Context) (map[string]runner.Artifact, error) {
		if files == nil {
			return nil, errNotKept
		}
		return files, nil
	})
	return result.Files
}
