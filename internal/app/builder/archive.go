package builder

import (
	"context"
	"encoding/json"
	"path"
	"slices"

	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/planner"
)

// archive makes a static library that is not sealed. An unchanged one is skipped as a whole.
func (e *execution) archive(ctx context.Context, p *product) error {
	build := func(ctx context.Context) (err error) {
		if p.library.Members, err = e.compile(ctx, p); err == nil {
			p.library.File, err = e.drivers[p.Vendor].Archive(ctx, p.Name, p.Link.Name, p.library.Members)
		}
		return err
	}
	key, err := e.archiveKey(ctx, p)
	if err != nil {
		return err
	}
	if slices.Contains(key, "") {
		return build(ctx)
	}
	made, err := e.r.SkipUnchanged(ctx, p.Output, key, func(ctx context.Context) (runner.Part, error) {
		if err := build(ctx); err != nil {
			return runner.Part{}, err
		}
		whole := driver.DeviceCode{Final: true}
		for _, member := range p.library.Members {
			if !member.Final && member.Parts != nil { // a link takes its relocatable code from there
				runner.DoNotSkip(ctx)
				return runner.Part{File: p.library.File}, nil
			}
			whole.Final, whole.Bytes = whole.Final && member.Final, whole.Bytes+member.Bytes
		}
		note, err := json.Marshal(whole)
		return runner.Part{File: p.library.File, Note: string(note)}, err
	})
	if err != nil || made.Note == "" {
		return err
	}
	// Skipped or not, a link is told the same.
	p.library.File, p.library.Members = made.File, make([]driver.Object, 1)
	return json.Unmarshal([]byte(made.Note), &p.library.Members[0].DeviceCode)
}

// archiveKey holds the target's plan, and how each sort of source in it is compiled.
func (e *execution) archiveKey(ctx context.Context, p *product) ([]string, error) {
	samples := oneOfEachSort(p.compiles)
	fingerprints := make([]string, len(samples))
	err := e.r.Parallel(ctx, len(samples), func(ctx context.Context, i int) error {
		fingerprints[i] = e.drivers[p.Vendor].Fingerprint(ctx, samples[i])
		return nil
	})
	if err != nil {
		return nil, err
	}
	signature, err := e.signature(&planner.Plan{Targets: []*planner.Target{p.Target}})
	return append(signature, fingerprints...), err
}

// oneOfEachSort picks a compile for each pair of settings and file ending.
func oneOfEachSort(compiles []planner.Compile) (samples []planner.Compile) {
	for _, c := range compiles {
		if !slices.ContainsFunc(samples, func(s planner.Compile) bool {
			return s.Settings == c.Settings && path.Ext(s.Source) == path.Ext(c.Source)
		}) {
			samples = append(samples, c)
		}
	}
	return samples
}
