package nvcc

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// Most sources say the same to every arch: only CUDA's own headers differ. After
// an edit to host functions, one arch's cicc is then enough. It reports the errors
// that only a device pass finds, and shows whether the edit instantiated anything.
// If its lowered code is as before, the other archs' earlier code holds too.

// witness is the position of that cicc step, or -1. It is the last, whose stub the host compile needs anyway.
func (jobs *jobList) witness() int {
	for i, st := range slices.Backward(jobs.steps) {
		if st.tool == cicc {
			return i
		}
	}
	return -1
}

// testimony is the witness's result.
type testimony struct {
	files map[string]runner.Artifact
	// foreign holds the names in host functions that CUDA's headers have for the witness's arch only.
	// An edit that brings a new one may be an error for this arch.
	foreign []string
}

// testimony waits for the witness. It is nil if that says nothing of this pass.
func (d *devicePass) testimony(ctx context.Context) *testimony {
	at := d.p.jobs.witness()
	witness := d.p.jobs.steps[at]
	if witness == d.step {
		return nil
	}
	seen, err := d.readOutline(ctx, d.p.preprocessed(witness).Files[outlineName])
	if err != nil || seen.Own != d.outline.Own {
		return nil
	}
	result, _ := d.p.results[at]()
	if _, lowered := result.Files[loweredName]; !lowered {
		return nil
	}
	return &testimony{result.Files, slices.DeleteFunc(seen.Borrowed, func(name string) bool {
		_, known := slices.BinarySearch(d.outline.Borrowed, name)
		return known
	})}
}

func (d *devicePass) witnessKey(args []string, t *testimony) []string {
	return d.key(args, "witnessed", d.outline.Declarations, t.files[loweredName].Digest.String(), strings.Join(t.foreign, " "))
}

// codeByWitness returns this pass's outputs without running it, or nil.
func (d *devicePass) codeByWitness(ctx context.Context) map[string]runner.Artifact {
	testimony := d.testimony(ctx)
	if testimony == nil {
		return nil
	}
	code := maps.Clone(d.recall(ctx, d.witnessKey(d.whole.Commands[0], testimony)))
	if stub, made := testimony.files[stubName]; code != nil && made {
		code[stubName] = stub
	}
	return code
}

// rememberWitnessed follows a run in which every step succeeded.
func (p *pipeline) rememberWitnessed(ctx context.Context) {
	for i, st := range p.jobs.steps {
		pass, ran := p.passes.Load(st)
		if !ran {
			continue
		}
		d := pass.(*devicePass)
		result, _ := p.results[i]()
		testimony := d.testimony(ctx)
		code, _ := d.codeOf(result)
		if testimony == nil || result.Output != "" || d.showsPositions(ctx, code) {
			continue
		}
		code[loweredName] = result.Files[loweredName]
		for _, form := range d.forms() {
			d.keep(ctx, d.witnessKey(form, testimony), code)
		}
	}
}
