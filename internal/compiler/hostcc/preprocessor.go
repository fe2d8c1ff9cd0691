package hostcc

import (
	"context"
	"os"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/cache"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
	"github.com/hipbuild/hipbuild/internal/sys/process"
)

// Preprocessor is the job that GCC's driver starts for -E. Its private folder is snapshot.Folder.
type Preprocessor struct {
	Env []string
	// Consulted is what the driver read to make the job.
	Consulted []runner.SetID

	before, after []string // the source
}

// Command writes a source's text to the standard output.
func (p *Preprocessor) Command(source string) []string {
	return slices.Concat(p.before, []string{source}, p.after)
}

// Preprocessor asks for the job of a command that lacks only its source. It is nil
// unless the compiler is a plain GCC and no flag may have the job read more than headers.
func (h *Host) Preprocessor(ctx context.Context, label runner.Label, command []string) (*Preprocessor, error) {
	c, err := h.Describe(ctx, command)
	if err != nil || !c.IsPlainGCC || slices.ContainsFunc(command[1:], mayHideASearch) {
		return nil, err
	}
	// A GCC that was moved after it was built tells cc1plus its place by this variable, which -### leaves out.
	const answer, place = "job", "GCC_EXEC_PREFIX"
	question := append(slices.Clone(command), os.DevNull, "-wrapper", `/bin/sh,-c,printf '%s\0' "$`+place+`" "$@",sh`)
	for i, arg := range question {
		question[i] = strings.ReplaceAll(arg, runner.Work, strings.TrimSuffix(snapshot.Folder, "/"))
	}
	result, err := h.r.Run(ctx, &runner.Action{
		Label:    runner.Label{Kind: runner.Query, Vendor: label.Vendor, Subject: "preprocessor", Step: cache.Sum([]byte(strings.Join(question, "\x00"))).String()[:12]},
		Commands: [][]string{question}, Tools: c.CompileTools, Salt: []string{c.Identity}, InProject: true, Observe: process.WithoutLinks,
		Stdout: answer, Outputs: []string{answer}, Local: true, Optional: true, Weight: runner.Urgent,
	})
	if _, answered := result.Files[answer]; !answered || result.Sets == nil {
		return nil, err
	}
	text, err := h.r.Read(ctx, result.Files[answer])
	words := strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00")
	source := slices.Index(words, os.DevNull)
	if err != nil || source < 2 {
		return nil, err
	}
	p := &Preprocessor{Consulted: result.Sets, before: words[1:source], after: words[source+1:]}
	if words[0] != "" {
		p.Env = []string{place + "=" + words[0]}
	}
	return p, nil
}
