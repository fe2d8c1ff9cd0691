package nvcc

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hipbuild/hipbuild/internal/compiler/hostcc"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/compiler/pch"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
)

// Preprocessing a small source is nearly all the toolchain's leading headers. They
// are preprocessed once for each pass, into their text and a header that defines
// their macros. A source is then preprocessed after that header, and gets the text
// in its place. The tokens, and the files and lines that they come from, stay the same.

const (
	cudaRuntime = "cuda_runtime.h"

	preambleSource = "preamble.cpp"
	preambleDump   = "preamble.dump"
	preambleText   = "preamble.ii"
	preambleMacros = "hipbuild-preamble.h" // empty if the headers leave more behind than macros
)

// preambleCosts has two runs of the preprocessor for one preamble.
var preambleCosts = pch.Costs{Load: 8, BuildPercent: 230}

// afterPreamble returns the preprocessing action whole with the leading headers done, or nil.
func (s *Splitter) afterPreamble(ctx context.Context, p *pipeline, st *step, whole *runner.Action, args []string) (*runner.Action, error) {
	forced := slices.Index(args, cudaRuntime)
	if forced < 1 || args[forced-1] != "-include" || slices.ContainsFunc(args, changesPreprocessedText) || whole.Uncached ||
		!slices.Equal(includes.Forced(args), append([]string{cudaRuntime}, includes.Forced(p.inv.flags.Words())...)) {
		return nil, nil
	}
	compiler, err := s.host.Describe(ctx, args)
	if err != nil || compiler.IsClang {
		return nil, err
	}
	prefix, pays := s.preambles.Choose(p.inv.asSource(), true, includes.SearchDirs(args))
	if !pays || s.anyIsSystemHeader(prefix.Entered, args, compiler) {
		return nil, nil
	}
	p.begun[st].open() // so that the passes' preambles are made side by side
	command, left := s.preambleCommand(args, p.inv.source)
	made, err := s.makePreamble(ctx, whole.Arch, command, prefix.Headers)
	if err != nil || made.Files[preambleMacros].Size <= 0 || made.Output != "" {
		return nil, err
	}
	searched := slices.Concat(includes.SearchDirs(command), compiler.SearchDirs)
	if objection := s.preambles.Objection(ctx, made, prefix, searched, left); objection != "" {
		s.r.Log().Info("no preprocessed headers", "source", p.inv.source, "reason", objection)
		return nil, nil
	}
	sets, err := s.r.Sets(ctx, made)
	if err != nil {
		return nil, err
	}
	command = slices.Clone(whole.Commands[0])
	command[forced] = runner.Work + "/" + preambleMacros
	return &runner.Action{
		// A warning is left to the whole text, which knows who included a macro's header.
		Commands: [][]string{append(command, "-Werror")},
		Inputs: append(slices.Clone(whole.Inputs),
			runner.Input{Name: preambleMacros, File: made.Files[preambleMacros]}, runner.Input{Name: preambleText, File: made.Files[preambleText]}),
		Func: func(_ context.Context, work string) error { return insertPreamble(work, st.outputs[0]) },
		Discover: func(work string) (runner.Consulted, error) {
			var read []string
			for _, set := range sets {
				read = append(read, s.r.Expand(set.Read)...)
			}
			if err := hostcc.AddToDepfile(work, read); err != nil {
				return runner.Consulted{}, err
			}
			return whole.Discover(work)
		},
	}, nil
}

// anyIsSystemHeader tells files that make a system header of all that they include, which the preamble's source does not.
func (s *Splitter) anyIsSystemHeader(paths, args []string, compiler *hostcc.Compiler) bool {
	dirs := slices.Clone(compiler.SearchDirs)
	for i, flag := range args {
		if dir, used := includes.SearchDir(args[i:]); used > 0 && !strings.HasPrefix(flag, "-I") && !strings.HasPrefix(flag, "-iquote") {
			dirs = append(dirs, dir)
		}
	}
	return slices.ContainsFunc(paths, func(path string) bool {
		return slices.ContainsFunc(dirs, func(dir string) bool {
			return strings.HasPrefix(filepath.Clean(s.r.Abs(path)), filepath.Clean(s.r.Abs(dir))+"/")
		})
	})
}

