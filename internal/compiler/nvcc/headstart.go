package nvcc

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// nvcc's steps form a chain: cicc takes the module's ID from cudafe++, and the
// host compile takes a stub and the device code from cicc. After an edit to the
// bodies of host functions, those files are nearly always the same as before. So
// each of the two steps starts on the earlier files, and its result counts if the
// new ones turn out equal.

// headStart has the files that steps handed on when a source last had the same declarations.
type headStart struct {
	*Splitter
	p       *pipeline
	key     func() []string // nil if nothing is remembered of this source
	earlier func() map[string]runner.Artifact
}

func (s *Splitter) newHeadStart(ctx context.Context, p *pipeline) *headStart {
	h := &headStart{Splitter: s, p: p}
	h.key = sync.OnceValue(func() []string {
		at := p.jobs.lastDevicePass()
		if at < 0 || s.r.DryRun() || p.jobs.hasDeviceDebugInfo() {
			return nil
		}
		outlined, made := p.preprocessed(p.jobs.steps[at]).Files[outlineName]
		if !made {
			return nil
		}
		o, err := s.readOutline(ctx, outlined)
		if err != nil {
			return nil
		}
		return []string{"handed on", p.jobs.digest, p.inv.source, p.inv.seed, fmt.Sprintf("%q", p.archDefines), o.Declarations}
	})
	h.earlier = sync.OnceValue(func() map[string]runner.Artifact {
		if h.key() == nil {
			return nil
		}
		return s.recall(ctx, h.key())
	})
	return h
}

func (h *headStart) guesses(st *step, input stepInput) bool {
	from := h.p.jobs.steps[input.from].tool
	return st.tool == cicc && from == cudafe || st.tool == hostCompile && (from == cicc || from == fatbinary)
}

func handedName(input stepInput) string { return fmt.Sprint(input.from, "-", input.output) }

// run runs a step: early if it can, and else when its inputs are there.
func (h *headStart) run(ctx context.Context, st *step) (runner.Result, error) {
	var guess *runner.Guess
	guessed := h.guessedInputs(st)
	if guessed != nil {
		guess = h.r.Guess(ctx, func(ctx context.Context) (runner.Result, error) { return h.runStep(ctx, h.p, st, guessed) })
		defer guess.Drop()
	}
	inputs := make([]runner.Input, len(st.inputs))
	for i, input := range st.inputs {
		var err error
		if inputs[i], err = h.p.await(input); err != nil {
			return runner.Result{}, err
		}
		if guess != nil && !h.equivalent(ctx, guessed[i], inputs[i]) {
			h.r.Log().Info("a head start was lost", "action", h.p.labelOf(st).ID(), "changed", input.name)
			guess.Drop()
			guess = nil
		}
	}
	if guess != nil {
		h.r.Log().Info("a head start held", "action", h.p.labelOf(st).ID())
		return guess.Confirm()
	}
	return h.runStep(ctx, h.p, st, inputs)
}

// guessedInputs waits for the inputs that are not guessed. It is nil if the step gets no head start.
func (h *headStart) guessedInputs(st *step) (inputs []runner.Input) {
	if !slices.ContainsFunc(st.inputs, func(input stepInput) bool { return h.guesses(st, input) }) || h.earlier() == nil {
		return nil
	}
	for _, input := range st.inputs {
		if h.guesses(st, input) {
			inputs = append(inputs, runner.Input{Name: input.name, File: h.earlier()[handedName(input)]})
		} else if made, err := h.p.await(input); err == nil {
			inputs = append(inputs, made)
		} else {
			return nil
		}
	}
	return inputs
}

// equivalent overlooks a stub's line numbers where they reach no output.
func (h *headStart) equivalent(ctx context.Context, guessed, made runner.Input) bool {
	if guessed.File.Blob == made.File.Blob {
		return true
	}
	if made.Name != stubName || h.p.jobs.hasHostDebugInfo() {
		return false
	}
	code := func(stub runner.Artifact) [][]byte {
		text, _ := h.r.Read(ctx, stub)
		return slices.DeleteFunc(slices.Collect(bytes.Lines(text)), func(line []byte) bool {
			_, isMarker := markerName(line)
			return isMarker
		})
	}
	lines := code(made.File)
	return len(lines) > 0 && slices.EqualFunc(lines, code(guessed.File), bytes.Equal)
}

// remember follows a run in which every step succeeded.
func (h *headStart) remember(ctx context.Context) {
	if h.key() == nil || h.earlier() != nil {
		return
	}
	handed := map[string]runner.Artifact{}
	for _, st := range h.p.jobs.steps {
		for _, input := range st.inputs {
			if h.guesses(st, input) {
				made, _ := h.p.await(input)
				handed[handedName(input)] = made.File
			}
		}
	}
	if start, _ := h.p.precompiled(); start != nil {
		handed[precompiledName] = start.start.Files[precompiledName]
	}
	h.keep(ctx, h.key(), handed)
}
