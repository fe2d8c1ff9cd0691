package clang

import (
	"bytes"
	"crypto/md5"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/hipbuild/hipbuild/internal/compiler/cmdline"
	"github.com/hipbuild/hipbuild/internal/compiler/includes"
	"github.com/hipbuild/hipbuild/internal/compiler/preamble"
	"github.com/hipbuild/hipbuild/internal/engine/snapshot"
	"github.com/hipbuild/hipbuild/internal/sys/lazyregexp"
)

// A front end's snapshot is its own job on a blank main file in the source's folder. The preamble's steps are
// forced headers, and the marker comes last. A fork gets the source, less the steps, as the main file's text.
// So the IR that it writes names stand-ins, and restore puts the source's own names in their place.
// A job that writes machine code cannot be mended, and gets the unit's ID through a slot.

const (
	stepPrefix    = snapshot.OwnPrefix + "step-"
	unitIDStandIn = "hipbuild-unit"
	// smallestMain holds nearly every source, so that they share one snapshot.
	smallestMain = 256 << 10
)

// forked is a front end that runs from a snapshot.
type forked struct {
	*preamble.Preamble
	source  string
	standIn string // for the source
	unitID  string
	output  string
	abs     func(string) string
	task    snapshot.Task
}

// fork turns a front end's command, whose private folder is snapshot.Folder, into a task.
func fork(command []string, p *preamble.Preamble, abs func(string) string, varying []string) (*forked, error) {
	command, defines := withoutMacros(command, varying)
	source := command[len(command)-1]
	main := snapshot.MainPrefix + filepath.Ext(source)
	f := &forked{Preamble: p, source: source, standIn: strings.TrimSuffix(source, filepath.Base(source)) + main, unitID: joinedValue(command, "-cuid="), abs: abs}
	f.output = filepath.Base(valueOf(command, "-o"))
	if err := f.objection(command, varying); err != nil {
		return nil, err
	}
	own := map[string][]byte{}
	args := slices.Concat(command[:2], []string{"-iquote", snapshot.Folder + "steps.hmap"}, withoutPrefixed(command[2:len(command)-1], "-cuid="))
	args[slices.Index(args, "-o")+1] = "-"
	var names, paths []string
	for i, step := range p.Steps {
		names, paths = append(names, "hipbuild-step-"+strconv.Itoa(i)), append(paths, step.Dir+"/"+stepPrefix+strconv.Itoa(i))
		own[filepath.Base(paths[i])], args = []byte(step.Text), append(args, "-include", names[i])
	}
	own["steps.hmap"] = headerMap(names, paths)
	text := p.Continuation(defines, "__LINE__ != 2") // else clang has already counted the blank file's lines
	size := smallestMain
	for size < len(text) {
		size *= 2
	}
	size++ // clang maps a file only if it does not end with a page
	f.task = snapshot.Task{
		Recipe: snapshot.Recipe{
			Args:  append(args, "-include", snapshot.Folder+snapshot.Marker, "-cuid="+unitIDStandIn, f.standIn),
			Files: own, Main: main, MainSize: size, Forbidden: preamble.PlaceDependent(),
		},
		Fork: snapshot.Fork{Stdout: f.output, Main: append(bytes.Repeat([]byte(" "), size-len(text)), text...), Overlays: p.Overlays(abs), Forbidden: append(p.Guards(), varying...)},
	}
	if f.output != irName {
		f.task.Recipe.SlotSize, f.task.Fork.Slots = unitIDLength, []string{f.unitID}
		f.task.Recipe.Args[len(f.task.Recipe.Args)-2] = "-cuid=" + snapshot.Slot(0, unitIDLength)
	}
	return f, nil
}

// withoutMacros takes the definitions of some macros off a command, and returns them as directives.
func withoutMacros(command, names []string) (rest []string, defines string) {
	rest = command[:1:1]
	for _, arg := range cmdline.CC1.Parse(command[1:]) {
		if name, value, _ := strings.Cut(arg.Value, "="); arg.Name == "-D" && slices.Contains(names, name) && value != "" && !strings.ContainsAny(value, "\n\r\\") {
			defines += "#define " + name + " " + value + "\n"
		} else {
			rest = append(rest, arg.Text...)
		}
	}
	return rest, defines
}

var lineDirective = lazyregexp.New(`(?m)^[ \t]*#[ \t]*(line\b|[0-9])`)

