package nvcc

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/compiler/pch"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// NVIDIA's own tools have no precompiled headers, but GCC has, and what cudafe++
// writes for it starts with the same 60,000 lines for most sources. That start is
// precompiled under a key of its text, so sources share it only if it is equal.

const (
	startName       = "start.h"
	startText       = "start.txt" // not the header's name, so that GCC cannot fall back to it unseen
	precompiledName = startName + ".gch"
)

// precompiled is cudafe++'s output in two parts.
type precompiled struct {
	start runner.Result
	rest  runner.Input
}

func (inv *invocation) asSource() pch.Source {
	return pch.Source{Args: inv.flags.Words(), Path: inv.source}
}

// AnnounceLines tells of command lines that may share precompiled host code. The
// list is asked for only on a miss. A source that is in no list is compiled whole.
func (s *Splitter) AnnounceLines(list func() []cmdline.Line) {
	sources := sync.OnceValue(func() (peers []pch.Source) {
		for _, line := range list() {
			if inv, err := s.newInvocation("", line); err == nil && inv.source != "" {
				peers = append(peers, inv.asSource())
			}
		}
		return peers
	})
	s.prefix.Announce(sources)
	s.preambles.Announce(sources)
}

// precompile returns nil where that would not pay, or would not give the same object.
func (s *Splitter) precompile(ctx context.Context, p *pipeline) (*precompiled, error) {
	host, generated, found := p.jobs.hostCode()
	if !found || s.r.DryRun() || !p.jobs.mayPrecompile(host) {
		return nil, nil
	}
	prefix, pays := s.prefix.Choose(p.inv.asSource(), true, nil)
	if !pays {
		return nil, nil
	}
	compiler, err := s.host.Describe(ctx, host.args)
	if err != nil || compiler.IsClang {
		return nil, err
	}
	if file, likely := p.earlier()[precompiledName]; likely {
		_, _ = s.r.Path(ctx, file) // fetched and checked while cudafe++ runs
	}
	var texts [2][]byte
	for i, input := range []stepInput{p.jobs.steps[generated.from].inputs[0], generated} {
		file, err := p.await(input)
		if err != nil {
			return nil, err
		}
		if texts[i], err = s.r.Read(ctx, file.File); err != nil {
			return nil, err
		}
	}
	command, left := s.precompileCommand(host.args)
	searched := slices.Concat(includes.SearchDirs(command), compiler.SearchDirs)
	start, rest := cutAfter(texts[1], filesUnder(texts[0], searched, append([]string{"stdc-predef.h", cudaRuntime}, prefix.Headers...)))
	if start == nil || includesBinary(start) {
		return nil, nil
	}
	label := runner.Label{Kind: runner.Precompile, Vendor: vendor, Subject: cudaRuntime}
	if n := len(prefix.Headers); n > 0 {
		label.Subject = prefix.Headers[n-1]
	}
	text := s.r.Bytes(start)
	label.Step = seedOf(text.Digest.String() + strings.Join(command, "\x00"))
	a, err := s.host.Compile(ctx, label, command)
	if err != nil {
		return nil, err
	}
	a.Inputs, a.Outputs = []runner.Input{{Name: startText, File: text}}, []string{precompiledName}
	a.Optional, a.Weight = true, 3*time.Second
	result, err := s.r.Run(ctx, a)
	if errors.Is(err, runner.ErrSkipped) {
		return nil, nil
	}
	if len(result.Files) == 0 || result.Output != "" {
		return nil, err
	}
	if objection := s.prefix.Objection(ctx, result, pch.Prefix{}, searched, left); objection != "" {
		s.r.Log().Info("no precompiled header", "source", p.inv.source, "reason", objection)
		return nil, nil
	}
	return &precompiled{result, runner.Input{Name: generated.name, File: s.r.Bytes(rest)}}, nil
}

// hostCode finds the step that compiles what cudafe++ wrote, and that input.
func (jobs *jobList) hostCode() (*step, stepInput, bool) {
	for _, st := range jobs.steps {
		for _, input := range st.inputs {
			if from := jobs.steps[input.from]; st.tool == hostCompile && from.tool == cudafe && len(from.inputs) == 1 {
				return st, input, true
			}
		}
	}
	return nil, stepInput{}, false
}

// mayPrecompile rules out flags with which the object would tell, and extended
// lambdas, whose helpers make each source's start its own.
func (jobs *jobList) mayPrecompile(host *step) bool {
	return !cmdline.GCC.Parse(host.args).DebugInfo() && !slices.ContainsFunc(jobs.steps, func(st *step) bool {
		return slices.ContainsFunc(st.args, func(arg string) bool {
			if st == host {
				return slices.ContainsFunc([]string{"-flto", "-fsanitize", "-frecord-", "-include", "-imacros", "-fplugin"},
					func(flag string) bool { return strings.HasPrefix(arg, flag) })
			}
			return st.tool == cudafe && strings.HasSuffix(arg, "extended-lambda")
		})
	})
}

