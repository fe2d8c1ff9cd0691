package nvcc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/hostcc"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/compiler/preamble"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
	"github.com/hipbuild/hipbuild/internal/sys/files"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// The snapshot of GCC's preprocessor is cc1plus on a stand-in for the source, which includes
// the preamble's steps and then the marker. In a fork, the marker holds the rest of the source.

const stepPrefix = snapshot.OwnPrefix + "step-"

// showsDirectives are the flags of cc1plus under which the text, or its words, would tell where a directive stood.
var showsDirectives = lazyregexp.New(`^-(CC?|H|d[A-Z]+|traditional.*|W(error=)?unused-macros|f(debug-cpp|directives-only|input-charset=.*|max-include-depth=.*|pch-preprocess|preprocessed))$`)

// onlyInSources has the directives that mean something else in a file that is included.
var onlyInSources = lazyregexp.New(`\bpragma\b.*\b(once|system_header)\b|_Pragma|include_next`)

// withSnapshot gives a shortcut to the action that preprocesses a source into a file.
func (s *Splitter) withSnapshot(a *runner.Action, source, output string) {
	var driverRead []runner.SetID
	forked, discover := false, a.Discover
	a.Discover = func(work string) (runner.Consulted, error) {
		consulted, err := discover(work)
		if forked { // no fork is observed, but cc1plus reads only headers
			consulted.Complete, consulted.Stored = true, append(consulted.Stored, driverRead...)
		}
		return consulted, err
	}
	a.Shortcut = func(ctx context.Context, a *runner.Action) (runner.Forker, error) {
		command := slices.DeleteFunc(slices.Clone(a.Commands[0]), func(arg string) bool { return arg == source })
		cpp, err := s.host.Preprocessor(ctx, a.Label, withoutOutput(command))
		if cpp == nil || slices.Contains(command, "-P") { // only markers tell whether a fork went right
			return nil, err
		}
		library, err := driver.PauseLibrary(ctx, s.r, vendor, s.r.Expand(command[:1])...)
		if library == nil {
			return nil, err
		}
		if passed, err := s.selfTestGCC(ctx, a, library); !passed {
			return nil, err
		}
		driverRead = cpp.Consulted
		return func(context.Context) (*runner.Forked, error) {
			forked = true
			return forkGCC(cpp, a.Arch, s.r.Expand([]string{source})[0], output, s.preambles, s.r.Abs, library)
		}, nil
	}
}

func withoutOutput(command []string) []string {
	at := slices.Index(command, "-o")
	return slices.Concat(command[:at], command[at+2:])
}

func forkGCC(cpp *hostcc.Preprocessor, arch, source, output string, finder *preamble.Finder, abs func(string) string, library []byte) (*runner.Forked, error) {
	folder := strings.TrimSuffix(source, filepath.Base(source))
	main := snapshot.OwnPrefix + "source" + filepath.Ext(source)
	command := cpp.Command(folder + main)
	start := finder.Choose(source, preamble.SearchOf(cmdline.GCC.Parse(command[1:])))
	if start == nil {
		return nil, errors.New("the source has changed")
	}
	if err := objectionOfGCC(command, start); err != nil {
		return nil, err
	}
	own := map[string][]byte{}
	for i, step := range start.Steps {
		name := stepPrefix + strconv.Itoa(i)
		own[name] = []byte(step.Text)
		// GCC joins a quoted name to the includer's folder, and __FILE__ shows the outcome.
		path, below := strings.CutPrefix(step.Dir+"/"+name, includes.DirOf(source)+"/")
		if !below && !filepath.IsAbs(path) || strings.Contains(path, `"`) {
			return nil, errors.New("the source's folder does not lead to " + step.Dir)
		}
		own[main] = fmt.Appendf(own[main], "#include \"%s\"\n", path)
	}
	own[main] = fmt.Appendf(own[main], "#include \"%s\"\n", snapshot.Marker)
	return &runner.Forked{
		Task: snapshot.Task{
			Recipe: snapshot.Recipe{
				Args: command, Env: cpp.Env, Files: own, Library: library, Forbidden: preamble.PlaceDependent(), KeepsStdout: true,
				Description: start.Describe("the preprocessor", arch),
			},
			Fork: snapshot.Fork{Stdout: output, Marker: start.Continuation(""), Overlays: start.Overlays(abs), Forbidden: start.Guards()},
		},
		Restore: func(work, words string) (string, error) {
			if words != "" {
				return "", errors.New("the preprocessor has something to say")
			}
			return "", errors.Join(restoreDepfile(filepath.Join(work, hostcc.DepfileName), start, abs), restoreText(filepath.Join(work, output), folder+main, start))
		},
	}, nil
}