func (f *forked) objection(command, varying []string) error {
	switch {
	case len(unitHash(f.unitID)) != fullHashLength || f.unitID == "":
		return errors.New("its -cuid has a short hash")
	case f.output != irName && len(f.unitID) != unitIDLength:
		return errors.New("its -cuid does not fill a slot")
	case slices.Contains(command, "-include-pch"):
		return errors.New("it has a precompiled header")
	case (f.DefinesInSource() || varying != nil) && anyHasPrefix(command, "-Wunused-macros", "-Werror=unused-macros", "-Weverything"):
		return errors.New("-Wunused-macros looks at the source alone")
	case anyHasPrefix(command, "-debug-info-kind=") && lineDirective.Match(f.Open[0].Text):
		return errors.New("it has debug information and #line")
	}
	return f.Objection(command, varying...)
}

// restore makes the fork's files and words those of the plain command.
func (f *forked) restore(work, output string) (string, error) {
	mend := map[bool]func([]byte) ([]byte, error){true: f.restoreIR, false: checkCode}[f.output == irName]
	err := errors.Join(editFile(filepath.Join(work, depfileName), f.restoreDepfile), editFile(filepath.Join(work, f.output), mend))
	if output = f.restoreIncludeStacks(output); err == nil && strings.Contains(output, snapshot.OwnPrefix) {
		err = errors.New("a message points into the preamble")
	}
	if err == nil && bytes.HasPrefix(f.Open[0].Text, []byte(includes.ByteOrderMark)) && strings.Contains(output, f.source+":1:") {
		err = errors.New("a message may quote the byte order mark")
	}
	return output, err
}

func checkCode(code []byte) ([]byte, error) {
	if bytes.Contains(code, []byte(unitHash(snapshot.Slot(0, unitIDLength)))) || bytes.Contains(code, []byte(snapshot.OwnPrefix)) {
		return nil, errors.New("the code names a stand-in")
	}
	return code, nil
}

func (f *forked) restoreDepfile(text []byte) ([]byte, error) {
	read, err := f.FilesRead(text, f.abs)
	return includes.FormatDepfile("out", read, false), err
}

var forcedStep = lazyregexp.New(`(?m)^In file included from <built-in>:\d+:\nIn file included from .*` + stepPrefix + `(\d+):(\d+):$`)

func (f *forked) restoreIncludeStacks(output string) string {
	if output == "" {
		return ""
	}
	return forcedStep.ReplaceAllStringFunc(output, func(stack string) string {
		match := forcedStep.FindStringSubmatch(stack)
		index, _ := strconv.Atoi(match[1])
		line, _ := strconv.Atoi(match[2])
		if index >= len(f.Steps) || line < 1 || line > len(f.Steps[index].Lines) {
			return stack
		}
		step := f.Steps[index]
		var lines []string
		for _, place := range append(slices.Clone(step.IncludedFrom), preamble.Place{File: step.File, Line: step.Lines[line-1]}) {
			lines = append(lines, fmt.Sprintf("In file included from %s:%d:", place.File, place.Line))
		}
		return strings.Join(lines, "\n")
	})
}

func (f *forked) restoreIR(ir []byte) ([]byte, error) {
	replace := func(old, with string) { ir = bytes.ReplaceAll(ir, []byte(old), []byte(with)) }
	ir, headed := bytes.CutPrefix(ir, irHead(f.standIn))
	replace(initialiserOf(f.standIn), initialiserOf(f.source))
	replace(unitHash(unitIDStandIn), unitHash(f.unitID))
	checksum := func(text []byte) string {
		return fmt.Sprintf(`, checksumkind: CSK_MD5, checksum: "%x")`, md5.Sum(text))
	}
	if bytes.Contains(ir, []byte("checksumkind: ")) {
		replace(checksum(bytes.Repeat([]byte(" "), f.task.Recipe.MainSize)), checksum(f.Open[0].Text))
		for _, header := range f.Open[1:] {
			if header.Rest != nil {
				replace(checksum(header.Rest), checksum(header.Text))
			}
		}
		ir = withChecksum(ir, escapeIR(filepath.Base(f.source)), checksum(f.Open[0].Text))
	}
	if !headed || bytes.Contains(ir, []byte(snapshot.OwnPrefix)) {
		return nil, errors.New("the IR names a stand-in")
	}
	return append(irHead(f.source), ir...), nil
}

// withChecksum completes the file that #line named, as clang gives such a file no checksum.
func withChecksum(ir []byte, name, checksum string) []byte {
	out := make([]byte, 0, len(ir)+len(checksum))
	for line := range bytes.Lines(ir) {
		_, file, isFile := bytes.Cut(line, []byte(` = !DIFile(filename: "`))
		path, _, _ := bytes.Cut(file, []byte(`"`))
		if isFile && line[0] == '!' && filepath.Base(string(path)) == name && !bytes.Contains(file, []byte(`", checksumkind: `)) {
			line = append(bytes.Clone(bytes.TrimSuffix(line, []byte(")\n"))), checksum+"\n"...)
		}
		out = append(out, line...)
	}
	return out
}