// precompileCommand is the host compile without all that belongs to one source, and
// without the project's include folders, which it also returns: so targets share the result.
func (s *Splitter) precompileCommand(args []string) (command, left []string) {
	for i := 0; i < len(args); i++ {
		dir, used := includes.SearchDir(args[i:])
		switch {
		case used > 0 && !s.isToolchainDir(dir):
			left, i = append(left, dir), i+used-1
		case args[i] == "-o" || args[i] == "-x":
			i++
		case !strings.HasPrefix(args[i], runner.Work) && !strings.HasPrefix(args[i], "-frandom-seed="):
			command = append(command, args[i])
		}
	}
	return append(command, "-x", "c++-header", runner.Work+"/"+startText, "-o", runner.Work+"/"+precompiledName), left
}

// shortcut is the host compile of the rest alone. It fails at any warning, and
// so leaves those to the whole text: GCC forgets the start's pragmas about them.
func (c *precompiled) shortcut(whole *runner.Action) *runner.Action {
	if c == nil {
		return nil
	}
	inputs := slices.DeleteFunc(slices.Clone(whole.Inputs), func(input runner.Input) bool { return input.Name == c.rest.Name })
	return &runner.Action{
		Commands: [][]string{slices.Concat(whole.Commands[0], []string{"-include", runner.Work + "/" + startName, "-Werror"})},
		Inputs:   append(inputs, c.rest, runner.Input{Name: precompiledName, File: c.start.Files[precompiledName], InPlace: true}),
		Discover: func(work string) (runner.Consulted, error) {
			consulted, err := whole.Discover(work)
			consulted.Stored = append(consulted.Stored, c.start.Sets...)
			return consulted, err
		},
	}
}

// markedFile returns the file that a line marker names, still quoted, and the flags after it.
func markedFile(line []byte) (file, flags []byte, ok bool) {
	name, _ := markerName(line)
	if name == 0 {
		return nil, nil, false
	}
	end := max(bytes.LastIndexByte(line, '"'), name)
	return line[name:end], line[min(end+1, len(line)):], true
}

// filesUnder lists the files that preprocessed text entered by way of these headers of the toolchain's
// folders, up to its first other code. It is empty if they reach a file elsewhere, whose pragmas GCC would forget.
func filesUnder(text []byte, folders, headers []string) map[string]bool {
	var prefixes []string
	for _, folder := range folders {
		prefixes = append(prefixes, quoteInMarker(filepath.Clean(folder))+"/")
		if resolved, err := filepath.EvalSymlinks(folder); err == nil { // GCC spells a system header the shorter way
			prefixes = append(prefixes, quoteInMarker(resolved)+"/")
		}
	}
	files, depth := map[string]bool{}, 0
	for line := range bytes.Lines(text) {
		file, flags, ok := markedFile(line)
		switch {
		case !ok:
			if depth == 0 && line[0] != '#' && len(bytes.TrimSpace(line)) > 0 {
				return files
			}
		case bytes.HasPrefix(flags, []byte(" 1")):
			path := filepath.Clean(string(file))
			if !slices.ContainsFunc(prefixes, func(prefix string) bool {
				name, inside := strings.CutPrefix(path, prefix)
				return inside && (depth > 0 || slices.Contains(headers, name))
			}) {
				if depth > 0 {
					return nil
				}
				return files
			}
			files[string(file)] = true
			depth++
		case bytes.HasPrefix(flags, []byte(" 2")):
			depth = max(depth-1, 0)
		}
	}
	return files
}

// cutAfter splits cudafe++'s output where it first leaves these files. The start
// loses its first line, which names the source; the rest gets its pragmas about warnings.
func cutAfter(text []byte, files map[string]bool) (start, rest []byte) {
	first, text, _ := bytes.Cut(text, []byte("\n"))
	if _, _, ok := markedFile(first); !ok || len(files) == 0 {
		return nil, nil
	}
	at := 0
	for line := range bytes.Lines(text) {
		if file, _, ok := markedFile(line); ok && !files[string(file)] {
			blanks := at - len(bytes.TrimRight(text[:at], "\n")) // they vary with what follows
			return text[:at-max(blanks-1, 0)], append(rest, text[at:]...)
		}
		if at += len(line); bytes.HasPrefix(line, []byte("#pragma GCC diagnostic ")) {
			rest = append(rest, line...)
		}
	}
	return nil, nil
}
