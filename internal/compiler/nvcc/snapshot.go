package nvcc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/driver"
	"github.com/hipbuild/hipbuild/internal/compiler/preamble"
	"github.com/hipbuild/hipbuild/internal/engine/runner"
	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
	"github.com/hipbuild/hipbuild/internal/sys/files"
)

// cudafe++ and cicc read a preprocessed text from front to back, and open their other files
// afterwards. So a snapshot is one of them paused in the middle of that text.

// ownFlags have a value of the source's own, which the tools only keep until they have read the text.
var ownFlags = []string{"--orig_src_file_name", "--orig_src_path_name", "--frandom-seed"}

// slotSize is the longest such value.
const slotSize = 960

// fromSnapshot returns the action of cudafe++ or cicc as a fork, or nil.
func (s *Splitter) fromSnapshot(ctx context.Context, p *pipeline, st *step, a *runner.Action) (runner.Forker, error) {
	input := slices.IndexFunc(a.Inputs, func(input runner.Input) bool { return filepath.Ext(input.Name) == ".ii" })
	listed, hasList := p.preprocessed(st).Files[boundariesName]
	if input < 0 || !hasList {
		return nil, nil
	}
	name, hostPass := a.Inputs[input].Name, s.r.Expand(p.jobs.steps[0].args)
	library, err := driver.PauseLibrary(ctx, s.r, vendor, hostPass[0])
	if library == nil {
		return nil, err
	}
	if passed, err := s.selfTest(ctx, st, a, name, library); !passed {
		return nil, err
	}
	return func(ctx context.Context) (*runner.Forked, error) {
		boundaries, listErr := s.r.Read(ctx, listed)
		text, err := s.r.Read(ctx, a.Inputs[input].File)
		if err := errors.Join(listErr, err); err != nil {
			return nil, err
		}
		start := s.preambles.Choose(s.r.Expand([]string{p.inv.source})[0], preamble.SearchOf(cmdline.GCC.Parse(hostPass[1:])))
		forked := fork(s.r.Expand(a.Commands[0]), name, text[:sharedLength(boundaries, start)], a.Outputs, library)
		if forked == nil {
			return nil, errors.New("its start or its name does not fit a snapshot")
		}
		forked.Recipe.Description = start.Describe(string(st.tool), a.Arch)
		return forked, nil
	}, nil
}

// startDeviceSnapshots is for a compile that waits for the snapshot of cudafe++, behind which cicc's would else come.
func (s *Splitter) startDeviceSnapshots(ctx context.Context, p *pipeline) {
	if _, begun := s.anticipated.LoadOrStore(p.jobs, true); begun {
		return
	}
	steps := p.jobs.stepsOf(cicc)
	_ = s.r.Parallel(ctx, len(steps), func(ctx context.Context, i int) (err error) {
		inputs := make([]runner.Input, len(steps[i].inputs))
		for at, input := range steps[i].inputs {
			if inputs[at].Name = input.name; p.jobs.steps[input.from].tool != preprocess {
				continue
			} else if inputs[at], err = p.await(input); err != nil {
				return nil //nolint:nilerr // its own step reports that
			}
		}
		if a, err := s.deviceAction(ctx, p, steps[i], inputs); err == nil {
			s.r.StartSnapshot(ctx, a)
		}
		return nil
	})
}

// fork is a command paused after the start of its text, which is the file name in its private folder.
func fork(command []string, name string, start []byte, outputs []string, library []byte) *runner.Forked {
	first, rest, _ := bytes.Cut(start, []byte("\n"))
	source, _, _ := parseMarker(first)
	if len(first) != firstLineWidth || source == nil || bytes.ContainsRune(source, '\\') {
		return nil
	}
	f := &runner.Forked{}
	f.Fork.Slots = []string{string(source)}
	first = bytes.Replace(first, []byte(`"`+string(source)+`"`), []byte(`"`+snapshot.Slot(0, slotSize)+`"`), 1)[:firstLineWidth]
	f.Recipe = snapshot.Recipe{Files: map[string][]byte{name: slices.Concat(first, []byte("\n"), rest)}, Library: library, SlotSize: slotSize}
	for i, arg := range command {
		if arg = strings.ReplaceAll(arg, runner.Work+"/", snapshot.Folder); filepath.Base(arg) == name {
			f.Recipe.Stream = arg
		} else if i > 0 && slices.Contains(ownFlags, command[i-1]) && len(f.Fork.Slots) < snapshot.Slots {
			f.Fork.Slots, arg = append(f.Fork.Slots, arg), snapshot.Slot(len(f.Fork.Slots), slotSize)
		}
		f.Recipe.Args = append(f.Recipe.Args, arg)
	}
	f.Restore = func(work, output string) (string, error) {
		if strings.Contains(output, snapshot.SlotMark) {
			return "", errors.New("a message names the source before the pause")
		}
		for _, name := range outputs {
			text, _ := os.ReadFile(filepath.Join(work, name))
			if bytes.Contains(text, []byte(snapshot.SlotMark)) {
				return "", errors.New("the shared headers made use of the source's name")
			}
			if name == stubName {
				text = bytes.ReplaceAll(text, []byte(snapshot.Folder), []byte(work+"/"))
				if err := files.WriteAtomic(filepath.Join(work, name), text, 0o666); err != nil {
					return "", err
				}
			}
		}
		return strings.ReplaceAll(output, snapshot.Folder, work+"/"), nil
	}
	return f
}

// The self-test's text has, on both sides of the pause, what is named after the source.
const (
	selfTestSource = "tests/self.cu"
	selfTestHeader = `# 1 "tests/shared.h"
namespace { __attribute__((device)) int hidden; }
static __attribute__((device)) int shared() { int unused; return hidden; }
`
	selfTestRest = `# 2 "` + selfTestSource + `"
static __attribute__((device)) int own;
__attribute__((device)) int sum() { int unused; return own + shared(); }
int host() { return 1; }
`
)

// selfTest runs a step's own command on a small text, plainly and as a fork, and compares all that they make.
func (s *Splitter) selfTest(ctx context.Context, st *step, like *runner.Action, name string, library []byte) (bool, error) {
	command := slices.Clone(like.Commands[0])
	for i := 1; i < len(command); i++ {
		if slices.Contains(ownFlags, command[i-1]) {
			command[i] = selfTestSource
		}
	}
	start := fmt.Sprintf("%-*s\n%s", firstLineWidth, `# 0 "`+selfTestSource+`"`, selfTestHeader)
	a := runner.Action{
		Label:    runner.Label{Vendor: vendor, Subject: string(st.tool), Arch: like.Arch, Step: seedOf(strings.Join(command, " "))},
		Commands: [][]string{command}, Dir: like.Dir, Env: like.Env, Reads: like.Reads,
	}
	for _, input := range like.Inputs {
		text := map[bool]string{true: start + selfTestRest, false: "_0123abcd_7_self_cu_4567cdef"}[input.Name == name] // or the module's ID
		a.Inputs = append(a.Inputs, runner.Input{Name: input.Name, File: s.r.Bytes([]byte(text))})
	}
	a.Outputs = slices.DeleteFunc(slices.Clone(st.outputs), func(name string) bool { return !slices.Contains(like.Outputs, name) })
	return s.r.SelfTest(ctx, a, func(string) (*runner.Forked, error) {
		return fork(s.r.Expand(command), name, []byte(start), a.Outputs, library), nil
	})
}