func objectionOfGCC(command []string, start *preamble.Preamble) error {
	if at := slices.IndexFunc(command, showsDirectives.MatchString); at >= 0 {
		return errors.New("it has " + command[at])
	}
	if text := start.Open[0].Text; onlyInSources.Match(text) || bytes.HasPrefix(text, []byte(includes.ByteOrderMark)) && bytes.Equal(text, start.Open[0].Rest) {
		return errors.New("the source would read differently as a header")
	}
	return start.Objection(command)
}

func restoreDepfile(path string, start *preamble.Preamble, abs func(string) string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	read, err := start.FilesRead(text, abs)
	if err != nil {
		return err
	}
	// The list is in the order of reading, and the snapshot has looked at its own part.
	all, _ := includes.ParseDepfile(text)
	late := all[slices.IndexFunc(all, func(name string) bool { return filepath.Base(name) == snapshot.Marker })+1:]
	for _, name := range append(late, read[0]) {
		content, err := os.ReadFile(abs(name))
		if err != nil {
			return err
		}
		if slices.ContainsFunc(preamble.PlaceDependent(), func(macro string) bool { return snapshot.Mentions(content, macro) }) {
			return errors.New(name + " may ask how it was reached")
		}
	}
	for _, header := range start.Open[1:] {
		// For #pragma once GCC takes a copy for the file itself, and would not know it from the overlay.
		if header.Guard == "" && slices.ContainsFunc(read, func(name string) bool { return isCopy(abs(name), abs(header.Path), header.Text) }) {
			return errors.New(header.Path + " has a copy that is included too")
		}
	}
	return files.WriteAtomic(path, includes.FormatDepfile("out", read, false), 0o666)
}

func isCopy(path, original string, text []byte) bool {
	if info, err := os.Stat(path); err != nil || info.Size() != int64(len(text)) || filepath.Clean(path) == filepath.Clean(original) {
		return false
	}
	content, _ := os.ReadFile(path)
	return bytes.Equal(content, text)
}

// restoreText puts the source's name in the markers of its stand-in.
func restoreText(path, standIn string, start *preamble.Preamble) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	source := start.Open[0].Path
	for _, header := range start.Open[1:] {
		name := header.Path
		if !strings.Contains(source, "/") {
			name = strings.TrimPrefix(name, "./")
		}
		// What its steps included is named after its folder, and is a system header if it is one.
		if bytes.HasPrefix(text, []byte("# ")) && !bytes.Contains(text, []byte("\n# 1 \""+preamble.Quote(name)+"\" 1\n")) {
			return errors.New("the compiler reached " + name + " in another way")
		}
	}
	return files.WriteAtomic(path, bytes.ReplaceAll(text, []byte(`"`+preamble.Quote(standIn)+`"`), []byte(`"`+preamble.Quote(source)+`"`)), 0o666)
}

// gccTestFiles have the preprocessor's state on both sides of the pause, which is inside own.h.
var gccTestFiles = [][2]string{
	{"src/one.cu", "#include \"own.h\"\n#include \"shared.h\"\n#pragma pop_macro(\"A\")\nsource A __COUNTER__ __FILE__ __LINE__\n"},
	{"src/other.cu", "#include \"shared.h\"\n"},
	{"src/own.h", "#ifndef OWN_H\n#define OWN_H\n#include \"shared.h\"\nown A __FILE__ __LINE__\n#endif\n"},
	{"src/shared.h", "#pragma once\n#if __has_include(<" + runner.Appears + ">)\n#endif\n#include <stddef.h>\n" +
		"#define A 1\n#pragma push_macro(\"A\")\n#undef A\nshared __COUNTER__ __FILE__\n"},
}

func (s *Splitter) selfTestGCC(ctx context.Context, like *runner.Action, library []byte) (bool, error) {
	const output = "text"
	label := runner.Label{Vendor: vendor, Subject: "preprocessor", Step: like.Commands[0][0]}
	command := []string{like.Commands[0][0], "-E", "-P", "-x", "c++", "-I.", "-MD", "-MF", runner.Work + "/" + hostcc.DepfileName}
	cpp, err := s.host.Preprocessor(ctx, label, command)
	if cpp == nil {
		return false, err
	}
	source := gccTestFiles[0][0]
	a := runner.Action{Label: label, Commands: [][]string{append(command, source, "-o", output)}, Outputs: []string{output}, Tools: like.Tools}
	for _, file := range gccTestFiles {
		a.Inputs = append(a.Inputs, runner.Input{Name: file[0], File: s.r.Bytes([]byte(file[1]))})
	}
	return s.r.SelfTest(ctx, a, func(dir string) (*runner.Forked, error) {
		abs := func(path string) string {
			if filepath.IsAbs(path) {
				return path
			}
			return filepath.Join(dir, path)
		}
		return forkGCC(cpp, "", source, output, preamble.NewFinder(files.Open(""), abs), abs, library)
	})
}