// changesPreprocessedText tells flags that add to the text or take from it, that may
// hide such a flag or a folder, or that object to the markers in the header of macros.
func changesPreprocessedText(arg string) bool {
	return slices.Contains([]string{"-C", "-CC", "-P", "-H", "-I-", "-g3", "-ggdb3"}, arg) || strings.Contains(arg, "pedantic") ||
		slices.ContainsFunc([]string{"-d", "-Wp,", "-Xpreprocessor", "-imacros", "-traditional", "-fdirectives-only", "-fpch-", "-fdebug-cpp"},
			func(flag string) bool { return strings.HasPrefix(arg, flag) })
}

// preambleCommand is a pass without all that belongs to one source, and without
// the project's include folders, which it also returns: so targets share the result.
func (s *Splitter) preambleCommand(args []string, source string) (command, left []string) {
	for i := 0; i < len(args); i++ {
		dir, used := includes.SearchDir(args[i:])
		switch {
		case used > 0 && s.isToolchainDir(dir):
			command, i = append(command, args[i:i+used]...), i+used-1
		case used > 0:
			left, i = append(left, dir), i+used-1
		case args[i] == "-o" || args[i] == "-include":
			i++
		case args[i] != source && !strings.HasPrefix(args[i], "-frandom-seed="):
			command = append(command, args[i])
		}
	}
	return append(command, "-include", cudaRuntime, runner.Work+"/"+preambleSource), left
}

// isToolchainDir tells the folders of CUDA's headers, of its C++ library beneath that, and of HIP's.
func (s *Splitter) isToolchainDir(dir string) bool {
	return filepath.IsAbs(dir) && slices.ContainsFunc([]string{"crt/host_runtime.h", "../crt/host_runtime.h", "hip/hip_runtime.h"}, func(name string) bool {
		return s.r.Files().Exists(s.r.Abs(includes.Join(dir, name)))
	})
}

func (s *Splitter) makePreamble(ctx context.Context, arch string, command, headers []string) (runner.Result, error) {
	label := runner.Label{Kind: runner.Precompile, Vendor: vendor, Arch: arch, Subject: cudaRuntime}
	source := ""
	for _, name := range headers {
		source, label.Subject = source+"#include <"+name+">\n", name
	}
	label.Step = "preamble " + seedOf(source+strings.Join(command, "\x00"))
	a, err := s.host.Compile(ctx, label, append(slices.Clone(command), "-o", runner.Work+"/"+preambleText))
	if err != nil {
		return runner.Result{}, err
	}
	// Without tracking, a line marker's flags are those of its file, and not of a macro just expanded there.
	a.Commands = append(a.Commands, append(slices.Clone(command), "-dD", "-ftrack-macro-expansion=0", "-o", runner.Work+"/"+preambleDump))
	a.Inputs, a.Outputs = []runner.Input{{Name: preambleSource, File: s.r.Bytes([]byte(source))}}, []string{preambleText, preambleMacros}
	a.Optional, a.Weight, a.Salt = true, 3*time.Second, append(a.Salt, "preamble")
	a.Func = func(_ context.Context, work string) error { return s.finishPreamble(work, s.prefixMaps(command)) }
	return s.r.Run(ctx, a)
}

// finishPreamble turns what the preprocessor wrote into the action's outputs.
func (s *Splitter) finishPreamble(work string, maps [][2]string) error {
	read, err := hostcc.ReadDepfile(work)
	if err != nil {
		return err
	}
	usable := !slices.ContainsFunc(read, func(path string) bool {
		header, err := os.ReadFile(s.r.Abs(path))
		return err != nil || leavesMoreThanMacros(header)
	})
	for _, part := range []struct {
		from, to string
		extract  func([]byte) []byte
	}{{preambleText, preambleText, forcedText}, {preambleDump, preambleMacros, macroReplay}} {
		text, err := os.ReadFile(filepath.Join(work, part.from))
		if err != nil {
			return err
		}
		if mapped := mapLineMarkers(text, maps); mapped != nil {
			text = mapped
		}
		if text = part.extract(text); !usable {
			text = nil
		}
		if err := os.WriteFile(filepath.Join(work, part.to), text, 0o666); err != nil {
			return err
		}
	}
	return nil
}

func insertPreamble(work, output string) error {
	preamble, err := os.ReadFile(filepath.Join(work, preambleText))
	if err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(work, output))
	if err == nil {
		text, err = replaceMacroHeader(text, preamble)
	}
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(work, output), text, 0o666)
}
