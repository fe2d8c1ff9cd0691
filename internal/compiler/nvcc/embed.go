package nvcc

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/internal/binfmt/fatbin"
	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// nvcc's host compile waits for ptxas, though it only copies the fat binary into a
// section. Here it runs beside ptxas on an empty one, and the section is filled afterwards.

const hostObjectName = "host.o"

// embedAfterwards changes the list of a compile to that end, unless the object would tell: debug
// information has the fat binary's size, and under LTO it is not in a section yet.
func (jobs *jobList) embedAfterwards() {
	last := len(jobs.steps) - 1
	host := jobs.steps[last]
	at := slices.IndexFunc(host.inputs, func(input stepInput) bool { return jobs.steps[input.from].tool == fatbinary })
	if at < 0 || !jobs.has(cudafe) || host.tool != hostCompile || jobs.namesOutput() != nil || cmdline.GCC.Parse(host.args).DebugInfo() ||
		slices.ContainsFunc(host.args, func(arg string) bool { return strings.HasPrefix(arg, "-flto") }) {
		return
	}
	code := host.inputs[at]
	args := slices.DeleteFunc(slices.Clone(jobs.steps[code.from].args), func(arg string) bool {
		return strings.HasPrefix(arg, "--image") || strings.HasPrefix(arg, "--ident")
	})
	host.inputs[at].from = last + 1
	jobs.steps = append(jobs.steps,
		&step{tool: emptyFatbinary, args: args, outputs: []string{code.output}},
		&step{tool: embed, inputs: []stepInput{{last, resultName, hostObjectName}, code}, outputs: []string{resultName}})
}

func (s *Splitter) embedCode(ctx context.Context, p *pipeline, st *step, inputs []runner.Input) (runner.Result, error) {
	host, code := p.jobs.steps[st.inputs[0].from], inputs[1]
	hostInputs := make([]runner.Input, len(host.inputs))
	var empty runner.Input
	for i, input := range host.inputs {
		hostInputs[i], _ = p.await(input) // the host compile has had them
		if input.name == code.Name {
			empty, hostInputs[i] = hostInputs[i], code
		}
	}
	if !s.r.DryRun() {
		if fits, err := s.fitsPlace(ctx, inputs[0].File, empty.File, code.File); err != nil {
			return runner.Result{}, err
		} else if !fits {
			s.r.Log().Info("the host compile runs again, on its device code", "source", p.inv.source)
			return s.runStep(ctx, p, host, hostInputs)
		}
	}
	return s.r.Run(ctx, &runner.Action{
		Label: p.labelOf(st), Inputs: inputs, Outputs: st.outputs, Salt: []string{"embed"},
		Func: func(_ context.Context, work string) error { return fillSection(work, code.Name) },
	})
}

// fitsPlace reports whether fatbinary's two texts differ in their data alone, and the object has the empty one's as a section.
func (s *Splitter) fitsPlace(ctx context.Context, object, empty, code runner.Artifact) (bool, error) {
	var texts [3][]byte
	for i, file := range []runner.Artifact{object, empty, code} {
		var err error
		if texts[i], err = s.r.Read(ctx, file); err != nil {
			return false, err
		}
	}
	// A wrapper around the compiler may have added what embedAfterwards rules out.
	for _, section := range []string{".gnu.lto_", ".llvm.lto", ".debug_info"} {
		if bytes.Contains(texts[0], []byte(section)) {
			return false, nil
		}
	}
	standIn, filled := parseEmbedded(texts[1]), parseEmbedded(texts[2])
	held, _ := fatbin.Section(texts[0], standIn.section)
	return len(held) > 0 && bytes.Equal(held, standIn.data) && standIn.frame == filled.frame, nil
}

func fillSection(work, codeName string) error {
	text, err := os.ReadFile(filepath.Join(work, codeName))
	if err != nil {
		return err
	}
	object, err := os.ReadFile(filepath.Join(work, hostObjectName))
	if err != nil {
		return err
	}
	code := parseEmbedded(text)
	if object, err = fatbin.WithSection(object, code.section, code.data); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(work, resultName), object, 0o666)
}

// embedded is the C that fatbinary writes: an asm statement with the data, and declarations.
type embedded struct {
	section string
	data    []byte
	frame   string // the text without the data and its length
}

var sectionDirective = lazyregexp.New(`^"\.section ([\w.]+),`)

func parseEmbedded(text []byte) (e embedded) {
	var frame strings.Builder
	for line := range bytes.Lines(text) {
		if data, isData := appendQuads(e.data, line); isData {
			e.data = data
			continue
		}
		if match := sectionDirective.FindStringSubmatch(string(line)); match != nil {
			e.section = match[1]
		}
		frame.Write(line)
	}
	e.frame = strings.Replace(frame.String(), fmt.Sprintf("fatbinData[%d]", len(e.data)/8), "fatbinData[]", 1)
	return e
}

// appendQuads reads a line such as ".quad 0x01, 0x02\n".
func appendQuads(data, line []byte) ([]byte, bool) {
	line, starts := bytes.CutPrefix(line, []byte(`".quad `))
	line, ends := bytes.CutSuffix(line, []byte("\\n\"\n"))
	if !starts || !ends {
		return nil, false
	}
	for word := range bytes.SplitSeq(line, []byte(",")) {
		value, err := strconv.ParseUint(string(bytes.TrimSpace(word)), 0, 64)
		if err != nil {
			return nil, false
		}
		data = binary.LittleEndian.AppendUint64(data, value)
	}
	return data, true
}
